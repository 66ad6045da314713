"""The present state of what an arm was seen to read: variables, its own files and others.

A read is named `kind:subject`. Only digests are stored, never values.
"""

import hashlib
import io
import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from scaffolder.apps.messages import Reads
from scaffolder.errors import ScaffoldError
from scaffolder.files import read_dotenv, read_text
from scaffolder.git.app_source import AppSource
from scaffolder.git.tree import Tree, parents
from scaffolder.run.redaction import Secrets, has_dotenv_name
from scaffolder.store.cache import digest

_ABSENT = "absent"
_MODULES = (".py", ".pyc", ".so", ".pth")
"""Python finds these by listing folders, which no hook reports."""
_LARGEST_HASHED = 64 * 1024 * 1024

# What a terminal, a login or a CI job sets afresh, and no prompt depends on.
_PER_TERMINAL = re.compile(
    r"""_ | PWD | OLDPWD | SHLVL | SHELL | PATH | MANPATH | INFOPATH | TMPDIR | PS\d
    | PROMPT_COMMAND
    | TERM | COLORTERM | COLORFGBG | COLUMNS | LINES | LS_?COLORS | (NO|FORCE|CLI)_?COLOR | PAGER
    | DISPLAY | WINDOWID | STY | WINDOW | GPG_TTY | TTY | MAIL | HOSTNAME | INVOCATION_ID
    | JOURNAL_STREAM | SECURITYSESSIONID | LaunchInstanceID | SESSION_MANAGER | XAUTHORITY
    | PYTHONHASHSEED
    | GIT_ASKPASS | PYTHONUNBUFFERED | PYTHONDONTWRITEBYTECODE | PYTHONIOENCODING | JPY_\w+
    | (TERM_(PROGRAM|SESSION|FEATURES)|ITERM|LC_TERMINAL|TMUX|ZELLIJ|KITTY|WEZTERM|ALACRITTY
      |GHOSTTY|KONSOLE|GNOME|VTE|WT_(SESSION|PROFILE)|VSCODE|SSH_(AUTH|AGENT|CLIENT|CONNECTION|TTY)
      |XDG_SESSION|XPC|__CF|DBUS|WAYLAND|SYSTEMD|STARSHIP|ATUIN|DIRENV|VIRTUAL_ENV|UV|PYTEST
      |SCAFFOLD)(_\w*)?
    # An app may have a GITHUB_REPO or a RUNNER_MODE of its own, so these go by their real names.
    | GITHUB_(ACTIONS?|ACTOR|TRIGGERING_ACTOR|EVENT|RUN|REF|HEAD_REF|BASE_REF|SHA|JOB|WORKFLOW
      |WORKSPACE|ENV|PATH|OUTPUT|STATE|STEP_SUMMARY)(_\w*)?
    | RUNNER_(NAME|TEMP|DEBUG|TRACKING_ID|PERFLOG|WORKSPACE|TOOL_CACHE)
    | ACTIONS_(RUNTIME|RUNNER|CACHE|RESULTS|ID_TOKEN|ORCHESTRATION|STEP)_\w+
    | CI_(JOB|PIPELINE|COMMIT|RUNNER)_\w+""",
    re.VERBOSE,
)


