"""Where the metric moved: by arm, by case, and between repeats."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean, median

import numpy as np

from scaffolder.cases.case import Case
from scaffolder.cases.labels import as_text
from scaffolder.cases.loader import is_made_up
from scaffolder.phrases import excerpt
from scaffolder.store.table import ArmRows, Table
from scaffolder.verdict.estimation.estimators import (
    Indices,
    Mask,
    QuantileEstimator,
    SumEstimator,
    crashed_alike,
)
from scaffolder.verdict.estimation.series import Series
from scaffolder.verdict.result import (
    ArmResult,
    CaseValues,
    Comparison,
    ErrorGroup,
    Flips,
    JudgeResult,
    NumberResult,
    Score,
)

MOST_MESSAGES = 3

MOST_NAMED = 5
"""Of one list of cases that flipped or vary."""
MOST_FAILING = 10
"""Of the failing cases of one version alone."""
MOST_PINNED = 100
"""Of the must-pass cases that an arm fails."""
MOST_DISAGREEMENTS = 100
"""Of one judge, the most that any report shows."""


def flips_of(series: Series, arm: str, cases: Sequence[Case], sealed: bool) -> Flips:
    """Find the cases that got better or worse, among the rows that are known in both arms."""
    estimator, pair = series.estimator, (series.baseline, series.arms[arm])
    crashed = (pair[0].crashes == pair[1].crashes) & (pair[0].crashes > 0)
    alike = int(pair[0].rows.by_case(crashed).any(axis=1).sum())
    if not isinstance(estimator, SumEstimator):
        return Flips(crashed_alike=alike)
    known = ~(pair[0].unknown | pair[1].unknown)
    old, new = (estimator.case_values(seen.known.only(known)) for seen in pair)
    gain = np.where(np.isclose(old, new, atol=0), 0, new - old) * (1 if series.number.rises else -1)
    only_crashes = np.isnan(gain) & pair[0].rows.by_case(crashed_alike(*pair)).any(axis=1)
    return Flips(
        gained=int((gain > 0).sum()),
        lost=int((gain < 0).sum()),
        tied=int(((gain == 0) | only_crashes).sum()),
        crashed_alike=alike,
        gained_ids=ids_of(gain > 0, cases, sealed),
        lost_ids=ids_of(gain < 0, cases, sealed),
    )


def values_by_case(
    series: Series, number: NumberResult, covered: Mask, *, synthetic: bool
) -> CaseValues:
    """List each case's own value of a number. `series` holds the cases that are `covered`."""
    arms = {}
    for arm, seen in series.arms.items():
        known, values = seen.known, np.full(seen.rows.cases, np.nan)
        counts = known.by_case(known.selected).sum(axis=1)
        if isinstance(series.estimator, SumEstimator):
            values = series.estimator.case_values(known)
        elif isinstance(series.estimator, QuantileEstimator):
            sums = known.by_case(np.where(known.selected, known.columns[0], 0)).sum(axis=1)
            values = sums / np.maximum(counts, 1)
        own, whole = values.astype(object), np.full(len(covered), None)
        own[~np.isfinite(values)] = "counted"
        own[counts == 0] = None
        own[(counts == 0) & known.by_case(seen.unknown).any(axis=1)] = "unknown"
        whole[covered] = own
        arms[arm] = whole.tolist()
    source, *others = series.number.sources
    column = source if isinstance(source, str) and not others else None
    return CaseValues(number=number, synthetic=synthetic, column=column, arms=arms)


def varying_cases(series: Series, arm: str) -> Mask:
    rows = series.arms[arm].known
    values = rows.by_case(np.where(rows.selected, series.estimator.row_values(rows), np.nan))
    varies: Mask = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
    return varies


def ids_of(chosen: Mask, cases: Sequence[Case], sealed: bool) -> list[str]:
    indices: Indices = np.flatnonzero(chosen)
    return [] if sealed else [cases[index].id for index in indices.tolist()]


def slice_value(case: Case, field: str) -> str:
    value = case.get(field)
    return "(empty)" if value is None or value == "" else str(value)


