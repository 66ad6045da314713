"""Running the command lines as a user would.

`scaffold` and `run_eval` run in a resident process that has the product imported already. `Started`
is a fork of its own, to be signalled or killed, as are the commands that `scaffold demo` and
`scaffold run` start. A test of what is imported, or of how Python starts or ends, calls `python`.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from functools import cache
from itertools import cycle
from pathlib import Path

import psutil

from support.forks import RUN_IMPORTS, fork, in_fork, read_at_start
from support.residents import run_in_resident
from support.shared_parents import address_of

_PATIENCE = 300


def python(*arguments, cwd, env=None, expect=None):
    """Run Python in a subprocess. Fails on a traceback, or on another exit code than `expect`."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        encoding="utf-8",
        timeout=_PATIENCE,
    )
    return _checked(done, expect)


def scaffold(*arguments, cwd, env=None, expect=None):
    return _product("-m", "scaffolder", *arguments, cwd=cwd, env=env, expect=expect)


def run_eval(folder, *arguments, env=None, expect=None):
    return _product("run_eval.py", *arguments, cwd=folder, env=env, expect=expect)


def _checked(done, expect):
    said = done.stdout + done.stderr
    assert not done.stderr.startswith("Traceback"), said
    assert expect is None or done.returncode == expect, said
    return done


_USUAL = read_at_start(os.environ)


def _can_fork(env):
    return read_at_start(os.environ | (env or {})) == _USUAL


def _product(*arguments, cwd, env, expect):
    if not _can_fork(env):
        return python(*arguments, cwd=cwd, env=env, expect=expect)
    ended = run_in_resident(next(_parents()), arguments, cwd=cwd, env=_with(env), timeout=_PATIENCE)
    return _checked(subprocess.CompletedProcess(arguments, *ended), expect)


def _with(env):
    return {name: os.fspath(value) for name, value in (os.environ | (env or {})).items()}


def shell_functions(env):
    """Shell code after which `scaffold` and `python run_eval.py` run in forks."""
    if not _can_fork(env):
        return ""
    program = shlex.quote(str(Path(sys.executable).with_name("scaffold")))
    start = shlex.join(in_fork(next(_parents()), RUN_IMPORTS))
    return f"""
        scaffold() {{ {start} {program} "$@"; }}
        python() {{ case $1 in *run_eval.py) {start} "$@";; *) command python "$@";; esac; }}
    """


def forked(*arguments, cwd, printing_to, env=None):
    """Start `python ARGUMENTS`. `printing_to` is two paths, or two descriptors that it closes."""
    return fork(
        next(_parents()),
        arguments,
        cwd=Path(cwd).resolve(),
        env=_with(env),
        streams=[os.devnull, *printing_to],
        imports=RUN_IMPORTS,
    )


class Started:
    """`python ARGUMENTS`, running in a fork. It has the parts of `Popen` that tests use."""

    def __init__(self, *arguments, cwd, env=None):
        self._folder, self._lock = tempfile.TemporaryDirectory(), threading.Lock()
        self._printed = [Path(self._folder.name, name) for name in ("stdout", "stderr")]
        self._fork = run = forked(*arguments, cwd=cwd, env=env, printing_to=self._printed)
        self.pid, self.send_signal, self.kill = run.pid, run.send_signal, run.kill

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait()

    @property
    def returncode(self):
        return self._fork.returncode

    def wait_until_it_says(self, text):
        deadline = time.monotonic() + _PATIENCE
        while text.encode() not in self._printed[1].read_bytes():
            assert time.monotonic() < deadline and psutil.pid_exists(self.pid)
            time.sleep(0.01)

    def wait(self, timeout=_PATIENCE):
        """Return the exit code. After `timeout` the run is killed. Any thread may call it."""
        watchdog = threading.Timer(timeout, self.kill)
        watchdog.start()
        try:
            with self._lock:
                return self._fork.wait()
        finally:
            self.kill()
            watchdog.cancel()

    def communicate(self, timeout=_PATIENCE):
        self.wait(timeout)
        with self._folder:
            return [path.read_text(encoding="utf-8") for path in self._printed]


@cache
def _parents():
    # Two parents take turns. Their hash seeds differ, as those of two real runs do, so a key that
    # depends on the order of a set still fails its test.
    return cycle([address_of(f"runs {n}", _USUAL) for n in range(2)])
