"""Keeps what an arm writes out of the user's files, and so out of the other arms.

Dotenv files and the largest ignored files reach a snapshot as links.
A link gives way to a copy just before the app changes what it leads to.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

from ..patching import when_imported
from ..paths import absolute, below, database_file, forget_links, is_installed, real
from .other_versions import Layout

_BESIDE_A_DATABASE = ("-wal", "-journal", "-shm")
_NOT_STATE = (".lock", ".log")
_CHUNK = 1 << 20


class OwnCopies:
    """Gives an arm its own copy of each linked file just before it changes that file.

    All paths are absolute. `on_fault` gets a message and a fix, and must not return.
    """

    def __init__(
        self,
        layout: Layout,
        was_read: Callable[[str], bool],
        on_fault: Callable[[str, str], object],
    ) -> None:
        self._layout = layout
        self._was_read = was_read
        self._on_fault = on_fault
        self._lock = threading.RLock()
        self._busy: int | None = None

    def install(self) -> None:
        os.path.realpath = self._staying_inside(os.path.realpath)
        when_imported("sqlite3.dbapi2", self._redirect_databases)

    @property
    def is_copying(self) -> bool:
        """Tell whether the files that this thread opens are being copied, and not read."""
        return self._busy == threading.get_ident()

    def before_change(self, path: str, *, keep_content: bool = True) -> None:
        """Prepare a file that is about to be written in place."""
        self._unlink_folders(os.path.dirname(path))
        self._own(real(os.path.dirname(path)) + "/" + os.path.basename(path), keep_content)
        self._require_private(real(path))

    def before_entry(self, path: str) -> None:
        """Prepare a name that is about to be added to its folder, replaced or removed."""
        folder, name = os.path.split(path.rstrip("/"))
        self._unlink_folders(folder)
        self._require_private(f"{real(folder)}/{name}")

    def before_emptying(self, folder: str) -> None:
        self._unlink_folders(folder)

    def before_connecting(self, database: str) -> None:
        for ending in ("", *_BESIDE_A_DATABASE):
            self.before_change(database + ending)

    def _unlink_folders(self, path: str) -> None:
        place = ""
        for part in filter(None, path.split("/")):
            place = os.path.normpath(f"{place}/{part}")
            if os.path.islink(place):
                self._own(place, keep_content=True)
                place = real(place)

    def _own(self, link: str, keep_content: bool) -> None:
        """Replace a link out of the snapshot by a copy of its file, or by a folder of links."""
        snapshot = self._layout.snapshot
        if below(link, snapshot) is None or not os.path.islink(link):
            return
        with self._lock:
            if not os.path.islink(link):
                return
            step = os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link)))
            if below(step, snapshot) is not None:
                if not os.path.islink(real(link)):  # Else the links form a loop.
                    self.before_change(step, keep_content=keep_content)
                return
            self._busy = threading.get_ident()
            try:
                _replace(link, real(link), keep_content)
            finally:
                self._busy = None
                forget_links()

    def _users_name(self, place: str) -> str | None:
        """Return its path from the root, if it is in the live checkout and not the eval's."""
        if is_installed(place) or self._layout.is_excused(place):
            return None
        return below(place, self._layout.live_root)

    def _require_private(self, place: str) -> None:
        name = self._users_name(place)
        if name and not name.endswith(_NOT_STATE) and self._was_read(place):
            self._on_fault(
                f"reads {name} from the live checkout ({place}) and was about to change it there,"
                " so one arm could serve what another has stored",
                "find the file from `__file__` or from the working folder, and each arm gets a"
                " copy of its own; if a variable names it, set a relative path in `prompts.env`",
            )

    def _twin(self, place: str) -> str | None:
        """Return the snapshot's path for a place in the live checkout."""
        name = self._users_name(place)
        return self._layout.in_snapshot(name) if name else None

    def _staying_inside(self, realpath: Any) -> Any:
        """Wrap `realpath` so that it follows no link that production does not have."""

        @wraps(realpath)
        def resolve(path: Any, **keywords: Any) -> Any:
            place = realpath(path, **keywords)
            twin = self._twin(place) if isinstance(place, str) else None
            if twin and below(absolute(path) or "", self._layout.snapshot) is not None:
                return twin if real(twin) == place else place
            return place

        return resolve

    def _redirect_databases(self, module: Any) -> None:
        """Open the snapshot's copy of a database that the app names in the live checkout."""
        connect = module.connect

        @wraps(connect)
        def redirected(database: Any, *arguments: Any, **keywords: Any) -> Any:
            path, writable = database_file(database)
            if path and writable and (twin := self._twin(place := real(path))):
                self._provide(twin, place)
                database = _renamed(os.fsdecode(database), twin)
            return connect(database, *arguments, **keywords)

        module.connect = redirected

    def _provide(self, twin: str, place: str) -> None:
        """Link a database into the snapshot, in case `prompts.paths` left it out."""
        with self._lock:
            os.makedirs(os.path.dirname(twin), exist_ok=True)
            if not os.path.lexists(twin):
                for ending in ("", *_BESIDE_A_DATABASE):
                    if os.path.lexists(place + ending):
                        os.symlink(place + ending, twin + ending)


def _renamed(database: str, path: str) -> str:
    if not database.startswith("file:"):
        return path
    from urllib.parse import quote

    return f"file:{quote(path)}?{database.partition('?')[2]}"


def _replace(link: str, source: str, keep_content: bool) -> None:
    """Swap a link for a copy in one step, because other calls may be reading it."""
    draft = f"{os.path.dirname(link)}/.scaffold-copy-{os.getpid()}"
    if os.path.isdir(source):
        os.mkdir(draft)
        for name in os.listdir(source):
            os.symlink(f"{source}/{name}", f"{draft}/{name}")
        os.unlink(link)
        os.rename(draft, link)
    elif os.path.isfile(source):
        with open(source, "rb") as original, open(draft, "wb") as copy:
            status = os.fstat(original.fileno())
            os.fchmod(copy.fileno(), status.st_mode & 0o777)
            while keep_content and (data := original.read(_CHUNK)):
                copy.write(data)
        os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
        os.rename(draft, link)
    elif not os.path.exists(source):
        os.unlink(link)
