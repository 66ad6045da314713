"""How far a rare case can move a mean when the sample holds no such case.

Twenty scores near 0.9 say nothing about one case in twenty that scores 0. So no margin is smaller
than the share of cases that a sample could miss, times what such a case would lose.

Imports no numpy, since `check` uses it too.
"""

from collections.abc import Sequence

Extremes = tuple[float, ...] | None
"""The values that an unseen case may take. None is for an amount with no scale, such as tokens."""

_USUAL_TOPS = (1.0, 5.0, 10.0, 100.0)
_SMALLEST_SCORE = 0.01  # A column that stays under this is more likely a price than a score.


def score_extremes(least: float, most: float, *, high_is_bad: bool) -> Extremes:
    """Guess where a score can collapse to, from the least and the most that were seen.

    That is zero, and the end of the smallest usual scale where the bad side leads away from zero.
    """
    sign, worst = (1, most) if high_is_bad else (-1, -least)
    if worst <= 0:
        return (0.0,)
    if not _SMALLEST_SCORE <= max(most, -least) <= _USUAL_TOPS[-1]:
        return None
    return 0.0, sign * next(top for top in _USUAL_TOPS if top >= max(most, -least))


def collapse_distances(values: Sequence[float], extremes: Extremes) -> tuple[float, float]:
    """Measure how far below and above the estimate an unseen case could lie.

    `values` holds one arm's value, or the baseline's and the candidate's for their difference.
    Either arm may be the one that collapses. An amount with no scale may vanish or double.
    """

    def distances(value: float) -> tuple[float, float]:
        ends = (value, *((0.0, 2 * value) if extremes is None else extremes))
        return value - min(ends), max(ends) - value

    down, up = distances(values[-1])
    if len(values) == 1:
        return down, up
    baseline_down, baseline_up = distances(values[0])
    return max(down, baseline_up), max(up, baseline_down)
