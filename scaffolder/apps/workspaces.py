"""The folder in which an arm runs: its snapshot, after `prompts.build` if there is one."""

import os
import posixpath
import re
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from scaffolder.apps.interface import ArmSetup
from scaffolder.git.app_paths import package_roots
from scaffolder.git.app_source import AppSource
from scaffolder.git.ignored import MOST_COPIED, MOST_COPIED_FOR_PYTHON, for_a_build
from scaffolder.git.package_copies import find_package_copies, refresh_package_copies
from scaffolder.git.snapshots import files_read, snapshot
from scaffolder.worker.paths import into_snapshot

_MOST_BUILDS_KEPT = 8
_DOTENV = re.compile(r"\.env(?:\.[\w.-]+)?(?<!example)(?<!sample)(?<!template)(?<!dist)")
_INSTALL_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
"""What npm, pnpm and Yarn write into `node_modules` about the packages there."""


@dataclass(eq=False)
class Workspace:
    """An arm's snapshot, and whether it has been built."""

    folder: Path
    held: ExitStack = field(default_factory=ExitStack)
    is_built: bool = False
    users: int = 0


class Workspaces:
    """Keeps the latest built snapshots, since a run starts an arm again."""

    def __init__(self, source: AppSource) -> None:
        self._source, self._build = source, source.app.build
        self._built: dict[object, Workspace] = {}
        weakref.finalize(self, _release, self._built, 0)

    @contextmanager
    def of(self, arm: ArmSetup) -> Iterator[Workspace]:
        """Check an arm out."""
        checked_out = partial(snapshot, self._source, arm.tree, packages=arm.libraries.packages)
        if not self._build:
            kind = self._source.app.kind
            room = MOST_COPIED_FOR_PYTHON if kind == "python" else MOST_COPIED
            # A service may be a bundler's, and Turbopack follows no link out of the app.
            with checked_out(most_copied=room, real_packages=kind == "service") as folder:
                yield Workspace(folder)
            return
        key = arm.name, arm.tree.commit, arm.tree.fingerprint, frozenset(arm.environment.items())
        if key not in self._built:
            _release(self._built, _MOST_BUILDS_KEPT)
            held = ExitStack()
            self._built[key] = Workspace(held.enter_context(checked_out(for_build=True)), held)
        workspace = self._built[key]
        workspace.users += 1
        try:
            yield workspace
        finally:
            workspace.users -= 1

    async def build(self, workspace: Workspace, arm: ArmSetup) -> None:
        """Run `prompts.build`, if there is one."""
        from scaffolder.apps.app_processes import BuildProcess, Place

        if self._build:
            folder, environment = workspace.folder, self.shell_variables(workspace, arm)
            if self._source.app.kind == "python":  # As if its environment had been activated.
                programs = (arm.libraries.python or self._source.python).parent
                environment["PATH"] = f"{programs}{os.pathsep}{environment['PATH']}"
            place = Place(arm=arm.name, folder=folder, environment=environment, timeout=arm.timeout)
            await BuildProcess(place).run(self._build)
            refresh_package_copies(folder, find_package_copies(arm.tree, folder))
        workspace.is_built = True

    def shell_variables(self, workspace: Workspace, arm: ArmSetup) -> dict[str, str]:
        """Return an arm's variables as a shell in its snapshot would have them under `npm run`."""
        folder, root = str(workspace.folder), str(self._source.repository.root)
        kept = {
            name: into_snapshot(name, value, root, folder)
            for name, value in arm.environment.items()
        }
        kept["PATH"] = f"{folder}/node_modules/.bin{os.pathsep}{kept.get('PATH', os.defpath)}"
        # Or Python would import the version that is installed, which is often the checkout.
        if roots := [os.path.normpath(f"{folder}/{x}") for x in package_roots(arm.tree.files)]:
            kept["PYTHONPATH"] = os.pathsep.join(filter(None, [kept.get("PYTHONPATH"), *roots]))
        # Next.js would report each arm's every start and build to Vercel as the user's own.
        return {"NEXT_TELEMETRY_DISABLED": "1", **kept, "PWD": folder}

    def files_read(self, workspace: Workspace, arm: ArmSetup) -> list[str] | None:
        """List the files that an arm has read, if that can be told. A build may hide it."""
        return None if self._build else files_read(workspace.folder, arm.tree, self._source.extras)

    @cached_property
    def ignored_files(self) -> dict[str, str]:
        """Return the size and time of each ignored file, since any of them may be read."""
        source, root = self._source, self._source.repository.root
        extras = (
            for_a_build(source.extras, root, source.app.files) if self._build else source.extras
        )
        found = {}
        for path in extras.links:
            is_packages = posixpath.basename(path) == "node_modules"
            for file in [f"{path}/{name}" for name in _INSTALL_RECORDS] if is_packages else [path]:
                with suppress(OSError):
                    if not is_dotenv(file):  # `Reads` has those, so that a key may be rotated.
                        status = os.stat(root / file)
                        found[file] = f"{status.st_size} {status.st_mtime_ns}"
        return found


def is_dotenv(path: str) -> bool:
    return bool(_DOTENV.fullmatch(posixpath.basename(path)))


def _release(built: dict[object, Workspace], kept: int) -> None:
    """Give up the oldest snapshots that no process is using."""
    unused = [key for key, workspace in built.items() if not workspace.users]
    for key in unused[: max(len(unused) - kept, 0)]:
        built.pop(key).held.close()
