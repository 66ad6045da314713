"""What the processes of all apps that are not Python have in common, and the build's."""

import asyncio
import os
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from scaffolder.apps.child import ProcessGroup, how_it_ended
from scaffolder.apps.gateway import GatewayCall
from scaffolder.apps.messages import Failure, WorkerError
from scaffolder.apps.output import Output

BUILD_LIMIT = 3600.0


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where one process runs, and how it reaches the gateway."""

    arm: str
    folder: Path
    environment: Mapping[str, str]
    timeout: float
    gateway: str = ""
    origins: Sequence[str] = ()
    sealed: bool = False
    """Whether a watched process is kept from every act that the gateway cannot record."""


class AppProcess:
    """One process and all that it starts. A subclass says how to start it and how to call it."""

    takes_many_calls = False
    drives_the_talk = False
    """Whether one call makes a whole conversation, as with an adapter that takes `user`."""
    is_reusable = True
    may_work_on = False
    """Whether a call may send requests after its reply, with nothing to tell whose they are."""
    is_unfit = False
    """Set once it has shown that it cannot take calls, so that it did nothing with its call."""
    is_watched = False
    """Whether all its HTTP goes through the gateway, and its other acts are told to `on_act`."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.calls: dict[int, GatewayCall] = {}
        """Those that are running."""
        self.output = Output(place.folder, self.calls)
        self.on_act: Callable[[int | None, str, str], bool] = lambda call, route, target: True
        """Set by the pool. Told of each act before it happens. False refuses a socket."""
        self.on_file: Callable[[int, str, bool], None] = lambda call, path, is_relied_on: None
        """Set by the pool, to `Host.note_file`."""
        self._group: ProcessGroup | None = None
        self._process: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        """Return once it can take a call, or raise `WorkerError`."""

    async def call(self, id: int, inputs: bytes) -> str | Failure | None:
        """Give it inputs as JSON, and return its output as JSON.

        Return None if this process `is_unfit`, so that another must take the call.
        """
        raise NotImplementedError

    async def is_responsive(self) -> bool:
        """Tell whether it can go on with other calls, although one has timed out."""
        return False

    @property
    def has_ended(self) -> bool:
        return self._process is not None and self._process.returncode is not None

    def memory(self) -> int:
        """Return the bytes that it and its children hold."""
        total = 0
        for each in self._family():
            with suppress(psutil.Error):
                total += each.memory_info().rss
        return total

    def peers(self) -> set[tuple[str, int]]:
        """Return the addresses that it and its children are connected to, unseen by `on_act`."""
        unwatched = self._family()[1:] if self.is_watched else self._family()
        return {each.raddr for each in connections_of(unwatched) if each.raddr}

    def read_prints(self) -> None:
        """Take in what it has printed so far."""
        if self._group is not None:
            with suppress(BlockingIOError):
                if data := os.read(self._prints, 1 << 20):
                    self.output.add(data)
                else:
                    asyncio.get_running_loop().remove_reader(self._prints)

    async def end(self) -> None:
        """End the process and everything that it started."""
        if self._group is None:
            return
        for each in self._family()[1:]:  # Some may have left the group.
            with suppress(psutil.Error):
                each.kill()
        self.read_prints()
        group, self._group = self._group, None
        group.kill()
        asyncio.get_running_loop().remove_reader(self._prints)
        os.close(self._prints)
        if self._process:
            await self._process.wait()

    async def _spawn(
        self, command: str | Sequence[str], variables: Mapping[str, str] = {}, **streams: Any
    ) -> asyncio.subprocess.Process:
        """Start a program, or a line of shell. Its prints go to `output` unless `streams` say."""
        self._group = ProcessGroup()
        self._prints, theirs = os.pipe()
        os.set_blocking(self._prints, False)
        asyncio.get_running_loop().add_reader(self._prints, self.read_prints)
        try:
            self._process = await asyncio.create_subprocess_exec(
                *(("/bin/sh", "-c", command) if isinstance(command, str) else command),
                cwd=self.place.folder,
                env={**self.place.environment, **variables},
                process_group=self._group.id,
                **{"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs, **streams},
            )
        finally:
            os.close(theirs)
        return self._process

    def _family(self) -> list[psutil.Process]:
        if self._process and not self.has_ended:
            with suppress(psutil.Error):
                root = psutil.Process(self._process.pid)
                return [root, *root.children(recursive=True)]
        return []

    def _last_prints(self) -> str:
        self.read_prints()
        return self.output.last_prints()

    def _error(self, step: str, message: str, fix: str) -> WorkerError:
        said = f"{message}\n{self._last_prints()}".strip()
        return WorkerError(self.place.arm, said, help=fix, step=step)


def connections_of(processes: Sequence[psutil.Process]) -> Iterator[Any]:
    for each in processes:
        with suppress(psutil.Error):
            yield from each.net_connections("tcp")


class BuildProcess(AppProcess):
    """Runs `prompts.build`."""

    async def run(self, command: str) -> None:
        try:
            process = await self._spawn(command)
            code = await asyncio.wait_for(process.wait(), BUILD_LIMIT)
            ending = how_it_ended(code) if code else None
        except TimeoutError:
            ending = f"did not end within {BUILD_LIMIT:g} s"
        finally:
            await self.end()
        if ending:
            fix = "`prompts.build` must succeed from the repository's root, in every arm's files"
            raise self._error("build", f"the build `{command}` {ending}", fix)
