"""Running git so that it only reads: no hook, no lock, no fetch, and no inherited repository."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from scaffolder.errors import ScaffoldError

# Git sets these for the hooks that it runs, and they would outrank the folder that we name.
_INHERITED = (
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
)
_READ_ONLY = {"GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_OPTIONAL_LOCKS": "0"}
_QUIET = ("core.fsmonitor=", f"core.hooksPath={os.devnull}", "protocol.allow=never")


class Reply(NamedTuple):
    ok: bool
    output: bytes
    complaint: str

    @property
    def text(self) -> str:
        return os.fsdecode(self.output).removesuffix("\n")


@dataclass(frozen=True)
class Git:
    """The git program, in one folder."""

    folder: Path
    settings: tuple[str, ...] = _QUIET
    env: Mapping[str, str] = field(default_factory=dict)

    def using(self, *settings: str, **env: str) -> "Git":
        return replace(self, settings=self.settings + settings, env={**self.env, **env})

    def start(self, *arguments: str) -> Any:
        """A process with pipes, which is stopped when the last reference to it goes."""
        command = ["git", "-C", str(self.folder)]
        command += [word for setting in self.settings for word in ("-c", setting)]
        # GitPython can add variables to a command's environment, but not take any away.
        if unset := [name for name in _INHERITED if name in os.environ and name not in self.env]:
            command = ["env", *(f"-u{name}" for name in unset), *command]
        return _gitpython().execute(
            [*command, *arguments],
            istream=subprocess.PIPE,
            as_process=True,
            env={**_READ_ONLY, **self.env},
        )

    def attempt(self, *arguments: str, stdin: bytes = b"") -> Reply:
        process = self.start(*arguments)
        output, complaint = process.communicate(stdin)
        return Reply(process.returncode == 0, output, complaint.decode(errors="replace").strip())

    def run(self, *arguments: str, stdin: bytes = b"") -> Reply:
        """Like `attempt`, but a failure is an error in git's own words."""
        reply = self.attempt(*arguments, stdin=stdin)
        if not reply.ok:
            raise ScaffoldError(
                f"`git {arguments[0]}` failed in {self.folder}: {reply.complaint}",
                help="fix what git reports; a file that is no part of the app can go in .gitignore",
            )
        return reply

    def records(self, command: str, *arguments: str) -> list[str]:
        """What a command lists, with no quoting of unusual file names."""
        return os.fsdecode(self.run(command, "-z", *arguments).output).split("\0")[:-1]


def as_records(records: Iterable[str]) -> bytes:
    """Input for a command that is given `-z`."""
    return os.fsencode("".join(f"{record}\0" for record in records))


def _gitpython() -> Any:
    try:
        import git  # Slow, and fails where there is no git program.
    except ImportError as error:
        raise ScaffoldError(
            "git is not installed, or is not on the PATH",
            help="install git, which is how the baseline is read",
        ) from error
    return git.Git()
