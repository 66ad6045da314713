"""The populations that `calibration.py` draws its evals from. Each has a known truth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import sqrt

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from scaffolder.verdict.stats.estimate import Side, score_extremes
from scaffolder.verdict.stats.intervals import Floats, Quantity

POPULATION = 20_000
CASES = (10, 20, 40, 200, 1000)
FAMILIES = (6, 10, 30, 100)
RARE_CASES = (10, 15, 40, 60, 200, 1000)
RATES = ((0.5, 0.6), (0.7, 0.8), (0.9, 0.97))

Levels = Sequence[float]
"""How well each arm does, the baseline first. A population is totals by (arm, unit, column)."""


def skill(random: Generator, arms: int, rows: int, luck: float = 0.4) -> Floats:
    """Normal scores by (arm, unit, row). Of their variance, `luck` is new in every row.

    Most of the rest is the unit's difficulty, and some is how well the arm suits the unit.
    """
    shared = random.normal(size=(1, POPULATION, 1))
    suited = random.normal(size=(arms, POPULATION, 1))
    noise = random.normal(size=(arms, POPULATION, rows))
    return sqrt(1 - luck) * (sqrt(0.75) * shared + 0.5 * suited) + sqrt(luck) * noise


def best(scores: Floats, levels: Levels) -> NDArray[np.bool_]:
    """Each arm passes its given share of rows."""
    return np.array([a > np.quantile(a, 1 - p) for a, p in zip(scores, levels, strict=True)])


def per_case(values: Floats) -> Floats:
    return np.stack([values, np.ones_like(values)], axis=-1)


def rates(random: Generator, levels: Levels, repeats: int, luck: float = 0.4) -> Floats:
    return per_case(best(skill(random, len(levels), repeats, luck), levels).mean(axis=2))


def always(random: Generator, levels: Levels, repeats: int) -> Floats:
    return per_case(best(skill(random, len(levels), repeats), levels).all(axis=2).astype(float))


def filtered(random: Generator, levels: Levels, repeats: int) -> Floats:
    """The better arm answers fewer rows, and both stay silent more often on hard ones."""
    scores = skill(random, len(levels), repeats)
    answers = [0.85 if level == levels[0] else 0.65 for level in levels]
    selected = best(scores + 2 * skill(random, len(levels), repeats), answers)
    rows = selected.sum(axis=2)
    passed = (best(scores, levels) & selected).sum(axis=2)
    return np.stack([passed / np.maximum(rows, 1), rows > 0], axis=-1)


def families(random: Generator, levels: Levels, luck: float) -> Floats:
    """Families of 1 to 60 cases, a few of them large, whose cases rise and fall together."""
    sizes = np.ceil(random.lognormal(1.6, 0.8, POPULATION)).clip(max=60)
    present = np.broadcast_to(np.arange(60) < sizes[:, None], (len(levels), POPULATION, 60))
    passed = best(skill(random, len(levels), 60, luck), levels) & present
    return np.stack([passed.sum(axis=2), present.sum(axis=2)], axis=-1).astype(float)


def quotes(random: Generator, levels: Levels) -> Floats:
    """(found, quoted): each arm quotes its own number of passages, sometimes none."""
    wanted = random.gamma(3, 1.3, POPULATION)
    present = np.arange(20) < random.poisson(wanted, (len(levels), POPULATION))[..., None]
    found = best(skill(random, len(levels), 20, luck=0.7), levels) & present
    return np.stack([found.sum(axis=2), present.sum(axis=2)], axis=-1).astype(float)


def retrieval(random: Generator, levels: Levels) -> Floats:
    """(hits, false alarms, misses)."""
    hits, wanted = np.moveaxis(quotes(random, levels), -1, 0)
    alarms = random.poisson(3 * (1 - np.array(levels))[:, None], hits.shape)
    return np.stack([hits, alarms, wanted - hits], axis=-1)


def means(random: Generator, levels: Levels, shape: Callable[[Floats], Floats]) -> Floats:
    return per_case(shape(skill(random, len(levels), 1)[..., 0] + np.array(levels)[:, None]))


def rare(random: Generator, levels: Levels, usual: float, noise: float, extreme: float) -> Floats:
    """Values near `usual`, but for each arm's given share of cases, which are at `extreme`."""
    values = usual + noise * skill(random, len(levels), 1)[..., 0].clip(-3, 3)
    struck = random.random(values.shape) < np.array(levels)[:, None]
    return per_case(np.where(struck, extreme, values))


