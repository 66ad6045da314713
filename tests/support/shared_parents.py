"""Forking parents that serve all of pytest's processes, so that each slow import is done once.

A parent is started by the first process that needs it, which may finish before the others do.
So its standard input is a named pipe, which ends when pytest's main process does.
"""

import fcntl
import os
import sys
import tempfile
import zlib
from contextlib import contextmanager

from support.forks import start_parent

_FOLDER = "SHARED_PARENTS"
_started = []


@contextmanager
def sharing():
    """Let this process, and those that it starts, call `address_of`."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ[_FOLDER] = folder
        for name in ("stdin", "stdout"):
            os.mkfifo(f"{folder}/{name}")
        alive = os.open(f"{folder}/stdin", os.O_RDWR)
        with open(f"{folder}/stdout", opener=_without_waiting) as printed:
            try:
                yield
            finally:
                os.close(alive)
                sys.stderr.write(printed.read())


def address_of(name, env):
    """Where the parent of this name listens. If there is none yet, one is started with `env`."""
    folder = os.environ[_FOLDER]
    address = f"{folder}/{zlib.crc32(name.encode()):x}"  # A socket's path must be short.
    with open(f"{folder}/lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(address):
            with (
                open(f"{folder}/stdin", opener=_without_waiting) as stdin,
                open(f"{folder}/stdout", "w", opener=_without_waiting) as stdout,
            ):
                _started.append(start_parent(address, env, stdin=stdin, stdout=stdout))
    return address


def _without_waiting(path, flags):
    """Open a named pipe, whether or not its other end is open."""
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return descriptor
