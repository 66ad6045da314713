"""Runs calls in threads, on one event loop, or in turn on the main thread.

The app is imported on the main thread, so that is where the loop and calls in turn run.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import Context, copy_context
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from . import lazy, main_thread
from .channel import in_background
from .frameworks import finished
from .objects import lineage_of
from .outputs import Stream, to_json
from .running_call import RunningCall
from .running_calls import RunningCalls

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


Arrivals = Iterable[list[Any]]
"""Groups of calls, each as `[id, key, inputs]`."""
Target = Callable[[dict[str, Any]], object]

_MOST_THREADS = 1024


def wait_for(awaitable: Any) -> Any:
    """Run an awaitable on the loop that calls will use, so that what it opens stays usable."""
    return _event_loop().run_until_complete(awaitable)


def run_in_turn(target: Target, arrivals: Arrivals, running: RunningCalls) -> None:
    loop = None

    def run(call: int, key: str, inputs: dict[str, Any]) -> bool:
        nonlocal loop
        entry = running.begin(call, key)
        try:
            result = target(inputs)
            if not is_awaited(result):
                return running.finish(entry, to_json(result))
            loop = loop or _event_loop()
            return running.finish(entry, loop.run_until_complete(awaited(result)))
        except BaseException as error:
            return running.finish(entry, error)

    for calls in arrivals:
        for call in calls:
            if not copy_context().run(run, *call):
                threading.Event().wait()  # It timed out, and the host gives the rest to another.


def run_on_loop(target: Target, arrivals: Arrivals, running: RunningCalls) -> None:
    loop = _Loop(running)
    imported = copy_context()

    async def run(call: int, key: str, inputs: dict[str, Any]) -> None:
        await loop.settle(running.begin(call, key), lambda: target(inputs))

    def start(calls: list[Any]) -> None:
        for call in calls:
            loop.start(run(*call))

    def listen() -> None:
        for calls in arrivals:
            loop.soon(start, calls, context=imported)

    in_background(listen)
    loop.run_forever()


def run_in_threads(target: Target, arrivals: Arrivals, running: RunningCalls) -> None:
    """Run each call on its own thread. One that returns an awaitable passes it to the loop."""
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
        main_thread.enter_call_thread()
        while True:
            self._imported.copy().run(self._call, *self._calls.get())
            self._idle.append(None)

    def _call(self, call: int, key: str, inputs: dict[str, Any]) -> None:
        entry = self._running.begin(call, key)
        try:
            result = self._target(inputs)
            if is_awaited(result):
                self._pass_on(entry, result, copy_context())
            else:
                self._running.finish(entry, to_json(result))
        except BaseException as error:
            main_thread.examine(error)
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
            self._running.finish(entry, await awaited(call()))
        except BaseException as error:
            self._running.finish(entry, error)

    def run_forever(self) -> None:
        while True:
            # These leave the loop from any of the app's tasks, and also reach whoever awaits it.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()


def _event_loop() -> AbstractEventLoop:
    """Return the loop that objects made at import are bound to, or else a new one."""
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


def is_awaited(result: object) -> bool:
    kind = type(result)
    if kind is str or kind is dict:
        return False
    return hasattr(kind, "__await__") or _is_async_stream(kind)


def _is_async_stream(kind: type) -> bool:
    return hasattr(kind, "__aiter__") and not hasattr(kind, "__next__")


async def awaited(result: Any) -> str:
    while hasattr(type(result), "__await__"):
        result = await result
    if not hasattr(type(result), "__aiter__"):
        return to_json(await finished(result, lineage_of(result)))
    stream = Stream()
    async for chunk in result:
        stream.add(chunk)
    return stream.json()