def moved(random: Generator, levels: Levels, change: Callable[[Generator, int], Floats]) -> Floats:
    """Scores near 0.83 in every arm, each moved by its level times a draw of `change`."""
    usual = random.uniform(0.78, 0.88, POPULATION)
    noise = random.normal(0, 0.004, (len(levels), POPULATION))
    shifts = np.array([level * change(random, POPULATION) for level in levels])
    return per_case((usual + noise + shifts).clip(0, 1))


def mostly_unchanged(random: Generator, levels: Levels) -> Floats:
    """Scores from 1 to 10. On seven cases in ten, every arm gives the baseline's output."""
    scores = means(random, levels, lambda x: (1.5 * x + 7).round().clip(1, 10))
    return np.where(random.random((POPULATION, 1)) < 0.7, scores[:1], scores)


def steady_but_for_collapses(random: Generator, levels: Levels) -> Floats:
    """Each arm is a little lower on every case, for being spared its share of the collapses."""
    shares = 0.05 - np.array(levels)
    usual = 0.8 / (1 - shares)[:, None] + random.normal(0, 0.005, (len(levels), POPULATION))
    return per_case(np.where(random.random(usual.shape) < shares[:, None], 0, usual))


@dataclass(frozen=True)
class Design:
    name: str
    quantity: Quantity
    populate: Callable[[Generator, Levels], Floats]
    levels: Sequence[Levels] = RATES
    sizes: Sequence[int] = CASES
    has_targets: bool = True
    """False for a design that measures a known limit. It stays out of the average too."""
    better: Side = 0
    """By default, whichever way the arms differ is harm, which the exact test decides."""


RATE, REPEATED, MEAN = Quantity.rate(), Quantity.rate(repeats=5), Quantity.mean()
SCORE = Quantity.mean(score_extremes(0, 1, high_is_bad=False))
PENALTY = Quantity.mean(score_extremes(0, 100, high_is_bad=True))
SHARE = replace(SCORE, kind="pooled")
F1 = replace(SHARE, formula=lambda hits, alarms, misses: 2 * hits / (2 * hits + alarms + misses))
SHIFT, THREE = [(0.0, 0.3)], [(0.5, 0.55, 0.6), (0.9, 0.93, 0.97)]
STRUCK = [(0.05, 0.05), (0.0, 0.05)]
DESIGNS = (
    Design("Rate", RATE, partial(rates, repeats=1)),
    Design("Rate, 5 repeats", REPEATED, partial(rates, repeats=5)),
    Design("Rate, 5 identical repeats", REPEATED, partial(rates, repeats=5, luck=0)),
    Design("Filtered rate", RATE, partial(filtered, repeats=1)),
    Design("Filtered rate, 5 repeats", REPEATED, partial(filtered, repeats=5)),
    Design("Families, loosely alike", RATE, partial(families, luck=0.85), sizes=FAMILIES),
    Design("Families, much alike", RATE, partial(families, luck=0.4), sizes=FAMILIES),
    Design("Pooled ratio", SHARE, quotes),
    Design("Pooled F1", F1, retrieval, RATES[1:2]),
    Design("Mean, normal", MEAN, partial(means, shape=np.positive), SHIFT),
    Design("Mean, log-normal", MEAN, partial(means, shape=np.exp), SHIFT),
    Design(
        "Mean, 1-5 scale", SCORE, partial(means, shape=lambda x: (x + 4).round().clip(1, 5)), SHIFT
    ),
    Design(
        "Score, 5% collapse to 0",
        SCORE,
        partial(rare, usual=0.85, noise=0.05, extreme=0),
        STRUCK,
        RARE_CASES,
    ),
    Design(
        "Penalty, 5% jump to 100",
        PENALTY,
        partial(rare, usual=20, noise=6, extreme=100),
        STRUCK,
        RARE_CASES,
    ),
    Design(
        "Tokens, 5% double",
        MEAN,
        partial(rare, usual=300, noise=30, extreme=600),
        STRUCK,
        RARE_CASES,
    ),
    Design("Three arms", RATE, partial(rates, repeats=1), THREE),
    Design("Three arms, 5 repeats", REPEATED, partial(rates, repeats=5), THREE),
    Design(
        "Tokens, 5% run away tenfold",
        MEAN,
        partial(rare, usual=300, noise=30, extreme=3000),
        STRUCK,
        RARE_CASES,
        has_targets=False,
    ),
    Design(
        "Score, steadily lower but never collapses",
        SCORE,
        steady_but_for_collapses,
        [(0.0, 0.05)],
        RARE_CASES,
        has_targets=False,
        better=1,
    ),
)
STEADY, LOSS, FEW = [(0.0, -0.003), (0.0, -0.05)], [(0.0, -0.3), (0.0, -0.7)], CASES[:4]
FURTHER_DESIGNS = (
    Design("Steady score", SCORE, partial(moved, change=lambda r, n: np.ones(n)), STEADY, FEW),
    Design(
        "Steady score, heavy tails",
        SCORE,
        partial(moved, change=lambda r, n: 1 + r.standard_t(3, n)),
        STEADY,
        FEW,
    ),
    Design(
        "Steady score, a third lose",
        SCORE,
        partial(moved, change=lambda r, n: 3.0 * (r.random(n) < 1 / 3)),
        STEADY,
        FEW,
    ),
    Design("Score, U-shaped", SCORE, partial(means, shape=lambda x: 1 / (1 + 50**-x)), LOSS, FEW),
    Design("Score, often 0", SCORE, partial(means, shape=lambda x: x.clip(0, 2) / 2), LOSS, FEW),
    Design("Counts", MEAN, partial(means, shape=lambda x: np.exp(0.6 * x + 1).round()), LOSS, FEW),
    Design("Rate, a large loss", RATE, partial(rates, repeats=1), [(0.85, 0.6), (0.4, 0.25)], FEW),
    Design("Rate, 3 repeats", Quantity.rate(3), partial(rates, repeats=3), [(0.8, 0.65)], FEW),
    Design("Four arms", RATE, partial(rates, repeats=1), [(0.8, 0.75, 0.7, 0.55)], FEW),
)
"""These have each setting's targets, and stay out of the average."""

