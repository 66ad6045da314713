"""Tool calls through the real frameworks, in this interpreter or in AGENTS_PYTHON."""

import json
import os
import subprocess
import sys
from textwrap import dedent

import pytest

from support.evals import MODEL
from support.repos import write
from support.server import Reply

PYTHON = os.environ.get("AGENTS_PYTHON", sys.executable)
NO_TRACING = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}
APP = f'''
MODEL = "{MODEL}"

def find(order: int) -> str:
    """Find an order."""
    return f"status {{order}}"

async def answer(question):
    api, how = question.split()
    return await run(api, how == "streamed")
'''
FRAMEWORKS = {
    "agents": """
        from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
        from openai import AsyncOpenAI

        async def run(api, streamed):
            model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI()) if api == "chat" else MODEL
            agent = Agent("Desk", instructions=PROMPT, model=model, tools=[function_tool(find)])
            options = {"auto_previous_response_id": api == "chained"}
            if not streamed:
                return await Runner.run(agent, "Where?", **options)
            return Runner.run_streamed(agent, "Where?", **options)
    """,
    "pydantic_ai": """
        from pydantic_ai import Agent

        async def drain(context, events):
            async for _ in events:
                pass

        async def run(api, streamed):
            prefix = {"chat": "openai-chat", "responses": "openai-responses"}.get(api, api)
            agent = Agent(f"{prefix}:{MODEL}", instructions=PROMPT, tools=[find])
            return await agent.run("Where?", event_stream_handler=drain if streamed else None)
    """,
    "langgraph": """
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI

        async def run(api, streamed):
            options = dict(use_responses_api=api != "chat")
            options["use_previous_response_id"] = api == "chained"
            model = ChatOpenAI(model=MODEL, streaming=streamed, **options)
            graph = create_agent(model, [find], system_prompt=PROMPT)
            return await graph.ainvoke({"messages": [("user", "Where?")]})
    """,
}


def is_installed(module):
    probe = f"import importlib.util as u, sys; sys.exit(not u.find_spec({module!r}))"
    return subprocess.run([PYTHON, "-c", probe], capture_output=True).returncode == 0


def two_rounds_of_calls(request):
    if b"status 3" in request.raw:
        return "All three are fine."
    orders = [3] if b"status 2" in request.raw else [1, 2]
    return Reply(tool_calls=[("find", {"order": order}) for order in orders])


@pytest.mark.parametrize("package", FRAMEWORKS)
@pytest.mark.preloaded("openai", "pydantic_ai.models.openai", "pydantic_ai.models.anthropic")
def test_tool_calls_are_read_through_a_framework(package, make_eval, server):
    if not is_installed(package):
        pytest.skip(f"{package} is not installed")
    apis = ["chat", "responses", "chained"]
    if package == "pydantic_ai":
        apis[2:] = ["anthropic", *(["google"] if is_installed("google.genai") else [])]
    questions = [f"{api} {how}" for api in apis for how in ("whole", "streamed")]
    server.respond = two_rounds_of_calls
    shop = make_eval(app=APP + dedent(FRAMEWORKS[package]))
    write(shop.folder, {"cases.csv": "id,question\n" + "".join(f"{x},{x}\n" for x in questions)})
    shop.replan(
        ("output == case.answer", "len(trace.tools) == 3"),
        ("  files:", f"  python: {PYTHON}\n  files:"),
    )
    google = {"GOOGLE_API_KEY": "test-key", "GOOGLE_GEMINI_BASE_URL": server.root}
    shop.run(env=NO_TRACING | google)
    rows = [json.loads(line) for line in shop.command("export", expect=0).stdout.splitlines()]
    assert len(rows) == 2 * len(questions)
    calls = [
        {"name": "find", "arguments": {"order": n}, "result": f"status {n}"} for n in (1, 2, 3)
    ]
    for row in rows:
        assert (row["error"], row["trace.steps"], row["trace.tool_calls"]) == (None, 3, calls), row
        said = [each["content"] for each in row["trace.messages"] if each["content"]]
        prompt = "old" if row["arm"] == "baseline" else "new"
        assert said == [prompt, "Where?", "status 1", "status 2", "status 3"], row
