"""Notices which environment variables the app reads."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ..imports import when_imported

_WRAPPERS = {"os", "collections.abc", "_collections_abc", "subprocess", "contextlib", __name__}

_HARMLESS_SCANS = {
    ("urllib.request", "getproxies_environment"),
    ("dotenv.main", "resolve_variables"),  # The names that it goes on to use are watched below.
}
_HARMLESS_MODULES = {"ctypes.util", "platform", "tqdm.utils", "uuid"}
"""They run `uname` and the like, or set up progress bars. The SDKs and DSPy use them."""


class Variables:
    def __init__(self, report: Callable[[str, str], object]) -> None:
        self._report = report
        self._seen: set[object] = set()
        self._whole = False

    def install(self) -> None:
        """Every way to read `os.environ` or `os.environb` ends in one of two methods."""
        environ: Any = type(os.environ)
        get, iterate = environ.__getitem__, environ.__iter__

        def watched_get(mapping: object, name: Any) -> object:
            if isinstance(name, (str, bytes)) and name not in self._seen and not _is_harmless():
                self._read(name)
            return get(mapping, name)

        def watched_iterate(mapping: object) -> Iterator[object]:
            self.read_whole()
            return iterate(mapping)  # type: ignore[no-any-return]

        environ.__getitem__, environ.__iter__ = watched_get, watched_iterate
        when_imported("dotenv.variables", self._watch_interpolation)
        when_imported("multiprocessing.util", self._watch_spawning)

    def read_whole(self) -> None:
        if not self._whole and not _is_harmless():
            self._report("environment", "")
            self._whole = True

    def _read(self, name: str | bytes) -> None:
        self._report("variable", os.fsdecode(name))
        self._seen.add(name)

    def _watch_interpolation(self, module: Any) -> None:
        resolve = module.Variable.resolve

        def watched(variable: Any, *arguments: object, **keywords: object) -> object:
            self._read(variable.name)
            return resolve(variable, *arguments, **keywords)

        module.Variable.resolve = watched

    def _watch_spawning(self, module: Any) -> None:
        """This way to start a process raises no audit event."""
        spawn = module.spawnv_passfds

        def watched(*arguments: object) -> object:
            self.read_whole()
            return spawn(*arguments)

        module.spawnv_passfds = watched


def _is_harmless() -> bool:
    """Whether the code that is reading the environment plainly takes no setting from it."""
    frame = sys._getframe(1)
    while frame.f_back and _is_wrapper(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    module = frame.f_globals.get("__name__")
    return module in _HARMLESS_MODULES or (module, frame.f_code.co_name) in _HARMLESS_SCANS


def _is_wrapper(module: str) -> bool:
    return module in _WRAPPERS or module == f"{__package__}.audit"
