"""Which stored rows a run may use, and the round in which it calls the others.

A row that used only its model and its files holds until what it read changes, or the date does.
One that touched a live service holds only within its round, since the service may have changed. A
round goes on if its run was cut short, if only the scoring is new, and on the holdout.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Literal

from scaffolder.experiment import Experiment
from scaffolder.measures import column_reads
from scaffolder.row_functions import names_read
from scaffolder.run.arms import PreparedArm
from scaffolder.run.calls.caller import NEW_DAY
from scaffolder.run.session import Session
from scaffolder.store.cache import Round
from scaffolder.store.row import Row

Purpose = Literal["run", "holdout", "trial"]

_Standing = Literal["holds", "in its pair", "stale"]


def is_timed(experiment: Experiment) -> bool:
    """Tell whether time decides or gates, also through other columns."""
    measure = experiment.measure
    deciding = [n for n in measure.numbers if n.is_gate or n in (measure.metric, measure.coverage)]
    sources = [source for number in deciding for source in number.sources_and_filter]
    return "seconds" in names_read(sources, column_reads(experiment.columns))


def reads_trace(experiment: Experiment) -> bool:
    """Tell whether an expression or a number reads `trace`, and no column has that name."""
    columns, sources = experiment.columns, experiment.measure.sources
    names = names_read([*sources, *(column.name for column in columns)], column_reads(columns))
    return "trace" in names and all(column.name != "trace" for column in columns)


def _dates(moment: float) -> tuple[date, date]:
    """Return the dates that an app may see at a moment: the local one, and that of UTC."""
    return date.fromtimestamp(moment), datetime.fromtimestamp(moment, UTC).date()


class Sitting:
    """One command's round: an earlier one that it goes on with, or a new one once it calls."""

    def __init__(self, session: Session, arms: Sequence[PreparedArm], purpose: Purpose) -> None:
        self._session, self._arms, self._purpose = session, arms, purpose
        # A queue of our own at the provider would be measured as the app's time.
        self.timed = (session.options.concurrency or 1) if is_timed(session.experiment) else 0
        """If time counts, how many calls are in flight. Otherwise 0."""
        self._rounds = {each.id: each for each in session.cache.rounds()}
        self.round = self._to_go_on_with()

    def begin(self) -> Round:
        if self.round is None:
            generations = [arm.generation for arm in self._arms]
            self.round = self._session.cache.begin_round(generations, self._purpose, self.timed)
        return self.round

    def finish(self) -> None:
        if self.round:
            self._session.cache.finish_round(self.round, self._scoring)

    def reusable(
        self, cached: Sequence[Sequence[Row]], need_traces: Callable[[], bool]
    ) -> list[list[Row]]:
        """Return each arm's cached rows, with those that must be called again made pending."""
        kept = [list(rows) for rows in cached]
        tests = [
            self._test(arm, rows, need_traces) for arm, rows in zip(self._arms, kept, strict=True)
        ]
        for n, rows in enumerate(zip(*kept, strict=True)):
            standings = [test(x) if x.id else None for test, x in zip(tests, rows, strict=True)]
            if "stale" not in standings and "in its pair" not in standings:
                continue
            is_whole = {None, "stale"}.isdisjoint(standings) and len({x.round for x in rows}) == 1
            for arm, (row, standing) in enumerate(zip(rows, standings, strict=True)):
                if standing == "stale" or (standing == "in its pair" and not is_whole):
                    kept[arm][n] = Row(row.case, row.arm, row.repeat)
        return kept

    def _test(
        self, arm: PreparedArm, rows: Sequence[Row], need_traces: Callable[[], bool]
    ) -> Callable[[Row], _Standing]:
        """Make the test of an arm's rows. One `in its pair` needs the other arms' of its round."""
        caller, traces = arm.caller, self._session.traces
        is_free = caller.is_free_to_call(is_observed=any(row.usage.sent for row in rows))
        present, is_live = self.round and self.round.id, caller.is_always_live
        # A round that goes on keeps its day, or the arms' rows would be of different ones.
        today = _dates((self.round or self._session).began)
        earlier_days = {id for id, each in self._rounds.items() if _dates(each.began) != today}

        def standing(row: Row) -> _Standing:
            if row.key in caller.called:
                return "holds"
            has_trace = not row.stored_trace or traces.has(row.stored_trace.id)
            was_never_traced = row.usage.sent and not row.stored_trace
            if (was_never_traced or not has_trace) and not row.errors and need_traces():
                caller.expired[row.key] = "the plan reads `trace`, and none is stored here"
                return "stale"
            if present and row.round == present:
                return "holds"
            round = self._rounds.get(row.round or 0)
            if self.timed and not (round and round.timed == self.timed):
                return "stale"
            if is_live or row.usage.is_live:
                if not is_free:
                    return "in its pair"
                caller.why_asked_again = "it uses live services, which may have changed"
                return "stale"
            if row.round in earlier_days and is_free and traces.responses.has_any(row.key):
                caller.why_asked_again = NEW_DAY
                return "stale"
            # A check needs the traces of both rows, unless it has been made on this very pair.
            is_alone = has_trace and not self.timed and row.usage.contact is None
            return "holds" if is_alone else "in its pair"

        return standing

    def _to_go_on_with(self) -> Round | None:
        generations = {arm.generation.id for arm in self._arms}
        earlier = [each for each in self._rounds.values() if each.purpose == self._purpose]
        for number, round in enumerate(earlier):
            if generations <= round.generations and round.timed == self.timed:
                if self._purpose == "holdout" or round.began >= self._session.began:
                    return round
                # The same scoring once more is a new question to the services.
                is_open = number == 0 and round.scoring != self._scoring
                return round if is_open else None
        return None

    @cached_property
    def _scoring(self) -> str:
        from scaffolder.history.metric_fingerprint import scoring_fingerprint

        return scoring_fingerprint(self._session.experiment, self._session.source)
