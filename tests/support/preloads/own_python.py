"""Spares a forked run from starting the tests' own Python: as a worker, or to learn its path."""

import sys
from pathlib import Path

from scaffolder.apps import child
from scaffolder.environments import installed

sys.path.append(str(Path(__file__).parents[2]))
from support.warm_workers import forking_subprocess

sys.path.pop()
child.subprocess = forking_subprocess
# These names are the user's to take.
for name in [name for name in sys.modules if name.partition(".")[0] == "support"]:
    del sys.modules[name]

_describe, _OWN = installed._describe, Path(sys.executable)
_described = _describe(_OWN)
installed._describe = lambda python: _described if python == _OWN else _describe(python)
