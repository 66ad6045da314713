"""The repository's own Node packages that were installed as copies, and not as links.

That is pnpm's `injected`, Yarn's `file:` and npm's `--install-links`. A copy has to stay where it
is, since it finds its own dependencies from there. So its files are swapped for the arm's.
"""

import json
import os
import posixpath
import shutil
from pathlib import Path
from typing import Any

from scaffolder.git.ignored import is_in_packages
from scaffolder.git.slots import remove
from scaffolder.git.tree import Tree

_GROUPS = ("dependencies", "devDependencies", "optionalDependencies")
_PACKAGES = "node_modules"


def find_package_copies(tree: Tree, installed: Path) -> dict[str, str]:
    """Map each copy under `installed` to the folder that it was made from, both from the root."""
    manifests = {
        posixpath.dirname(path): _document(tree, path)
        for path in tree.files
        if posixpath.basename(path) == "package.json" and not is_in_packages(path)
    }
    named = {str(each.get("name")): folder for folder, each in manifests.items()}
    copies: dict[str, str] = {}
    waiting = [(folder, folder) for folder in manifests]
    while waiting:
        source, place = waiting.pop()
        for name, own in _own_dependencies(manifests[source], source, named).items():
            copy = _resolved(installed.resolve(), place, name) if own in manifests else None
            if copy and is_in_packages(copy) and copy not in copies:
                copies[copy] = own
                waiting.append((own, copy))
    return copies


def refresh_package_copies(snapshot: Path, copies: dict[str, str]) -> None:
    """Give each copy the snapshot's files. They are hard links, so that a read shows on both."""
    for copy, source in copies.items():
        place, own = snapshot / copy, snapshot / source
        if not place.resolve().is_relative_to(snapshot.resolve()) or not place.is_dir():
            continue  # `prompts.paths` has left it out.
        installed = set(os.listdir(place)) - {_PACKAGES}
        for name in installed:
            remove(place / name)
        left_out = shutil.ignore_patterns(_PACKAGES, ".git")
        shutil.copytree(
            own, place, symlinks=True, ignore=left_out, copy_function=os.link, dirs_exist_ok=True
        )
        # A build may make these, and go on to use them through the copy.
        for name in installed - set(os.listdir(place)):
            (place / name).symlink_to(own / name)


def _document(tree: Tree, path: str) -> dict[str, Any]:
    try:
        return dict(json.loads(tree.stored(path)))
    except (ValueError, TypeError, RecursionError):
        return {}


def _own_dependencies(
    manifest: dict[str, Any], folder: str, named: dict[str, str]
) -> dict[str, str]:
    """Map the dependencies that come from the repository to their folders."""
    found = {}
    for group in (each for key in _GROUPS if isinstance(each := manifest.get(key), dict)):
        for name, wanted in group.items():
            kind, _, rest = str(wanted).partition(":")
            if kind == "workspace" and name in named:
                found[name] = named[name]
            elif kind == "file":
                path = posixpath.normpath(posixpath.join(folder, rest))
                found[name] = "" if path == "." else path
    return found


def _resolved(root: Path, importer: str, name: str) -> str | None:
    """Find a package as Node does. Return its real folder from the root, if it is below that."""
    for folder in (Path(importer), *Path(importer).parents):
        if (place := (root / folder / _PACKAGES / name).resolve()).is_dir():
            return place.relative_to(root).as_posix() if place.is_relative_to(root) else None
    return None
