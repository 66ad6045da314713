"""Quantiles of a Dirichlet-weighted mean, by saddlepoint approximation instead of random draws."""

from collections.abc import Callable
from math import exp, log, sqrt

import numpy as np

from scaffolder.stats.quantity import Floats

PSEUDO_WEIGHT = 0.5
_MOST_GROUPS = 2000


def margins(
    pulls: Floats, reach: tuple[float, float], z: float, weight: float = 1.0
) -> tuple[float, float]:
    """How far the interval extends below and above the value.

    Each unit weighs `weight`, and one pseudo-unit sits `reach` away on either side.
    """
    values, counts = _grouped(pulls)
    values = np.append(values, [-reach[0], reach[1]])
    weights = np.append(counts * weight, [PSEUDO_WEIGHT, PSEUDO_WEIGHT])
    below, above = upper_quantile(-values, weights, z), upper_quantile(values, weights, z)
    return max(below, 0.0), max(above, 0.0)


def upper_quantile(values: Floats, weights: Floats, z: float) -> float:
    """The quantile, `z` normal deviates up, of the mean of `values` under Dirichlet(`weights`)."""
    total = float(weights.sum())
    centre = float(weights @ values) / total
    top = float(values.max()) - centre
    if top <= 1e-12 * float(np.abs(values).max()):
        return centre
    scaled = (values - centre) / top

    def tilted(log_odds: float) -> tuple[float, float]:
        """A mean above the centre, and Barndorff-Nielsen's r* for the chance of passing it."""
        odds = exp(log_odds)
        shares = 1 / (1 + odds * (1 - scaled))
        shares *= total / float(weights @ shares)
        r = sqrt(max(-2 * float(weights @ np.log(shares)), 1e-18))
        u = sqrt(max(float(weights @ (shares - 1) ** 2), 1e-18))
        return float(weights @ (shares * scaled)) / total, r + log(u / r) / r

    normal_guess = log(z / sqrt(float(weights @ scaled**2)))
    root = _solve(lambda log_odds: tilted(log_odds)[1] - z, normal_guess)
    return centre + top * tilted(root)[0]


def _solve(rising: Callable[[float], float], start: float) -> float:
    """The root of a smooth rising function, by secant steps of bounded length."""
    x, error, slope = start, rising(start), 2.0
    for _ in range(60):
        if abs(error) < 1e-9:
            break
        step = min(max(-error / slope, -1.0), 1.0)
        previous, error = error, rising(x + step)
        x, slope = x + step, max((error - previous) / step, 0.05)
    return x


def _grouped(pulls: Floats) -> tuple[Floats, Floats]:
    """Distinct values and their counts. Many are first rounded, far more finely than matters."""
    values, counts = np.unique(pulls, return_counts=True)
    if len(values) > _MOST_GROUPS:
        cells = np.round(100 * np.arcsinh(values / values.std()))
        starts = np.flatnonzero(np.diff(cells, prepend=-np.inf))
        sums, counts = np.add.reduceat(values * counts, starts), np.add.reduceat(counts, starts)
        values = sums / counts
    return values, counts.astype(np.float64)
