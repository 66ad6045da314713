"""Per-unit totals in the shape that `scaffolder.verdict.stats` takes."""

import numpy as np


def cases(values):
    """One selected case for each value."""
    return np.column_stack([values, np.ones(len(values))]).astype(float)


def passing(passed, of):
    return cases([1] * passed + [0] * (of - passed))


def flips(wins, losses, of):
    """(baseline, candidate) that both pass every other case."""
    ties = [1] * (of - wins - losses)
    return cases([0] * wins + [1] * losses + ties), cases([1] * wins + [0] * losses + ties)
