"""The bundled agent, whose tools are wrapped by pydantic-ai's decorator."""

import json
import re

import pytest

from scaffolder.generate.starter.bundled_examples import build_example
from support.commands import scaffold
from support.server import ModelServer, Reply


def follows_its_prompt(request):
    text = request.raw.decode()
    order = {"number": int(re.search(r"20\d\d", str(request.body["input"]))[0])}
    last = request.body["input"][-1]
    if "output" not in last:
        return Reply(tool_calls=(("find_order" if "30 days" in text else "issue_refund", order),))
    is_recent = json.loads(last["output"]).get("days_since_delivery", 31) <= 30
    return Reply(tool_calls=(("issue_refund", order),)) if is_recent else "Done."


@pytest.mark.preloaded("openai", "pydantic_ai.models.openai")
def test_the_agent_is_scored_on_tools_that_never_run(tmp_path):
    plan = build_example("refund-agent", tmp_path)
    # The model's call and the function's are one call.
    once = "len([x for x in trace.tools if x == 'issue_refund']) == (1 if case.due else 0)"
    plan.write_text(plan.read_text().replace("refunded == case.due", once))
    with ModelServer(follows_its_prompt) as server:
        done = scaffold("run", plan, "--json", cwd=tmp_path, env=server.env(), expect=0)
    result = json.loads(done.stdout)
    right = [arm["numbers"]["decided right"]["numerator"] for arm in result["arms"].values()]
    assert (right, result["calls"]["outside"]) == ([20, 40], {})
    refund = server.requests[0].body["tools"][1]
    assert refund["description"] == "Pay an order back to the customer's card."
    assert refund["parameters"]["properties"] == {"number": {"type": "integer"}}
