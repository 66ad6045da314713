"""Finds the installed distributions that were built from the app's own repository."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence

from ..paths import below

_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_DECLARED_NAME = r"""(?m)(?:^|setup\()\s*name\s*=\s*["']?([\w.-]+)"""
_NOT_SOURCE = (".pth", ".pyc", ".so")


class Installs:
    """Folders of the app are named from its root, and the root itself is the empty string."""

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
    """Each name that a project file may declare, with its folder. The shallowest comes last."""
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
    """The local folder that it was installed from, if any, and whether in place (PEP 610)."""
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