FALL = [(0.85, 0.65)]
fresh = partial(Design, sizes=(12, 25, 60, 150))
once = partial(rates, repeats=1)
FRESH_DESIGNS = (
    fresh("Fresh: rate", RATE, once, [(0.95, 0.85), (0.65, 0.45), (0.3, 0.2)]),
    fresh("Fresh: rate, no luck", RATE, partial(once, luck=0), [(0.8, 0.7)]),
    fresh("Fresh: 2 repeats", Quantity.rate(2), partial(rates, repeats=2), [(0.9, 0.75)]),
    fresh("Fresh: 10 repeats", Quantity.rate(10), partial(rates, repeats=10), [(0.75, 0.65)]),
    fresh("Fresh: filtered rate", RATE, partial(filtered, repeats=1), FALL),
    fresh("Fresh: 1-10 scale, mostly unchanged", SCORE, mostly_unchanged, LOSS[1:]),
    fresh(
        "Fresh: thirds",
        SCORE,
        partial(means, shape=lambda x: (x + 2).round().clip(0, 3) / 3),
        LOSS[:1],
    ),
    fresh("Fresh: seconds", MEAN, partial(means, shape=lambda x: (1 + x / 4) ** 3), SHIFT),
    fresh("Fresh: families", RATE, partial(families, luck=0.6), FALL, sizes=(8, 15, 50)),
    fresh("Fresh: pooled ratio", SHARE, quotes, [(0.8, 0.65)]),
    fresh("Fresh: five arms", RATE, once, [(0.85, 0.8, 0.75, 0.7, 0.6)]),
    fresh("Fresh: rate near the top", RATE, once, [(0.99, 0.88)]),
    fresh(
        "Fresh: 4 repeats, nearly alike",
        Quantity.rate(4),
        partial(rates, repeats=4, luck=0.1),
        FALL,
    ),
    fresh(
        "Fresh: score with a long low tail",
        SCORE,
        partial(means, shape=lambda x: (1 - np.exp(-x) / 12).clip(0, 1)),
        [(0.0, -0.5)],
    ),
    fresh(
        "Fresh: counts, mostly 0",
        MEAN,
        partial(means, shape=lambda x: (2 * x).clip(min=0).astype(int).astype(float)),
        [(0.0, 0.5)],
    ),
    fresh("Fresh: F1", F1, retrieval, [(0.9, 0.8)]),
    fresh(
        "Fresh: families, three arms",
        RATE,
        partial(families, luck=0.7),
        [(0.8, 0.75, 0.65)],
        sizes=(12, 25, 60),
    ),
)
"""Nothing in the method was chosen on these. A change that is tuned on them needs new ones."""


