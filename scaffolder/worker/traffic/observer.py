"""What the worker needs from this package: `install` once, and `watch` for each call."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType

from ..patching import when_imported
from . import clients, ownership
from .ownership import watch

__all__ = ["install", "watch"]

_PATCHES: dict[str, Callable[[ModuleType], None]] = {
    "threading": ownership.follow_threads,
    "concurrent.futures.thread": ownership.follow_executors,
    "multiprocessing.pool": ownership.follow_thread_pools,
    "queue": ownership.follow_queues,
    "httpx": clients.observe_httpx,
    "httpx2": clients.observe_httpx,
    "dspy._vendor.lm15.transports": clients.observe_lm15,
    "lm15.transports": clients.observe_lm15,
    "urllib3": clients.observe_urllib3,
    "http.client": clients.observe_http_client,
    "aiohttp": clients.observe_aiohttp,
}


def install() -> None:
    """Call once, before the app is imported. Each client is patched if and when it is imported."""
    for name, patch in _PATCHES.items():
        when_imported(name, partial(_apply, patch))


def _apply(patch: Callable[[ModuleType], None], module: ModuleType) -> None:
    # A version that is built differently, or the app's own module of that name, goes unobserved.
    with suppress(AttributeError):
        patch(module)
