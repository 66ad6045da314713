"""Which paths outside the snapshot are other versions of the app's files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from ..paths import below, is_installed, real, spellings
from .installs import Installs


class Layout:
    """A file of the app has a name, from the root, and up to three kinds of place: the snapshot,
    a checkout (the live one, or a clone that is installed in place) and an installed copy.
    """

    def __init__(
        self,
        snapshot: str,
        import_roots: Sequence[str],
        path: Sequence[str],
        *,
        live_root: str,
        eval_folder: str,
        app_files: Iterable[str],
    ) -> None:
        self.snapshot = snapshot
        self.live_root = live_root
        self._files = set(app_files)
        self._folders = _folders_of(self._files)
        # An eval folder that holds the whole app must not excuse the whole app.
        self._eval_folder = eval_folder if below(live_root, eval_folder) is None else None
        installs = Installs([snapshot, live_root], self._files, self._folders, path)
        self._copies = installs.copies
        self._checkouts = list(dict.fromkeys([live_root, *installs.checkouts]))
        self.path = [*import_roots, *(self.redirect_folder(entry) for entry in path)]
        """The search path, with the snapshot's folders in place of a checkout's."""
        names = [below(entry, snapshot) for entry in self.path]
        self._roots = list(dict.fromkeys([*(n for n in names if n is not None), *installs.roots]))
        self._libraries = [
            real(entry)
            for entry, name in zip(self.path, names)
            if name is None and entry != os.path.dirname(os.__file__)
        ]

    @property
    def roots(self) -> list[str]:
        """Every folder of the snapshot that the app's packages start in."""
        return [self.in_snapshot(root) for root in self._roots]

    def in_snapshot(self, name: str) -> str:
        return os.path.join(self.snapshot, name).rstrip("/")

    def is_tracked(self, name: str) -> bool:
        """Also for a path through a tracked link to a folder."""
        while name and name not in self._files:
            name = name.rpartition("/")[0]
        return bool(name)

    def redirect_folder(self, folder: str) -> str:
        """The snapshot's version of a checkout's folder. Any other is returned as it is."""
        place = real(folder)
        name = self._in_checkout(place, self._folders)
        return folder if name is None or self.is_excused(place) else self.in_snapshot(name)

    def stray(self, path: str) -> tuple[str, str] | None:
        """The name and place of the app's file outside the snapshot that `path` leads to."""
        for place in spellings(path):
            name = self._in_checkout(place, self._files) or self._in_copy(place)
            if name and not self.is_excused(place):
                return name, place
        return None

    def is_excused(self, place: str) -> bool:
        """Whether it is the snapshot's or the eval's."""
        return any(
            folder and below(place, folder) is not None
            for folder in (self.snapshot, self._eval_folder)
        )

    def _in_checkout(self, place: str, names: set[str]) -> str | None:
        for checkout in self._checkouts:
            name = below(place, checkout)
            if name in names and not is_installed(place + "/"):
                return name
        return None

    def _in_copy(self, place: str) -> str | None:
        if place in self._copies:
            return self._copies[place]
        for library in self._libraries:
            inner = below(place, library)
            # A README beside a library's packages is its own, though the app has one too.
            if inner and ("/" in inner or inner.endswith(".py")):
                for root in self._roots:
                    name = f"{root}/{inner}" if root else inner
                    if name in self._files and self._is_copy(library, inner, root):
                        return name
        return None

    def _is_copy(self, library: str, inner: str, root: str) -> bool:
        """Not if it is in a package that the app lacks, as with the app's plain folder `redis`."""
        parts = inner.split("/")
        for depth in range(1, len(parts)):
            marker = "/".join([*parts[:depth], "__init__.py"])
            if os.path.lexists(f"{library}/{marker}"):
                return os.path.join(root, marker) in self._files
        return True


def _folders_of(files: Iterable[str]) -> set[str]:
    folders = {""}
    for file in files:
        while (file := file.rpartition("/")[0]) not in folders:
            folders.add(file)
    return folders
