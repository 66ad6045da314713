"""The worker's script. It is run by path, so nothing needs to be installed beside the app.

The package loads under a name that no app has, and from a search path that holds no app.
"""

import os
import sys

PACKAGE = "_scaffold_worker"


def main() -> None:
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("this is Python " + sys.version.split()[0])
    here = os.path.dirname(os.path.abspath(__file__))
    app_path = [entry for entry in sys.path if entry != here]
    added = {os.path.abspath(entry) for entry in os.getenv("PYTHONPATH", "").split(os.pathsep)}
    sys.path[:] = [entry for entry in app_path if entry not in added]
    preloaded = set(sys.modules)

    package = sys.modules[PACKAGE] = type(sys)(PACKAGE)
    package.__path__ = [here]
    # Compiling the worker anew would double the time that it takes to start.
    wanted, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    startup = __import__(PACKAGE + ".startup").startup
    sys.dont_write_bytecode = wanted

    calls, replies, frames = map(int, sys.argv[1:])
    del sys.argv[1:]
    startup.serve(calls, replies, frames, app_path, preloaded)


if __name__ == "__main__":
    main()
