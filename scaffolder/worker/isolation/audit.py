"""Turns what the interpreter reports about files and processes into checks and reads."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache, update_wrapper
from typing import Any

from ..patching import Original, around, when_imported
from ..paths import absolute, database_file, source_of
from .acts import Acts, is_called_from
from .file_uses import FileUses
from .own_copies import OwnCopies
from .reads import FileReads, VariableReads, WatchedFiles
from .shared_state import SharedFiles

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_remembered = lru_cache(maxsize=10_000)
"""An app opens the same prompt on every call, and only the first time tells us anything."""


class Audit:
    """The audit hook. `check` gets each absolute path before it is opened."""

    def __init__(
        self,
        check: Callable[[str], object],
        files: FileReads,
        variables: VariableReads,
        copies: OwnCopies | None,
        watched: WatchedFiles,
        shared: SharedFiles,
        file_uses: FileUses,
        acts: Acts,
    ) -> None:
        self._watched = watched
        self._shared = shared
        self._file_uses = file_uses
        self._acts = acts
        self._copies = copies
        self._check = check
        self._files = files
        self._variables = variables
        self._use = _remembered(self._use_anew)
        self._look = _remembered(self._look_anew)

    def install(self) -> None:
        handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "import": lambda _module, extension, *_: self._read(extension),
            "sqlite3.connect": self._connect,
            "os.listdir": self._list,
            "os.scandir": self._list,
            "os.mkdir": self._make_folder,
            "os.rename": self._rename,
            "os.remove": self._change_entry,
            "os.rmdir": self._change_entry,
            "os.link": lambda _, name, _from, within: self._change_entry(name, within),
            "os.symlink": lambda _, name, within: self._change_entry(name, within),
            "os.truncate": self._alter,
            "os.chmod": self._alter,
            "os.utime": self._alter,
            "shutil.rmtree": self._empty,
            "os.system": lambda command: self._run(None, [command]),
            "os.exec": self._run,
            "os.posix_spawn": self._spawn,
            "subprocess.Popen": self._run,
            "os.fork": lambda: self._acts.started_child("python", []),
            "socket.connect": self._acts.connected,
            "socket.sendto": self._acts.connected,
            "socket.sendmsg": self._acts.connected,
            "tempfile.mkstemp": self._make_temporary,
            "tempfile.mkdtemp": self._make_temporary,
        }

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers and not (self._copies and self._copies.is_copying):
                handlers[event](*arguments)

        sys.addaudithook(hook)
        for name in ("stat", "access"):
            setattr(os, name, _Probe(getattr(os, name), self._look))
        when_imported("multiprocessing.util", self._watch_spawning)

    def _watch_spawning(self, module: Any) -> None:
        """Watch multiprocessing's way to start a process, which raises no audit event."""

        @around(module, "spawnv_passfds")
        def spawn(original: Original, *arguments: object) -> object:
            self._run("python", ())
            return original(*arguments)

    def _open(self, path: object, _mode: object, flags: int) -> None:
        if not (place := absolute(path)):
            return
        # For a temporary file, the event names the folder and not the file.
        if flags & os.O_TRUNC and not is_called_from("tempfile"):
            self._file_uses.overwritten(place)
        elif not flags & os.O_WRONLY:
            self._file_uses.read(place)
        self._use(source_of(place), flags)
        if self._copies and flags & _WRITES and "/__pycache__/" not in place:
            if flags & os.O_EXCL:
                self._copies.before_entry(place)
            else:
                self._copies.before_change(place, keep_content=not flags & os.O_TRUNC)
        if flags & _WRITES:  # Only now, when a link in the snapshot has given way to a copy.
            self._shared.opened(place, flags)
            self._acts.changed_file(place)

    def _read(self, path: object) -> None:
        if place := absolute(path):
            self._use(source_of(place), os.O_RDONLY)

    def _use_anew(self, path: str, flags: int) -> None:
        self._check(path)
        self._files.opened(path, flags)
        self._watched.opened(path, flags)
        if not flags & _WRITES:
            self._shared.opened(path, flags)

    def _look_anew(self, path: str) -> None:
        self._files.looked_for(path)
        self._shared.looked_for(path)

    def _make_temporary(self, name: object) -> None:
        if path := absolute(name):
            self._shared.made_temporary(path)
            self._acts.made_temporary(path)

    def _connect(self, database: object) -> None:
        path, writable = database_file(database)
        if path:
            self._use(path, os.O_RDWR | os.O_CREAT)
            self._look(f"{path}-wal")  # Recent changes may be there alone.
            if writable and self._copies:
                self._copies.before_connecting(path)

    def _list(self, folder: object) -> None:
        # The import system lists every folder that it searches, whatever else they hold.
        searcher = sys._getframe(2).f_globals.get("__name__", "")
        if "importlib" in searcher and "resources" not in searcher:
            return
        if path := absolute("." if folder is None else folder):
            self._files.listed(path)

    def _make_folder(self, folder: object, *_: object) -> None:
        if path := absolute(folder):
            if not os.path.lexists(path):
                if self._copies:
                    self._copies.before_entry(path)
                self._acts.made_folder(path)
            self._files.made_folder(path)

    def _rename(self, source: object, destination: object, *_: object) -> None:
        if (old := absolute(source)) and (new := absolute(destination)):
            self._change_entry(old)
            self._change_entry(new)
            self._files.renamed(old, new)
            self._shared.replaced(new)
            self._file_uses.overwritten(new)

    def _change_entry(self, name: object, within: int = -1) -> None:
        if within == -1 and (path := absolute(name)):
            if self._copies:
                self._copies.before_entry(path)
            self._acts.changed_file(path)

    def _alter(self, file: object, *_: object) -> None:
        if path := absolute(file):
            if self._copies:
                self._copies.before_change(path)
            self._acts.changed_file(path)

    def _empty(self, folder: object, *_: object) -> None:
        if path := absolute(folder):
            if self._copies:
                self._copies.before_emptying(path)
            self._acts.changed_file(path)

    def _spawn(self, program: Any, command: Any, *_: object) -> None:
        if not is_called_from("subprocess"):  # That has been noted already.
            self._run(program, command)

    def _run(self, program: Any, command: Any, *_: object) -> None:
        """Note a child process. Its reads cannot be seen, so count the files in its command."""
        self._variables.read_whole()
        name, arguments = os.path.basename(os.fsdecode(program or "sh")), _arguments(command)
        self._acts.started_child(name, arguments)
        named = list(_paths_in(arguments))
        self._file_uses.started_child(named)
        for path in filter(os.path.lexists, named):
            self._read(path)
            self._files.handed_to_a_child(path)


def _arguments(command: Any) -> list[str]:
    given = command if isinstance(command, (list, tuple)) else [command]
    return [os.fsdecode(each) for each in given if isinstance(each, (str, bytes, os.PathLike))]


def _paths_in(arguments: list[str]) -> Iterator[str]:
    """Yield each argument, and each word of those, as the path that it may be."""
    for text in arguments:
        words = {text, *text[:4096].replace("=", " ").split()}
        yield from filter(None, (absolute(word.strip("'\"<>;")) for word in words))


class _Probe:
    """Wraps `os.stat` or `os.access`, which raise no audit event, to see files looked for.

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
        if keywords.get("dir_fd") is None and (place := absolute(path)):
            self._look(place)
        return self._original(path, *arguments, **keywords)
