"""Ties what the app prints, logs or leaves uncaught to the call that caused it.

Output goes down the process's ordinary output pipe, marked with its call, and the host sorts it
(apps/output.py). So a call's log survives a crash, and the worker keeps none of it in memory.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from types import ModuleType
from typing import Any

from .failures import causes, describe
from .patching import Original, around, when_imported
from .traffic.ownership import owner

_MOST_STRAYS = 10
_LARGEST_PIECE = (4096 if sys.platform == "linux" else 512) - 32  # PIPE_BUF, less the marks.
_MARKS = bytes.maketrans(b"\xfd\xfe\xff", b"???")  # UTF-8 never uses these bytes.
_RETRIEVED = "_scaffold_retrieved"

_this_thread = threading.local()
_sending: ContextVar[tuple[CallLog, Any]] = ContextVar("sending")


class CallLog:
    """The log of one running call, and the exceptions that nobody saw in work that it started."""

    pipe = 2

    def __init__(self, call: int) -> None:
        self._call: int | None = call
        self._uncaught: list[BaseException] = []
        self._futures: list[Any] = []
        self._prune_at = 100

    def write(self, data: bytes) -> None:
        """Send output in pieces that the system writes whole, so that calls never mix."""
        opening = b"\xff\xfe" if self._call is None else b"\xff%d\xfe" % self._call
        data, size = data.translate(_MARKS), _LARGEST_PIECE
        for start in range(0, len(data), size):
            os.write(self.pipe, opening + data[start : start + size] + b"\xfd")

    def begin_request(self, exchange: object) -> None:
        """Note that a model request is leaving. The observer gives that code no owner."""
        _sending.set((self, exchange))

    def add_stray(self, error: BaseException, place: str) -> None:
        if len(self._uncaught) < _MOST_STRAYS and not any(error is e for e in self._uncaught):
            self._uncaught.append(error)
            self.write(f"Uncaught exception in {place}:\n{describe(error)['detail']}\n".encode())

    def follow(self, future: object) -> None:
        """Remember a task or future, in case it fails and nobody asks for its result."""
        if self._call is None:
            return
        self._futures.append(future)
        if len(self._futures) > self._prune_at:
            for each in self._futures[:]:
                if _is_done(each) and _unseen_error(each) is None:
                    with suppress(ValueError):
                        self._futures.remove(each)
            self._prune_at = 100 + 2 * len(self._futures)

    def close(self, raised: BaseException | None = None) -> list[dict[str, Any]]:
        """End the log and return its strays, less those that the call itself `raised`."""
        known = causes(raised) if raised is not None else []
        for future in self._futures:
            error = _unseen_error(future) if _is_done(future) else None
            if error is not None and not any(error is each for each in known):
                self.add_stray(error, "a task or future whose result was never read")
            if error is not None and hasattr(future, "_log_traceback"):
                future.exception()  # Else asyncio logs it when it is collected, in any call.
        self._call, self._futures = None, []
        return [describe(e) for e in self._uncaught if not any(e is each for each in known)]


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


def sender() -> CallLog | None:
    """Return the log of the call whose model request this code is sending, if it is."""
    if (sending := _sending.get(None)) is None:
        return None
    log, exchange = sending
    return None if exchange.ended or exchange.record["status"] else log


def _current() -> CallLog | None:
    return getattr(getattr(owner(), "gate", None), "log", None) or sender()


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
            if _is_done(future):
                setattr(future, _RETRIEVED, True)

    for name in names:
        around(kind, name)(read)


def _is_done(future: Any) -> bool:
    return bool(future.done() if hasattr(future, "done") else future.ready())


def _unseen_error(future: Any) -> BaseException | None:
    """Return the exception of a finished future, unless the app has been given it."""
    if hasattr(future, "_log_traceback"):  # asyncio keeps track by itself.
        return future._exception if future._log_traceback else None
    if getattr(future, _RETRIEVED, False) or getattr(future, "_error_callback", None):
        return None
    failed = not getattr(future, "_success", True)  # A result of `multiprocessing.pool`.
    return future._value if failed else getattr(future, "_exception", None)
