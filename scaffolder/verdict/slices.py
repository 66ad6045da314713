"""The metric on each kind of case, and the kinds on which an arm is surely worse."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scaffolder.cases.case import Case
from scaffolder.store.table import Table
from scaffolder.verdict.breakdown import slice_value
from scaffolder.verdict.estimation.estimators import Indices, crashed_alike
from scaffolder.verdict.estimation.evidence import changes_of, contrasts_of
from scaffolder.verdict.estimation.figures import figure_of
from scaffolder.verdict.estimation.series import Series
from scaffolder.verdict.result import HarmedSlice, Slice
from scaffolder.verdict.stats.estimate import SIGN_TEST_FLOOR, critical_z

MOST_SLICES = 50
MOST_VALUES = 1000
"""Of one field. Only the largest groups of a field with more are ranked and tested."""


class _Group(NamedTuple):
    field: str
    value: str
    cases: Indices


def slices_of(
    table: Table, cases: Sequence[Case], metric: Series, arm: str
) -> tuple[list[Slice], int]:
    """List the slices on which `arm` did worst, worst first, and count the others."""
    groups, total = _groups(table, cases, metric)
    parts = [(group, metric.take(group.cases)) for group in groups]
    parts.sort(key=lambda pair: (_rank(pair[1], arm), pair[0].field, pair[0].value))
    kept = [_slice(group, part) for group, part in parts[:MOST_SLICES]]
    kept = [each for each in kept if any(x.value is not None for x in each.figures.values())]
    return kept, total - len(kept)


def harmed_slices(
    table: Table, cases: Sequence[Case], numbers: Sequence[Series]
) -> dict[str, list[HarmedSlice]]:
    """Find, by arm, the slices that are worse. One false alarm in all of them has a 2.5% chance.

    `numbers` are the metric and, if it has a filter, the same without it. Each slice gets the
    exact test, and Holm's method shares the error rate among those that could be significant.
    """
    arms = list(table.arms)[1:]
    tested = [
        (z, arm, group, part)
        for whole in numbers
        if arms and whole.number.direction != "unknown"
        for groups in [_groups(table, cases, whole)[0]]
        for arm in arms
        for z, group, part in _tests(_pair(whole, arm), groups)
    ]
    tested.sort(key=lambda each: each[0])
    harmed: dict[str, dict[tuple[str, str], HarmedSlice]] = {arm: {} for arm in arms}
    for rank, (z, arm, (field, value, _), part) in enumerate(tested):
        if -z <= critical_z(len(tested) - rank):
            break
        before, after = (figure_of(part, name, with_interval=False) for name in part.arms)
        found = HarmedSlice(
            field=field, value=value, number=part.number.name, before=before, after=after
        )
        harmed[arm].setdefault((field, value), found)
    return {arm: list(own.values()) for arm, own in harmed.items()}


def _pair(whole: Series, arm: str) -> Series:
    """Keep the baseline and one arm, on the rows known in both. A crash in one is a failure."""
    names = next(iter(whole.arms)), arm
    tied = crashed_alike(whole.baseline, whole.arms[arm])
    pair = [whole.arms[name].only(~tied) for name in names]
    old, new = (seen.failing(seen.crashes > 0, whole.number.rises) for seen in pair)
    known = ~(old.unknown | new.unknown)
    return replace(whole, arms={names[0]: old.only(known), arm: new.only(known)})


def _tests(pair: Series, groups: Sequence[_Group]) -> Iterator[tuple[float, _Group, Series]]:
    """Yield each test as a normal deviate, below zero for a loss.

    A slice in which too few cases differ can show nothing, so it takes no share of the error rate.
    """
    old, new = (seen.rows for seen in pair.arms.values())
    changed = [a != b for a, b in zip(old.columns, new.columns, strict=True)]
    rows = (old.selected != new.selected) | (old.selected & np.logical_or.reduce(changed))
    differs = np.asarray(old.by_case(rows).any(axis=1))
    for group in groups:
        if differs[group.cases].sum() >= SIGN_TEST_FLOOR:
            part = pair.take(group.cases)
            z = part.estimator.test(*(seen.rows for seen in part.arms.values())).z
            yield z if pair.number.rises else -z, group, part


def _groups(table: Table, cases: Sequence[Case], series: Series) -> tuple[list[_Group], int]:
    """List the slices of the cases that a number counts, and count them with those left out."""
    counted = [seen.rows.by_case(seen.rows.selected).any(axis=1) for seen in series.arms.values()]
    indices, groups, total = np.flatnonzero(np.logical_or.reduce(counted)).tolist(), [], 0
    for field in table.slice_fields:
        members = defaultdict(list)
        for index in indices:
            members[slice_value(cases[index], field)].append(index)
        total += len(members)
        largest = sorted(members.items(), key=lambda item: (-len(item[1]), item[0]))
        groups += [
            _Group(field, value, np.array(own, dtype=np.intp))
            for value, own in largest[:MOST_VALUES]
            # A value that only one case has may be that case's text.
            if len(own) > 1 or not table.sealed
        ]
    return groups, total


def _rank(part: Series, arm: str) -> tuple[float, float]:
    """Order slices by the arm's worst-case change, then its value. One with no value is first."""
    sign, baseline, own = 1 if part.number.rises else -1, part.baseline, part.arms[arm]
    if own is not baseline and (tied := crashed_alike(baseline, own)).any():
        baseline, own = baseline.only(~tied), own.only(~tied)
    old = part.estimator.value(baseline.known)
    new = part.estimator.value(own.scenarios.least if sign > 0 else own.scenarios.most)
    if new is None or old is None:
        return (np.inf if old is None else -np.inf), 0.0
    return 0.0 if own is baseline else round(sign * (new - old), 12), sign * new


def _slice(group: _Group, part: Series) -> Slice:
    is_alone = len(part.arms) == 1
    figures = {arm: figure_of(part, arm, with_interval=is_alone) for arm in part.arms}
    return Slice(
        field=group.field,
        value=group.value,
        cases=part.baseline.rows.cases,
        figures=figures,
        changes=changes_of(figures, contrasts_of(part, figures)),
    )
