"""Installing a JavaScript app's packages in CI, from its own lock file if it has one."""

import re
from dataclasses import dataclass
from pathlib import Path

from scaffolder.ci.app_environment import run_installer
from scaffolder.experiment import SCRIPT_SUFFIXES, App
from scaffolder.git.app_paths import named_paths

_NPM_CI = "npm ci --no-audit --no-fund"
_INSTALLERS = {
    "pnpm-lock.yaml": "npx --yes corepack pnpm install --frozen-lockfile",
    "yarn.lock": "npx --yes corepack yarn install --frozen-lockfile",
    "bun.lock": "npx --yes bun install --frozen-lockfile",
    "bun.lockb": "npx --yes bun install --frozen-lockfile",
    "package-lock.json": _NPM_CI,
    "npm-shrinkwrap.json": _NPM_CI,
    "package.json": "npm install --no-package-lock --no-audit --no-fund",
}
"""The command that installs from each file. The first file that exists is used."""

_NODE_TOOL = re.compile(r"\b(node|node_modules|npm|npx|pnpm|yarn|bun|tsx|tsc)\b")


def needs_node(app: App) -> bool:
    words = named_paths(app)
    return bool(_NODE_TOOL.search(" ".join([*words, app.build or ""]))) or any(
        word.endswith(SCRIPT_SUFFIXES) for word in words
    )


def nearest_file(root: Path, app: App, *names: str) -> Path | None:
    """Find one of these files around the app's script, or else around its prompt."""
    own = (root / path for path in [*named_paths(app), *app.files] if not path.startswith("/"))
    folders = next((path for path in own if path.is_file()), root / "file").parents
    files = (each / name for each in folders if each.is_relative_to(root) for name in names)
    return next((file for file in files if file.is_file()), None)


@dataclass(frozen=True)
class NodePackages:
    """The `node_modules` that `listing` describes."""

    listing: Path

    @classmethod
    def for_app(cls, root: Path, app: App) -> "NodePackages | None":
        *locks, manifest = _INSTALLERS
        # A workspace's lock file lies above its packages' manifests.
        listing = nearest_file(root, app, *locks) or nearest_file(root, app, manifest)
        return cls(listing) if listing and needs_node(app) else None

    @property
    def folder(self) -> Path:
        return self.listing.with_name("node_modules")

    @property
    def exists(self) -> bool:
        return self.folder.exists()

    def create(self) -> None:
        command = _INSTALLERS[self.listing.name]
        if self.listing.name == "yarn.lock" and self.listing.with_name(".yarnrc.yml").exists():
            command = command.replace("--frozen-lockfile", "--immutable")
        run_installer(command.split(), self.listing.parent, {})
