"""A number as a formula over column sums, and how far each unit pulls it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scaffolder.stats.collapse import Extremes

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Quantity:
    """How an arm's totals become its value.

    Totals are a matrix with one row per unit (a case or a family), in the same order for every
    arm. A rate or a mean has the columns (numerator, denominator): a case is (its mean over its
    selected repeats, 1), or (0, 0) if none is selected, and a family is the sum of its cases.

    `extremes` are the values that a mean or a pooled number may take on a case that was not seen.
    """

    kind: Literal["rate", "mean", "pooled"]
    formula: Callable[..., Any] = np.divide
    repeats: int = 1
    extremes: Extremes = None

    @classmethod
    def rate(cls, repeats: int = 1) -> Self:
        """A share between 0 and 1, filtered or not."""
        return cls("rate", repeats=repeats)

    @classmethod
    def mean(cls, extremes: Extremes = None) -> Self:
        return cls("mean", extremes=extremes)

    @classmethod
    def pooled(cls, formula: Callable[..., Any]) -> Self:
        """Arithmetic over sums: `formula` gets one array per column, by position."""
        return cls("pooled", formula)

    def at(self, sums: Floats) -> Floats:
        """The formula at each row of column sums; NaN where it is undefined."""
        with np.errstate(all="ignore"):
            values = np.broadcast_to(self.formula(*sums.T), len(sums))
        return np.where(np.isfinite(values), values, np.nan)

    def value(self, totals: Floats) -> float | None:
        """The number itself; None if there is no unit or a denominator is zero."""
        value = float(self.at(column_sums(totals)[None])[0]) if len(totals) else np.nan
        return None if np.isnan(value) else value

    def pulls(self, totals: Floats) -> Floats:
        """Each unit's jackknife deviation: for a plain mean, its distance from that mean.

        All are NaN if the number is undefined without some one unit.
        """
        units = len(totals)
        without = self.at((column_sums(totals) - totals) * (units / (units - 1)))
        return (units - 1) * (float(np.sort(without).mean()) - without)

    def counted(self, *arms: ArrayLike) -> list[Floats]:
        """Each arm's totals, less the units that a rate's or mean's filter drops in every arm."""
        matrices = [np.atleast_2d(np.asfortranarray(arm, np.float64).T).T for arm in arms]
        if self.kind == "pooled":
            return matrices
        matrices = [matrix.reshape(-1, 2) for matrix in matrices]
        selected = np.any([matrix[:, 1] != 0 for matrix in matrices], axis=0)
        return matrices if selected.all() else [matrix[selected] for matrix in matrices]


def column_sums(totals: Floats) -> Floats:
    """Sorted before adding, so that not even the last bit depends on the order of units."""
    return np.array([np.sort(column).sum() for column in totals.T])
