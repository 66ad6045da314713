"""Paths as text, because pathlib is slow both to import and to use in an audit hook."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from functools import lru_cache

SCRATCH = "scratch"
"""The parameter by which an adapter or a set-up asks for an empty folder."""

REPOSITORY_VARIABLES = (
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
)
"""Git sets these for its hooks. They would point git at the user's repository from any folder."""

_SYSTEM = (
    *("/bin/", "/dev/", "/lib/", "/lib64/", "/nix/store/", "/proc/", "/sbin/", "/sys/", "/usr/"),
    *("/etc/localtime", "/etc/mime.types", "/etc/os-release", "/etc/pki/", "/etc/ssl/"),
    *("/Library/", "/System/"),
)
_CERTIFICATES = (".crt", ".pem")
_INTERPRETER = tuple(
    os.path.join(os.path.realpath(prefix), part)
    for prefix in {sys.prefix, sys.base_prefix, sys.base_exec_prefix}
    for part in ("bin/", "include/", "lib/", "lib64/", "share/", "pyvenv.cfg")
)
_NEVER_THE_APP = tuple(
    os.path.realpath(os.path.dirname(file)) + "/"
    for file in (os.path.realpath(os.__file__), __file__)
)

real = os.path.realpath
"""Kept before `OwnCopies` gives the app a version that stops at links to its ignored files."""
_real_folder = lru_cache(maxsize=4096)(real)
forget_links = _real_folder.cache_clear

handed_over: set[str] = set()
"""The cases' own files. They need no watching: each is in its case's cache key, and in no other."""


def absolute(path: object) -> str | None:
    """Return the absolute path of a file to watch, or None if there is no such file.

    It is not normalised: `..` after a link leads out of the snapshot.
    """
    try:
        name = os.fsdecode(path)  # type: ignore[arg-type]
        if not name or name[0] == "<" or "\0" in name or len(name) > 4096:
            return None
        if name in handed_over:
            return None
        return name if name[0] == "/" else f"{os.getcwd()}/{name}"
    except (TypeError, OSError):
        return None


def database_file(database: object) -> tuple[str | None, bool]:
    """Return the file that `sqlite3.connect` would open, if any, and whether it may write."""
    name = os.fsdecode(database) if isinstance(database, (str, bytes, os.PathLike)) else ""
    options = ""
    if name.startswith("file:"):
        from urllib.parse import unquote, urlsplit

        address = urlsplit(name)
        name, options = unquote(address.path), address.query
    if name == ":memory:" or "mode=memory" in options:
        return None, False
    return absolute(name), "mode=ro" not in options and "immutable=1" not in options


def below(path: str, folder: str) -> str | None:
    """Return `path` relative to `folder`: "" for the folder itself, None if it lies elsewhere."""
    if path == folder:
        return ""
    return path[len(folder) + 1 :] if path.startswith(folder + "/") else None


def is_within(path: str, places: Collection[str]) -> bool:
    """Tell whether a path is one of these places, or lies below one."""
    while places and path:
        if path in places:
            return True
        path = path.rpartition("/")[0]
    return False


def into_snapshot(name: str, value: str, checkout: str, snapshot: str) -> str:
    """Return a variable's value with its paths into the checkout leading to the snapshot."""

    def moved(path: str) -> str:
        inner = below(real(path), checkout) if path.startswith("/") and "\0" not in path else None
        if inner is None or not os.path.lexists(own := os.path.join(snapshot, inner)):
            return path
        return own.rstrip("/") + "/" * path.endswith("/")

    # In a container, the home folder is often the checkout.
    return value if name == "HOME" else os.pathsep.join(map(moved, value.split(os.pathsep)))


def spellings(path: str) -> list[str]:
    """List a path with the links in its folders resolved, then fully resolved if that differs."""
    folder, name = os.path.split(path)
    if name in ("", ".", ".."):
        return [real(path)]
    direct = os.path.join(_real_folder(folder), name)
    return [direct, real(direct)] if os.path.islink(direct) else [direct]


def source_of(path: str) -> str:
    """Return the source of a bytecode file. Any other path is returned as it is."""
    if not path.endswith(".pyc"):
        return path
    folder, name = os.path.split(path)
    if folder.endswith("/__pycache__"):
        folder = os.path.dirname(folder)
    elif sys.pycache_prefix and (mirrored := below(folder, sys.pycache_prefix.rstrip("/"))):
        folder = "/" + mirrored
    else:
        return path
    return f"{folder}/{name.partition('.')[0]}.py"


def is_installed(path: str) -> bool:
    """Tell whether a file belongs to a package manager, the standard library or the worker."""
    return "/site-packages/" in path or "/dist-packages/" in path or path.startswith(_NEVER_THE_APP)


def in_interpreter(path: str) -> bool:
    return is_installed(path + "/") or (path + "/").startswith(_INTERPRETER)


def in_system(path: str) -> bool:
    return (path + "/").startswith(_SYSTEM) or path.endswith(_CERTIFICATES)
