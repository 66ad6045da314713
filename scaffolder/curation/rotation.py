"""Which holdout cases have stopped telling us anything, and which traces take their places."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from scaffolder.cases.case import Case
from scaffolder.curation.grouping import Stratum, inseparable, shuffle_key, stratum, wording

Scores = Mapping[str, float]
"""One arm's known results for one case, by column."""


@dataclass
class Rotation:
    leaving: list[Case] = field(default_factory=list)
    arriving: list[Case] = field(default_factory=list)
    short: set[Stratum] = field(default_factory=set)
    """Where stale cases stayed for want of fresh traces."""


def unchanged_since(runs: Iterable[Mapping[str, Sequence[Scores]]]) -> dict[str, int]:
    """Find, by case id, the run since which every arm has given it the same results.

    Runs come oldest first. A case on which the arms of its last run differ still tells them apart,
    and is left out. A result that is missing after an error does not count as a change.
    """
    known: dict[str, dict[str, float]] = {}
    since: dict[str, int] = {}
    for number, run in enumerate(runs):
        for id, arms in run.items():
            last = known.setdefault(id, {})
            for n, result in enumerate(filter(None, arms)):
                changed = any(last.get(name, value) != value for name, value in result.items())
                last.update(result)
                if changed and n:
                    since.pop(id, None)
                    break
                if changed or id not in since:
                    since[id] = number
    return since


def rotate(
    cases: Sequence[Case],
    fresh: Iterable[Case],
    since: Mapping[str, int],
    *,
    count: int,
    category: str | None = None,
    seed: int = 0,
) -> Rotation:
    """Swap about `count` of the stalest holdout cases, one for one, for `fresh` ones of their kind.

    A family leaves whole or not at all, and only once all its scored cases are in `since`.
    """
    pools = _pools(cases, fresh, category, seed)
    rotation = Rotation()
    for group in _stalest_first(cases, since, seed):
        needed = Counter(stratum(case, category) for case in group if not case.withheld)
        moved = len(rotation.arriving)
        if moved and moved + needed.total() > count:
            continue
        if short := {kind for kind, n in needed.items() if len(pools[kind]) < n}:
            rotation.short |= short
            continue
        rotation.leaving += group
        rotation.arriving += (pools[kind].pop() for kind in needed.elements())
    return rotation


def _stalest_first(cases: Sequence[Case], since: Mapping[str, int], seed: int) -> list[list[Case]]:
    ranked = []
    for group in inseparable(case for case in cases if case.split == "holdout"):
        scored = [case.id for case in group if not case.withheld]
        if scored and all(id in since for id in scored):
            ranked.append((max(since[id] for id in scored), shuffle_key(seed, scored[0]), group))
    return [group for *_, group in sorted(ranked, key=lambda each: each[:2])]


def _pools(
    cases: Sequence[Case], fresh: Iterable[Case], category: str | None, seed: int
) -> dict[Stratum, list[Case]]:
    """Collect the traces that are new in both family and inputs, by kind and shuffled."""
    families = {case.family for case in cases} - {None}
    seen = {wording(case) for case in cases}
    pools = defaultdict(list)
    for case in sorted(fresh, key=lambda case: shuffle_key(seed, case.id)):
        inputs = wording(case)
        if case.family not in families and inputs not in seen:
            seen.add(inputs)
            pools[stratum(case, category)].append(case)
    return pools
