"""Standard modules that the worker needs only sometimes, out of reach of an app's `token.py`."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import asyncio
    import inspect
    import traceback
    import warnings
    from concurrent.futures import thread

__all__ = ["asyncio", "inspect", "thread", "traceback", "warnings"]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    module = globals()[name] = import_module(
        "concurrent.futures.thread" if name == "thread" else name
    )
    return module


def load_all() -> None:
    for name in __all__:
        __getattr__(name)
