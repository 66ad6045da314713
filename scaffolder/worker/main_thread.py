"""Detects an app that works only on its main thread.

Such an app is started again and called in turn on that thread. Waiting for the exception is not
enough: an app that catches it and returns a default would yield a believable wrong number. So the
usual causes are caught where they arise.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

from .failures import causes, headline
from .patching import when_imported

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


def install(on_need: Callable[[str], object]) -> None:
    """Start watching. `on_need` gets the reason, on the thread of the call that showed it."""
    _listeners.append(on_need)
    when_imported("signal", _watch_signals)
    when_imported("sqlite3", _watch_sqlite)
    when_imported("asyncio", _watch_loops)


def enter_call_thread() -> None:
    _call_threads.add(threading.get_ident())


def examine(error: BaseException) -> None:
    """Check whether a call's exception says that it needs the main thread."""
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
