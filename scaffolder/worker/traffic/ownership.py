"""Which call a request belongs to.

Tasks inherit a context variable by themselves; threads need help. Only our own variables are
carried over, because copying the whole context would change what the app sees.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from types import ModuleType
from typing import Any

from ..patching import Original, around
from ..running_call import RunningCall

_call: ContextVar[RunningCall | None] = ContextVar("call", default=None)
_sending = ContextVar("sending", default=False)
_functions: ContextVar[tuple[list[str], ...]] = ContextVar("functions", default=())
"""The rule of each listed function that this code runs inside. It is taken out as that returns."""
_this_thread = threading.local()
_FILLER = "_scaffold_filler"
_SHARED = object()


def become(call: RunningCall) -> None:
    """Run the rest of the current context on behalf of a call."""
    _call.set(call)


def owner() -> RunningCall | None:
    """Get the call on whose behalf this code runs, if any."""
    return _call.get()


def run_for(call: RunningCall | None, work: Callable[..., Any], /, *args: Any, **kw: Any) -> Any:
    """Run `work` on behalf of a call, or of none."""
    token = _call.set(call)
    try:
        return work(*args, **kw)
    finally:
        _call.reset(token)


@contextmanager
def sending() -> Iterator[None]:
    """Mark the code that sends a request which the host has seen."""
    token = _sending.set(True)
    try:
        yield
    finally:
        _sending.reset(token)


def is_sending() -> bool:
    return _sending.get()


@contextmanager
def inside(rule: str) -> Iterator[None]:
    """Mark the code of a function that the plan lists as `live` or `replay`."""
    running = [rule]
    token = _functions.set((*_functions.get(), running))
    try:
        yield
    finally:
        running.clear()
        with suppress(ValueError):  # An abandoned coroutine is closed in another context.
            _functions.reset(token)


def inside_of() -> str:
    """Return `replay` or `live` while a listed function with that rule runs this code."""
    return max((rule for running in _functions.get() for rule in running), default="")


def _still_inside(work: Callable[..., Any]) -> Callable[..., Any]:
    """Carry the listed functions that are running over to work for another thread."""
    functions = _functions.get()

    def carried(*args: Any, **kw: Any) -> Any:
        token = _functions.set(functions)
        try:
            return work(*args, **kw)
        finally:
            _functions.reset(token)

    return carried if functions else work


def follow_threads(module: ModuleType) -> None:
    """Make a new thread belong to the call that starts it."""

    @around(module.Thread, "start")
    def start(original: Original, thread: Any) -> Any:
        if (call := owner()) is not None:
            thread.run = partial(_run_thread, call, thread, _still_inside(thread.run))
        return original(thread)


def _run_thread(call: RunningCall, thread: Any, run: Callable[[], None]) -> None:
    _this_thread.started_by_a_call = True
    try:
        run_for(call, run)
    finally:
        vars(thread).pop("run", None)  # It refers to the thread, and would keep it alive.


def follow_executors(module: ModuleType) -> None:
    around(module.ThreadPoolExecutor, "submit")(_hand_over)


def follow_thread_pools(module: ModuleType) -> None:
    @around(module.ThreadPool, "__init__")
    def create(original: Original, *args: Any, **kw: Any) -> Any:
        return run_for(None, original, *args, **kw)

    for name in ("apply_async", "_map_async", "imap", "imap_unordered"):
        around(module.ThreadPool, name)(_hand_over)


def _hand_over(original: Original, pool: Any, /, *args: Any, **kw: Any) -> Any:
    """Give a pool's job to the current call, but not its threads, which outlive the call."""
    if args:
        args = (partial(run_for, owner(), _still_inside(args[0])), *args[1:])
    return run_for(None, original, pool, *args, **kw)


def follow_queues(module: ModuleType) -> None:
    """Detach a thread from its call once it takes work from a queue that other calls fill.

    Its requests then belong to no call. A stack is exempt: that is how urllib3 pools connections.
    """

    @around(module.Queue, "put")
    def put(original: Original, queue: Any, /, *args: Any, **kw: Any) -> Any:
        call = owner()
        if call is not None and vars(queue).setdefault(_FILLER, call) is not call:
            setattr(queue, _FILLER, _SHARED)
        return original(queue, *args, **kw)

    @around(module.Queue, "get")
    def get(original: Original, queue: Any, /, *args: Any, **kw: Any) -> Any:
        item = original(queue, *args, **kw)
        # By name, because urllib3 1 has a class of its own.
        if hasattr(_this_thread, "started_by_a_call") and type(queue).__name__ != "LifoQueue":
            filler = getattr(queue, _FILLER, None)
            if filler is not None and filler is not owner():
                _call.set(None)
        return item
