"""Patches libraries as the app imports them, without importing any itself."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_waiting: dict[str, list[Callable[[ModuleType], object]]] = {}

Original = Callable[..., Any]


def when_imported(name: str, callback: Callable[[ModuleType], object]) -> None:
    """Call `callback(module)` once: now if it is loaded, else before its import returns."""
    if (module := sys.modules.get(name)) is not None:
        callback(module)
        return
    _waiting.setdefault(name, []).append(callback)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def find_behind(
    own: Any, name: str, path: Sequence[str] | None, target: ModuleType | None
) -> ModuleSpec | None:
    """Find a module with only the finders that come after `own` in `sys.meta_path`."""
    for finder in sys.meta_path[sys.meta_path.index(own) + 1 :]:
        if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
            return spec
    return None


class _Finder:
    """Lets the finders behind it find the module, then stands in for its loader."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        spec = find_behind(self, name, path, target)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        # The module must see its real loader: resource readers look at its type.
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        for callback in _waiting.pop(self._spec.name, ()):
            callback(module)


_FINDER = _Finder()


def around(owner: object, name: str) -> Callable[[Original], None]:
    """Replace a method by the decorated function, which is given the original first."""
    original = getattr(owner, name)

    def replace(wrapper: Original) -> None:
        @wraps(original)
        def method(*args: Any, **kw: Any) -> Any:
            return wrapper(original, *args, **kw)

        setattr(owner, name, method)

    return replace
