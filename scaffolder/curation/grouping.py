"""Which cases must share a split, and dividing those groups among the splits."""

import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Any

import orjson

from scaffolder.cases.case import Case, map_text
from scaffolder.cases.joining import joined
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Split

GENERATED_BY = "generated_by"
"""The field that names the model which wrote a case. Such a case is never sealed."""

Stratum = tuple[str, bool]
"""A category, and whether its cases are controls: what every split should have its share of."""

Tally = Counter[Stratum | None]
"""Cases by stratum, and under None all of them."""


def content_key(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def wording(case: Case) -> bytes:
    """Make a key for the inputs, whatever their letter case, spacing and Unicode form."""
    return content_key(map_text(case.inputs, _folded))


def _folded(text: str, _field: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def shuffle_key(seed: int, value: Any) -> bytes:
    """Make a sort key that gives a random order, decided by the seed."""
    return blake2b(f"{seed} ".encode() + content_key(value), digest_size=8).digest()


def stratum(case: Case, category: str | None) -> Stratum:
    return str(case.get(category) or "") if category else "", case.control


def inseparable(cases: Iterable[Case]) -> list[list[Case]]:
    """Group cases by family, joining families that share inputs. Other cases stand alone."""
    keyed = ((case, wording(case)) for case in cases)
    return joined((case, inputs, case.family or inputs) for case, inputs in keyed)


def divide(
    cases: Sequence[Case],
    shares: Mapping[Split, float],
    *,
    placed: Mapping[str, Split],
    category: str | None = None,
    seed: int = 0,
    shown: Container[str] = (),
) -> dict[str, Split]:
    """Choose a split for every family, spreading each category and the controls evenly.

    Families that are `placed` never move: one that has been in dev can never be sealed again.
    Those with a case whose key is in `shown` stay out of the holdout, if the shares leave room.
    Those with a generated case always do.
    """
    totals = _tally(cases, category)
    held: dict[Split, Tally] = {split: Counter() for split, share in shares.items() if share}
    chosen = dict(placed)

    def place(group: list[Case], split: Split) -> None:
        held.get(split, Counter()).update(_tally(group, category))
        for case in group:
            chosen.setdefault(case.family or "", split)

    def fittest(group: list[Case], choices: Iterable[Split]) -> Split:
        adding = _tally(group, category)
        return min(choices, key=lambda s: _imbalance(held[s], adding, totals) / shares[s])

    free = []
    for group in inseparable(cases):
        if bound := next(filter(None, (placed.get(case.family or "") for case in group)), None):
            place(group, bound)
        elif any(case.get(GENERATED_BY) for case in group):
            place(group, fittest(group, (split for split in held if split != "holdout")))
        else:
            free.append(group)
    _refuse_too_few(len(free), [split for split in held if not held[split]])
    # Large groups go first, so that small ones can even out the rest.
    free.sort(key=lambda group: (-len(group).bit_length(), shuffle_key(seed, group[0].family)))
    seen = [group for group in free if any(case.key in shown for case in group)]
    if sum(map(len, seen)) > len(cases) * (1 - shares.get("holdout", 0) / sum(shares.values())):
        seen = []
    first = set(map(id, seen))
    free.sort(key=lambda group: id(group) not in first)
    for n, group in enumerate(free):
        empty = [split for split in held if not held[split]]
        choices = empty if len(empty) >= len(free) - n else list(held)
        if n < len(seen):
            choices = [split for split in choices if split != "holdout"] or choices
        place(group, fittest(group, choices))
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
    """Measure how much `adding` raises the chi-squared misfit, times the split's share."""
    return sum(n * (2 * held[key] + n) / totals[key] for key, n in adding.items() if n)


def _refuse_too_few(free: int, empty: list[Split]) -> None:
    if free < len(empty):
        raise ScaffoldError(
            f"too few families are left for {' and '.join(empty)}: {free} can be placed",
            help="add families, or set a share to 0. Families with equal inputs count as one, and "
            "one that the plan lists never moves. No generated case enters the holdout",
        )
