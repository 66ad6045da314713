"""Where the app's imports are looked for, beside the worker's own and the eval's."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from types import ModuleType

from .. import lazy
from ..paths import below

_HELPERS = "_scaffold_helpers"


def hand_over(path: list[str], preloaded: set[str]) -> None:
    """Make `path` the search path. An app's own `queue.py` then wins, as it does in production.

    The worker keeps the standard modules that it has loaded, and first loads those it may need.
    """
    standard = os.path.dirname(os.__file__)
    ahead = path[: path.index(standard)] if standard in path else path
    reserved = _module_names([standard, os.path.join(standard, "lib-dynload")])
    shadowed = (_module_names(ahead) & reserved) - preloaded - {"test", "__pycache__"}
    shadowed = {name for name in shadowed if _is_importable(name, ahead)}
    if shadowed:
        lazy.load_all()
    for name in list(sys.modules):
        if name.partition(".")[0] in shadowed:
            del sys.modules[name]
    sys.path[:] = path


def _module_names(folders: Sequence[str]) -> set[str]:
    return {
        name.partition(".")[0]
        for folder in folders
        if os.path.isdir(folder)
        for name in os.listdir(folder)
    }


def _is_importable(name: str, folders: Sequence[str]) -> bool:
    spec = PathFinder.find_spec(name, folders) if name else None
    return bool(spec and spec.origin)


class Helpers:
    """The eval's own modules. It is the last finder, so that they shadow nothing of the app's."""

    def __init__(self, folder: str | None) -> None:
        self._folders = [folder] if folder else []
        sys.meta_path.append(self)
        sys.modules[_HELPERS] = package = ModuleType(_HELPERS)
        package.__path__ = self._folders

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, self._folders) if path is None else None

    def name(self, module: str) -> str:
        """The name to import an adapter or scorer by: a private one if the app has its own."""
        stems = [os.path.join(folder, *module.split(".")) for folder in self._folders]
        if not any(os.path.isfile(stem + end) for stem in stems for end in (".py", "/__init__.py")):
            return module
        top = module.partition(".")[0]
        try:
            spec = find_spec(top)
        except (ImportError, ValueError):
            spec = None
        ours = (
            spec
            and spec.origin
            and below(spec.origin, self._folders[0]) in (f"{top}.py", f"{top}/__init__.py")
        )
        return module if ours else f"{_HELPERS}.{module}"
