"""Spares a forked run from starting the tests' own Python: as a worker, for a command of its own,
or to learn its path.
"""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from scaffolder.apps import child
from scaffolder.cli import run_command, scaffold
from scaffolder.environments import installed

sys.path.append(str(Path(__file__).parents[2]))
from support.forks import OWN_ADDRESS, RUN_IMPORTS, in_fork
from support.warm_workers import forking_subprocess

sys.path.pop()
child.subprocess = forking_subprocess
# These names are the user's to take.
for name in [name for name in sys.modules if name.partition(".")[0] == "support"]:
    del sys.modules[name]

_IN_FORK = in_fork(os.environ[OWN_ADDRESS], RUN_IMPORTS)


def _forking(start):
    def forking(command, **options):
        is_own = command[0] == sys.executable
        return start([*_IN_FORK, *command[1:]] if is_own else command, **options)

    return forking


_starters = {name: _forking(getattr(subprocess, name)) for name in ("run", "Popen")}
run_command.subprocess = scaffold.subprocess = SimpleNamespace(**vars(subprocess) | _starters)

_describe, _OWN = installed._describe, Path(sys.executable)
_described = _describe(_OWN)
installed._describe = lambda python: _described if python == _OWN else _describe(python)
