"""Runs Python scripts in forks of a process that has already done their slow imports.

Most of a small run's time goes on imports. The forking process is apart from the test's own,
whose servers have threads.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
from pathlib import Path

PRODUCT = str(Path(__file__).with_name("preload.py"))
"""Among the `imports`, it stands for all that a run is slow to import or build."""


class Forks:
    """Runs one script at a time. `env` is what Python and the imports see as they start."""

    def __init__(self, env=None):
        plain = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "PYTHONHASHSEED": "0"}
        self._parent = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=env or plain,
        )

    def start(self, arguments, *, cwd, env, streams, imports=()):
        """Start `python ARGUMENTS` with three files as its streams, and return its process id."""
        order = [[*map(str, arguments)], str(cwd), env, [*map(str, streams)], imports]
        self._parent.stdin.write(json.dumps(order) + "\n")
        self._parent.stdin.flush()
        return int(self._parent.stdout.readline())

    def wait(self):
        """Return the script's exit code."""
        return int(self._parent.stdout.readline())

    def close(self):
        self._parent.communicate()


def _next_fork():
    """Fork for each order. Returns only in a fork, with what it should run."""
    imported = set()
    gc.disable()
    while line := sys.stdin.readline():
        *order, imports = json.loads(line)
        for name in imports:
            if name not in imported:
                imported.add(name)
                (runpy.run_path if name == PRODUCT else importlib.import_module)(name)
        gc.freeze()
        if not (pid := os.fork()):
            gc.enable()
            return order
        os.write(1, b"%d\n" % pid)
        os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    sys.exit()


def _become(arguments, cwd, env, streams):
    os.setpgid(0, 0)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams):
        with open(path, "wb" if number else "rb") as file:
            os.dup2(file.fileno(), number)
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        sys.path.insert(0, cwd)
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        sys.path.insert(0, str(Path(arguments[0]).resolve().parent))
        runpy.run_path(arguments[0], run_name="__main__")


def _exit(code):
    """End as Python does, but for freeing each object, which would copy the parent's memory."""
    threading._shutdown()
    atexit._run_exitfuncs()
    if not isinstance(code, int | None):
        sys.stderr.write(f"{code}\n")
        code = 1
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code or 0)


if __name__ == "__main__":
    # A background job ignores Ctrl-C, and so would its forks.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    script = _next_fork()
    try:
        _become(*script)
    except SystemExit as end:
        _exit(end.code)
    _exit(0)
