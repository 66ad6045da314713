"""The scorers of an experiment's columns, and the workers that they need."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache

from scaffolder.errors import ScaffoldError, suggest
from scaffolder.measures import Column, Compared, Computed, Scored
from scaffolder.row_functions import GIVEN, reads
from scaffolder.run.calls.model_stage import ModelStage
from scaffolder.run.calls.scheduler import Scheduler
from scaffolder.run.calls.scorer_stage import ScorerStage
from scaffolder.run.columns.batch import RowBatch, Scorer, score_rows
from scaffolder.run.columns.compared import PairwiseScorer
from scaffolder.run.columns.computed import ExpressionScorer, FunctionScorer, function_caller
from scaffolder.run.columns.judged import JudgeScorer
from scaffolder.run.rounds import reads_trace
from scaffolder.run.session import Session
from scaffolder.store.row import Row
from scaffolder.store.row_values import arms_seen
from scaffolder.store.table import Table


class Scorers(ExitStack):
    """Scores every column of an experiment. Leaving the `with` block ends their workers."""

    def __init__(self, session: Session, *, with_labels: bool) -> None:
        super().__init__()
        _require_known_columns(session.experiment.columns)
        session.experiment.measure.require_fair_comparisons(session.experiment.columns)
        self._session = session
        self._arms_seen: set[str] = set()
        judging = ModelStage(session).use_batches()
        self._judge_calls = self.enter_context(Scheduler(session, judging))
        self._function_calls = self.enter_context(Scheduler(session, ScorerStage(session)))
        functions = cache(lambda: function_caller(session))
        self._judges: list[JudgeScorer] = []
        others: list[Scorer] = []
        for column in session.experiment.columns:
            if isinstance(column, Computed):
                others.append(ExpressionScorer(column))
            elif isinstance(column, Scored):
                others.append(FunctionScorer(column, session, functions(), self._function_calls))
            else:
                judged = column if with_labels else replace(column, human=None)
                scorer = PairwiseScorer if isinstance(column, Compared) else JudgeScorer
                self._judges.append(scorer(judged, session, self._judge_calls))
        self._scorers: list[Scorer] = [*self._judges, *others]

    def start(self, *, app_will_run: bool) -> None:
        """Start the workers and wait for them, so that a fault shows before anything is spent."""
        for scorer in self._scorers:
            scorer.start(app_will_run=app_will_run)
        self._function_calls.wait_ready()
        self._judge_calls.wait_ready()

    def try_out_judge(self) -> None:
        """Make one call to a judge that has never answered, before the app's calls are paid for."""
        if self._has_untried_judge:
            self._judges[0].try_out()

    def score(self, cases: Sequence[Sequence[Row]]) -> Iterator[Row]:
        """Fill in the columns of some cases, given each case's rows."""
        self._arms_seen |= arms_seen(row for rows in cases for row in rows)
        return score_rows(cases, self._scorers, self._session.secrets, self._arms_seen)

    def facts_of(self, row: Row) -> set[Hashable]:
        """Return what a row's output would be scored by, without calling anything.

        That is each expression's value. A judge or a function would cost a call, so where there is
        one, the output's words stand in for it.
        """
        row, experiment = row._replace(errors=()), self._session.experiment
        batch = RowBatch([row], self._session.secrets, self._arms_seen)
        for scorer in self._scorers:
            is_free = isinstance(scorer, ExpressionScorer)
            batch.add(scorer.name, scorer.score(batch) if is_free else [row.cells.get(scorer.name)])
        facts: set[Hashable] = {
            (x, repr(cell)) for x, cell in next(batch.scored_rows()).cells.items()
        }
        is_read_whole = any(not isinstance(x, Computed) for x in experiment.columns) or any(
            not isinstance(x, str) and "output" in reads(x) for x in experiment.measure.sources
        )
        if is_read_whole:
            output = self._session.identities.steady(batch.values("output")[0])
            facts.update((word,) for word in repr(output).split())
        return facts | {"answered"}

    def need_traces(self) -> bool:
        """Tell whether any column or number reads `trace`. It may start the functions' worker."""
        return (
            reads_trace(self._session.experiment)
            or any(judge.sees_trace for judge in self._judges)
            or any(x.reads_trace for x in self._scorers if isinstance(x, FunctionScorer))
        )

    def are_outdated(self) -> bool:
        return bool([scorer for scorer in self._scorers if scorer.is_outdated()])

    def finish(self, table: Table) -> None:
        for scorer in self._scorers:
            scorer.finish(table)

    def judge_forecast(self, table: Table) -> tuple[int, int]:
        """Count the judge's calls that are needed and cached, for a table with pending rows."""
        counts = [judge.forecast(table) for judge in self._judges]
        will_run = any(row.is_pending for arm in table.arms.values() for row in arm.rows)
        trial = will_run and self._has_untried_judge
        return sum(needed for needed, _ in counts) + trial, sum(cached for _, cached in counts)

    @property
    def _has_untried_judge(self) -> bool:
        return bool(self._judges) and not any(judge.caller.has_worked for judge in self._judges)


def _require_known_columns(columns: Sequence[Column]) -> None:
    """Refuse a column that reads no earlier one. `check` never sees a hand-written experiment."""
    # A column may be called `trace`, and then the name is that column's.
    has_trace = all(column.name != "trace" for column in columns)
    known = [name for name in GIVEN if name != "trace" or has_trace]
    for column in columns:
        for name in reads(column.function) if isinstance(column, Computed) else ():
            if name not in known:
                raise ScaffoldError(
                    f"the column `{column.name}` reads `{name}`, which is not an earlier column",
                    help=suggest(name, known, "names"),
                )
        known.append(column.name)
