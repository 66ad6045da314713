"""Installing a JavaScript app's packages in CI, from its own lock file if it has one."""

from dataclasses import dataclass
from pathlib import Path

from scaffolder.ci.app_environment import run_installer
from scaffolder.environments.comparison import uses_node
from scaffolder.environments.node import INSTALLERS, install_command
from scaffolder.experiment import App
from scaffolder.git.app_paths import named_paths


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
        *locks, manifest = INSTALLERS
        # A workspace's lock file lies above its packages' manifests.
        listing = nearest_file(root, app, *locks) or nearest_file(root, app, manifest)
        return cls(listing) if listing and uses_node(app) else None

    @property
    def folder(self) -> Path:
        return self.listing.with_name("node_modules")

    @property
    def exists(self) -> bool:
        return self.folder.exists()

    def create(self) -> None:
        is_new_yarn = self.listing.with_name(".yarnrc.yml").exists()
        command = install_command(self.listing.name, is_new_yarn=is_new_yarn)
        run_installer(command, self.listing.parent, {})
