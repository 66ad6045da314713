"""Leaves two steps out of a run whose test is about neither. They are a fifth of a small run.

`tests/check/` and `tests/git/` test them. So does every run of the docs, the examples, the command
line and the twin, and of a test that is marked `whole_runs`.
"""

import os
from pathlib import Path

from scaffolder.check.diagnostics import Report
from scaffolder.git import snapshots
from scaffolder.run import session

SHORT_RUNS = "SHORT_RUNS"
"""The variable that asks for this."""


def _leave_out(module, name, result):
    step = getattr(module, name)
    setattr(module, name, lambda *x, **y: result if SHORT_RUNS in os.environ else step(*x, **y))


_leave_out(session, "check_plan", Report(Path(), ()))
_leave_out(snapshots, "write_git_folder", False)
