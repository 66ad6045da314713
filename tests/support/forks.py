"""Runs Python scripts in forks of a process that has already done their slow imports.

Most of a small run's time goes on imports. The forking process is apart from the test's own,
whose servers have threads. A shell calls this file with a parent's address, the imports as JSON and
Python's arguments.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress

_HERE = os.path.dirname(os.path.abspath(__file__))

PRELOADS = f"{_HERE}/preloads"
PRODUCT = f"{PRELOADS}/product.py"
"""Among the `imports`, it stands for all that a run is slow to import or build."""
RUN_IMPORTS = [PRODUCT, f"{PRELOADS}/own_python.py", f"{PRELOADS}/short_cuts.py"]
"""For a run whose workers and commands are forks too."""
OWN_ADDRESS = "FORK_PARENT"
"""The variable that tells a parent's imports its address."""


def read_at_start(env):
    """The variables that Python or an import reads once, so that a fork would miss a change."""
    names, prefixes = ("HOME", "LANG", "PATH", "TMPDIR", "TZ"), ("LC_", "PYTHON")
    return {key: value for key, value in env.items() if key in names or key.startswith(prefixes)}


class Fork:
    """`python ARGUMENTS`, forked by the parent at `address`. It has the usual parts of `Popen`.

    The first three `descriptors` are its streams. The numbers of any others end its arguments.
    `imports` names modules or scripts, which the parent runs once. Group 0 is a new process group.
    """

    def __init__(self, address, arguments, *, cwd, env, descriptors, imports=(), group=0):
        order = [[*map(str, arguments)], str(cwd), dict(env), group, imports]
        self._parent = socket.socket(socket.AF_UNIX)
        self._parent.connect(address)
        socket.send_fds(self._parent, [b"."], descriptors)
        self._parent.sendall(json.dumps(order).encode() + b"\n")
        self.pid, self.returncode = self._next_number(), None

    def _next_number(self):
        with self._parent.makefile("rb", buffering=0) as lines:
            return int(lines.readline())

    def poll(self):
        if self.returncode is None and select.select([self._parent], [], [], 0)[0]:
            self.wait()
        return self.returncode

    def wait(self):
        if self.returncode is None:
            self.returncode = self._next_number()
            self._parent.close()
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def fork(address, arguments, *, streams, **options):
    """Start `python ARGUMENTS` with three files as its streams."""
    with ExitStack() as opened:
        modes = zip(streams, ("rb", "wb", "wb"), strict=True)
        descriptors = [opened.enter_context(open(*each)).fileno() for each in modes]
        return Fork(address, arguments, descriptors=descriptors, **options)


def in_fork(address, imports):
    """A command that takes Python's arguments and runs them in a fork. It passes on no signal."""
    return [sys.executable, "-SP", f"{_HERE}/forks.py", address, json.dumps(imports)]


def start_parent(address, env, *, stdin, stdout):
    """It serves until `stdin` ends. `env` is what Python and the imports see as they start.

    `stdout` must be a pipe: Python remembers whether a stream can seek, and a fork's may not.
    """
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        return subprocess.Popen(
            [sys.executable, "-P", f"{_HERE}/fork_parent.py", str(listener.fileno())],
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.STDOUT,
            pass_fds=[listener.fileno()],
            env={**env, OWN_ADDRESS: address},
        )


class Forks:
    """A parent of one's own."""

    def __init__(self, env=None):
        plain = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "PYTHONHASHSEED": "0"}
        self._folder = tempfile.TemporaryDirectory()
        self.address = f"{self._folder.name}/socket"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._parent = start_parent(self.address, env or plain, **pipes)

    def start(self, arguments, **options):
        """Fork, and return the process id."""
        self._latest = fork(self.address, arguments, **options)
        return self._latest.pid

    def wait(self):
        """Return the exit code of the script that was started last."""
        return self._latest.wait()

    def close(self):
        with self._folder:
            sys.stderr.write(self._parent.communicate()[0].decode())


if __name__ == "__main__":
    here = {"cwd": os.getcwd(), "env": os.environ, "descriptors": [0, 1, 2], "group": os.getpgrp()}
    address, imports, *arguments = sys.argv[1:]
    sys.exit(Fork(address, arguments, imports=json.loads(imports), **here).wait())
