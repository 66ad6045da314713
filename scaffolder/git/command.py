"""Running git through GitPython with no hook, no lock, no fetch and no inherited repository.

Refs, commits and merge bases go through GitPython's command interface, `Git.commands`. Its object
model (`Repo`, `Commit`, `Reference`) is not used: it rejects the ids of SHA-256 repositories, and
walks a tree of 20,000 files in about twice the time of `ls-tree`. `attempt`, `run` and `records`
are for plumbing that takes input, or whose output must stay exact bytes.
"""

import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from scaffolder.errors import ScaffoldError
from scaffolder.worker.paths import REPOSITORY_VARIABLES

_READ_ONLY = {"GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_OPTIONAL_LOCKS": "0"}
_NO_SIDE_EFFECTS = ("core.fsmonitor=", f"core.hooksPath={os.devnull}", "protocol.allow=never")


class GitOutput(NamedTuple):
    """Whether a git command succeeded, and what it printed."""

    ok: bool
    output: bytes
    stderr: str

    @property
    def text(self) -> str:
        return os.fsdecode(self.output).removesuffix("\n")


@dataclass(frozen=True)
class Git:
    """The git program, run in one folder.

    Example:
        Git(root).commands.rev_parse("HEAD")
        Git(root).using("core.safecrlf=false").records("ls-files")
    """

    folder: Path
    settings: tuple[str, ...] = _NO_SIDE_EFFECTS
    env: Mapping[str, str] = field(default_factory=dict)

    def using(self, *settings: str, **env: str) -> "Git":
        """Return a copy with more `-c` settings and environment variables."""
        return replace(self, settings=self.settings + settings, env={**self.env, **env})

    @property
    def commands(self) -> Any:
        """Return GitPython's commands, as in `git.commands.merge_base(a, b)`."""
        commands = _gitpython()()
        commands.set_persistent_git_options(C=str(self.folder), c=self.settings)
        commands.update_environment(**_READ_ONLY, **self.env)
        return commands

    def ask(self, method: str, *arguments: str, **options: object) -> str:
        """Call a method of `commands`, and raise git's own message if it fails."""
        status, text, stderr = getattr(self.commands, method)(
            *arguments, **options, with_extended_output=True, with_exceptions=False
        )
        if status:
            raise self._failure(method.replace("_", "-"), stderr)
        return str(text)

    def start(self, command: str, *arguments: str) -> Any:
        """Start a process with pipes. It is stopped when the last reference to it goes."""
        return getattr(self.commands, command)(*arguments, istream=subprocess.PIPE, as_process=True)

    def attempt(self, *arguments: str, stdin: bytes = b"") -> GitOutput:
        """Run a command that may fail."""
        process = self.start(*arguments)
        output, stderr = process.communicate(stdin)
        return GitOutput(process.returncode == 0, output, stderr.decode(errors="replace").strip())

    def run(self, *arguments: str, stdin: bytes = b"") -> GitOutput:
        """Run a command, and raise git's own message if it fails."""
        reply = self.attempt(*arguments, stdin=stdin)
        if not reply.ok:
            raise self._failure(arguments[0], reply.stderr)
        return reply

    def records(self, command: str, *arguments: str) -> list[str]:
        """Run a command with `-z` and split its output, so that no file name is quoted."""
        return os.fsdecode(self.run(command, "-z", *arguments).output).split("\0")[:-1]

    def _failure(self, command: str, stderr: str) -> ScaffoldError:
        return ScaffoldError(
            f"`git {command}` failed in {self.folder}: {stderr}",
            help="fix what git reports; a file that is no part of the app can go in .gitignore",
        )


def as_records(records: Iterable[str]) -> bytes:
    """Encode input for a command that is given `-z`."""
    return os.fsencode("".join(f"{record}\0" for record in records))


@cache
def _gitpython() -> Any:
    """Import GitPython and return its command class, made to ignore an inherited repository."""
    try:
        import git  # Slow, and fails where there is no git program.
    except ImportError as error:
        raise ScaffoldError(
            "git is not installed, or is not on the PATH",
            help="install git, which is how the baseline is read",
        ) from error

    class Commands(git.Git):
        def execute(self, command: Any, *arguments: Any, **options: Any) -> Any:
            # GitPython can add variables to a command's environment, but not take any away.
            inherited = (os.environ.keys() & REPOSITORY_VARIABLES) - self.environment().keys()
            prefix = ["env", *(f"-u{name}" for name in inherited)] if inherited else []
            return super().execute([*prefix, *command], *arguments, **options)

    return Commands
