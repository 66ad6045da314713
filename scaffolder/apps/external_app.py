"""An app in any language: a JavaScript or TypeScript function, a command or an HTTP service."""

import io
import json
import os
import posixpath
import re
import weakref
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from scaffolder.apps.interface import ArmSetup, Host, RunningApp
from scaffolder.apps.messages import Reads, WorkerError
from scaffolder.apps.node_files import Glue, point_yarn_at_its_cache
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Command, Experiment
from scaffolder.files import read_text
from scaffolder.git.app_source import AppSource
from scaffolder.git.ignored import for_a_build
from scaffolder.git.snapshots import files_read, snapshot
from scaffolder.git.tree import Tree
from scaffolder.worker.input_files import InputFiles
from scaffolder.worker.paths import REPOSITORY_VARIABLES

if TYPE_CHECKING:
    from scaffolder.apps.app_processes import AppProcess, Place
    from scaffolder.apps.base_urls import Dotenv
    from scaffolder.apps.command_process import Company

_MOST_BUILDS_KEPT = 8
_DOTENV = re.compile(r"\.env(?:\.[\w.-]+)?(?<!example)(?<!sample)(?<!template)(?<!dist)")
_INSTALL_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
"""What npm, pnpm and Yarn write into `node_modules` about the packages there."""


@dataclass(eq=False)
class _Workspace:
    """An arm's snapshot, and whether it has been built."""

    folder: Path
    held: ExitStack
    is_built: bool = False
    users: int = 0


