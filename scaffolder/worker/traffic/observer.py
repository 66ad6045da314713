"""Patches each HTTP client, and each way to start a thread, if and when the app imports it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType

from ..patching import when_imported
from . import ownership
from .asking import Gate
from .clients import for_aiohttp, for_http_client, for_httpx, for_lm15, for_urllib3

_THREADS: dict[str, Callable[[ModuleType], None]] = {
    "threading": ownership.follow_threads,
    "concurrent.futures.thread": ownership.follow_executors,
    "multiprocessing.pool": ownership.follow_thread_pools,
    "queue": ownership.follow_queues,
}
_CLIENTS: dict[str, Callable[[Gate, ModuleType], None]] = {
    "httpx": for_httpx.observe,
    "httpx2": for_httpx.observe,
    "dspy._vendor.lm15.transports": for_lm15.observe,
    "lm15.transports": for_lm15.observe,
    "urllib3": for_urllib3.observe,
    "http.client": for_http_client.observe,
    "aiohttp": for_aiohttp.observe,
}


def install(gate: Gate) -> None:
    """Call once, before the app is imported."""
    for name, patch in _THREADS.items():
        when_imported(name, partial(_apply, patch))
    for name, observe in _CLIENTS.items():
        when_imported(name, partial(_apply, partial(observe, gate)))


def _apply(patch: Callable[[ModuleType], None], module: ModuleType) -> None:
    # A version that is built differently, or the app's own module of that name, goes unobserved.
    with suppress(AttributeError):
        patch(module)
