"""Extending an arm's isolation to the processes that the app starts.

Every child gets a `sitecustomize` module on its PYTHONPATH, even if the app scrubs the environment.
In a Python child that module installs the guard, which reports faults through a named pipe. Other
children cannot be watched, so their command line and working folder are checked before they start,
and a variable that names the checkout is led to the snapshot.
"""

from __future__ import annotations

import _posixsubprocess
import json
import os
import re
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, NoReturn

from ..paths import into_snapshot, real
from .other_versions import Layout

_LARGEST_SCRIPT = 100_000
_WORD = re.compile(r"""[^\s'"=:;&|<>(),`]+""")
_SKIPS_THE_GUARD = re.compile(
    r"""python[\d.]*["']?(?:\s+-[XW]\s*\S+|\s+-[bBdOPqsSuv]+)*?\s+-[bBdOPqsSuv]*[IE]  # python -I
      | \benv\s+(?:-i?\s|--ignore-environment)
      | (?:-u\s*|unset[\s=]+)PYTHONPATH\b
      | \bPYTHONPATH=(?!\S*\$\{?PYTHONPATH)""",
    re.VERBOSE,
)
_SITECUSTOMIZE = """\
import sys
if sys.version_info >= (3, 9):
    import os
    path = [entry for entry in sys.path if entry != {folder!a}]
    added = set(map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    sys.path[:] = [entry for entry in path if entry not in added]
    sys.modules[{package!a}] = type(sys)({package!a})
    sys.modules[{package!a}].__path__ = [{worker!a}]
    __import__({package!a} + ".isolation.guard").isolation.guard.guard_child({folder!a}, path)
    own = sys.modules.pop(__name__)
    try:
        import sitecustomize  # The environment's own, which this file hides.
    except ImportError:
        sys.modules[__name__] = own
"""

# Kept before they are watched: what is read here is not the app's reading.
_get_variable = type(os.environ).__getitem__
_list_variables = type(os.environ).__iter__
_stat = os.stat


def prepare_folder(layout: Layout, on_fault: Callable[[str, str], object]) -> str:
    """Write what a Python child loads, beside the snapshot, and listen for the child's faults."""
    folder = f"{os.path.dirname(layout.snapshot)}/.scaffold-children-{os.urandom(6).hex()}"
    os.mkdir(folder, 0o700)
    worker = os.path.dirname(os.path.dirname(__file__))
    code = _SITECUSTOMIZE.format(folder=folder, worker=worker, package=__name__.rsplit(".", 2)[0])
    for name, text in {"sitecustomize.py": code, "layout": json.dumps(layout.settings)}.items():
        with open(f"{folder}/{name}", "w", encoding="ascii") as file:
            file.write(text)
    os.mkfifo(f"{folder}/faults")
    faults = os.open(f"{folder}/faults", os.O_RDWR)  # As a writer too, so that it never ends.

    def listen() -> None:
        line = b""
        while b"\n" not in line:
            line += os.read(faults, 1 << 16)
        message, fix = json.loads(line.partition(b"\n")[0])
        on_fault(f"a child process {message}", fix)

    threading.Thread(target=listen, daemon=True).start()
    return folder


def read_layout(folder: str, path: Sequence[str]) -> Layout:
    """Rebuild the worker's layout in a child, for that child's own search path."""
    with open(f"{folder}/layout", encoding="ascii") as file:
        return Layout(path=path, **json.load(file))


def report_fault(folder: str, message: str, fix: str) -> NoReturn:
    """Have the worker stop the run, and keep the app waiting for this child until it has."""
    try:
        faults = os.open(f"{folder}/faults", os.O_WRONLY | os.O_NONBLOCK)
        os.write(faults, f"{json.dumps([message, fix])}\n".encode())
        time.sleep(30)
    finally:
        os._exit(1)


