"""What to call a case whose id is only a hash."""

from collections import Counter
from collections.abc import Iterable, Sequence

from scaffolder.cases.case import Case
from scaffolder.cases.loading.identity import is_made_up
from scaffolder.cases.shown import as_text
from scaffolder.phrases import excerpt

MOST_NAMED = 5
"""Of one list of cases."""


def names_of(cases: Sequence[Case], lists: Iterable[Sequence[str]]) -> dict[str, str]:
    """By id, a piece of the input that best tells apart the first cases of these lists."""
    wanted = {id for ids in lists for id in ids[:MOST_NAMED] if is_made_up(id)}
    listed = [case for case in cases if case.id in wanted]
    choices = [
        {case.id: excerpt(as_text(case.inputs[parameter]), 40) for case in listed}
        for parameter in (listed[0].inputs if listed else ())
    ]
    pieces = max(choices, key=_telling, default={})
    uses = Counter(pieces.values())
    return {
        id: f'"{piece}"' if uses[piece] == 1 else f'"{piece}" ({id})'
        for id, piece in pieces.items()
    }


def _telling(pieces: dict[str, str]) -> tuple[int, int]:
    return len(set(pieces.values())), sum(map(len, pieces.values()))
