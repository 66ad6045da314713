"""A JavaScript app's packages: the file that lists them, and a `node_modules` made from it."""

import json
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from scaffolder.environments.installer import Installer, InstallError
from scaffolder.environments.listing import Listing, Pin, nearest, unreadable
from scaffolder.git.tree import Tree

_NPM_CI = "npm ci --no-audit --no-fund"
INSTALLERS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "npm-shrinkwrap.json": _NPM_CI,
    "package-lock.json": _NPM_CI,
    "package.json": "npm install --no-package-lock --no-audit --no-fund",
}
"""The command that installs from each file. The first file that exists is used."""

_MANIFEST = "package.json"
_FETCHERS = {"pnpm": "npx --yes corepack", "yarn": "npx --yes corepack", "bun": "npx --yes"}
_SHAPES_AN_INSTALL = re.compile(
    r"(^|/)(package\.json|\.npmrc|\.yarnrc(\.yml)?|pnpm-workspace\.yaml|\.pnpmfile\.cjs)$"
    r"|\.(tgz|patch|prisma)$"
)
_EXACT = re.compile(r"(npm:.+@)?[=v]?\d+\.\d+\.\d+[\w.+-]*|.*\.tgz|.*#[0-9a-f]{7,40}")
_OWN_PACKAGE = re.compile(r"(workspace|link):.*|file:.*(?<!\.tgz)")
_VARIABLES = {"YARN_NODE_LINKER": "node-modules", "NPM_CONFIG_UPDATE_NOTIFIER": "false"}


def install_command(lock: str, *, is_new_yarn: bool, has_program: bool = False) -> list[str]:
    """Return the words that install from this file, fetching the package manager if need be."""
    words = INSTALLERS[lock].split()
    if words[0] == "yarn" and is_new_yarn:
        words[-1] = "--immutable"
    return words if has_program else [*_FETCHERS.get(words[0], "").split(), *words]


@dataclass(frozen=True, eq=False)
class NodeListing(Listing):
    manifest: str
    """The app's own package.json, which in a workspace lies below the lock file."""
    uses_dev: bool
    """Whether a build or a script may use `devDependencies`, so that they count as libraries."""

    ecosystem = "node"

    @classmethod
    def find(cls, tree: Tree, starts: Sequence[str], *, uses_dev: bool) -> "NodeListing | None":
        *locks, _ = INSTALLERS
        manifest = next(iter(nearest(tree, starts, [_MANIFEST])), None)
        lock = next(iter(nearest(tree, starts, locks)), manifest)
        return cls(tree, lock, manifest, uses_dev) if lock and manifest else None

    @property
    def files(self) -> list[str]:
        return [self.path, self.manifest]

    @cached_property
    def pins(self) -> dict[str, Pin]:
        if self.name == _MANIFEST:
            return self._declared
        if INSTALLERS[self.name] != _NPM_CI:
            # These also record patches and peers, so any change to one counts.
            return {self.name: Pin(self.blobs([self.path])[self.path])}
        lock = self._document(self.path)
        try:
            entries = lock["packages"].items() if "packages" in lock else _nested(lock, "")
            return {
                path.removeprefix("node_modules/"): Pin(_locked_version(entry))
                for path, entry in entries
                if "node_modules/" in path
                and not entry.get("link")
                and (self.uses_dev or not entry.get("dev"))
            }
        except (AttributeError, TypeError) as error:
            raise unreadable(self.path, ValueError(f"its layout is unknown ({error})")) from None

    @property
    def direct(self) -> set[str]:
        return set(self._declared)

    def why_stale(self, other: Listing) -> str | None:
        if not isinstance(other, NodeListing) or self.name == _MANIFEST:
            return None
        changed = [name for name, pin in self._declared.items() if pin != other._declared.get(name)]
        if changed and self.blobs([self.path]) == other.blobs([self.path]):
            return f"{self.manifest} changes `{changed[0]}`, and {self.path} does not"
        return None

    def key(self, installer: Installer) -> object:
        node = installer.find("node")
        # A native module is compiled for one version of Node.
        runtime = node and (os.path.realpath(node), os.path.getmtime(node))
        copied = self._copied_folders()
        inputs = [
            p for p in self.tree.files if _SHAPES_AN_INSTALL.search(p) or p.startswith(copied)
        ]
        return self.path, self.manifest, self.blobs([self.path, *inputs]), runtime

    def install(self, installer: Installer, copy: Path, target: Path) -> dict[str, str]:
        if not installer.find("npm"):
            raise InstallError("npm is not installed")
        command = install_command(
            self.name,
            is_new_yarn=bool(self.tree.find(self.beside(".yarnrc.yml"))),
            has_program=bool(installer.find(INSTALLERS[self.name].split()[0])),
        )
        installer.run(command, copy / self.folder, _VARIABLES)
        folders = [self.folder, posixpath.dirname(self.manifest)]
        return {name: version for each in folders for name, version in _versions(copy / each)}

    @cached_property
    def _declared(self) -> dict[str, Pin]:
        document = self._document(self.manifest)
        keys = ["dependencies", "optionalDependencies", "overrides", "resolutions"]
        groups = (document.get(key) for key in [*["devDependencies"] * self.uses_dev, *keys])
        return {
            name: Pin(str(wanted), bool(_EXACT.fullmatch(str(wanted))))
            for group in groups
            for name, wanted in (group.items() if isinstance(group, dict) else ())
            if not _OWN_PACKAGE.fullmatch(str(wanted))
        }

    def _copied_folders(self) -> tuple[str, ...]:
        """List the folders that `file:` names. npm links to those, and the others copy them."""
        if INSTALLERS[self.name].startswith("npm "):
            return ()
        named = re.findall(r'"file:([^"]+)"', self.text(self.manifest))
        start = posixpath.dirname(self.manifest)
        return tuple(f"{posixpath.normpath(posixpath.join(start, path))}/" for path in named)

    def _document(self, path: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.text(path)))
        except (ValueError, TypeError, RecursionError) as error:
            raise unreadable(path, error) from None


def _nested(entry: dict[str, Any], prefix: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Give the first version of npm's lock file the paths that later versions have."""
    for name, inner in entry.get("dependencies", {}).items():
        yield (path := f"{prefix}node_modules/{name}"), inner
        yield from _nested(inner, f"{path}/")


def _locked_version(entry: dict[str, Any]) -> str:
    """Return the version. A package that is not from a registry also needs its commit or hash."""
    version, origin = str(entry.get("version")), str(entry.get("resolved", ""))
    is_listed = not origin or origin.startswith("http")
    return version if is_listed else f"{version} {origin} {entry.get('integrity')}"


def _versions(folder: Path) -> Iterator[tuple[str, str]]:
    packages = folder / "node_modules"
    for manifest in [*packages.glob("*/package.json"), *packages.glob("@*/*/package.json")]:
        with suppress(OSError, ValueError, AttributeError):
            name = manifest.parent.relative_to(packages).as_posix()
            yield name, str(json.loads(manifest.read_bytes()).get("version"))