class Children:
    """Checks each process that is about to start, and puts the guard on its PYTHONPATH.

    `check` gets absolute paths. `on_fault` gets a message and a fix, and must not return.
    """

    def __init__(
        self,
        layout: Layout,
        folder: str,
        check: Callable[[str], object],
        on_fault: Callable[[str, str], object],
    ) -> None:
        self._layout = layout
        self._folder = folder
        self._check = check
        self._on_fault = on_fault

    def install(self) -> None:
        # `subprocess`, asyncio and `multiprocessing` all end in `fork_exec`.
        fork_exec = self._guarded_fork_exec(_posixsubprocess.fork_exec)
        _posixsubprocess.fork_exec = fork_exec
        if hasattr(subprocess := sys.modules.get("subprocess"), "_fork_exec"):
            subprocess._fork_exec = fork_exec  # type: ignore[union-attr]
        for name in ("execve", "posix_spawn", "posix_spawnp"):
            if hasattr(os, name):
                setattr(os, name, self._guarded_spawn(getattr(os, name)))
        sys.addaudithook(self._audit)

    def search_path(self, stated: str, first: Iterable[str] = ()) -> str:
        """Return a PYTHONPATH with the guard in front, and the snapshot in a checkout's place."""
        entries = map(self._layout.redirect_folder, filter(None, stated.split(os.pathsep)))
        return os.pathsep.join(dict.fromkeys([self._folder, *first, *entries]))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.system":
            self._check_command(arguments, [], None)
            self._fix_inherited()
        elif event == "os.exec" and arguments[2] is None:
            self._check_command(arguments[1], arguments[:1], None)
            self._fix_inherited()

    def _guarded_fork_exec(self, fork_exec: Any) -> Any:
        @wraps(fork_exec)
        def guarded(*given: Any) -> Any:
            command, programs, _, _, cwd, env = given[:6]
            self._check_command(command, programs, cwd)
            if env is None:
                self._fix_inherited()
            else:
                fixed = self._fixed(entry.split(b"=", 1) for entry in env)
                env = [os.fsencode("=".join(pair)) for pair in fixed.items()]
            return fork_exec(*given[:5], env, *given[6:])

        return guarded

    def _guarded_spawn(self, spawn: Any) -> Any:
        @wraps(spawn)
        def guarded(path: Any, argv: Any, env: Any, **options: Any) -> Any:
            self._check_command(argv, [] if isinstance(path, int) else [path], None)
            if env is None:
                self._fix_inherited()
            else:
                env = self._fixed(env.items())
            return spawn(path, argv, env, **options)

        return guarded

    def _fixed(self, pairs: Iterable[Sequence[Any]]) -> dict[str, str]:
        given = {os.fsdecode(name): os.fsdecode(value) for name, value in pairs}
        trees = self._layout.live_root, self._layout.snapshot
        env = {name: into_snapshot(name, value, *trees) for name, value in given.items()}
        return {**env, "PYTHONPATH": self.search_path(given.get("PYTHONPATH", ""))}

    def _fix_inherited(self) -> None:
        """Mend what a child inherits, since the app may have changed or cleared `os.environ`."""
        own = {name: _get_variable(os.environ, name) for name in _list_variables(os.environ)}
        for name, value in self._fixed(own.items()).items():
            if value != own.get(name) or name == "PYTHONPATH":
                os.putenv(name, value)

    def _check_command(self, command: Iterable[Any], programs: Iterable[Any], cwd: Any) -> None:
        start = os.path.abspath(os.fsdecode(cwd or "."))
        arguments = [os.fsdecode(argument) for argument in command]
        text = " ".join(argument[:4096] for argument in arguments)
        words = {*map(os.fsdecode, programs), *arguments, *_WORD.findall(text)}
        paths = [path for word in words if os.path.lexists(path := os.path.join(start, word))]
        scripts = {path: _script(path) for path in paths}
        unwatched = "\n".join(_unwatched_part(*each) for each in scripts.items())
        paths += [word for word in _WORD.findall(unwatched) if word[0] == "/"]
        for path in [start, *paths]:
            self._check(path)
            self._require_outside_checkout(path, arguments)
        if skip := _SKIPS_THE_GUARD.search(f"{text}\n{unwatched}"):
            self._require_no_import("\n".join([text, *scripts.values()]), skip[0].strip())

    def _require_outside_checkout(self, path: str, arguments: Sequence[str]) -> None:
        if self._layout.redirect_folder(path) != path:
            self._on_fault(
                f"was about to run `{' '.join(arguments):.80}` on a folder of the live checkout"
                f" ({real(path)}) and not of its own snapshot, so its answers would mix two"
                " versions",
                "find the folder from `__file__` or from the working folder, not by a fixed path;"
                " if a variable names it, set a relative path in `prompts.env`",
            )

    def _require_no_import(self, text: str, option: str) -> None:
        """Stop a Python that ignores PYTHONPATH, if it could import another version of the app."""
        for name in sorted(self._layout.installed_names()):
            if re.search(rf"(?:-m\s*|\b(?:from|import)\s+(?:[\w.]+,\s*)*){name}\b", text):
                self._on_fault(
                    f"was about to start a child process with `{option}`, which would"
                    f" import `{name}` as it is installed and not from the snapshot",
                    "let the child keep PYTHONPATH: drop `-I`, `-E` or `env -i`, or add to the"
                    " variable instead of replacing it. A scrubbed `env=` in Python is fine",
                )


def _script(path: str) -> str:
    """Read a file if it is a small script, and otherwise return nothing."""
    try:
        status = _stat(path)
        is_runnable = status.st_mode & 0o100 or path.endswith((".py", ".sh", ".js", ".mjs", ".cjs"))
        if not (is_runnable and stat.S_ISREG(status.st_mode)) or status.st_size > _LARGEST_SCRIPT:
            return ""
        with open(path, encoding="utf-8") as file:
            return file.read()
    except (OSError, ValueError):
        return ""


def _unwatched_part(path: str, script: str) -> str:
    """Return the lines that no guard sees run: a Python script's first, and any other's code."""
    first = script.partition("\n")[0]
    if path.endswith(".py") or "python" in first:
        return first if first.startswith("#!") else ""
    return re.sub(r"(?m)^[ \t]*(?:#(?!!)|//).*", "", script)
