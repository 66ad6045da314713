"""The stage for the user's scoring functions. Nothing is cached but their models' responses."""

import math

from scaffolder.run.calls.caller import Caller
from scaffolder.run.calls.stage import Job, Stage
from scaffolder.run.exchanges.tape import Tape
from scaffolder.run.session import Session

_QUEUED = 256
"""The worker scores them one at a time."""


class ScorerStage(Stage):
    shows_progress = False

    def __init__(self, session: Session) -> None:
        super().__init__(session, "scorer")
        self.admission.keeps_time = False  # Every run scores every row again.

    @property
    def limit(self) -> int:
        return _QUEUED

    def limit_for(self, caller: Caller) -> float:
        return math.inf

    def settles_uncalled(self, job: Job) -> bool:
        """Call every row, however many have failed: a scorer may fail on some outputs alone."""
        job.tape = job.tape or self._new_tape(job)
        return False

    def _may_be_free(self, job: Job) -> bool:
        return True

    def _new_tape(self, job: Job) -> Tape:
        return Tape(f"scorer {job.key}", f"{self._session.token} scorer {job.place}")
