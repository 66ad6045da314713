"""What an interval looks like, and the conventions that every one of them shares."""

from dataclasses import dataclass
from math import erfc, sqrt
from statistics import NormalDist
from typing import Literal

ALPHA = 0.05

SIGN_TEST_FLOOR = 6
"""The fewest differing units with which an exact two-sided sign test can reach 5%."""

FEWEST_UNITS = 5
"""Below this, only a rate has an interval: nothing bounds the spread of other numbers."""

Ends = tuple[float | None, float | None, float | None]
"""(value, low, high)."""


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval, read from `units` cases or families. Never NaN."""

    value: float | None
    low: float | None
    high: float | None
    units: int

    @property
    def missing(self) -> Literal["undefined", "too_few_units"] | None:
        """Why there is no interval, if there is none."""
        if self.value is None:
            return "undefined"
        return "too_few_units" if self.low is None else None


@dataclass(frozen=True)
class Difference(Estimate):
    """Candidate minus baseline. `differing` counts the units on which the arms are not equal."""

    differing: int

    @property
    def may_name_winner(self) -> bool:
        """Whether there is an interval, and enough units differ for it to be believed."""
        return self.missing is None and self.differing >= SIGN_TEST_FLOOR

    @property
    def direction(self) -> Literal[-1, 0, 1]:
        """1 if the candidate is higher beyond noise, -1 if it is lower, and otherwise 0."""
        if self.low is None or self.high is None or not self.may_name_winner:
            return 0
        return 1 if self.low > 0 else -1 if self.high < 0 else 0


def critical_z(comparisons: int = 1) -> float:
    """The normal deviate that keeps the error rate at 5% over all comparisons (Bonferroni)."""
    return NormalDist().inv_cdf(1 - ALPHA / 2 / comparisons)


def student(z: float, units: int) -> float:
    """`z` widened to about Student's t, for a spread that was estimated from `units`."""
    return z + (z**3 + z) / (4 * (units - 1))


def missed_share(units: int, z: float) -> float:
    """The largest share of a population that a sample could wholly miss: the rule of three."""
    return float(1 - erfc(z / sqrt(2)) ** (1 / units))
