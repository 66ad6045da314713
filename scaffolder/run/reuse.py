"""Which cached rows may be compared with each other.

A row from last week beside one from today is no fair pair: the search index may have improved in
between. So if one arm must run a case, they all run it, and replay keeps that free.
"""

import re
from collections.abc import Callable, Sequence

from scaffolder.experiment import Experiment
from scaffolder.measures import Computed, column_reads
from scaffolder.row_functions import RowFunction, names_read, reads
from scaffolder.run.arms import PreparedArm
from scaffolder.run.session import Session
from scaffolder.store.cache import Round
from scaffolder.store.row import Row

_OWN_TIMING = re.compile("latency|elapsed", re.IGNORECASE)


def is_timed(experiment: Experiment) -> bool:
    """Tell whether time decides or gates, also through other columns."""
    measure = experiment.measure
    deciding = [n for n in measure.numbers if n.is_gate or n in (measure.metric, measure.coverage)]
    sources = [source for number in deciding for source in number.sources_and_filter]
    names = names_read(sources, column_reads(experiment.columns))
    sources += [
        x.function for x in experiment.columns if isinstance(x, Computed) and x.name in names
    ]
    return "seconds" in names or any(map(_reads_own_timing, sources))


def reads_trace(experiment: Experiment) -> bool:
    """Tell whether an expression or a number reads `trace`, and no column has that name."""
    columns = experiment.columns
    sources = experiment.measure.sources
    names = names_read([*sources, *(column.name for column in columns)], column_reads(columns))
    return "trace" in names and all(column.name != "trace" for column in columns)


def reusable_rows(
    session: Session,
    arms: Sequence[PreparedArm],
    cached: Sequence[Sequence[Row]],
    *,
    timed: bool,
    need_traces: Callable[[], bool],
) -> list[list[Row]]:
    """Return each arm's cached rows, with those that must run again made pending."""
    rounds = session.cache.rounds()
    rules = [_rule(arm, rows, arms, rounds, timed) for arm, rows in zip(arms, cached, strict=True)]
    kept = [list(rows) for rows in cached]
    _drop_untraced(session, arms, kept, need_traces)
    verdicts: dict[tuple[int | None, ...], list[bool]] = {}
    for n, rows in enumerate(zip(*kept, strict=True)):
        # 0 stands for a row that is pending or has failed in this run.
        own = tuple(row.round if row.id else 0 for row in rows)
        if own not in verdicts:
            together = len(set(own)) == 1
            verdicts[own] = [rule(id, together) for rule, id in zip(rules, own, strict=True)]
        for arm, (row, stays) in enumerate(zip(rows, verdicts[own], strict=True)):
            if row.id and not stays:
                kept[arm][n] = Row(row.case, row.arm, row.repeat)
    return kept


def _drop_untraced(
    session: Session,
    arms: Sequence[PreparedArm],
    kept: Sequence[list[Row]],
    need_traces: Callable[[], bool],
) -> None:
    """Make rows pending whose trace is needed and is not here, as in CI, which caches none."""
    for arm, rows in zip(arms, kept, strict=True):
        for n, row in enumerate(rows):
            if not row.id or row.errors or row.key in arm.caller.called:
                continue
            trace = row.stored_trace
            # Version 1 of the cache, which had no rounds, had no traces either.
            if row.round is None or (trace and not session.traces.has(trace.id)):
                if not need_traces():
                    return
                arm.caller.expired[row.key] = "the plan reads `trace`, and none is stored here"
                rows[n] = Row(row.case, row.arm, row.repeat)


def _rule(
    arm: PreparedArm,
    rows: Sequence[Row],
    arms: Sequence[PreparedArm],
    rounds: dict[int | None, Round],
    timed: bool,
) -> Callable[[int | None, bool], bool]:
    """Return a test of an arm's row, given its round and whether the other arms' rows share it."""
    is_observed = any(row.usage.sent for row in rows)
    generations = {each.generation.id for each in arms}

    def stays(id: int | None, together: bool) -> bool:
        if id is None:  # Version 1 of the cache had no rounds.
            return together and not timed
        if id not in rounds or (timed and not rounds[id].timed):
            return False
        if is_observed or timed:
            return together
        # Calling it again would not be free. It finishes a run that was cut short, and is reused
        # beside other arms if it has no way to see the world.
        return together or generations <= rounds[id].generations or not arm.routes

    return stays


def _reads_own_timing(source: str | RowFunction) -> bool:
    """Tell whether a row function reads a time that the app measured, as in `output.latency`."""
    code = getattr(source, "__code__", None)
    if isinstance(source, str) or not code or "output" not in reads(source):
        return False
    words = (*code.co_names, *code.co_consts)
    return any(isinstance(word, str) and _OWN_TIMING.search(word) for word in words)
