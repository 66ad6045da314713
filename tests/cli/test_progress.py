"""The lines that tell of a run's progress."""

import re

import pytest

from support.evals import Eval
from support.judged_project import verdict
from support.server import ModelServer, Reply

JUDGE = "gpt-4.1-2025-04-14"


def respond(request):
    text = verdict(True) if request.model == JUDGE else "a0"
    return Reply(text, input_tokens=100_000)


def test_the_apps_spend_and_the_judges_add_up_to_the_runs(tmp_path):
    judged = [
        ("models:", f"models:\n  judge: {{id: openai/{JUDGE}}}"),
        ("output == case.answer", "{judge: Is it right}"),
    ]
    with ModelServer(respond) as server:
        result = Eval(tmp_path, server, plan=judged).run()
    spent = dict(re.findall(r"^(app|judge): .*\$([\d.]+), in ", result["said"], re.MULTILINE))
    total = float(spent["app"]) + float(spent["judge"])
    assert total == pytest.approx(result["calls"]["cost"], abs=0.001)
