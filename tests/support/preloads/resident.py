"""Runs one command after another in a single fork, as `support/residents.py` orders them.

Forking, copying the pages that a run touches and ending are a third of what a small run costs.
Between commands, this puts back all that a command sets for its process. It takes no further
command once one has left a thread, a child or an open file behind.
"""

import atexit
import gc
import json
import os
import runpy
import sys
import threading
import traceback
from pathlib import Path

import psutil

import scaffolder

_LIBRARIES = (sys.prefix, sys.base_prefix, str(Path(scaffolder.__file__).parent))


def serve(orders, replies):
    path, own = list(sys.path[1:]), psutil.Process()
    at_rest = threading.active_count(), own.num_fds()
    for line in orders:
        modules = set(sys.modules)
        code = _run(path, *json.loads(line))
        _tidy(modules)
        is_clean = (threading.active_count(), own.num_fds()) == at_rest and not _has_children()
        if not is_clean:
            threading._shutdown()
            atexit._run_exitfuncs()
        replies.write(f"{json.dumps([code, is_clean])}\n")
        replies.flush()


def _run(path, arguments, cwd, env, printing_to):
    for number, file in enumerate(printing_to, 1):
        with open(file, "wb") as opened:
            os.dup2(opened.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    is_module = arguments[0] == "-m"
    sys.argv = arguments[is_module:]
    sys.path[:] = [cwd if is_module else os.path.dirname(os.path.realpath(arguments[0])), *path]
    try:
        if is_module:
            runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(arguments[0], run_name="__main__")
    except SystemExit as end:
        return end.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def _tidy(modules):
    """Forget the project's own modules, and free what Python's exit would."""
    sys.stdout.flush()
    sys.stderr.flush()
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    for name in sys.modules.keys() - modules:
        if not (getattr(sys.modules[name], "__file__", None) or sys.prefix).startswith(_LIBRARIES):
            del sys.modules[name]
    sys.path_importer_cache.clear()
    os.chdir("/")
    gc.collect()
    gc.enable()
    _freeze()


def _has_children():
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


# A command freezes its objects as it ends, which would keep its files open here.
_freeze, gc.freeze = gc.freeze, lambda: None
with open(int(sys.argv[1])) as orders, open(int(sys.argv[2]), "w") as replies:
    for each in (orders, replies):
        os.set_inheritable(each.fileno(), False)
    serve(orders, replies)