def describe_arm(table: Table, name: str, series: Series, cases: Sequence[Case]) -> ArmResult:
    rows, varying = table.arms[name], varying_cases(series, name)
    return ArmResult(
        name=name,
        commit=rows.commit,
        dirty=rows.dirty,
        fingerprint=rows.fingerprint,
        model=rows.model,
        answered_by=list(rows.answered_by),
        rows=len(table.cases) * table.repeats,
        errors=sum(map(bool, rows.errors.values())),
        error_groups=_error_groups(rows, table.repeats, table.sealed),
        truncated=rows.finishes.get("length", 0),
        refused=rows.finishes.get("refusal", 0),
        varying=int(varying.sum()),
        varying_ids=ids_of(varying, cases, table.sealed),
        mean_cost=_per_call(rows, "cost", fmean),
        median_seconds=_per_call(rows, "seconds", median) if table.run.timed_together else None,
    )


def cost_change(baseline: ArmRows, arm: ArmRows) -> float | None:
    """Compare costs where both arms gave an output. To crash on dear cases is no saving."""
    old, new = _per_call(baseline, "cost", fmean, arm), _per_call(arm, "cost", fmean, baseline)
    return new / old - 1 if old and new is not None else None


def _per_call(
    rows: ArmRows, column: str, average: Callable[[list[float]], float], *beside: ArmRows
) -> float | None:
    """Average over the calls that gave an output, so that crashing never looks fast or cheap."""
    failed = [n for arm in (rows, *beside) for n in arm.errors if arm.rows[n].error]
    values = np.delete(np.array(rows.cells[column], np.float64), failed)
    return average(values.tolist()) if len(values) and np.isfinite(values).all() else None


def _error_groups(rows: ArmRows, repeats: int, sealed: bool) -> list[ErrorGroup]:
    """Group errors by kind. A sealed table gives no message, since any may quote a case."""
    messages: dict[str, list[str]] = defaultdict(list)
    cases: dict[str, set[int]] = defaultdict(set)
    for row, errors in sorted(rows.errors.items()):
        first_of_kind = {error.kind: error for error in reversed(errors)}
        for kind, error in first_of_kind.items():
            messages[kind].append(excerpt(error.text, 200))
            cases[kind].add(row // repeats)
    return [
        ErrorGroup(
            kind=kind,
            rows=len(texts),
            cases=len(cases[kind]),
            messages={} if sealed else dict(Counter(texts).most_common(MOST_MESSAGES)),
        )
        for kind, texts in sorted(messages.items(), key=lambda item: -len(item[1]))
    ]


def shown_ids(
    arms: Iterable[ArmResult],
    comparisons: Iterable[Comparison],
    judges: Iterable[JudgeResult],
    score: Score | None,
) -> Iterator[str]:
    """Yield the ids of the cases that a report may mention."""
    for arm in arms:
        yield from arm.varying_ids[:MOST_NAMED]
    for comparison in comparisons:
        yield from comparison.must_pass.failed[:MOST_PINNED] if comparison.must_pass else ()
        yield from comparison.flips.lost_ids[:MOST_NAMED]
        yield from comparison.flips.gained_ids[:MOST_NAMED]
    if score:
        yield from score.failing_ids[:MOST_FAILING]
        yield from score.must_pass.failed[:MOST_PINNED] if score.must_pass else ()
    for judge in judges:
        yield from (each.case_id for each in judge.disagreements[:MOST_DISAGREEMENTS])


def names_of(cases: Sequence[Case], ids: Iterable[str]) -> dict[str, str]:
    """Name each case by the start of whichever input best tells these cases apart."""
    wanted = set(filter(is_made_up, ids))
    listed = [case for case in cases if case.id in wanted]
    choices = [
        {case.id: excerpt(as_text(case.inputs[parameter]), 40) for case in listed}
        for parameter in (listed[0].inputs if listed else ())
    ]
    pieces = max(choices, key=_distinctness, default={})
    uses = Counter(pieces.values())
    return {
        id: f'"{piece}"' if uses[piece] == 1 else f'"{piece}" ({id})'
        for id, piece in pieces.items()
    }


def _distinctness(pieces: dict[str, str]) -> tuple[int, int]:
    return len(set(pieces.values())), sum(map(len, pieces.values()))