class ExternalApp:
    """Implements `AppKind` for apps that are observed through the gateway."""

    def __init__(self, experiment: Experiment, source: AppSource) -> None:
        self._app, self._files, self._source = experiment.app, experiment.cases.file_inputs, source
        self._inputs, self._glue = experiment.parameters, Glue(experiment, source)
        self._built: dict[object, _Workspace] = {}
        """Kept for as long as this object, since a run starts an arm more than once."""
        weakref.finalize(self, _release, self._built, 0)

    def identify(self, tree: Tree) -> dict[str, Any]:
        app, service = self._app, self._app.service
        adapter = {"adapter": [app.adapter, app.setup], "adapter's file": self._glue.digests}
        return {
            "entry point": app.entry_point,
            **(adapter if app.adapter else {}),
            "command": [*astuple(app.command)] if isinstance(app.command, Command) else app.command,
            "service": service and [service.start, service.post],
            **({"stream": service.stream} if service and service.stream != "text" else {}),
            "build": app.build,
            "inputs": dict(self._files),
            "ignored file": self._ignored_files,
        }

    @contextmanager
    def start(self, arm: ArmSetup, host: Host) -> Iterator[RunningApp]:
        # These import aiohttp, which a run with nothing to call should not wait for.
        from scaffolder.apps.app_processes import Place
        from scaffolder.apps.base_urls import BaseUrls
        from scaffolder.apps.process_pool import ProcessPool, Recipe

        with self._workspace(arm) as workspace:
            folder, root = workspace.folder, self._source.repository.root
            environment = _environment(arm.environment, folder)
            ignored = [f"{root}/{path}" for path in self._source.extras.links if _is_dotenv(path)]
            arm.saw_files(ignored)
            urls = BaseUrls(arm.model, environment, self._dotenvs(arm.tree, folder))
            if self._app.shell_line:  # Node's loader leads every request to the gateway by itself.
                urls.add_tools(arm.tools.http_variables)
            place = Place(
                arm=arm.name,
                folder=folder,
                environment=environment,
                timeout=arm.timeout,
                origins=urls.origins,
            )
            files = sorted({*ignored, f"{root}/.env", f"{root}/.env.local"})
            recipe = Recipe(
                place=place,
                urls=urls,
                reads=Reads(whole_environment=True, files=files),
                build=partial(self._build, workspace, place),
                new_process=self._process_maker(),
                guards_sockets=arm.tools.guards_sockets,
                encode=self._encoder(arm.name),
                messages=self._app.conversation.input if self._app.conversation else None,
            )
            with ProcessPool(recipe, host) as pool:
                yield pool
            if not self._app.build:
                host.note_files_read(files_read(folder, arm.tree), audited=False)

    def _process_maker(self) -> "Callable[[Place], AppProcess]":
        """Return what makes each process of one arm."""
        from scaffolder.apps.command_line import CommandLine
        from scaffolder.apps.command_process import CommandProcess
        from scaffolder.apps.node_process import NodeProcess
        from scaffolder.apps.service_process import Copies, ServiceProcess

        app = self._app
        if app.service:
            return partial(ServiceProcess, app.service, Copies())
        if app.command:
            line = CommandLine.of(app.command, self._inputs)
            return partial(CommandProcess, app.shell_line or "", line, self._company)
        return partial(NodeProcess, self._glue.script)

    @cached_property
    def _company(self) -> "Company":
        from scaffolder.apps.command_process import Company

        return Company()

    @contextmanager
    def _workspace(self, arm: ArmSetup) -> Iterator[_Workspace]:
        checked_out = partial(snapshot, self._source, arm.tree, packages=arm.libraries.packages)
        if not self._app.build:
            # A service may be a bundler's, and Turbopack follows no link out of the app.
            is_service = self._app.service is not None
            with checked_out(private=True, real_packages=is_service) as folder:
                yield _Workspace(folder, ExitStack())
            return
        key = arm.name, arm.tree.commit, arm.tree.fingerprint, frozenset(arm.environment.items())
        if key not in self._built:
            _release(self._built, _MOST_BUILDS_KEPT)
            held = ExitStack()
            folder = held.enter_context(checked_out(for_build=True))
            self._built[key] = _Workspace(folder, held)
        workspace = self._built[key]
        workspace.users += 1
        try:
            yield workspace
        finally:
            workspace.users -= 1

    async def _build(self, workspace: _Workspace, place: "Place") -> None:
        from scaffolder.apps.app_processes import BuildProcess

        if workspace.is_built:
            return
        point_yarn_at_its_cache(workspace.folder, self._source.repository.root)
        if self._app.build:
            await BuildProcess(place).run(self._app.build)
        self._glue.write(workspace.folder)
        workspace.is_built = True

    def _dotenvs(self, tree: Tree, folder: Path) -> "list[Dotenv]":
        """Read an arm's dotenv files, and tell which of them it can be taken to load."""
        from dotenv import dotenv_values

        from scaffolder.apps.base_urls import Dotenv

        app = self._app
        named = " ".join(filter(None, [app.entry_point, app.shell_line, *app.files]))
        found = []
        for path in sorted(filter(_is_dotenv, {*tree.files, *self._source.extras.links})):
            with suppress(ScaffoldError, OSError):
                values = dotenv_values(stream=io.StringIO(read_text(folder / path)))
                variables = {name: value for name, value in values.items() if value}
                found.append(Dotenv(path, variables, is_near=posixpath.dirname(path) in named))
        return found

    def _encoder(self, arm: str) -> Callable[[Mapping[str, Any]], bytes]:
        """Return the step from a case's inputs to JSON. A file is its path, or base 64."""

        def stop(message: str, fix: str) -> NoReturn:
            raise WorkerError(arm, message, help=fix)

        def as_text(file: bytes | Path) -> str:
            return b64encode(file).decode() if isinstance(file, bytes) else str(file)

        opened = InputFiles(str(self._source.folder), self._files, stop).opener(None)
        return lambda inputs: json.dumps(opened(dict(inputs)), default=as_text).encode()

    @cached_property
    def _ignored_files(self) -> dict[str, str]:
        """Return the size and time of each ignored file, since any of them may be read."""
        source, root = self._source, self._source.repository.root
        extras = (
            for_a_build(source.extras, root, self._app.files) if self._app.build else source.extras
        )
        found = {}
        for path in extras.links:
            is_packages = posixpath.basename(path) == "node_modules"
            for file in [f"{path}/{name}" for name in _INSTALL_RECORDS] if is_packages else [path]:
                with suppress(OSError):
                    if not _is_dotenv(file):  # `Reads` has those, so that a key may be rotated.
                        status = os.stat(root / file)
                        found[file] = f"{status.st_size} {status.st_mtime_ns}"
        return found


def _is_dotenv(path: str) -> bool:
    return bool(_DOTENV.fullmatch(posixpath.basename(path)))


def _environment(variables: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Return an arm's variables as a shell in its snapshot would have them under `npm run`."""
    kept = {name: value for name, value in variables.items() if name not in REPOSITORY_VARIABLES}
    search_path = f"{folder}/node_modules/.bin{os.pathsep}{kept.get('PATH', os.defpath)}"
    # Next.js would report each arm's every start and build to Vercel as the user's own.
    return {"NEXT_TELEMETRY_DISABLED": "1", **kept, "PWD": str(folder), "PATH": search_path}


def _release(built: dict[object, _Workspace], kept: int) -> None:
    """Give up the oldest snapshots that no process is using."""
    unused = [key for key, workspace in built.items() if not workspace.users]
    for key in unused[: max(len(unused) - kept, 0)]:
        built.pop(key).held.close()