@dataclass(frozen=True)
class QuantileDesign:
    """A population of rows by (arm, unit, row): `shape` of normal scores, NaN for no row."""

    name: str
    shape: Callable[[Floats], Floats] = np.exp
    rows: int = 1
    luck: float = 0.4
    families: bool = False
    """Units hold from 1 to `rows` cases. Otherwise each is one case, with `rows` repeats."""
    suited: float = 1.0
    """How much of each arm's score is its own. Near 0 the arms differ almost by a constant."""
    arms: int = 2

    def populate(self, random: Generator, shift: float) -> Floats:
        scores = skill(random, self.arms, self.rows, self.luck)
        scores = (
            sqrt(1 - self.suited**2) * skill(random, 1, self.rows, self.luck) + self.suited * scores
        )
        values = self.shape(scores + np.linspace(0, shift, self.arms)[:, None, None])
        if self.families:
            sizes = np.ceil(random.lognormal(1.6, 0.8, POPULATION))
            values[:, np.arange(self.rows) >= sizes[:, None]] = np.nan
        return values


QUANTILE_DESIGNS = (
    QuantileDesign("log-normal"),
    QuantileDesign("arms nearly alike", suited=0.05),
    QuantileDesign("counts, arms nearly alike", lambda x: np.exp(x + 1).round(), suited=0.08),
    QuantileDesign("1-5 scale", lambda x: (x + 3).round().clip(1, 5)),
    QuantileDesign("small counts", lambda x: np.exp(x + 1).round()),
    QuantileDesign("two clusters", lambda x: x + 10 * (x > 0.1)),
    QuantileDesign("5% run away tenfold", lambda x: (10 + x) * np.where(x > 1.645, 10, 1)),
    QuantileDesign("5 repeats", rows=5),
    QuantileDesign("5 identical repeats", rows=5, luck=0),
    QuantileDesign("families, loosely alike", rows=60, luck=0.85, families=True),
    QuantileDesign("families, much alike", rows=60, luck=0.1, families=True),
    QuantileDesign("three arms", arms=3),
)
ALWAYS = Design("Always, 5 repeats", REPEATED, partial(always, repeats=5))
QUANTILES = {"Median": (0.5, (8, 12, 20, 40, 200, 1000)), "p95": (0.95, (72, 100, 150, 300, 1000))}


@dataclass(frozen=True)
class PreferenceDesign:
    """A judge that sees the gap between two outputs through noise, once in each order."""

    name: str
    bias: float = 0.3
    """How much it favours the first position, in standard deviations of an output's quality."""
    same: float = 0.0
    """The share of cases on which the arms give one output."""
    rows: int = 1
    luck: float = 0.4
    families: bool = False
    arms: int = 2

    def populate(self, random: Generator, shift: float) -> Floats:
        quality = skill(random, self.arms, self.rows, self.luck)
        gap = quality[1:] + shift - quality[0]
        first, second = gap + 0.5 * random.normal(size=(2, *gap.shape))
        won = (first > -self.bias) & (second > self.bias)
        lost = (first < -self.bias) & (second < self.bias)
        differs = random.random((POPULATION, 1)) >= self.same
        scores = 0.5 + np.concatenate([np.zeros_like(gap[:1]), differs * (won * 0.5 - lost * 0.5)])
        if not self.families:
            return per_case(scores.mean(axis=2))
        sizes = np.ceil(random.lognormal(1.6, 0.8, POPULATION))
        present = np.broadcast_to(np.arange(self.rows) < sizes[:, None], scores.shape)
        return np.stack([(scores * present).sum(axis=2), present.sum(axis=2)], axis=-1)


PREFERENCE = Quantity("rate", preference=True)
PREFERENCE_DESIGNS = (
    PreferenceDesign("Preference, fair judge", bias=0),
    PreferenceDesign("Preference, judge favours the first", bias=1.5),
    PreferenceDesign("Preference, 80% equal outputs", same=0.8),
    PreferenceDesign("Preference, 5 repeats", rows=5),
    PreferenceDesign("Preference, 5 identical repeats", rows=5, luck=0),
    PreferenceDesign("Preference, families", rows=60, families=True),
    PreferenceDesign("Preference, three arms", arms=3),
)
