"""The live checkout's ignored files, which every arm is given alike.

A folder is rebuilt around links to its files, so that a file which the app adds to it stays in
the snapshot. Nobody sees what native code or a child process writes, so databases are copied, and
as many other files as there is room for: see `as_private_copies`. The worker swaps any other link
for a copy when Python writes to it.

Node follows a link to its real path before it resolves that file's imports. So scripts are copied,
and in a workspace `node_modules` is cloned file by file: see `snapshots.py`.
"""

import math
import os
import posixpath
import re
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from scaffolder.experiment import MANIFEST
from scaffolder.git.app_paths import Scope
from scaffolder.git.tree import destination, parents

MOST_LINKS = 10_000
"""For one ignored folder. The parts of it that do not fit are linked whole."""
MOST_COPIED = 1 << 30
"""Bytes of databases in all, and of other private copies. The largest, if too large, are linked."""
MOST_COPIED_FOR_PYTHON = 128 << 20
"""Of those others, where the worker sees most writes."""
TOOL_CACHES = (".cache", ".tmp", ".vite")
"""Folders in `node_modules` where tools keep what they compiled from the checkout's sources."""

_LEAST_SIZE = 16 << 10
"""What a small file counts as, so that `MOST_COPIED` bounds the number of copies too."""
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
_BUILD_OUTPUT = re.compile(
    r"""(?:^|/)(?:
        _?build | dist | out | target | lib | esm | cjs | obj | _*generated_*
        | \.(?:build|cache|next|nuxt|nx|output|parcel-cache|svelte-kit|turbo|wireit)
    )/ | \.tsbuildinfo\Z""",
    re.VERBOSE,
)
_NODE_MODULES = "node_modules"
_YARN_MAP = re.compile(r"(?:^|/)\.pnp\.[\w.]+\Z")
_SCRIPTS = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx")
_DATABASE = re.compile(r"(.*\.(?:db3?|sqlite3?|duckdb|ddb|mdb))(?:[-.]wal|-journal)?")


@dataclass(frozen=True)
class IgnoredFiles:
    """What a snapshot holds in place of the checkout's ignored files, by path from the root."""

    folders: set[str] = field(default_factory=set)
    links: dict[str, str] = field(default_factory=dict)
    """Each leads to an absolute path, or to a path from the snapshot's root."""
    copied: set[str] = field(default_factory=set)
    """The links that a snapshot holds a copy for."""
    cloned: set[str] = field(default_factory=set)
    """The links to folders that a snapshot holds real files for."""
    outermost: list[str] = field(default_factory=list)
    """The ignored paths that all the others are in."""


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
        if not (scope.overlaps(posixpath.dirname(start)) and is_wanted(start)):
            continue
        extras.outermost.append(start)
        waiting, room = deque([start]), MOST_LINKS
        while waiting:
            if is_wanted(path := waiting.popleft()):
                inside = _add(extras, root, path, scope, room)
                waiting.extend(inside)
                room -= len(inside)
    extras.copied.update(_databases(extras.links))
    live = _live_paths(root, extras)
    extras.copied.update(p for p in live if p.endswith(_SCRIPTS) and os.path.isfile(root / p))
    # One package may import another from any `node_modules` above it, so it is all or none.
    packages = [p for p in live if posixpath.basename(p) == _NODE_MODULES and (root / p).is_dir()]
    if any(_links_into_checkout(root, path, path) for path in packages):
        extras.cloned.update(packages)
    return extras


def for_a_build(extras: IgnoredFiles, root: Path, prompts: Iterable[str]) -> IgnoredFiles:
    """Leave out what an earlier build wrote, and turn every link to the checkout into a copy."""
    prompt_names = {posixpath.basename(prompt) for prompt in prompts}
    live = set(_live_paths(root, extras))
    folders = {path for path in extras.links if os.path.isdir(root / path)} | extras.folders

    def is_input(path: str) -> bool:
        start = next(at for at in parents(f"{path}/") if at in outermost)
        # Only the ignored part of a path counts: `lib/` may well be a folder of sources.
        ignored = path[len(posixpath.dirname(start)) :] + "/" * (path in folders)
        return not (_BUILD_OUTPUT.search(ignored) or posixpath.basename(path) in prompt_names)

    outermost = set(extras.outermost)
    links = {path: target for path, target in extras.links.items() if is_input(path)}
    return IgnoredFiles(
        folders=set(filter(is_input, extras.folders)),
        links=links,
        copied=(live & links.keys()) - folders,
        cloned=live & links.keys() & folders,
        outermost=extras.outermost,
    )


