"""What to call a case whose id is only a hash."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from scaffolder.cases.case import Case
from scaffolder.cases.loading.identity import is_made_up
from scaffolder.cases.shown import as_text
from scaffolder.phrases import excerpt
from scaffolder.verdict.result import ArmResult, Comparison, JudgeResult

MOST_NAMED = 5
"""Of one list of cases that flipped or vary."""
MOST_DISAGREEMENTS = 100
"""Of one judge, the most that any report shows."""


def shown_ids(
    arms: Iterable[ArmResult], comparisons: Iterable[Comparison], judges: Iterable[JudgeResult]
) -> Iterator[str]:
    """The cases that a report may mention."""
    for arm in arms:
        yield from arm.varying_ids[:MOST_NAMED]
    for comparison in comparisons:
        yield from comparison.flips.lost_ids[:MOST_NAMED]
        yield from comparison.flips.gained_ids[:MOST_NAMED]
    for judge in judges:
        yield from (each.case_id for each in judge.disagreements[:MOST_DISAGREEMENTS])


def names_of(cases: Sequence[Case], ids: Iterable[str]) -> dict[str, str]:
    """By id, the start of whichever input best tells these cases apart."""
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
