"""The calls of an app that cannot be checked overlap only if the user says that they may."""

import pytest

from support.evals import new_is_better
from support.server import Reply

USES_A_CHILD = """
import subprocess
def answer(question):
    subprocess.run(["true"])
    return ask(f"{PROMPT} {question}")
"""
IN_THE_PLAN = ("  baseline: main", "  baseline: main\n  concurrency: 4")
WAIVED = ("credentials:", "ignore: {disturbed: They share nothing.}\ncredentials:")
TIMED = ("  act_at", "  also: [{name: wait, value: median(seconds), at_most: 60}]\n  act_at")


@pytest.mark.parametrize(
    ("plan", "flags", "overlaps"),
    [
        ([], ["--concurrency", 4], False),
        ([IN_THE_PLAN], [], False),
        ([WAIVED], [], True),
        ([TIMED], ["--concurrency", 4], True),
    ],
    ids=["a flag", "a cap in the plan", "a waiver", "production's load"],
)
def test_a_cap_does_not_say_that_calls_are_independent(make_eval, server, plan, flags, overlaps):
    server.respond = lambda request: Reply(new_is_better(request), delay=0.1)
    result = make_eval(app=USES_A_CHILD, count=5, plan=plan).run(*flags)
    assert (server.peak_concurrency > 2) == overlaps  # One call of each arm makes two.
    assert any("waive `disturbed`" in note for note in result["notes"]) != overlaps
