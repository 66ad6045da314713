"""What every report says first, whether it compares arms or scores one."""

from typing import NamedTuple

from scaffolder.verdict.result import Result
from scaffolder.verdict.wording import opening, score


class Decision(NamedTuple):
    arm: str
    headline: str
    tone: str
    """`good`, `bad`, `unsure`, or `heading` for a score that is neither good nor bad."""
    key_points: list[str]
    further_points: list[str]


def decisions(result: Result) -> list[Decision]:
    """List the decisions, starting with the one that sets the exit code."""
    if alone := result.score:
        headline, tone = score.headline(result, alone), score.tone(result, alone)
        points = score.key_points(result, alone), score.further_points(alone)
        return [Decision(alone.arm, headline, tone, *points)]
    return [
        Decision(
            each.arm,
            opening.headline(each),
            opening.tone(each),
            opening.key_points(result, each),
            opening.further_points(result, each),
        )
        for each in opening.in_order(result)
    ]
