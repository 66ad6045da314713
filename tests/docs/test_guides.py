"""The guides' examples, run by their pages' commands against a scripted server."""

import json
import re

import pytest
from ruamel.yaml import YAML

from support.commands import run_eval
from support.manual import ROOT, blocks, commands, shell
from support.server import ModelServer, Reply

pytestmark = pytest.mark.preloaded("openai")

load = YAML(typ="safe").load


def order_agent(request):
    order = re.search(r"\d{4}", request.text)
    if order and "Never guess" in request.text and b"function_call_output" not in request.raw:
        return Reply(tool_calls=[("find_order", {"number": order[0]})])
    return "It is on its way."


def handbook(request):
    if "<criterion>" in request.text:
        is_faithful = "Probably" not in request.text and "Hello." not in request.text
        assert "Hello." in request.text or "passages" in request.text.partition("<case>")[2]
        return json.dumps({"reason": "So it reads.", "passed": is_faithful})
    question = request.body["messages"][1]["content"]
    cases = (ROOT / "examples/handbook-rag/eval/cases.csv").read_text().splitlines()
    if any(line.startswith(question) and line.endswith("yes") for line in cases):
        return request.text.splitlines()[-3]
    return "I don't know." if "alone" in request.text else "Probably."


def extractor(request):
    cases = (ROOT / "examples/ingredient-extractor/eval/cases.jsonl").read_text().splitlines()
    [wanted] = [x["ingredients"] for x in map(json.loads, cases) if x["step"] in request.text]
    return json.dumps({"ingredients": wanted if "every" in request.text else wanted[:1]})


@pytest.mark.parametrize(
    ("page", "respond", "expected"),
    [
        pytest.param(
            "agents",
            order_agent,
            {"found the order": [0, 1], "steps": [1, 1.75]},
            marks=pytest.mark.preloaded("openai", "pydantic_ai.models.openai"),
        ),
        ("rag", handbook, {"faithful": [0.5, 1], "retrieved": [1, 1]}),
        ("extraction", extractor, {"F1": [60 / 100, 1], "recall": [30 / 70, 1]}),
    ],
)
def test_a_guides_example_runs_and_has_the_columns_shown(page, respond, expected, tmp_path):
    with ModelServer(respond) as server:
        shell("".join(commands(f"guides/{page}")), cwd=tmp_path, env=server.env())
        [plan] = tmp_path.glob("*/evals/*/plan.yaml")
        result = json.loads(run_eval(plan.parent, "--json", env=server.env(), expect=0).stdout)
    for name, values in expected.items():
        found = [arm["numbers"][name]["value"] for arm in result["arms"].values()]
        assert found == pytest.approx(values)
    assert result["comparisons"]["candidate"]["verdict"] == "better"
    shown = load(blocks(f"guides/{page}", "yaml")[0])["measure"]["columns"]
    assert shown.items() <= load(plan)["measure"]["columns"].items()
