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
from typing import TYPE_CHECKING, Any, Protocol

from ..patching import Original, around

if TYPE_CHECKING:
    from .exchange import Exchange


class Gate(Protocol):
    """Holds a request back until it may leave, or raises."""

    def ask(self, exchange: Exchange) -> None: ...

    async def ask_async(self, exchange: Exchange) -> None: ...


class CallRequests(list[dict[str, Any]]):
    """One call's requests. Each has the fields of the host's `Request`."""

    def __init__(self, gate: Gate | None) -> None:
        super().__init__()
        self.gate = gate
        self.identical: dict[tuple[str, str], list[Exchange]] = {}
        """Its exchanges by URL and digest. An exchange's index is its occurrence."""


_call: ContextVar[CallRequests | None] = ContextVar("requests", default=None)
_this_thread = threading.local()
_FILLER = "_scaffold_filler"
_SHARED = object()


def watch(gate: Gate | None = None) -> CallRequests:
    """Start a call in the current context. The list fills as the call sends requests.

    Each passes the gate before it leaves, and is updated as its response is read.
    """
    requests = CallRequests(gate)
    _call.set(requests)
    return requests


def owner() -> CallRequests | None:
    """Get the requests of the call on whose behalf this code runs, if any."""
    return _call.get()


def run_for(
    requests: CallRequests | None, work: Callable[..., Any], /, *args: Any, **kw: Any
) -> Any:
    """Run `work` on behalf of a call, or of none."""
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
    """Make a new thread belong to the call that starts it."""

    @around(module.Thread, "start")
    def start(original: Original, thread: Any) -> Any:
        if (requests := owner()) is not None:
            thread.run = partial(_run_thread, requests, thread, thread.run)
        return original(thread)


def _run_thread(requests: CallRequests, thread: Any, run: Callable[[], None]) -> None:
    _this_thread.started_by_a_call = True
    try:
        run_for(requests, run)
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
        args = (partial(run_for, owner(), args[0]), *args[1:])
    return run_for(None, original, pool, *args, **kw)


def follow_queues(module: ModuleType) -> None:
    """Detach a thread from its call once it takes work from a queue that other calls fill.

    Its requests then go unobserved. A stack is exempt: that is how urllib3 pools connections.
    """

    @around(module.Queue, "put")
    def put(original: Original, queue: Any, /, *args: Any, **kw: Any) -> Any:
        requests = owner()
        if requests is not None and vars(queue).setdefault(_FILLER, requests) is not requests:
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
