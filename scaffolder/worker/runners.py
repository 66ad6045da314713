"""Where calls run: in threads, on one event loop, or in turn on the main thread.

Such an app is started again and called in turn on its main thread. Waiting for the exception is
not enough: an app that catches it and returns a default would yield a believable wrong number.
So the usual causes are caught where they arise.

The app is imported on the main thread, so that is where the loop and calls in turn run.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import Context, copy_context
from functools import wraps
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from . import lazy
from .channel import in_background
from .failures import causes, headline
from .frameworks import finished
from .loading import Target
from .outputs import Stream, lineage_of, to_json
from .patching import when_imported
from .running_calls import RunningCall, RunningCalls

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


_SYMPTOMS = (
    "main thread",
    "same thread",
    "different thread",
    "another thread",
    "by the thread that",
    "no current event loop",
    "event loop is already running",
    "_thread._local",
)
_call_threads: set[int] = set()
_listeners: list[Callable[[str], object]] = []

Arrivals = Iterable[list[Any]]

_MOST_THREADS = 1024


def install(on_need: Callable[[str], object]) -> None:
    """`on_need` gets the reason, on the thread of the call that showed it."""
    _listeners.append(on_need)
    when_imported("signal", _watch_signals)
    when_imported("sqlite3", _watch_sqlite)
    when_imported("asyncio", _watch_loops)


def enter_call_thread() -> None:
    _call_threads.add(threading.get_ident())


def examine(error: BaseException) -> None:
    """For an exception that a call raised."""
    for text in map(headline, causes(error)):
        for symptom in _SYMPTOMS:
            if symptom in text.lower():
                _need_main_thread(f"in a thread it raises {type(error).__name__} ({symptom})")


def _need_main_thread(reason: str) -> None:
    if threading.get_ident() in _call_threads:
        for listener in _listeners:
            listener(reason)


def _watch_signals(signal: Any) -> None:
    def watched(function: Any) -> Any:
        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            _need_main_thread("it uses signals")
            return function(*arguments, **keywords)

        return call

    for name in ("signal", "alarm", "setitimer"):
        setattr(signal, name, watched(getattr(signal, name)))


def _watch_sqlite(sqlite3: Any) -> None:
    def create(error: Exception, *arguments: object) -> None:
        Exception.__init__(error, *arguments)
        if "same thread" in str(error):
            _need_main_thread("its calls share a SQLite connection")

    sqlite3.ProgrammingError.__init__ = create


def _watch_loops(asyncio: Any) -> None:
    check_running = asyncio.BaseEventLoop._check_running

    def check(loop: Any) -> None:
        if loop._thread_id not in (None, threading.get_ident()):
            _need_main_thread("its calls share an event loop")
        check_running(loop)

    asyncio.BaseEventLoop._check_running = check

    # From Python 3.14 the class is private, and no thread is given a loop unasked.
    policy = getattr(asyncio.events, "BaseDefaultEventLoopPolicy", None)
    if policy is None or sys.version_info >= (3, 14):
        return
    get_event_loop = policy.get_event_loop

    def get(self: Any) -> Any:
        # Libraries ask in order to fall back on a loop of their own, which works in any thread.
        if self._local._loop is None and "-packages" not in sys._getframe(1).f_code.co_filename:
            _need_main_thread("it uses asyncio.get_event_loop()")
        return get_event_loop(self)

    policy.get_event_loop = get


def run_in_turn(target: Target, arrivals: Arrivals, running: RunningCalls) -> None:
    loop = None

    def run(call: int, inputs: dict[str, Any]) -> bool:
        nonlocal loop
        entry = running.begin(call)
        try:
            result = target(inputs)
            if not _is_async(result):
                return running.finish(entry, to_json(result))
            loop = loop or _event_loop()
            return running.finish(entry, loop.run_until_complete(_awaited(result)))
        except BaseException as error:
            return running.finish(entry, error)

    for calls in arrivals:
        for call, inputs in calls:
            if not copy_context().run(run, call, inputs):
                threading.Event().wait()  # It timed out, and the host gives the rest to another.


def run_on_loop(target: Target, arrivals: Arrivals, running: RunningCalls) -> None:
    loop = _Loop(running)
    imported = copy_context()

    async def run(call: int, inputs: dict[str, Any]) -> None:
        await loop.settle(running.begin(call), lambda: target(inputs))

    def start(calls: list[Any]) -> None:
        for call, inputs in calls:
            loop.start(run(call, inputs))

    def listen() -> None:
        for calls in arrivals:
            loop.soon(start, calls, context=imported)

    in_background(listen)
    loop.run_forever()


def run_in_threads(target: Target, arrivals: Arrivals, running: RunningCalls) -> None:
    """A thread for every call in flight. One that returns an awaitable passes it to the loop."""
    _Threads(target, running).run(arrivals)


class _Threads:
    def __init__(self, target: Target, running: RunningCalls) -> None:
        self._target = target
        self._running = running
        self._imported = copy_context()
        self._calls: SimpleQueue[list[Any]] = SimpleQueue()
        self._idle: list[None] = []
        self._loop: _Loop
        self._loop_wanted = threading.Event()
        self._loop_made = threading.Event()

    def run(self, arrivals: Arrivals) -> None:
        in_background(lambda: self._listen(arrivals))
        self._loop_wanted.wait()
        self._loop = _Loop(self._running)
        self._loop_made.set()
        self._loop.run_forever()

    def _listen(self, arrivals: Arrivals) -> None:
        for calls in arrivals:
            for call in calls:
                self._calls.put(call)
                if self._idle:
                    self._idle.pop()
                else:
                    in_background(self._work)

    def _work(self) -> None:
        enter_call_thread()
        while True:
            self._imported.copy().run(self._call, *self._calls.get())
            self._idle.append(None)

    def _call(self, call: int, inputs: dict[str, Any]) -> None:
        entry = self._running.begin(call)
        try:
            result = self._target(inputs)
            if _is_async(result):
                self._pass_on(entry, result, copy_context())
            else:
                self._running.finish(entry, to_json(result))
        except BaseException as error:
            examine(error)
            self._running.finish(entry, error)

    def _pass_on(self, entry: RunningCall, result: object, context: Context) -> None:
        self._loop_wanted.set()
        self._loop_made.wait()
        self._loop.soon(self._loop.start, self._loop.settle(entry, lambda: result), context=context)


class _Loop:
    def __init__(self, running: RunningCalls) -> None:
        self._running = running
        self._loop = _event_loop()
        self._tasks: set[object] = set()  # The loop itself holds tasks weakly.
        running.schedule = self.soon = self._loop.call_soon_threadsafe

    def start(self, coroutine: Any) -> None:
        task = self._loop.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def settle(self, entry: RunningCall, call: Callable[[], object]) -> None:
        try:
            self._running.finish(entry, await _awaited(call()))
        except BaseException as error:
            self._running.finish(entry, error)

    def run_forever(self) -> None:
        while True:
            # These leave the loop from any of the app's tasks, and also reach whoever awaits it.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()


def _event_loop() -> AbstractEventLoop:
    """The loop that objects made at import are bound to, if there is one."""
    asyncio, warnings = lazy.asyncio, lazy.warnings
    loop = None
    with warnings.catch_warnings(), suppress(RuntimeError):
        warnings.simplefilter("ignore")
        loop = asyncio.get_event_loop()
    if loop is None or loop.is_closed() or loop.is_running():
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
    # The default of a few threads would make calls that use `to_thread` queue and time out.
    loop.set_default_executor(lazy.thread.ThreadPoolExecutor(_MOST_THREADS))
    return loop


def _is_async(result: object) -> bool:
    kind = type(result)
    if kind is str or kind is dict:
        return False
    return hasattr(kind, "__await__") or _is_async_stream(kind)


def _is_async_stream(kind: type) -> bool:
    return hasattr(kind, "__aiter__") and not hasattr(kind, "__next__")


async def _awaited(result: Any) -> str:
    while hasattr(type(result), "__await__"):
        result = await result
    if not hasattr(type(result), "__aiter__"):
        return to_json(await finished(result, lineage_of(result)))
    stream = Stream()
    async for chunk in result:
        stream.add(chunk)
    return stream.json()
