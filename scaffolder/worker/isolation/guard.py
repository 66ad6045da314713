"""Steers the app's imports into the snapshot, and stops a run that leaves it anyway."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from types import ModuleType
from typing import Any

from ..patching import find_behind
from ..paths import REPOSITORY_VARIABLES, absolute, below, source_of
from .children import Children, prepare_folder, read_layout, report_fault
from .other_versions import Layout


class Isolation:
    """An import finder that loads the app's modules from the snapshot, and a check on opened files.

    `on_fault` gets a message and a fix, and must not return. `on_absent` gets each file that would
    have satisfied an import that failed.
    """

    def __init__(
        self,
        layout: Layout,
        on_fault: Callable[[str, str], object],
        on_absent: Callable[[str], object],
    ) -> None:
        self._layout = layout
        self._on_fault = on_fault
        self._on_absent = on_absent

    def install(self) -> None:
        """Guard the worker's own process, and prepare to guard its children."""
        children = self.install_with(prepare_folder(self._layout, self._on_fault))
        stated = os.environ.get("PYTHONPATH", "")
        os.environ["PYTHONPATH"] = children.search_path(stated, first=self._layout.roots)
        if "PATH" in os.environ:
            folders = os.environ["PATH"].split(os.pathsep)
            os.environ["PATH"] = os.pathsep.join(map(self._layout.redirect_folder, folders))
        for name in REPOSITORY_VARIABLES:
            os.environ.pop(name, None)

    def install_with(self, children_folder: str) -> Children:
        """Guard this process's imports, and the processes that it starts."""
        for module in list(sys.modules.values()):  # A .pth file may have imported the app.
            if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
                self.check(file)
        sys.meta_path.insert(0, self)
        children = Children(self._layout, children_folder, self.check, self._on_fault)
        children.install()
        return children

    def check(self, path: str) -> None:
        """Stop the run if an absolute path leads to another version of one of the app's files."""
        found = self._layout.other_version(path)
        if found is None:
            return
        name, place = found
        live = place == os.path.join(self._layout.live_root, name)
        where = "the live checkout" if live else "an installed copy of the app"
        self._on_fault(
            f"opened {name} from {where} ({place}) and not from its own snapshot,"
            " so its answers would mix two versions",
            "find the file from the `__file__` of a tracked module or from the working folder, not"
            " by a fixed path, a link or the `__file__` of an ignored module; if it belongs to a"
            " package, add the folder that holds the package to `prompts.import_roots`",
        )

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Find a module as the other finders would, but take the app's from the snapshot."""
        spec = find_behind(self, name, path, target)
        if spec is None:
            self._note_absence(name, path)
            return None
        if spec.has_location and spec.origin:
            found = self._layout.other_version(os.path.abspath(spec.origin))
            return self._from_snapshot(name, found[0], path) if found else spec
        return self._with_snapshot_portions(spec)

    def _own_folders(self, path: Sequence[str] | None) -> list[str]:
        folders = map(str, sys.path if path is None else path)
        return [folder for folder in folders if below(folder, self._layout.snapshot) is not None]

    def _note_absence(self, name: str, path: Sequence[str] | None) -> None:
        for folder in self._own_folders(path):
            for ending in (".py", "/__init__.py"):
                self._on_absent(f"{folder}/{name.rpartition('.')[2]}{ending}")

    def _from_snapshot(self, name: str, file: str, path: Sequence[str] | None) -> ModuleSpec:
        own = self._layout.in_snapshot(file)
        if os.path.isfile(own):
            spec = spec_from_file_location(name, own)
        else:  # In this version the package may be a module, or lack its __init__.py.
            parent = os.path.dirname(own.removesuffix("/__init__.py"))
            spec = PathFinder.find_spec(name, self._own_folders([*(path or sys.path), parent]))
        if spec is None:
            # None would let the other finders load it after all.
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec

    def _with_snapshot_portions(self, spec: ModuleSpec) -> ModuleSpec:
        """Point a namespace package at the snapshot, since its data files are found that way."""
        portions = list(spec.submodule_search_locations or ())
        redirected = [self._layout.redirect_folder(portion) for portion in portions]
        if redirected != portions:
            spec.submodule_search_locations = list(dict.fromkeys(redirected))
        return spec


def guard_child(folder: str, path: list[str]) -> None:
    """Install the guard in a Python process that the app started. `path` is its search path."""
    layout = read_layout(folder, path)
    redirected = [layout.redirect_folder(entry) for entry in path]
    # The roots come last: the child may be a tool that has nothing to do with the app.
    sys.path[:] = dict.fromkeys([*redirected, *layout.roots])
    isolation = Isolation(layout, partial(report_fault, folder), lambda _: None)
    isolation.install_with(folder)
    check = lru_cache(maxsize=10_000)(isolation.check)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (file := absolute(arguments[0])):
            check(source_of(file))

    sys.addaudithook(audit)
