"""Paths as text, because pathlib is slow both to import and to use in an audit hook."""

from __future__ import annotations

import os
import sys
from functools import lru_cache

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

_real_folder = lru_cache(maxsize=4096)(os.path.realpath)


def below(path: str, folder: str) -> str | None:
    """`path` from `folder`: empty for the folder itself, and None if it lies elsewhere."""
    if path == folder:
        return ""
    return path[len(folder) + 1 :] if path.startswith(folder + "/") else None


def spellings(path: str) -> list[str]:
    """An absolute path with the links in its folders followed, and then with its own."""
    folder, name = os.path.split(path)
    if name in ("", ".", ".."):
        return [os.path.realpath(path)]
    direct = os.path.join(_real_folder(folder), name)
    return [direct, os.path.realpath(direct)] if os.path.islink(direct) else [direct]


def source_of(path: str) -> str:
    """The module that a bytecode file stands in for. Any other path is returned as it is."""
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
    """Whether it belongs to a package manager, the standard library or the worker."""
    return "/site-packages/" in path or "/dist-packages/" in path or path.startswith(_NEVER_THE_APP)


def is_interpreters(path: str) -> bool:
    return is_installed(path + "/") or (path + "/").startswith(_INTERPRETER)


def is_systems(path: str) -> bool:
    return (path + "/").startswith(_SYSTEM) or path.endswith(_CERTIFICATES)
