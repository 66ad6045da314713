"""Which cached rows may be compared with each other.

A row from last week beside one from today is no fair pair: the search index may have improved in
between. So if one arm must run a case, they all run it, and replay keeps that free.
"""

import re
from collections.abc import Callable, Sequence

from scaffolder.experiment import Computed, Experiment, Number
from scaffolder.row_functions import RowFunction, reads
from scaffolder.run.arms import PreparedArm
from scaffolder.run.session import Session
from scaffolder.store.cache import Round
from scaffolder.store.row import Row

_OWN_TIMING = re.compile("latency|elapsed", re.IGNORECASE)


def is_timed(experiment: Experiment) -> bool:
    """Tell whether time decides or gates, also through other columns."""
    measure = experiment.measure
    deciding = [n for n in measure.numbers if n.is_gate or n in (measure.metric, measure.coverage)]
    names = {name for number in deciding for name in _names_read(number)}
    for column in reversed(experiment.columns):
        if column.name in names and isinstance(column, Computed):
            names.update(_read_by(column.function))
    return "seconds" in names


def reads_trace(experiment: Experiment) -> bool:
    """Tell whether an expression or a number reads `trace`, and no column has that name."""
    columns = experiment.columns
    names = [name for number in experiment.measure.numbers for name in _names_read(number)]
    names += [name for x in columns if isinstance(x, Computed) for name in reads(x.function)]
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
                arm.caller.expired[row.key] = "the plan reads `trace`, which this machine lacks"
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


def _names_read(number: Number) -> list[str]:
    sources = [*number.sources, *([number.where] if number.where else [])]
    return [name for x in sources for name in ([x] if isinstance(x, str) else _read_by(x))]


def _read_by(function: RowFunction) -> tuple[str, ...]:
    """List what a function reads. The app's own timing, as in `output.latency`, is `seconds`."""
    names, code = reads(function), getattr(function, "__code__", None)
    words = (*code.co_names, *code.co_consts) if code and "output" in names else ()
    is_timing = any(isinstance(word, str) and _OWN_TIMING.search(word) for word in words)
    return (*names, "seconds") if is_timing else names
