"""Reports the environment variables and the files that the app reads."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from stat import S_ISDIR
from types import FrameType
from typing import Any

from ..patching import when_imported
from ..paths import below, in_interpreter, in_system, is_within, real, spellings
from .other_versions import Layout

_stat = os.stat  # Kept before `Audit` wraps it, since the wrapper calls this module.

_WRAPPERS = {"os", "collections.abc", "_collections_abc", "subprocess", "contextlib"}
_WORKER = __name__.partition(".")[0] + "."

_HARMLESS_SCANS = {
    ("urllib.request", "getproxies_environment"),
    ("dotenv.main", "resolve_variables"),  # The names that it goes on to use are watched below.
}
_HARMLESS_MODULES = {"ctypes.util", "platform", "tqdm.utils", "uuid"}
"""They run `uname` and the like, or set up progress bars. The SDKs and DSPy use them."""


class FileReads:
    """Reports the files and folders that the app reads or looks for, in its snapshot or outside.

    All paths are absolute. Without a layout, no file is known to be tracked.
    """

    def __init__(self, layout: Layout | None, report: Callable[[str, str], object]) -> None:
        self._layout = layout
        self._report = report
        self._reported: set[tuple[str, str]] = set()
        self._created: set[str] = set()
        self._created_folders: set[str] = set()

    def opened(self, path: str, flags: int) -> None:
        creates = flags & os.O_TRUNC or (flags & os.O_CREAT and not os.path.lexists(path))
        # A database that starts out empty here would not, once the checkout has one.
        may_read = not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)
        if may_read and (not creates or self._is_in_snapshot(path)):
            self.looked_for(path)
        if creates:
            self._created.add(spellings(path)[-1])

    def was_read(self, place: str) -> bool:
        return ("file", place) in self._reported

    def made_folder(self, path: str) -> None:
        """Note a new folder as the app's own, unless the checkout could supply it next time."""
        if not os.path.lexists(path) and not self._is_in_snapshot(path):
            self._created_folders.add(spellings(path)[-1])

    def renamed(self, source: str, destination: str) -> None:
        if self._is_own(spellings(source)[-1]):
            self._created.add(spellings(destination)[-1])

    def looked_for(self, path: str) -> None:
        self._note_own("own file", path)
        for place in self._places(path):
            if not _is_folder(place):
                self._note("file", place)

    def handed_to_a_child(self, path: str) -> None:
        for place in self._places(path):
            self._note("handed", place)

    def listed(self, path: str) -> None:
        self._note_own("own folder", path)
        for place in self._places(path):
            self._note("folder", place)

    def _note_own(self, kind: str, path: str) -> None:
        """Note a path in the snapshot, from its root."""
        if self._layout and "/__pycache__" not in path:
            for place in {os.path.normpath(path), *spellings(path)}:
                if (name := below(place, self._layout.snapshot)) is not None:
                    self._note(kind, name)

    def _note(self, kind: str, place: str) -> None:
        if (kind, place) not in self._reported:
            self._report(kind, place)  # First: another thread may answer as soon as it is added.
            self._reported.add((kind, place))

    def _places(self, path: str) -> list[str]:
        """List the paths to watch. A link is one of them, because it may be pointed elsewhere."""
        places = spellings(path)
        if "/__pycache__/" in path or self._is_own(places[-1]) or in_interpreter(places[-1]):
            return []
        if "/../" not in path:
            places.insert(0, os.path.normpath(path))
        return [place for place in map(self._lasting, places) if place]

    def _lasting(self, place: str) -> str | None:
        """Return where the next run should look for this file, or None if it need not."""
        if in_interpreter(place):
            return None
        if layout := self._layout:
            for tree in (layout.snapshot, layout.live_root):
                name = below(place, tree)
                if name is None:
                    continue
                if tree == layout.snapshot and layout.is_tracked(name):
                    return None
                return os.path.join(layout.live_root, name).rstrip("/")
        return None if in_system(place) else place

    def _is_in_snapshot(self, path: str) -> bool:
        return bool(self._layout and below(spellings(path)[-1], self._layout.snapshot))

    def _is_own(self, place: str) -> bool:
        return place in self._created or is_within(place, self._created_folders)


def _is_folder(path: str) -> bool:
    try:
        return S_ISDIR(_stat(path).st_mode)
    except OSError:
        return False


class WatchedFiles:
    """Reports which of some files or folders, named from the snapshot's root, the app reads."""

    def __init__(
        self, snapshot: str, names: Sequence[str], report: Callable[[str, str], object]
    ) -> None:
        self._unread = {name: real(os.path.join(snapshot, name)) for name in names}
        self._report = report

    def opened(self, path: str, flags: int) -> None:
        if not self._unread or flags & (os.O_WRONLY | os.O_TRUNC):
            return
        place = spellings(path)[-1]
        for name, watched in list(self._unread.items()):
            if below(place, watched) is not None and os.path.lexists(place):
                self._report("opened", name)
                self._unread.pop(name, None)


class VariableReads:
    """Reports each environment variable that the app reads, or that it read them all."""

    def __init__(self, report: Callable[[str, str], object]) -> None:
        self._report = report
        self._seen: set[object] = set()
        self._whole = False

    def install(self) -> None:
        """Patch the two methods that every read of `os.environ` or `os.environb` ends in."""
        environ: Any = type(os.environ)
        get, iterate = environ.__getitem__, environ.__iter__

        def watched_get(mapping: object, name: Any) -> object:
            if isinstance(name, (str, bytes)) and name not in self._seen and not is_harmless():
                self._read(name)
            return get(mapping, name)

        def watched_iterate(mapping: object) -> Iterator[object]:
            self.read_whole()
            return iterate(mapping)  # type: ignore[no-any-return]

        environ.__getitem__, environ.__iter__ = watched_get, watched_iterate
        when_imported("dotenv.variables", self._watch_interpolation)

    def read_whole(self) -> None:
        if not self._whole and not is_harmless():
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


def is_harmless() -> bool:
    """Tell whether the calling code is known to take no setting from the environment."""
    frame = calling_frame()
    module = frame.f_globals.get("__name__")
    return module in _HARMLESS_MODULES or (module, frame.f_code.co_name) in _HARMLESS_SCANS


def calling_frame() -> FrameType:
    """Find the code that asked for a variable or a child, behind the functions that pass it on."""
    frame = sys._getframe(1)
    while frame.f_back and _is_wrapper(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return frame


def _is_wrapper(module: str) -> bool:
    return module in _WRAPPERS or module.startswith((_WORKER, "asyncio."))