class OutsideState:
    def __init__(
        self, environment: Mapping[str, str], source: AppSource, tree: Tree, secrets: Secrets
    ) -> None:
        self._environment, self._source, self._began = environment, source, time.time()
        self._tree, self._root = tree, tree.root
        self._secrets = secrets

    def newly_read(self, reads: Reads, known: Mapping[str, str]) -> dict[str, str]:
        """Return the digests of the reads that are not known yet."""
        names = [
            f"variable:{name}" for name in reads.variables if not _PER_TERMINAL.fullmatch(name)
        ]
        names += ["environment:"] if reads.whole_environment else []
        names += map(self.read_of_file, reads.files)
        names += [f"folder:{self._portable(path)}" for path in reads.folders]
        names += [f"own file:{_storable(path)}" for path in reads.own_files]
        names += [f"own folder:{_storable(path)}" for path in reads.own_folders]
        return {name: self._as_read(name) for name in names if name not in known}

    def read_of_file(self, path: str) -> str:
        """Name the read of a file outside the snapshot."""
        return f"file:{self._portable(path)}"

    def reads_changed_with(self, path: str) -> list[str]:
        """Name the reads that a write to an outside file can change."""
        return [self.read_of_file(path), f"folder:{self._portable(os.path.dirname(path))}"]

    def names(self, *, only_modules: bool) -> dict[str, str]:
        """Return the read that stands for which files there are, as a new one may take effect."""
        name = "own names:modules" if only_modules else "own names:all"
        return {name: self._digest(name)}

    def changes(self, reads: Mapping[str, str]) -> Iterator[str]:
        """Name the variables and files that have changed since they were read."""
        for name, then in reads.items():
            if (now := self._digest(name)) == then:
                continue
            kind, _, subject = name.partition(":")
            if kind == "environment":
                differing = json.loads(then).items() ^ json.loads(now).items()
                yield from (f"the variable {each}" for each in sorted(dict(differing)))
            elif kind != "own names":
                yield f"the {kind.removeprefix('own ')} {subject or '.'}"
            else:
                yield "the list of files"

    def own_changes(self, reads: Mapping[str, str]) -> Iterator[str]:
        """Name the changes among the arm's own files alone."""
        return self.changes({name: x for name, x in reads.items() if name.startswith("own ")})

    def changes_by_others(self, reads: Mapping[str, str], written: Iterable[str]) -> Iterator[str]:
        """Name the changes, but for those in and beside the files that the app itself writes."""
        folders = {self._portable(os.path.dirname(path)) for path in written}
        own = tuple(f"{kind}:{x.rstrip('/')}/" for x in folders for kind in ("file", "folder"))
        return self.changes(
            {name: x for name, x in reads.items() if not f"{name}/".startswith(own)}
        )

    def _portable(self, path: str) -> str:
        """Make a path relative to the root, so that a copied checkout looks at its own files."""
        return _storable(path.removeprefix(f"{self._root}/"))

    def _as_read(self, name: str) -> str:
        """Digest a read. An arm's copy of an ignored file may be older than the checkout's."""
        kind, _, subject = name.partition(":")
        if kind == "file" and subject in self._source.extras.links:
            with suppress(OSError):
                if self._began < (self._root / subject).stat().st_ctime <= time.time():
                    return "changed since it was copied"
        return self._digest(name)

    def _digest(self, name: str) -> str:
        kind, _, subject = name.partition(":")
        if kind == "variable":
            return self._variable(subject, self._environment.get(subject))
        if kind == "environment":
            lasting = {n: v for n, v in self._environment.items() if not _PER_TERMINAL.fullmatch(n)}
            return self._variables(lasting)
        if kind.startswith("own "):
            return self._own(kind, subject)
        path = self._root / subject
        try:
            if kind == "folder":
                return digest(sorted(set(os.listdir(path)) - {"__pycache__"}))
            if not path.is_file():
                return "other" if path.exists() else _ABSENT
            self._secrets.saw_files([subject])  # Cached outputs may need its keys put back.
            if _is_dotenv(path):  # By its variables, so that a key in it may be rotated.
                return digest(self._variables(read_dotenv(path)))
        except (OSError, ScaffoldError):
            return _ABSENT
        status = path.stat()
        return _content(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def _own(self, kind: str, subject: str) -> str:
        if kind == "own folder":
            return digest(sorted(self._folders.get(subject, ())))
        if kind == "own names":
            return digest(
                sorted(x for x in self._files if subject == "all" or x.endswith(_MODULES))
            )
        return self._files.get(subject) or ("folder" if subject in self._folders else _ABSENT)

    @cached_property
    def _files(self) -> dict[str, str]:
        return {
            _storable(path): mode + blob[:16] for path, (mode, blob) in self._tree.files.items()
        }

    @cached_property
    def _folders(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for file in self._files:
            for path in (*parents(file), file):
                folder, _, name = path.rpartition("/")
                found.setdefault(folder, set()).add(name)
        return found

    def _variable(self, name: str, value: str | None) -> str:
        return _ABSENT if value is None else digest(self._secrets.without_secret(name, value))[:16]

    def _variables(self, values: Mapping[str, str]) -> str:
        return json.dumps({name: self._variable(name, values[name]) for name in sorted(values)})


def _storable(path: str) -> str:
    return path.encode(errors="replace").decode()


def _is_dotenv(path: Path) -> bool:
    """Tell whether a file is named like `.env` and also parses as one, unlike `.env.yaml`."""
    if not has_dotenv_name(path.name):
        return False
    from dotenv.parser import parse_stream

    try:
        lines = parse_stream(io.StringIO(read_text(path)))
    except ScaffoldError:
        return False
    return not any(line.error or (line.key and line.value is None) for line in lines)


@cache
def _content(path: Path, size: int, modified: int, _changed: int) -> str:
    if size > _LARGEST_HASHED:
        return f"{size} bytes at {modified}"
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return "unreadable"
