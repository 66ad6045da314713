"""Trying versions of the file for an optimiser, on train or on dev, and keeping the best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from scaffolder.cases.case import Case
from scaffolder.optimize.preparing import Allowance
from scaffolder.optimize.prompt_files import PredictorCall, ProgramFile, Rewritable
from scaffolder.optimize.proposer import Halt, halting
from scaffolder.optimize.ranking import pinned_objection, rank_proposal
from scaffolder.optimize.runner import BrokenAppError, Runner, require_known
from scaffolder.optimize.scoring import CaseScore, CaseScorer
from scaffolder.store.cache import digest
from scaffolder.store.table import Table

_UNREAD_VERSIONS = 3
_NEUTRAL = 0.5


@dataclass(frozen=True)
class TrainResult:
    """How one version did on one train case."""

    case: Case
    scored: CaseScore
    output: Any = None
    columns: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    steps: Sequence[PredictorCall] = ()


class Trials:
    """Runs versions of the file for an optimiser, each only once, and keeps the best.

    For a dev case, the optimiser gets a score and nothing else.
    """

    def __init__(
        self,
        runner: Runner,
        file: Rewritable,
        allowance: Allowance,
        start: Table,
        notify: Callable[[str | None], None],
    ) -> None:
        """Start from the original's table on dev. `notify` gets any news after each run."""
        self.file, self.allowance, self.train = file, allowance, runner.cases.train
        self.dev_size = len(runner.cases.dev)
        self.best: bytes | None = None
        self.best_table: Table | None = None
        self.runs = 0
        self.proposals: dict[bytes, str] = {}
        """What became of each."""
        self._runner, self._start, self._notify = runner, start, notify
        self._session = runner.session
        self._scorer = CaseScorer.fitted(self._session.experiment, start)
        self._rank: tuple[float, ...] = ()
        self._train: dict[tuple[bytes, str], TrainResult] = {}
        self._dev = {file.original: self._scorer.score_cases(start)}
        self._last_known: dict[str, float] = {}

    def require_room(self, calls: int) -> None:
        """Halt unless these calls leave enough to score a proposal on dev, and then the winner."""
        allowance, budget = self.allowance, self._session.budget
        # The app may have been seen to make more requests than the allowance expected.
        scale = (allowance.row + budget.width - allowance.requests) / allowance.row
        if (calls + allowance.trial + allowance.after) * scale > allowance.budget - budget.calls:
            raise Halt("the budget has no room for another proposal")

    @property
    def has_failed_on_train(self) -> bool:
        return any(result.scored.faults for result in self._train.values())

    def has_run(self, data: bytes, case: Case) -> bool:
        return (data, case.key) in self._train

    def on_train(self, data: bytes, cases: Sequence[Case]) -> list[TrainResult]:
        """Run a version on train cases, and return outputs and feedback."""
        new = {case.key: case for case in cases if not self.has_run(data, case)}
        if new:
            with halting():
                results = self._run_train(data, list(new.values()))
            self._train |= {(data, each.case.key): each for each in results}
            if data != self.file.original:
                self.proposals.setdefault(data, "no better on train")
            self._notify(None)
        return [self._train[data, case.key] for case in cases]

    def on_dev(self, data: bytes) -> list[float]:
        """Run a version on dev, and return a score for each case."""
        if data not in self._dev:
            with halting():
                self._dev[data] = self._run_dev(data)
            number = list(self.proposals).index(data) + 1
            leads = ", the best so far" if data == self.best else ""
            self._notify(f"Proposal {number}: {self.proposals[data]}{leads}.")
        scored = self._dev[data]
        if data == (self.best or self.file.original) and all(each.perfect for each in scored):
            raise Halt("no dev case is left to gain")
        return self.scores(self._runner.cases.dev, scored)

    def scores(self, cases: Sequence[Case], scored: Sequence[CaseScore]) -> list[float]:
        """Return plain scores. An unknown case keeps its last one, to favour no version."""
        for case, each in zip(cases, scored, strict=True):
            if each.score is not None:
                self._last_known[case.key] = each.score
        return [self._last_known.get(case.key, _NEUTRAL) for case in cases]

    def _run_train(self, data: bytes, cases: list[Case]) -> list[TrainResult]:
        table = self._run(data, cases, train=True)
        if isinstance(table, str):
            return [TrainResult(case, self._scorer.broken(table)) for case in cases]
        self._runner.require_file_read(after=_UNREAD_VERSIONS)
        [rows], file = table.arms.values(), self.file
        steps = file.steps(data, self._runner.traces(data)) if isinstance(file, ProgramFile) else {}
        names = [column.name for column in self._session.experiment.columns]
        found = zip(cases, self._scorer.score_cases(table), rows.outputs, strict=True)
        return [
            TrainResult(
                case,
                scored,
                output,
                columns={name: rows.cells[name][row] for name in names},
                reasons={name: why for name, each in rows.reasons.items() if (why := each[row])},
                steps=steps.get(digest(case.inputs), ()),
            )
            for row, (case, scored, output) in enumerate(found)
        ]

    def _run_dev(self, data: bytes) -> list[CaseScore]:
        dev = self._runner.cases.dev
        table = self._run(data, dev, train=False)
        if isinstance(table, str):
            return [self._scorer.broken(table)] * len(dev)
        self._runner.require_file_read(after=1)
        if self._runner.changes_requests(data) is False:
            self.proposals[data] = "out, as it changed no request"
            return self._dev[self.file.original]
        found = rank_proposal(self._session.experiment, self._start, table)
        self.proposals[data] = found.summary
        if found.rank and found.rank > self._rank:
            if why := self._objection_on_repeats(data):
                self.proposals[data] = why
            else:
                self.best, self.best_table, self._rank = data, table, found.rank
        return self._scorer.score_cases(table)

    def _objection_on_repeats(self, data: bytes) -> str | None:
        """Run the pinned cases' further repeats, since every one of them must pass."""
        experiment, pinned = self._session.experiment, self._runner.cases.pinned
        if not pinned or experiment.repeats == 1:
            return None
        try:
            table = self._runner.run(data, pinned, repeats=experiment.repeats)
        except BrokenAppError:
            return "out, as it breaks the app"
        return pinned_objection(experiment, table)

    def _run(self, data: bytes, cases: list[Case], *, train: bool) -> Table | str:
        """Run a version and return its table, or the reason why it could not run."""
        if data != self.file.original and (why := self.file.why_unfit(data)):
            self.proposals[data] = f"out, as {why}"
            return f"The instructions were refused: {why}."
        self.require_room(len(cases) * self.allowance.row if train else 0)
        self.runs += 1
        traced = train and isinstance(self.file, ProgramFile)
        try:
            table = self._runner.run(data, cases, traced=traced)
        except BrokenAppError as error:
            if data != self.file.original:
                self.proposals[data] = "out, as it breaks the app"
            return f"It ended in an error: {self._session.secrets.redact(error.message):.500}"
        require_known(table)
        return table
