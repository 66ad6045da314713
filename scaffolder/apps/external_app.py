"""An app in any language: a JavaScript or TypeScript function, a command or an HTTP service."""

import json
import posixpath
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import astuple
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from scaffolder.apps.interface import ArmSetup, Host, RunningApp
from scaffolder.apps.messages import Reads, WorkerError
from scaffolder.apps.node_files import Glue, point_yarn_at_its_cache
from scaffolder.apps.workspaces import Workspace, Workspaces, is_dotenv
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Command, Experiment
from scaffolder.files import read_dotenv
from scaffolder.git.app_source import AppSource
from scaffolder.git.tree import Tree
from scaffolder.worker.input_files import InputFiles
from scaffolder.worker.paths import into_snapshot

if TYPE_CHECKING:
    from scaffolder.apps.app_processes import AppProcess, Place
    from scaffolder.apps.base_urls import Dotenv
    from scaffolder.apps.command_process import Company


class ExternalApp:
    """Implements `AppKind` for apps that are observed through the gateway."""

    def __init__(self, experiment: Experiment, source: AppSource) -> None:
        self._app, self._files, self._source = experiment.app, experiment.cases.file_inputs, source
        self._inputs, self._glue = experiment.parameters, Glue(experiment, source)
        self._workspaces = Workspaces(source)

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
            "ignored file": self._workspaces.ignored_files,
        }

    @contextmanager
    def start(self, arm: ArmSetup, host: Host) -> Iterator[RunningApp]:
        # These import aiohttp, which a run with nothing to call should not wait for.
        from scaffolder.apps.app_processes import Place
        from scaffolder.apps.base_urls import BaseUrls
        from scaffolder.apps.process_pool import ProcessPool, Recipe

        with self._workspaces.of(arm) as workspace:
            folder, root = workspace.folder, self._source.repository.root
            dotenvs = self._dotenvs(arm.tree, folder)
            environment = self._workspaces.shell_variables(workspace, arm)
            environment = _paths_into_snapshot(dotenvs, root, folder) | environment
            ignored = [f"{root}/{path}" for path in self._source.extras.links if is_dotenv(path)]
            arm.saw_files(ignored)
            urls = BaseUrls(arm.model, environment, dotenvs)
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
                build=partial(self._build, workspace, arm),
                new_process=self._process_maker(),
                guards_sockets=arm.tools.guards_sockets,
                encode=self._encoder(arm.name),
                messages=self._app.conversation.input if self._app.conversation else None,
            )
            with ProcessPool(recipe, host) as pool:
                yield pool
            host.note_files_read(self._workspaces.files_read(workspace, arm), audited=False)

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

    async def _build(self, workspace: Workspace, arm: ArmSetup) -> None:
        if not workspace.is_built:
            point_yarn_at_its_cache(workspace.folder, self._source.repository.root)
            await self._workspaces.build(workspace, arm)
            self._glue.write(workspace.folder)

    def _dotenvs(self, tree: Tree, folder: Path) -> "list[Dotenv]":
        """Read an arm's dotenv files, and tell which of them it can be taken to load."""
        from scaffolder.apps.base_urls import Dotenv

        app = self._app
        named = " ".join(filter(None, [app.entry_point, app.shell_line, *app.files]))
        found = []
        for path in sorted(filter(is_dotenv, {*tree.files, *self._source.extras.links})):
            with suppress(ScaffoldError, OSError):
                variables = {name: x for name, x in read_dotenv(folder / path).items() if x}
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


def _paths_into_snapshot(dotenvs: "list[Dotenv]", root: Path, folder: Path) -> dict[str, str]:
    """Return the variables by which dotenv files name the checkout. One that is set has its way."""
    stated = {x: value for file in dotenvs if file.is_near for x, value in file.variables.items()}
    moved = {x: into_snapshot(x, value, str(root), str(folder)) for x, value in stated.items()}
    return dict(moved.items() - stated.items())
