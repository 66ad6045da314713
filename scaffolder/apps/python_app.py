"""A Python app: a function that a worker imports and calls in the app's own interpreter."""

import shutil
from collections.abc import Coroutine, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from scaffolder.apps.interface import ArmSetup, Host, RunningApp
from scaffolder.apps.messages import Batch, Guard, Launch, Reads
from scaffolder.apps.supervisor import Worker
from scaffolder.apps.workspaces import Workspaces
from scaffolder.environments.installed import installed
from scaffolder.experiment import Experiment
from scaffolder.git.app_source import AppSource
from scaffolder.git.slots import scratch_root
from scaffolder.git.tree import Tree


class PythonApp:
    """Implements `AppKind` for `entry_point: module:function`."""

    def __init__(self, experiment: Experiment, source: AppSource) -> None:
        self._app, self._inputs = experiment.app, experiment.parameters
        self._source, self._files = source, experiment.cases.file_inputs
        self._workspaces = Workspaces(source)

    def identify(self, tree: Tree) -> dict[str, Any]:
        build = self._app.build
        return {
            "entry point": [self._app.entry_point, self._source.import_roots(tree)],
            "adapter": self._app.adapter,
            **({"set-up": self._app.setup} if self._app.setup else {}),
            "package": self._packages,
            # A file's content is in its case's key, but the form in which the app gets it is not.
            **({"inputs": self._files} if self._files else {}),
            **({"build": build, "ignored file": self._workspaces.ignored_files} if build else {}),
        }

    @contextmanager
    def start(self, arm: ArmSetup, host: Host) -> Iterator[RunningApp]:
        source = self._source
        with (
            self._workspaces.of(arm) as workspace,
            _scratch_root(source.folder, arm.name) as scratch,
        ):
            folder = workspace.folder
            if self._app.build and not workspace.is_built:
                _wait_for(self._workspaces.build(workspace, arm))
            launch = Launch(
                name=arm.name,
                python=arm.libraries.python or source.python,
                folder=folder,
                env=arm.environment,
                timeout=arm.timeout,
                import_roots=[folder / root for root in source.import_roots(arm.tree)],
                entry_point=self._app.entry_point,
                parameters=self._inputs,
                files=self._files,
                adapter=self._app.adapter,
                setup=self._app.setup,
                messages=self._app.conversation.input if self._app.conversation else None,
                scratch=scratch,
                helper_folder=source.folder,
                guard=Guard(
                    live_root=source.repository.root,
                    eval_folder=source.folder,
                    app_files=source.app_files,
                ),
                functions=arm.tools.functions,
                guards_sockets=arm.tools.guards_sockets,
                watched=self._app.files,
                saw_files=arm.saw_files,
            )
            with Worker(launch, host) as worker:
                yield worker
            read = self._workspaces.files_read(workspace, arm)
            host.note_files_read(read, audited=True)
            # Native code opens a file, such as a search index, without the worker's knowledge.
            if ignored := [f"{arm.tree.root}/{x}" for x in read or () if x not in arm.tree.files]:
                host.inbox.put(Batch(arm.name, (), Reads(files=ignored)))

    @cached_property
    def _packages(self) -> dict[str, str]:
        return installed(self._source.python)


def _wait_for(work: Coroutine[Any, Any, None]) -> None:
    """Do async work in a thread, since this one may have a running loop. Ctrl-C cancels it."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(work)
        try:
            thread.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)


@contextmanager
def _scratch_root(folder: Path, arm: str) -> Iterator[Path]:
    """Yield where an eval's scratch folders go, and then remove that of the arm's set-up."""
    root = scratch_root(folder)
    try:
        yield root
    finally:
        shutil.rmtree(root / arm, ignore_errors=True)
