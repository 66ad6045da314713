"""Running a version of the file in a snapshot, through the app's real entry point."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scaffolder.apps.messages import WorkerError
from scaffolder.cases.case import Case
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Arm, Replacement
from scaffolder.optimize.preparing import OpenCases
from scaffolder.optimize.scoring import unknown_rows
from scaffolder.run.arms import prepare_arms
from scaffolder.run.calls.health import CallsFailedError
from scaffolder.run.measuring import measure
from scaffolder.run.rounds import Purpose
from scaffolder.run.session import Session
from scaffolder.store.table import Table
from scaffolder.worker.dspy_support import TRACES

_ARM = "proposal"
_MOST_UNKNOWN = 0.2


class BrokenAppError(ScaffoldError):
    """With this version of the file the app does not start, or all its first calls fail."""


@dataclass
class Runner:
    session: Session
    cases: OpenCases
    path: str
    original: bytes
    scratch: Path
    _sent: dict[bytes, dict[str, str]] = field(default_factory=dict)
    """By version and case, a digest of the app's requests, where they were observed."""

    def run(
        self, data: bytes, cases: Sequence[Case], *, repeats: int = 1, traced: bool = False
    ) -> Table:
        self.cases.verify(cases)
        arm = self._arm(data, traced)
        arms = prepare_arms(self.session, [arm])
        try:
            # Proposals run the same code, so checking the starting version covers them.
            purpose: Purpose = "trial" if arm.name == _ARM else "run"
            table = measure(self.session, arms, cases, repeats=repeats, purpose=purpose)
        except ScaffoldError as error:
            if _is_apps_fault(error, arm.name):
                raise BrokenAppError(error.message, help=error.help) from error
            raise
        if doubts := table.run.doubts.get(arm.name):
            raise ScaffoldError(doubts[0], help="mend that, and run this again")
        rows = table.baseline.rows[::repeats]
        sent = {row.case.key: row.usage.sent for row in rows if row.usage.sent}
        self._sent.setdefault(data, {}).update(sent)
        return table

    def traces(self, data: bytes) -> str:
        """Return what the predictors said in every traced run of this version."""
        file = self._file(data, "jsonl")
        text = file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""
        return self.session.secrets.redact_output(text)

    def changes_requests(self, data: bytes) -> bool | None:
        """Tell whether a version changed what the app sends. Return None if that was not seen."""
        old, new = (self._sent.get(each, {}) for each in (self.original, data))
        shared = old.keys() & new.keys()
        return any(old[key] != new[key] for key in shared) if shared else None

    def require_file_read(self, after: int) -> None:
        """Raise if that many versions were observed, and none of them changed a request."""
        seen = [self.changes_requests(data) for data in self._sent if data != self.original]
        if True not in seen and seen.count(False) >= after:
            raise ScaffoldError(
                f"the app sent identical requests whatever {self.path} held, so it does not use it",
                help="have the entry point load that file, or correct `prompts.optimize.file`",
            )

    def _arm(self, data: bytes, traced: bool) -> Arm:
        """Make the arm for a version. Untraced, it shares the cache of a variant with that file."""
        candidate = self.session.experiment.arms[1]
        if data == self.original and not traced:
            return Arm(candidate.name, ref=candidate.ref)
        source = self._file(data, "txt")
        source.write_bytes(data)
        env = {TRACES: str(self._file(data, "jsonl"))} if traced else {}
        change = Replacement(self.path, source=str(source))
        return Arm(_ARM, ref=candidate.ref, change=change, env=env)

    def _file(self, data: bytes, suffix: str) -> Path:
        return self.scratch / f"{hashlib.sha256(data).hexdigest()[:16]}.{suffix}"


def require_known(table: Table) -> None:
    """Refuse a table with too many unknown rows to compare. A few are only left out."""
    [rows] = table.arms.values()
    unknown, size = unknown_rows(rows), len(table.cases) * table.repeats
    if len(unknown) > max(_MOST_UNKNOWN * size, 2) or len(unknown) == size:
        error = rows.errors[unknown[0]][0]
        raise ScaffoldError(
            f"{len(unknown):,} of {size:,} rows have a {error.kind} error: {error.message}",
            help="mend that and run this again. The answers so far are kept",
        )


def _is_apps_fault(error: ScaffoldError, arm: str) -> bool:
    if isinstance(error, CallsFailedError):
        return error.kind not in ("transient", "refused")
    return isinstance(error, WorkerError) and error.worker == arm
