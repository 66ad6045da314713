"""An app that is a command, run once for each call."""

import asyncio
import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock

from scaffolder.apps.app_processes import AppProcess, Place
from scaffolder.apps.child import how_it_ended
from scaffolder.apps.command_line import CommandLine
from scaffolder.apps.messages import Failure
from scaffolder.apps.replies import LARGEST_OUTPUT, TOO_LARGE, output_from
from scaffolder.phrases import excerpt

_UNFIT_ARGUMENT = Failure(
    "raised", "an input is too long for an argument, or holds a NUL: send it with `stdin`"
)
_BESIDE_OTHERS = "(beside other calls: if they share a lock, use --concurrency 1 --retry-errors)"


class Company:
    """Tells which commands ran beside another, in any arm. Each arm has a thread of its own."""

    def __init__(self) -> None:
        self._running: set[CommandProcess] = set()
        self._lock = Lock()

    @contextmanager
    def joined_by(self, process: "CommandProcess") -> Iterator[None]:
        with self._lock:
            self._running.add(process)
            for each in self._running:
                each.had_company |= len(self._running) > 1
        try:
            yield
        finally:
            with self._lock:
                self._running.remove(process)


class CommandProcess(AppProcess):
    """Runs a command once."""

    is_reusable = False

    def __init__(self, shown: str, line: CommandLine, company: Company, place: Place) -> None:
        super().__init__(place)
        self.had_company = False
        self._shown, self._line, self._company = shown, line, company

    async def call(self, id: int, inputs: bytes) -> str | Failure:
        await self.end()  # What an earlier turn of a conversation has left running.
        words, given = self._line.for_case(inputs)
        # Files never block, and a child that the command leaves behind cannot hold them open.
        with (
            tempfile.TemporaryFile() as stdin,
            tempfile.TemporaryFile() as stdout,
            self._company.joined_by(self),
        ):
            stdin.write(given)
            stdin.seek(0)
            try:
                process = await self._spawn(words, stdin=stdin, stdout=stdout)
            except (ValueError, OSError) as error:
                if isinstance(error, OSError) and error.errno != errno.E2BIG:
                    raise
                return _UNFIT_ARGUMENT
            while process.returncode is None:
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), 0.2)
                if os.fstat(stdout.fileno()).st_size > LARGEST_OUTPUT:
                    return TOO_LARGE
            stdout.seek(0)
            printed = stdout.read(LARGEST_OUTPUT)
        if not (code := process.returncode):
            return output_from(printed)
        if code in (126, 127):  # The shell's: it cannot be executed, or was not found.
            fix = "`prompts.command` must run from the repository's root, in every arm's files. "
            fix += "If a build makes the program, name that under `prompts.build`"
            raise self._error("start", f"cannot start `{self._shown}`", fix)
        message = f"the command {how_it_ended(code)}"
        # It is not run again alone, because nothing shows whether it has acted.
        if self.had_company and not self.calls[id].has_sent:
            message += f" {_BESIDE_OTHERS}"
        detail = self._last_prints() or excerpt(printed.decode(errors="replace"), 2000)
        return Failure("raised", message, detail)
