"""Running the command lines as a user would.

`scaffold` and `run_eval` run in a fork that has the product imported already, which halves the
time of a small run. A test of what is imported, or of how Python starts, calls `python`.
"""

import atexit
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import psutil

from support.forks import PRODUCT, Forks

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


def _read_at_start(env):
    """The variables that Python or an import reads once, so that a fork would miss a change."""
    prefixes = ("PYTHON", "PATH", "HOME", "LANG", "LC_", "TZ", "TMPDIR")
    return {name: value for name, value in env.items() if name.startswith(prefixes)}


_USUAL = _read_at_start(os.environ)
_idle = deque()


def _product(*arguments, cwd, env, expect):
    if _read_at_start(os.environ | (env or {})) != _USUAL:
        return python(*arguments, cwd=cwd, env=env, expect=expect)
    run = Started(*arguments, cwd=cwd, env=env)
    printed = run.communicate()
    return _checked(subprocess.CompletedProcess(arguments, run.returncode, *printed), expect)


class Started:
    """`python ARGUMENTS`, running in a fork. It has the parts of `Popen` that tests use."""

    def __init__(self, *arguments, cwd, env=None):
        # Two parents take turns. Their hash seeds differ, as those of two real runs do, so a key
        # that depends on the order of a set still fails its test.
        self._forks = _idle.popleft() if len(_idle) > 1 else _new_parent()
        self._folder, self._lock = tempfile.TemporaryDirectory(), threading.Lock()
        self._printed = [Path(self._folder.name, name) for name in ("stdout", "stderr")]
        self.returncode = None
        self.pid = self._forks.start(
            arguments,
            cwd=Path(cwd).resolve(),
            env={name: os.fspath(value) for name, value in (os.environ | (env or {})).items()},
            streams=[os.devnull, *self._printed],
            imports=[PRODUCT],
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait()

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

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
                if self.returncode is None:
                    self.returncode = self._forks.wait()
                    _idle.append(self._forks)
        finally:
            self.kill()
            watchdog.cancel()
        return self.returncode

    def communicate(self, timeout=_PATIENCE):
        self.wait(timeout)
        with self._folder:
            return [path.read_text(encoding="utf-8") for path in self._printed]


def _new_parent():
    forks = Forks(_USUAL)
    atexit.register(forks.close)
    return forks
