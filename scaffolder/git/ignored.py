"""The live checkout's ignored files, which every arm is given alike.

A folder is rebuilt around links to its files, so that a file which the app adds to it stays in
the snapshot. The worker swaps a link for a copy when the app writes to it. It cannot see what a
database's own library writes, so databases are copied beforehand.
"""

import os
import posixpath
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from scaffolder.experiment import MANIFEST
from scaffolder.git.app_paths import Scope
from scaffolder.git.tree import destination

MOST_LINKS = 10_000
"""For one ignored folder. The parts of it that do not fit are linked whole."""
MOST_COPIED = 1 << 30
"""Bytes of databases in all. The largest ones, if they do not fit, are linked."""

_UNWANTED = re.compile(
    r"""(?:^|/)(?:
        __pycache__ | [^/]*\.py[co]
        | \.(?:git|eggs|tox|nox|direnv|pixi|idea|vscode|hypothesis|ipynb_checkpoints|DS_Store)
        | \.(?:mypy|pytest|ruff|import_linter)_cache | \.coverage | htmlcov
        | [^/]*\.(?:db3?|sqlite3?)-shm  # SQLite's record of the processes that have a file open.
        | site-packages | __pypackages__ | build/(?:lib|bdist|temp)(?:\.[^/]*)?  # Installed copies.
    )(?:/|\Z)""",
    re.VERBOSE,
)
# The app would append to the user's own.
_LOG = re.compile(r"(?:^|/)logs?/|\.log(?:\.[\d_-]+)?\Z|(?:^|/)nohup\.out\Z")
_BUILT = re.compile(r"(?:^|/)(?:_?build|dist)/")
_LINKED_WHOLE = "node_modules"
_DATABASE = re.compile(r"(.*\.(?:db3?|sqlite3?|duckdb|ddb|mdb))(?:[-.]wal|-journal)?")


@dataclass(frozen=True)
class IgnoredFiles:
    """What a snapshot holds in place of the checkout's ignored files, by path from the root."""

    folders: set[str] = field(default_factory=set)
    links: dict[str, str] = field(default_factory=dict)
    """Each leads to an absolute path, or to a path from the snapshot's root."""
    copied: set[str] = field(default_factory=set)
    """The links that a snapshot holds a copy for."""


def find_ignored_files(
    root: Path, ignored: Iterable[str], scope: Scope, prompts: Iterable[str]
) -> IgnoredFiles:
    """Choose which of the `ignored` paths the arms get, and how."""
    extras = IgnoredFiles()
    prompt_names = {posixpath.basename(prompt) for prompt in prompts}

    def is_wanted(path: str) -> bool:
        # A built copy of a prompt would give every arm the same text, without a sign.
        is_copy = posixpath.basename(path) in prompt_names and _BUILT.search(path)
        return scope.is_app(path) and not (
            is_copy or scope.excludes(path) or _UNWANTED.search(path)
        )

    for start in ignored:
        if not scope.overlaps(posixpath.dirname(start)):
            continue
        waiting, room = deque([start]), MOST_LINKS
        while waiting:
            if is_wanted(path := waiting.popleft()):
                inside = _add(extras, root, path, scope, room)
                waiting.extend(inside)
                room -= len(inside)
    extras.copied.update(_databases(extras.links))
    return extras


def _databases(links: dict[str, str]) -> Iterator[str]:
    """List the databases to copy, smallest first, each together with its journal."""
    found: dict[str, dict[str, int]] = {}
    for path, target in links.items():
        named = _DATABASE.fullmatch(path)
        if (
            named
            and os.path.isabs(target)
            and os.path.isfile(target)
            and os.access(target, os.R_OK)
        ):
            found.setdefault(named[1], {})[path] = os.path.getsize(target)
    room = MOST_COPIED
    for sizes in sorted(found.values(), key=lambda sizes: sum(sizes.values())):
        if (room := room - sum(sizes.values())) >= 0:
            yield from sizes


def _add(extras: IgnoredFiles, root: Path, path: str, scope: Scope, room: int) -> list[str]:
    """Record one path, and return its entries if it is a folder to rebuild."""
    live = f"{root}/{path}"
    is_folder = os.path.isdir(live)
    if is_folder and (not scope.is_app(f"{path}/") or _is_separate_project(live)):
        return []
    if not is_folder and _LOG.search(path) and not path.endswith(".py"):
        return []
    if os.path.islink(live):
        extras.links[path] = destination(root, path, os.readlink(live))
        return []
    if is_folder and posixpath.basename(path) != _LINKED_WHOLE and os.access(live, os.R_OK):
        names = sorted(os.listdir(live))
        if len(names) <= room:
            extras.folders.add(path)
            return [f"{path}/{name}" for name in names]
    extras.links[path] = live
    return []


def _is_separate_project(folder: str) -> bool:
    """Detect a virtual environment, an eval, or (where `.git` is a file) a linked worktree."""
    marks = ("pyvenv.cfg", "conda-meta/history", MANIFEST, ".git")
    return any(os.path.isfile(f"{folder}/{mark}") for mark in marks)
