"""Turns what the interpreter reports about files and processes into checks and reads."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import lru_cache, update_wrapper
from typing import Any

from .file_reads import FileReads
from .places import source_of
from .variables import Variables

_remembered = lru_cache(maxsize=10_000)
"""An app opens the same prompt on every call, and only the first time tells us anything."""


class Audit:
    """`check` gets each absolute path before it is opened."""

    def __init__(
        self, check: Callable[[str], object], files: FileReads, variables: Variables
    ) -> None:
        self._check = check
        self._files = files
        self._variables = variables
        self._use = _remembered(self._use_anew)
        self._look = _remembered(files.looked_for)

    def install(self) -> None:
        handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "import": lambda _module, extension, *_: self._read(extension),
            "sqlite3.connect": self._connect,
            "os.listdir": self._list,
            "os.scandir": self._list,
            "os.mkdir": self._make_folder,
            "os.rename": self._rename,
            "os.system": lambda command: self._run(None, [command]),
            "os.exec": self._run,
            "os.posix_spawn": self._run,
            "subprocess.Popen": self._run,
        }

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                handlers[event](*arguments)

        sys.addaudithook(hook)
        for name in ("stat", "access"):
            setattr(os, name, _Probe(getattr(os, name), self._look))

    def _open(self, path: object, _mode: object, flags: int) -> None:
        if absolute := _absolute(path):
            self._use(source_of(absolute), flags)

    def _read(self, path: object) -> None:
        self._open(path, None, os.O_RDONLY)

    def _use_anew(self, path: str, flags: int) -> None:
        self._check(path)
        self._files.opened(path, flags)

    def _connect(self, database: Any) -> None:
        name = os.fsdecode(database) if isinstance(database, (str, bytes, os.PathLike)) else ""
        if name.startswith("file:") and "mode=memory" not in name:
            from urllib.parse import unquote, urlsplit

            name = unquote(urlsplit(name).path)
        if name != ":memory:" and not name.startswith("file:") and (path := _absolute(name)):
            self._use(path, os.O_RDWR | os.O_CREAT)
            self._look(f"{path}-wal")  # Recent changes may be there alone.

    def _list(self, folder: object) -> None:
        # The import system lists every folder that it searches, whatever else they hold.
        searcher = sys._getframe(2).f_globals.get("__name__", "")
        if "importlib" in searcher and "resources" not in searcher:
            return
        if path := _absolute("." if folder is None else folder):
            self._files.listed(path)

    def _make_folder(self, folder: object, *_: object) -> None:
        if path := _absolute(folder):
            self._files.made_folder(path)

    def _rename(self, source: object, destination: object, *_: object) -> None:
        if (old := _absolute(source)) and (new := _absolute(destination)):
            self._files.renamed(old, new)

    def _run(self, _program: object, command: Any, *_: object) -> None:
        """What another process opens cannot be seen, but the files that it is told of can."""
        self._variables.read_whole()
        for argument in command if isinstance(command, (list, tuple)) else [command]:
            if isinstance(argument, (str, bytes, os.PathLike)):
                text = os.fsdecode(argument)
                for word in {text, *text[:4096].replace("=", " ").split()}:
                    if (path := _absolute(word.strip("'\""))) and os.path.lexists(path):
                        self._read(path)


class _Probe:
    """Asking whether a file exists raises no audit event, yet its absence shapes answers.

    Not a function, which would become a method in the class where older pathlib keeps it.
    """

    def __init__(self, original: Callable[..., object], look: Callable[[str], object]) -> None:
        self._original = original
        self._look = look
        update_wrapper(self, original)
        for feature in ("dir_fd", "effective_ids", "fd", "follow_symlinks"):
            if original in (able := getattr(os, f"supports_{feature}")):
                able.add(self)

    def __call__(self, path: object, *arguments: object, **keywords: object) -> object:
        if keywords.get("dir_fd") is None and (absolute := _absolute(path)):
            self._look(absolute)
        return self._original(path, *arguments, **keywords)


def _absolute(path: object) -> str | None:
    """Not normalised: `..` after a link leads out of the snapshot. None if it names no file."""
    try:
        name = os.fsdecode(path)  # type: ignore[arg-type]
        if not name or name[0] == "<" or "\0" in name or len(name) > 4096:
            return None
        return name if name[0] == "/" else f"{os.getcwd()}/{name}"
    except (TypeError, OSError):
        return None
