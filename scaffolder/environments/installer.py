"""Running a package manager, with progress and a time limit, away from the user's environment."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from scaffolder.phrases import excerpt

MOST_MINUTES = 30

_SECONDS_PER_LINE = 10
_LINES_SHOWN = 15
_NAMES_A_TARGET = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT", "UV_SYSTEM_PYTHON", "UV_PYTHON"),
    *("UV_PROJECT", "UV_WORKING_DIR", "UV_LOCKED", "UV_FROZEN", "PYTHONPATH", "PYTHONHOME"),
    *("PIP_TARGET", "PIP_PREFIX", "PIP_USER", "PIPENV_PIPFILE", "PDM_PROJECT", "PDM_PYTHON"),
    *("NPM_CONFIG_GLOBAL", "NPM_CONFIG_LOCATION", "NPM_CONFIG_LOCAL_PREFIX", "INIT_CWD"),
    *("NODE_ENV", "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"),
)
"""Variables that would turn an installer to another project, or make it leave packages out."""


class InstallError(Exception):
    """An installer is missing, or failed. The text says which, with the end of its output."""


@dataclass(frozen=True)
class Installer:
    """Runs commands with the user's variables, which hold their registries and tokens."""

    variables: Mapping[str, str]
    say: Callable[[str], None]

    def find(self, program: str) -> str | None:
        return shutil.which(program, path=self.variables.get("PATH"))

    def run(self, command: Sequence[str], folder: Path, more: Mapping[str, str] = {}) -> None:
        kept = {n: v for n, v in self.variables.items() if n.upper() not in _NAMES_A_TARGET}
        shown = shlex.join([os.path.basename(command[0]), *command[1:3]])
        with tempfile.TemporaryFile() as log:
            try:
                process = subprocess.Popen(
                    command,
                    cwd=folder,
                    env={**kept, "PWD": str(folder), "NO_COLOR": "1", **more},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                raise InstallError(f"{command[0]} cannot be run: {error.strerror}") from None
            try:
                status = self._wait(process, log, shown)
            finally:
                # Packages' own scripts may have started more.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            if status:
                said = "".join(f"\n    {line}" for line in _last_lines(log)[-_LINES_SHOWN:])
                raise InstallError(f"`{shown}` failed{':' if said else ''}{said}")

    def _wait(self, process: "subprocess.Popen[bytes]", log: IO[bytes], shown: str) -> int:
        started = time.monotonic()
        while (spent := time.monotonic() - started) < MOST_MINUTES * 60:
            if spent >= _SECONDS_PER_LINE:
                latest = excerpt("".join(_last_lines(log)[-1:]).strip(), 60)
                self.say(f"  `{shown}` has run for {spent:.0f} s. {latest}".rstrip())
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_SECONDS_PER_LINE)
        raise InstallError(f"`{shown}` did not finish in {MOST_MINUTES} minutes")


def _last_lines(log: IO[bytes]) -> list[str]:
    """Read the log's end without moving the position, at which the installer writes."""
    size = os.fstat(log.fileno()).st_size
    text = os.pread(log.fileno(), 8000, max(size - 8000, 0)).decode(errors="replace")
    return [line.rstrip() for line in text.splitlines() if line.strip()]
