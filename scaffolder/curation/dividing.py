"""Dividing whole families among the splits, near given shares."""

from collections import Counter
from collections.abc import Mapping, Sequence

from scaffolder.cases.case import Case
from scaffolder.curation.groups import Stratum, inseparable, stratum
from scaffolder.curation.shuffling import shuffle_key
from scaffolder.errors import ScaffoldError
from scaffolder.experiment.data import Split

Tally = Counter[Stratum | None]
"""Cases by stratum, and under None all of them."""


def divide(
    cases: Sequence[Case],
    shares: Mapping[Split, float],
    *,
    placed: Mapping[str, Split],
    category: str | None = None,
    seed: int = 0,
) -> dict[str, Split]:
    """A split for every family, with each category and the controls spread as evenly as can be.

    Families that are `placed` never move: one that has been in dev can never be sealed again.
    """
    totals = _tally(cases, category)
    held: dict[Split, Tally] = {split: Counter() for split, share in shares.items() if share}
    chosen = dict(placed)

    def place(group: list[Case], split: Split) -> None:
        held.get(split, Counter()).update(_tally(group, category))
        for case in group:
            chosen.setdefault(case.family or "", split)

    free = []
    for group in inseparable(cases):
        if bound := next(filter(None, (placed.get(case.family or "") for case in group)), None):
            place(group, bound)
        else:
            free.append(group)
    _refuse_too_few(len(free), [split for split in held if not held[split]])
    # Large groups go first, so that small ones can even out the rest.
    free.sort(key=lambda group: (-len(group).bit_length(), shuffle_key(seed, group[0].family)))
    for n, group in enumerate(free):
        empty = [split for split in held if not held[split]]
        adding = _tally(group, category)
        choices = empty if len(empty) >= len(free) - n else list(held)
        place(group, min(choices, key=lambda s: _imbalance(held[s], adding, totals) / shares[s]))
    return chosen


def keep_sides(
    cases: Sequence[Case],
    shares: Mapping[Split, float],
    field: str,
    *,
    placed: Mapping[str, Split],
    category: str | None = None,
    seed: int = 0,
) -> dict[str, Split]:
    """Place the families that `field` has in or out of the holdout, and keep them there.

    People read the rows that say `dev`, so a family with any such row cannot be sealed.
    """
    chosen, open_cases = dict(placed), []
    for group in inseparable(cases):
        sides = {placed.get(case.family or "") or case.get(field) for case in group} - {"", None}
        if sides == {"holdout"}:
            chosen |= {case.family or "": "holdout" for case in group}
        elif sides:
            open_cases += group
    if not open_cases:
        return chosen
    rest = {**shares, "holdout": 0}
    return divide(open_cases, rest, placed=chosen, category=category, seed=seed)


def _tally(cases: Sequence[Case], category: str | None) -> Tally:
    tally: Tally = Counter(stratum(case, category) for case in cases if not case.withheld)
    tally[None] = tally.total()
    return tally


def _imbalance(held: Tally, adding: Tally, totals: Tally) -> float:
    """Divided by a split's share, this is how much `adding` raises the chi-squared misfit."""
    return sum(n * (2 * held[key] + n) / totals[key] for key, n in adding.items() if n)


def _refuse_too_few(free: int, empty: list[Split]) -> None:
    if free < len(empty):
        raise ScaffoldError(
            f"too few families are left for {' and '.join(empty)}: {free} can be placed",
            help="add families, or set a share to 0. Families with equal inputs count as one, and "
            "one that the plan lists never moves",
        )
