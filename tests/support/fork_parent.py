"""The process behind `forks.py`. Its argument is a socket, and it forks for each caller.

A caller sends an order and the script's descriptors. It is told the process id, then the exit code.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading
from contextlib import suppress
from functools import cache

_MOST_DESCRIPTORS = 16


@cache
def _import(name):
    """Return a script's globals, which the cache keeps alive for the functions that it defined."""
    return (runpy.run_path if name.endswith(".py") else importlib.import_module)(name)


def _next_fork(listener):
    """Serve until standard input ends. Returns only in a fork, with what it should run."""
    callers, (ended, ending) = {}, socket.socketpair()
    ending.setblocking(False)
    signal.set_wakeup_fd(ending.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while sys.stdin not in (ready := select.select([sys.stdin, listener, ended], [], [])[0]):
        if ended in ready:
            ended.recv(4096)
            _report_exits(callers)
            continue
        caller, _ = listener.accept()
        descriptors = socket.recv_fds(caller, 1, _MOST_DESCRIPTORS)[1]
        with caller.makefile("rb") as lines:
            line = lines.readline()
        if line.endswith(b"\n"):  # Otherwise the caller has been killed.
            *order, imports = json.loads(line)
            for name in imports:
                _import(name)
            gc.freeze()
            if not (pid := os.fork()):
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for each in (listener, ended, ending, *callers.values()):
                    each.close()
                return caller, descriptors, *order
            callers[pid] = caller
        for each in descriptors:
            os.close(each)
    os._exit(0)


def _report_exits(callers):
    for pid in list(callers):
        has_ended, status = os.waitpid(pid, os.WNOHANG)
        if has_ended:
            with callers.pop(pid) as caller, suppress(OSError):
                caller.send(b"%d\n" % os.waitstatus_to_exitcode(status))


def _become(caller, descriptors, arguments, cwd, env, group):
    for number, each in enumerate(descriptors[:3]):
        os.dup2(each, number)
        os.close(each)
    arguments += map(str, descriptors[3:])
    os.setpgid(0, group)
    with caller:
        caller.send(b"%d\n" % os.getpid())
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        sys.path.insert(0, cwd)
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        sys.path.insert(0, os.path.dirname(os.path.realpath(arguments[0])))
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
    gc.disable()
    script = _next_fork(socket.socket(fileno=int(sys.argv[1])))
    gc.enable()
    try:
        _become(*script)
    except SystemExit as end:
        _exit(end.code)
    _exit(0)
