"""Calls an object through its `invoke`, as LangChain's chains and LangGraph's graphs expect."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from .objects import lineage_of

_METHODS = ("invoke", "ainvoke")
_RUNNABLE = "langchain_core.Runnable"


def invoker(entry: Any, inputs: Sequence[str]) -> Callable[..., Any] | None:
    """Return a function of the inputs that calls `invoke`, or None if the entry point has none.

    The entry point may also be the object's `invoke` or `ainvoke` itself.
    """
    if getattr(entry, "__name__", None) in _METHODS and hasattr(entry, "__self__"):
        owner, name = entry.__self__, entry.__name__
    elif not isinstance(entry, type) and callable(getattr(entry, "invoke", None)):
        owner, name = entry, "ainvoke" if _needs_a_loop(entry) else "invoke"
    else:
        return None
    method: Callable[..., Any] = getattr(owner, name)
    code = getattr(method, "__code__", None)
    if code and _RUNNABLE not in lineage_of(owner):
        first = code.co_varnames[1 : code.co_argcount][:1]
        if first and first[0] in inputs:  # The app's own class, with a parameter for each input.
            return method

    def call(**values: Any) -> Any:
        if not getattr(owner, "checkpointer", None):
            return method(values, **_usual_context(owner))
        # A graph that keeps its state needs a thread, and no case should see another's.
        config = {"configurable": {"thread_id": os.urandom(16).hex()}}
        return method(values, config, **_usual_context(owner))

    async def call_on_the_loop(**values: Any) -> Any:
        return await call(**values)

    return call_on_the_loop if name == "ainvoke" else call


def _usual_context(graph: Any) -> dict[str, Any]:
    """Give a graph its context's defaults, as LangGraph's server does, if it has them all."""
    schema = getattr(graph, "context_schema", None)
    try:
        return {"context": schema()} if schema else {}
    except (TypeError, ValueError):
        return {}


def _needs_a_loop(part: Any, depth: int = 0) -> bool:
    """Tell whether a step of a chain or a graph has only an async form, which `invoke` refuses.

    `ainvoke` is not always safe in its place: some savers and middleware have no async form.
    """
    if depth > 20 or _RUNNABLE not in lineage_of(part):
        return False
    own = vars(part)
    if (own.get("afunc") or own.get("coroutine")) and not own.get("func"):
        return True
    if type(own.get("checkpointer")).__name__.startswith("Async"):
        return True
    nodes = getattr(part, "nodes", None)
    inner = [node.bound for node in nodes.values()] if isinstance(nodes, dict) else []
    inner += [*getattr(part, "tools_by_name", {}).values(), *own.get("steps__", {}).values()]
    inner += [own.get("bound"), *getattr(part, "steps", ())]
    return any(_needs_a_loop(each, depth + 1) for each in inner)
