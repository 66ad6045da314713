"""Which call a request belongs to.

Tasks inherit a context variable by themselves; threads need help. Only this one variable is
carried over, because copying the whole context would change what the app sees.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from types import ModuleType
from typing import Any

from .patching import Original, around

Requests = list[dict[str, Any]]

_call: ContextVar[Requests | None] = ContextVar("requests")
_OWNER = "_scaffold_owner"
_SHARED = object()


def watch() -> Requests:
    """Start a call in the current context. The list fills as the call sends requests.

    Each item has the fields of the host's `Request`, and is updated as its response is read.
    """
    requests: Requests = []
    _call.set(requests)
    return requests


def owner() -> Requests | None:
    """The list of the call on whose behalf this code runs, if any."""
    try:
        return _call.get()
    except LookupError:
        return getattr(threading.current_thread(), _OWNER, None)


def run_for(requests: Requests | None, work: Callable[..., Any], /, *args: Any, **kw: Any) -> Any:
    token = _call.set(requests)
    try:
        return work(*args, **kw)
    finally:
        _call.reset(token)


async def await_unowned(work: Callable[..., Any], /, *args: Any, **kw: Any) -> Any:
    token = _call.set(None)
    try:
        return await work(*args, **kw)
    finally:
        _call.reset(token)


def follow_threads(module: ModuleType) -> None:
    @around(module.Thread, "start")
    def start(original: Original, thread: Any) -> Any:
        setattr(thread, _OWNER, owner())
        return original(thread)


def follow_executors(module: ModuleType) -> None:
    around(module.ThreadPoolExecutor, "submit")(_hand_over)


def follow_thread_pools(module: ModuleType) -> None:
    @around(module.ThreadPool, "__init__")
    def create(original: Original, *args: Any, **kw: Any) -> Any:
        return run_for(None, original, *args, **kw)

    for name in ("apply_async", "_map_async", "imap", "imap_unordered"):
        around(module.ThreadPool, name)(_hand_over)


def _hand_over(original: Original, pool: Any, /, *args: Any, **kw: Any) -> Any:
    """A pool's threads outlive the call that made them start, so only its jobs have an owner."""
    if args:
        args = (partial(run_for, owner(), args[0]), *args[1:])
    return run_for(None, original, pool, *args, **kw)


def follow_queues(module: ModuleType) -> None:
    """A thread that takes work from a queue which other calls fill no longer serves one call."""

    @around(module.Queue, "put")
    def put(original: Original, queue: Any, /, *args: Any, **kw: Any) -> Any:
        if (requests := owner()) is not None and vars(queue).setdefault(
            _OWNER, requests
        ) is not requests:
            setattr(queue, _OWNER, _SHARED)
        return original(queue, *args, **kw)

    @around(module.Queue, "get")
    def get(original: Original, queue: Any, /, *args: Any, **kw: Any) -> Any:
        item = original(queue, *args, **kw)
        thread, filler = threading.current_thread(), getattr(queue, _OWNER, None)
        if filler is not None and filler is not getattr(thread, _OWNER, None):
            setattr(thread, _OWNER, None)
        return item
