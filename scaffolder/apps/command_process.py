"""An app that is a command, run once for each call."""

import asyncio
import os
import tempfile
from contextlib import suppress

from scaffolder.apps.app_processes import AppProcess, Place
from scaffolder.apps.child import how_it_ended
from scaffolder.apps.messages import Failure
from scaffolder.apps.replies import LARGEST_OUTPUT, TOO_LARGE, output_from
from scaffolder.phrases import excerpt


class CommandProcess(AppProcess):
    """Runs a command once, with the inputs on stdin."""

    is_reusable = False

    def __init__(self, command: str, place: Place) -> None:
        super().__init__(place)
        self._command = command

    async def call(self, id: int, inputs: bytes) -> str | Failure:
        # Files never block, and a child that the command leaves behind cannot hold them open.
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout:
            stdin.write(inputs + b"\n")
            stdin.seek(0)
            process = await self._spawn(self._command, stdin=stdin, stdout=stdout)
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
            raise self._error("start", f"cannot start `{self._command}`", fix)
        detail = self._last_prints() or excerpt(printed.decode(errors="replace"), 2000)
        return Failure("raised", f"the command {how_it_ended(code)}", detail)
