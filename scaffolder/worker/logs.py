"""Ties what the app prints, logs or leaves uncaught to the call that caused it."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

from .call_log import RETRIEVED, CallLog, is_done
from .patching import Original, around, when_imported
from .traffic.ownership import owner

_this_thread = threading.local()


def install() -> None:
    """Start following output and background work. Call it once, after the traffic observer."""
    CallLog.pipe = os.dup(2)
    for stream in (sys.stdout, sys.stderr):
        _mark_writes(stream.buffer)
    when_imported("logging", _follow_logging)
    when_imported("threading", _follow_threads)
    when_imported("concurrent.futures._base", lambda m: _note_use(m.Future, "result", "exception"))
    when_imported("concurrent.futures.thread", lambda m: _follow(m.ThreadPoolExecutor, "submit"))
    when_imported("concurrent.futures.process", lambda m: _follow(m.ProcessPoolExecutor, "submit"))
    when_imported("multiprocessing.pool", _follow_pools)
    when_imported("asyncio", _follow_tasks)


def unbuffer() -> None:
    """Keep a stream that the app has wrapped from holding one call's text until another's."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.reconfigure(write_through=True)  # type: ignore[union-attr]


def _current() -> CallLog | None:
    return call.log if (call := owner()) else None


def _mark_writes(file: Any) -> None:
    """Patch the file under a text stream, which the app's own wrappers end up writing to."""
    write, descriptor = file.write, file.fileno()
    pipe = os.fstat(descriptor).st_ino

    def marked(data: Any) -> Any:
        log = _current()
        # An app that has pointed the descriptor at a file of its own must find no marks there.
        if log is None or os.fstat(descriptor).st_ino != pipe:
            return write(data)
        _this_thread.printed = True
        log.write(data := bytes(data))
        return len(data)

    file.write = marked


def _follow_logging(logging: ModuleType) -> None:
    """Add the records that go to a file or a service, and so are never printed."""
    if not hasattr(logging, "Logger"):  # The app's own module of that name.
        return
    formatter = logging.Formatter("%(levelname)s %(name)s: %(message)s")

    def is_handled(logger: Any, level: int) -> bool:
        real = (each for each in logger.handlers if not isinstance(each, logging.NullHandler))
        return any(level >= each.level for each in real) or bool(
            logger.propagate and logger.parent and is_handled(logger.parent, level)
        )

    @around(logging.Logger, "callHandlers")
    def handle(original: Original, logger: Any, record: Any) -> None:
        _this_thread.printed = False
        original(logger, record)
        if not _this_thread.printed and (log := _current()) and is_handled(logger, record.levelno):
            with suppress(Exception):  # The handlers have reported a record that is malformed.
                log.write(f"{formatter.format(record)}\n".encode(errors="replace"))


def _follow_threads(module: ModuleType) -> None:
    default_hook = module.excepthook

    def run(thread: Any, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            if (log := _current()) is None:
                raise
            log.add_stray(error, "a thread")
            if module.excepthook is not default_hook:
                report = [type(error), error, error.__traceback__, thread]
                module.excepthook(module.ExceptHookArgs(report))

    @around(module.Thread, "start")
    def start(original: Original, thread: Any) -> Any:
        if owner() is not None:
            thread.run = partial(run, thread, thread.run)
        return original(thread)


def _follow_pools(module: ModuleType) -> None:
    _note_use(module.ApplyResult, "get", "successful")
    for pool in (module.ThreadPool, module.Pool):
        _follow(pool, "apply_async", "map_async", "starmap_async")


def _follow_tasks(asyncio: Any) -> None:
    _follow(asyncio.BaseEventLoop, "create_task", "run_in_executor")
    _follow(asyncio, "run_coroutine_threadsafe")


def _follow(holder: Any, *names: str) -> None:
    """Have the current call follow the futures that these functions return."""

    def start(original: Original, /, *args: Any, **kw: Any) -> Any:
        future = original(*args, **kw)
        if log := _current():
            log.follow(future)
        return future

    for name in names:
        around(holder, name)(start)


def _note_use(kind: type, *names: str) -> None:
    """Mark a future when one of these methods gives the app its outcome."""

    def read(original: Original, future: Any, /, *args: Any, **kw: Any) -> Any:
        try:
            return original(future, *args, **kw)
        finally:
            if is_done(future):
                setattr(future, RETRIEVED, True)

    for name in names:
        around(kind, name)(read)
