"""The kinds of case in a set, and the metric on each, in a form that may be committed."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import inf

import numpy as np

from scaffolder.cases.case import Case
from scaffolder.cases.pinned import is_only_pinned
from scaffolder.experiment import Experiment
from scaffolder.measures import Measure, NoGuardrail
from scaffolder.phrases import counted, excerpt
from scaffolder.store.cache import digest
from scaffolder.store.table import Table
from scaffolder.verdict.estimation.evidence import EvidenceReader
from scaffolder.verdict.estimation.figures import figure_of
from scaffolder.verdict.result import Figure

MOST_CATEGORIES = 200
_LONGEST_NAME = 60
_MOST_NAMED = 5
_HASHED = re.compile("#[0-9a-f]{8}")


def count_categories(cases: Iterable[Case], field: str | None) -> Counter[str]:
    return Counter(filter(None, (_category(case, field) for case in cases)) if field else ())


def recorded_counts(counts: Counter[str]) -> dict[str, int]:
    """Keep the largest categories. Hash a long or unique name, which may be case text."""
    largest = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:MOST_CATEGORIES]
    return {
        name if count > 1 and len(name) <= _LONGEST_NAME else _hashed(name): count
        for name, count in largest
    }


def recorded_name(name: str, recorded: Mapping[str, object]) -> str | None:
    """Find the key under which a record holds this category, if it does."""
    return next((key for key in (name, _hashed(name)) if key in recorded), None)


def named(counts: Mapping[str, int]) -> str:
    """List categories, largest first: `refunds` (12 cases). Hashed ones are only counted."""
    names = sorted((n for n in counts if not _HASHED.fullmatch(n)), key=lambda n: (-counts[n], n))
    parts = [f"`{excerpt(n, 40)}` ({counted(counts[n], 'case')})" for n in names[:_MOST_NAMED]]
    if rest := len(counts) - len(parts):
        parts.append(f"and {rest:,} more" if parts else f"{rest:,} with no name on record")
    return ", ".join(parts)


def metric_alone(measure: Measure) -> Measure:
    """Drop every other number and threshold, so that only a change in the metric decides."""
    metric, rises = measure.metric, measure.metric.rises
    return replace(
        measure,
        metric=replace(metric, at_most=None, at_least=None, higher_is_better=rises),
        coverage=None,
        guardrail=NoGuardrail(""),
        also=(),
        must_pass=None,
        aim="better",
        act_at=-inf if rises else inf,
    )


def category_scores(
    table: Table, experiment: Experiment, recorded: Mapping[str, int]
) -> dict[str, dict[str, Figure]]:
    """Score each arm on each category of the headline's cases, with no judge correction."""
    measure, groups = experiment.measure, dict[str, list[int]]()
    for index, case in enumerate(table.cases if table.category else ()):
        if (measure.headline == "all" or not case.synthetic) and not is_only_pinned(case):
            groups.setdefault(_category(case, table.category), []).append(index)
    if not groups:
        return {}
    metric = EvidenceReader(table, metric_alone(measure), experiment.columns).metric
    scores: dict[str, dict[str, Figure]] = {arm: {} for arm in table.arms}
    for name, members in sorted(groups.items()):
        key = recorded_name(name, recorded)
        if key is None or (table.sealed and len(members) == 1):
            continue
        part = metric.take(np.array(members, dtype=np.intp))
        for arm in table.arms:
            # Only drift needs the intervals, and it never reads a dev run.
            figure = figure_of(part, arm, with_interval=table.run.split != "dev")
            if figure.value is not None:
                scores[arm][key] = figure
    return scores


def _category(case: Case, field: str | None) -> str:
    value = case.get(field) if field else None
    return "" if value is None else str(value)


def _hashed(name: str) -> str:
    return f"#{digest(name)[:8]}"
