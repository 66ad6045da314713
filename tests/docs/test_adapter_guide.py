"""The guide's adapters, and what it promises of a set-up, against a scripted server."""

import json

import pytest
from ruamel.yaml import YAML

from support.commands import scaffold
from support.manual import blocks
from support.repos import commit, write
from support.server import ModelServer

pytestmark = pytest.mark.preloaded("openai")

APP, *ADAPTERS = blocks("guides/adapters", "python")
PLANS = blocks("guides/adapters", "yaml")
FOLDER = "evals/assistant"
REST = """
  files: [helpdesk/prompt.txt]
  baseline: main
name: assistant
goal: {decision: Ship it if it wins.}
models: {under_test: {id: openai/gpt-4o-mini-2024-07-18}}
measure:
  columns: {polite: '"Gladly" in str(output)'}
  metric: {name: polite, value: polite}
  guardrail: {none: Every question needs an answer.}
  act_at: 50%
  min_effect: 10pp
data: {cases: cases.csv, inputs: [question], source: {sampled: {from: The inbox.}}}
credentials: {env: [OPENAI_API_KEY]}
"""


@pytest.fixture
def server():
    with ModelServer(lambda request: "Gladly." if "kind" in request.text else "No.") as running:
        yield running


def start(root, plan, adapter, app=APP):
    commit(root, {"helpdesk/assistant.py": app, "helpdesk/prompt.txt": "Answer."})
    cases = "question\n" + "".join(f"question {n}\n" for n in range(10))
    own = {"plan.yaml": plan.rstrip() + REST, "adapter.py": adapter, "cases.csv": cases}
    write(root, {f"{FOLDER}/{name}": text for name, text in own.items()})
    write(root, {"helpdesk/prompt.txt": "Answer, and be kind."})


def indexed(server):
    return sum("weekdays" in each.text and "embeddings" in each.path for each in server.requests)


def test_a_method_is_called_through_the_first_adapter(tmp_path, server):
    assert "setup" not in YAML().load(PLANS[0])["prompts"]
    start(tmp_path, PLANS[0], ADAPTERS[0])
    said = scaffold("try", "--limit", "2", cwd=tmp_path, env=server.env(), expect=0).stdout
    assert said.count("| Gladly.") == indexed(server) == 2


def test_a_set_up_is_capped_and_paid_for_once(tmp_path, server):
    start(tmp_path, PLANS[1], ADAPTERS[1])
    capped = scaffold("try", "--max-calls", "1", cwd=tmp_path, env=server.env(), expect=2)
    assert "the set-up reached --max-calls" in capped.stderr
    assert len(server.requests) == 1
    result = json.loads(scaffold("run", "--json", cwd=tmp_path, env=server.env(), expect=0).stdout)
    assert result["comparisons"]["candidate"]["verdict"] == "better"
    # Two articles and ten questions are embedded for both arms at once, and each arm answers ten.
    assert len(server.requests) == result["calls"]["requests_paid"] + 1 == 2 + 10 + 20


def test_scratch_folders_are_private_and_leave_nothing_behind(tmp_path, server):
    (root := tmp_path / "app").mkdir()
    checked = ADAPTERS[2].replace(
        "    assistant.draft", "    assert not any(scratch.iterdir())\n    assistant.draft"
    )
    start(root, PLANS[2], checked)
    env = server.env() | {"SCAFFOLD_SNAPSHOTS": str(tmp_path / "cache")}
    first, again = (
        json.loads(scaffold("run", "--json", cwd=root, env=env, expect=0).stdout) for _ in range(2)
    )
    assert first["comparisons"]["candidate"]["verdict"] == "better"
    assert again["calls"]["requests_replayed"] == again["calls"]["made"] == 0
    [scratch] = tmp_path.glob("cache/*/scratch/*")
    assert not list(scratch.iterdir())


def test_a_set_up_that_raises_stops_the_run_with_its_traceback(tmp_path, server):
    broken = ADAPTERS[1].replace("return entry(", "return 1 / 0 or entry(")
    start(tmp_path, PLANS[1], broken, app="class Assistant: ...")
    said = scaffold("try", cwd=tmp_path, env=server.env(), expect=2).stderr
    assert "the set-up failed" in said
    assert "ZeroDivisionError" in said
