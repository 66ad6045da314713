"""Running the command lines as a user would.

`scaffold` and `run_eval` run in a fork that has the product imported already, which halves the
time of a small run. A test of what is imported, or of how Python starts, calls `python`.
"""

import atexit
import json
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

from support import forks
from support.forks import PRELOADS, PRODUCT, Forks, read_at_start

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
_IMPORTS = [PRODUCT, f"{PRELOADS}/own_python.py"]


def _can_fork(env):
    return read_at_start(os.environ | (env or {})) == _USUAL


def _product(*arguments, cwd, env, expect):
    if not _can_fork(env):
        return python(*arguments, cwd=cwd, env=env, expect=expect)
    run = Started(*arguments, cwd=cwd, env=env)
    printed = run.communicate()
    return _checked(subprocess.CompletedProcess(arguments, run.returncode, *printed), expect)


def shell_functions(env):
    """Shell code after which `scaffold` and `python run_eval.py` run in forks."""
    if not _can_fork(env):
        return ""
    program = shlex.quote(str(Path(sys.executable).with_name("scaffold")))
    fork = shlex.join(
        [sys.executable, "-SP", forks.__file__, next(_parents()).address, json.dumps(_IMPORTS)]
    )
    return f"""
        scaffold() {{ {fork} {program} "$@"; }}
        python() {{ case $1 in *run_eval.py) {fork} "$@";; *) command python "$@";; esac; }}
    """


def forked(*arguments, cwd, printing_to, env=None):
    """Start `python ARGUMENTS`. `printing_to` is two paths, or two descriptors that it closes."""
    return next(_parents()).fork(
        arguments,
        cwd=Path(cwd).resolve(),
        env={name: os.fspath(value) for name, value in (os.environ | (env or {})).items()},
        streams=[os.devnull, *printing_to],
        imports=_IMPORTS,
    )


class Started:
    """`python ARGUMENTS`, running in a fork. It has the parts of `Popen` that tests use."""

    def __init__(self, *arguments, cwd, env=None):
        self._folder, self._lock = tempfile.TemporaryDirectory(), threading.Lock()
        self._printed = [Path(self._folder.name, name) for name in ("stdout", "stderr")]
        self._fork = fork = forked(*arguments, cwd=cwd, env=env, printing_to=self._printed)
        self.pid, self.send_signal, self.kill = fork.pid, fork.send_signal, fork.kill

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
    parents = [Forks(_USUAL), Forks(_USUAL)]
    for each in parents:
        atexit.register(each.close)
    return cycle(parents)
