"""What an interval looks like, and the limits that every one of them obeys.

The main limit is for cases that a sample missed. Twenty scores near 0.9 say nothing about one case
in twenty that scores 0. So no margin is smaller than the share of cases that a sample could miss,
times what such a case would lose. That allowance never excuses harm: see `exact_test`.

Imports no numpy, since `check` uses it too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import erfc, sqrt
from statistics import NormalDist
from typing import Literal

ALPHA = 0.05

SIGN_TEST_FLOOR = 6
"""The fewest differing units with which an exact two-sided sign test can reach 5%."""

FEWEST_FOR_RUNAWAYS = 60
"""With fewer cases, over 5% of samples miss a call that runs away one time in twenty."""

FEWEST_UNITS = 5
"""Below this, only a rate has an interval: nothing bounds the spread of other numbers."""

Ends = tuple[float | None, float | None, float | None]
"""(value, low, high)."""

Side = Literal[-1, 0, 1]
"""Down, neither or up."""

Extremes = tuple[float, ...] | None
"""The values that an unseen case may take. None is for an amount with no scale, such as tokens."""

_USUAL_TOPS = (1.0, 5.0, 10.0, 100.0)
_SMALLEST_SCORE = 0.01  # A column that stays under this is more likely a price than a score.


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval, read from `units` cases or families. Never NaN."""

    value: float | None
    low: float | None
    high: float | None
    units: int

    @property
    def missing(self) -> Literal["undefined", "too_few_units"] | None:
        """Say why there is no interval, if there is none."""
        if self.value is None:
            return "undefined"
        return "too_few_units" if self.low is None else None


@dataclass(frozen=True)
class Difference(Estimate):
    """Candidate minus baseline. `differing` counts the units on which the arms are not equal."""

    differing: int
    leans: Side = 0
    """The way that the units moved by more than chance. Only harm shows on under six units."""

    @property
    def may_name_winner(self) -> bool:
        """Tell whether there is an interval, and enough units differ for it to be believed."""
        return self.missing is None and (self.differing >= SIGN_TEST_FLOOR or self.leans != 0)

    @property
    def direction(self) -> Side:
        """Return 1 if the candidate is higher beyond noise, -1 if it is lower, or else 0."""
        if self.low is None or self.high is None or not self.may_name_winner:
            return 0
        return 1 if self.low > 0 else -1 if self.high < 0 else 0


def critical_z(comparisons: int = 1) -> float:
    """Find the normal deviate that keeps the error rate at 5% over all comparisons (Bonferroni)."""
    return NormalDist().inv_cdf(1 - ALPHA / 2 / comparisons)


def student(z: float, units: int) -> float:
    """Widen `z` to about Student's t, for a spread that was estimated from `units`."""
    return z + (z**3 + z) / (4 * (units - 1))


def missed_share(units: int, z: float) -> float:
    """Find the largest share of a population that a sample could miss (the rule of three)."""
    return float(1 - erfc(z / sqrt(2)) ** (1 / units))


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
