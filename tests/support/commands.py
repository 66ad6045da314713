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
from collections import deque
from pathlib import Path

from support.forks import Forks

_PATIENCE = 300
_PARTS = ("apps", "cases", "check", "cli", "generate", "git", "history", "plan", "report", "run")
_PRELOADED = [
    *(f"scaffolder.{part}.*" for part in (*_PARTS, "environments", "store", "verdict")),
    *("scaffolder.plan.schema:json_schema", "genai_prices.data", "git", "numpy.ma"),
]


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
    env = os.environ | (env or {})
    if _read_at_start(env) != _USUAL:
        return python(*arguments, cwd=cwd, env=env, expect=expect)
    # Two parents take turns. Their hash seeds differ, as those of two real runs do, so a key
    # that depends on the order of a set still fails its test.
    forks = _idle.popleft() if len(_idle) > 1 else _new_parent()
    done = _run_in(forks, arguments, Path(cwd).resolve(), env)
    _idle.append(forks)
    return _checked(done, expect)


def _new_parent():
    forks = Forks(_USUAL | {"OPENBLAS_NUM_THREADS": "1"})  # As a run sets it, before NumPy loads.
    atexit.register(forks.close)
    return forks


def _run_in(forks, arguments, cwd, env):
    env = {name: os.fspath(value) for name, value in env.items()}
    with tempfile.TemporaryDirectory() as folder:
        printed = [Path(folder, name) for name in ("stdout", "stderr")]
        streams = [os.devnull, *printed]
        pid = forks.start(arguments, cwd=cwd, env=env, streams=streams, imports=_PRELOADED)
        watchdog = threading.Timer(_PATIENCE, os.kill, (pid, signal.SIGKILL))
        watchdog.start()
        try:
            code = forks.wait()
        except BaseException:
            os.kill(pid, signal.SIGKILL)
            raise
        finally:
            watchdog.cancel()
        stdout, stderr = (path.read_text(encoding="utf-8") for path in printed)
    return subprocess.CompletedProcess(arguments, code, stdout, stderr)
