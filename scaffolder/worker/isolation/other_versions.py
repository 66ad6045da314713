"""Which paths outside the snapshot are other versions of the app's files."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from ..paths import below, is_installed, is_within, real, spellings

_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_DECLARED_NAME = r"""(?m)(?:^|setup\()\s*name\s*=\s*["']?([\w.-]+)"""
_NOT_SOURCE = (".pth", ".pyc", ".so")


class Installs:
    """How the app is installed in its environment: as copies, or in place.

    Folders of the app are named from its root, and the root itself is the empty string.
    """

    def __init__(
        self, trees: Sequence[str], app_files: set[str], app_folders: set[str], path: Sequence[str]
    ) -> None:
        self.copies: dict[str, str] = {}
        """Each installed file, with the place in the app that it came from."""
        self.roots: list[str] = []
        """The folders whose packages are installed, in any way."""
        self.checkouts: list[str] = []
        """The clones of the repository that editable installs point at."""
        self._files = app_files
        self._folders = app_folders
        projects = dict(_declared_projects(trees, app_files))
        for site, info in _distributions(path):
            name = _normal(info.partition("-")[0])
            source, editable = _origin(f"{site}/{info}")
            project = below(source, trees[-1]) if source else None
            if project not in app_folders:
                project = projects.get(name)
            if project is None:
                continue
            if editable:
                self._add_editable(project, source)
            else:
                self._add_copy(project, site, info)

    def _add_editable(self, project: str, source: str) -> None:
        nested = os.path.join(project, "src")
        self.roots.append(nested if nested in self._folders else project)
        if not project or source.endswith("/" + project):
            self.checkouts.append(source.removesuffix(project).rstrip("/"))

    def _add_copy(self, project: str, site: str, info: str) -> None:
        listed = [
            line.rsplit(",", 2)[0].strip('"')
            for line in _text(f"{site}/{info}/RECORD").splitlines()
        ]
        files = [
            file
            for file in listed
            if not file.startswith(("..", "/", info)) and not file.endswith(_NOT_SOURCE)
        ]
        children = sorted(
            each for each in self._folders if each and os.path.dirname(each) == project
        )
        for root in (project, *children):
            if any(
                file.endswith(".py") and os.path.join(root, file) in self._files for file in files
            ):
                self.roots.append(root)
                self.copies.update({f"{site}/{file}": os.path.join(root, file) for file in files})
                return


def _declared_projects(trees: Sequence[str], app_files: set[str]) -> Iterator[tuple[str, str]]:
    """Yield each project name that the app declares, with its folder, shallowest last."""
    files = [file for file in app_files if file.endswith(_PROJECT_FILES)]
    for file in sorted(files, key=lambda file: (-file.count("/"), file)):
        for tree in trees:
            if declared := re.search(_DECLARED_NAME, _text(f"{tree}/{file}")):
                yield _normal(declared[1]), os.path.dirname(file)


def _distributions(path: Sequence[str]) -> Iterator[tuple[str, str]]:
    for folder in dict.fromkeys(map(os.path.realpath, path)):
        if os.path.isdir(folder):
            yield from (
                (folder, name) for name in os.listdir(folder) if name.endswith(".dist-info")
            )


def _origin(info: str) -> tuple[str, bool]:
    """Read the local folder that a package came from, and whether it is editable (PEP 610)."""
    try:
        origin = json.loads(_text(f"{info}/direct_url.json") or "{}")
    except ValueError:
        return "", False
    url = origin.get("url", "")
    if not url.startswith("file://"):
        return "", False
    if "%" in url:
        from urllib.parse import unquote

        url = unquote(url)
    folder = os.path.join(url.removeprefix("file://"), origin.get("subdirectory", ""))
    return os.path.realpath(folder), origin.get("dir_info", {}).get("editable", False)


def _normal(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")


def _text(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


class Layout:
    """Maps between a file's name, from the app's root, and the places that hold a version of it.

    Those are the snapshot, a checkout (the live one, or a clone that is installed in place) and an
    installed copy.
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
        self.settings = {
            "snapshot": snapshot,
            "import_roots": list(import_roots),
            "live_root": live_root,
            "eval_folder": eval_folder,
            "app_files": list(self._files),
        }
        """What a child process needs to build the same layout."""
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
        self._installed_roots = installs.roots + [
            name
            for entry in path
            if (name := self._in_checkout(real(entry), self._folders)) is not None
        ]
        self._libraries = [
            real(entry)
            for entry, name in zip(self.path, names)
            if name is None and entry != os.path.dirname(os.__file__)
        ]

    @property
    def roots(self) -> list[str]:
        """Return every folder of the snapshot that the app's packages start in."""
        return [self.in_snapshot(root) for root in self._roots]

    def in_snapshot(self, name: str) -> str:
        return os.path.join(self.snapshot, name).rstrip("/")

    def installed_names(self) -> set[str]:
        """List the app's top-level modules that Python could import from outside the snapshot."""
        names = {
            file.removeprefix(f"{root}/").partition("/")[0].removesuffix(".py")
            for root in set(self._installed_roots)
            for file in self._files
            if file.endswith(".py") and (not root or file.startswith(f"{root}/"))
        }
        return set(filter(str.isidentifier, names))

    def is_tracked(self, name: str) -> bool:
        """Tell whether a name is one of the app's files, or lies behind a tracked link."""
        return is_within(name, self._files)

    def redirect_folder(self, folder: str) -> str:
        """Return the snapshot's version of a checkout's folder, and any other folder as it is."""
        place = real(folder)
        name = self._in_checkout(place, self._folders)
        return folder if name is None or self.is_excused(place) else self.in_snapshot(name)

    def other_version(self, path: str) -> tuple[str, str] | None:
        """Return the name and place of the app's file outside the snapshot that `path` leads to."""
        for place in spellings(path):
            name = self._in_checkout(place, self._files) or self._in_copy(place)
            if name and not self.is_excused(place):
                return name, place
        return None

    def is_excused(self, place: str) -> bool:
        """Tell whether a place is in the snapshot or in the eval's folder."""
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
        """Rule out a library that only shares its name with a plain folder, such as `redis`."""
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