def as_private_copies(extras: IgnoredFiles, root: Path, room: float) -> IgnoredFiles:
    """Turn links to the checkout into copies, smallest first, up to `room` bytes in all.

    Installed packages stay links, and so do dotenv files, whose keys should lie in one place.
    """
    own = replace(
        extras,
        folders=set(extras.folders),
        links=dict(extras.links),
        copied=set(extras.copied),
        cloned=set(extras.cloned),
    )
    sizes = {}
    for path in set(_live_paths(root, extras)) - extras.copied - extras.cloned:
        name = posixpath.basename(path)
        with suppress(OSError):
            if name == _NODE_MODULES:
                # A folder of links, so that a cache which the app makes in it is its own.
                inside = [f"{path}/{x}" for x in os.listdir(root / path) if x not in TOOL_CACHES]
                own.links.update({each: f"{root}/{each}" for each in inside})
                own.folders.add(path)
                del own.links[path]
            # A database that is still a link is too large, and must not be parted from its journal.
            elif not (name.split(".")[:2] == ["", "env"] or _DATABASE.fullmatch(name)):
                sizes[path] = _size_of_copy(f"{root}/{path}", room)
    for size, path in sorted((size, path) for path, size in sizes.items()):
        if (room := room - size) >= 0:
            (own.cloned if os.path.isdir(root / path) else own.copied).add(path)
    return own


def with_packages_of(extras: IgnoredFiles, folder: Path) -> IgnoredFiles:
    """Swap the checkout's packages for those under `folder`, which is laid out like it."""

    def kept(paths: Iterable[str]) -> set[str]:
        return {path for path in paths if not (is_in_packages(path) or _YARN_MAP.search(path))}

    own = set()
    for place, inner, _ in os.walk(folder):
        if _NODE_MODULES in inner:
            inner.remove(_NODE_MODULES)
            own.add(os.path.relpath(f"{place}/{_NODE_MODULES}", folder))
    links = {path: extras.links[path] for path in kept(extras.links)}
    return replace(
        extras,
        folders=kept(extras.folders),
        links=links | {path: f"{folder}/{path}" for path in own},
        copied=kept(extras.copied),
        cloned=kept(extras.cloned) | own,
    )


def with_real_packages(extras: IgnoredFiles, root: Path) -> IgnoredFiles:
    """Have a snapshot hold the files of every `node_modules`, and not a link to it."""
    packages = {x for x in _live_paths(root, extras) if posixpath.basename(x) == _NODE_MODULES}
    return replace(extras, cloned=extras.cloned | packages)


def is_build_output(path: str) -> bool:
    return bool(_BUILD_OUTPUT.search(path))


def is_in_packages(path: str) -> bool:
    return _NODE_MODULES in path.split("/")


def _size_of_copy(path: str, largest: float) -> float:
    """Return the bytes in a file or folder. Infinity if it cannot be copied, or is too large."""
    total, waiting = 0, [path]
    while waiting:
        status = os.lstat(each := waiting.pop())
        total += max(status.st_size, _LEAST_SIZE)
        if total > largest:
            return math.inf
        if stat.S_ISDIR(status.st_mode):
            waiting += [f"{each}/{name}" for name in os.listdir(each)]
        elif not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return math.inf  # A socket or a pipe.
    return total


def _live_paths(root: Path, extras: IgnoredFiles) -> list[str]:
    """List the links that stand for a file or folder of the checkout, not for a symlink there."""
    return [path for path, target in extras.links.items() if target == f"{root}/{path}"]


def _links_into_checkout(root: Path, top: str, folder: str) -> bool:
    """Look for a link from `top` to the rest of the checkout, where package managers put them."""
    try:
        entries = list(os.scandir(f"{root}/{folder}"))
    except OSError:
        return False
    for entry in entries:
        path = f"{folder}/{entry.name}"
        if entry.is_symlink():
            target = link_destination(root, path)
            if not (posixpath.isabs(target) or target.startswith(f"{top}/")):
                return True
        elif entry.is_dir():
            # Scopes, `.bin` and pnpm's store hold packages. A package holds only its own.
            inner = path if entry.name.startswith(("@", ".", _NODE_MODULES)) else None
            if _links_into_checkout(root, top, inner or f"{path}/{_NODE_MODULES}"):
                return True
    return False


def link_destination(root: Path, link: str) -> str:
    """Read where a symlink of the checkout leads: from the root, or absolute if elsewhere."""
    target = os.readlink(f"{root}/{link}")
    place = posixpath.normpath(posixpath.join(posixpath.dirname(link), target))
    # pnpm makes thousands of plain relative links, which need no look at the disk.
    return destination(root, link, target) if place.startswith(("/", "..")) else place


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
        extras.links[path] = link_destination(root, path)
        return []
    if is_folder and posixpath.basename(path) != _NODE_MODULES and os.access(live, os.R_OK):
        names = sorted(os.listdir(live))
        if len(names) <= room or _links_into_checkout(root, path, path):
            extras.folders.add(path)
            return [f"{path}/{name}" for name in names]
    extras.links[path] = live
    return []


def _is_separate_project(folder: str) -> bool:
    """Detect a virtual environment, an eval, or (where `.git` is a file) a linked worktree."""
    marks = ("pyvenv.cfg", "conda-meta/history", MANIFEST, ".git")
    return any(os.path.isfile(f"{folder}/{mark}") for mark in marks)
