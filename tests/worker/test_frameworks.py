"""The real agent frameworks, in the interpreter that AGENTS_PYTHON names or else in this one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.server import ModelServer
from support.workers import app

PYTHON = Path(os.environ.get("AGENTS_PYTHON", sys.executable))
NO_TRACING = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}


def outputs(folder, package, source, *forms):
    """What the app returns for each form of call, from a model that always says "billing"."""
    probe = f"import importlib.util as u, sys; sys.exit(not u.find_spec({package!r}))"
    if subprocess.run([PYTHON, "-c", probe]).returncode:
        pytest.skip(f"{package} is not installed")
    with (
        ModelServer(lambda request: "billing") as server,
        app(folder, source, python=PYTHON, env=server.env() | NO_TRACING) as worker,
    ):
        answers = worker.ask(*forms)
        assert [answer.strays for answer in answers] == [()] * len(forms)
        return worker.outputs(*forms)


def test_a_run_of_the_openai_agents_sdk_streamed_or_not(tmp_path):
    source = """
        from agents import Agent, OpenAIChatCompletionsModel, Runner
        from openai import AsyncOpenAI
        agent = Agent(name="Desk", model=OpenAIChatCompletionsModel("m", AsyncOpenAI()))
        async def run(x):
            if x == "whole":
                return await Runner.run(agent, x)
            result = Runner.run_streamed(agent, x)
            if x == "already read":
                async for _ in result.stream_events(): pass
            return result
    """
    data = {"final_output": "billing", "last_agent": {"name": "Desk"}, "interruptions": []}
    assert outputs(tmp_path, "agents", source, "whole", "streamed", "already read") == [data] * 3


def test_a_run_of_pydantic_ai_and_its_messages(tmp_path):
    source = """
        from pydantic_ai import Agent
        agent = Agent("openai-chat:m")
        async def run(x):
            if x == "streamed":
                async with agent.run_stream(x) as result:
                    await result.get_output()
                return result
            result = await agent.run(x)
            return result.all_messages() if x == "messages" else result
    """
    whole, streamed, messages = outputs(
        tmp_path, "pydantic_ai", source, "whole", "streamed", "messages"
    )
    assert whole == streamed == {"output": "billing"}
    assert messages == [
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "messages"}]},
        {"kind": "response", "parts": [{"part_kind": "text", "content": "billing"}]},
    ]


@pytest.mark.parametrize(
    ("step", "saver"), [("def", None), ("async def", None), ("async def", "InMemorySaver()")]
)
def test_a_graph_is_called_through_invoke(tmp_path, step, saver):
    source = f"""
        from dataclasses import make_dataclass
        from typing import TypedDict
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.graph import StateGraph
        State = TypedDict("State", {{"x": str}})
        Context = make_dataclass("Context", [("times", int, 2)])
        {step} double(state, runtime): return {{"x": state["x"] * runtime.context.times}}
        inner = StateGraph(State).add_node(double).set_entry_point("double").compile()
        outer = StateGraph(State, Context).add_node("a", inner).set_entry_point("a")
        run = outer.compile({saver})
    """
    assert outputs(tmp_path, "langgraph", source, "a", "b") == [{"x": "aa"}, {"x": "bb"}]


def test_the_state_of_a_langgraph_graph(tmp_path):
    source = """
        import pydantic
        from langchain.agents import create_agent
        from langchain_core.messages import AIMessage, AnyMessage
        from langchain_openai import ChatOpenAI
        graph = create_agent(ChatOpenAI(model="m"))
        class State(pydantic.BaseModel):
            messages: list[AnyMessage]
        def run(x):
            if x == "blocks":
                call = {"name": "find", "args": {"id": 7}, "id": "call_1"}
                return AIMessage([{"type": "text", "text": "a", "id": "m_1"}], tool_calls=[call])
            state = graph.invoke({"messages": ["hi"]}, version="v2" if x == "v2" else "v1")
            return State(**state) if x == "model" else state
    """
    state, model, v2, blocks = outputs(tmp_path, "langgraph", source, "v1", "model", "v2", "blocks")
    assert state["messages"] == [
        {"type": "human", "name": None, "content": "hi", "text": "hi", "tool_calls": []},
        {"type": "ai", "name": None, "content": "billing", "text": "billing", "tool_calls": []},
    ]
    assert (model, v2) == (state, {"value": state, "interrupts": []})
    assert (blocks["content"], blocks["text"]) == ([{"type": "text", "text": "a"}], "a")
    assert blocks["tool_calls"] == [{"name": "find", "args": {"id": 7}}]
