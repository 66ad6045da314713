"""Do the verdict's 95% intervals hold the truth 95% of the time, and is harm found?

Each setting builds a large population of cases, so that the truth is known, and draws many small
evals from it. Prints Markdown tables of coverage, beside the plain percentile bootstrap's, and of
power, beside the paired t interval's. Exits with 1 if a target is missed.

    python benchmarks/calibration.py [--runs N] [--seed N] [--every-setting] [--only WORD ...]
"""

import argparse
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, product
from math import sqrt

import numpy as np
from numpy.random import Generator
from populations import (
    ALWAYS,
    CASES,
    DESIGNS,
    FAMILIES,
    FRESH_DESIGNS,
    FURTHER_DESIGNS,
    PREFERENCE,
    PREFERENCE_DESIGNS,
    QUANTILE_DESIGNS,
    QUANTILES,
    Design,
    PreferenceDesign,
    QuantileDesign,
)

from scaffolder.verdict.stats.estimate import ALPHA, Difference, Side, critical_z
from scaffolder.verdict.stats.intervals import Floats, Quantity, interval, paired_interval
from scaffolder.verdict.stats.quantiles import Distribution, quantile_difference, quantile_interval

BOOTSTRAP_DRAWS = 1000
LEAST_HELD = 0.92
"""An interval that holds the truth this often counts as calibrated, be it ours or Student's."""
LEAST_POWER = 0.9
"""Of the harm that a calibrated t interval finds."""
ALLOWANCE = 3
"""Standard errors of the simulation, by which one setting may miss power or false harm."""
SECOND_LOOK = 5
"""Of hundreds of settings some miss by luck, so those get this many times as many new runs."""


def generator(name: str, seed: int) -> Generator:
    """Each design has its own draws, so `--only` gives the rows of the whole run."""
    return np.random.default_rng(zlib.crc32(name.encode(), seed))


def distributions(sample: Floats, share: float) -> list[Distribution]:
    owners, rows = np.nonzero(~np.isnan(sample[0]))
    weights, size = np.ones(len(owners)), sample.shape[1]
    return [Distribution.of(arm[owners, rows], weights, owners, size, share) for arm in sample]


def simulate_quantile(
    name: str, design: QuantileDesign, runs: int, seed: int = 0
) -> Iterator["Outcome"]:
    """One outcome for each size at which a tenth of the runs or more get an interval."""
    (share, sizes), title = QUANTILES[name], f"{name}, {design.name}"
    random = generator(title, seed)
    unequal, alike = design.populate(random, 0.3), design.populate(random, 0.0)
    equal = np.concatenate([np.roll(alike, i, axis=0) for i in range(design.arms)], axis=1)
    truth = np.array([each.value for each in distributions(unequal, share)])
    compare = partial(quantile_difference, comparisons=design.arms - 1, better=-1)

    def play(size: int, runs: int) -> Outcome | None:
        results = []
        for _ in range(runs):
            sample, null = (
                distributions(p[:, random.integers(p.shape[1], size=size)], share)
                for p in (unequal, equal)
            )
            value = quantile_interval(sample[-1])
            changes = [compare(sample[0], arm) for arm in sample[1:]]
            results.append(
                [
                    held([(value.low, value.high)], truth[-1:]),
                    held([(each.low, each.high) for each in changes], truth[1:] - truth[0]),
                    *false_calls([compare(null[0], arm) for arm in null[1:]], better=-1),
                ]
            )
        if np.isnan(results).mean(axis=0).max() > 0.9:
            return None
        figures = np.nanmean(results, axis=0)[:, None]
        return Outcome(title, f"{size} units", runs, *figures, None, partial(play, size))

    yield from filter(None, (play(size, runs) for size in sizes))


def simulate_preference(design: PreferenceDesign, runs: int, seed: int = 0) -> Iterator["Outcome"]:
    """One outcome for each size."""
    random = generator(design.name, seed)
    unequal, alike = design.populate(random, 0.5), design.populate(random, 0.0)
    # Every unit also appears with its wins and losses swapped, so that the arms are exactly equal.
    swapped = np.stack([alike[..., 1] - alike[..., 0], alike[..., 1]], axis=-1)
    equal = np.concatenate([alike, swapped], axis=1)
    quantity = replace(PREFERENCE, better=-1)  # So that the arm's wins stand for harm.

    def play(size: int, runs: int) -> Outcome:
        shares, power = study(unequal, equal, quantity, size, runs, random)
        again = partial(play, size)
        return Outcome(design.name, f"{size} units", runs, *shares[:, :1], power, again)

    yield from (play(size, runs) for size in (FAMILIES if design.families else CASES))


@dataclass(frozen=True)
class Outcome:
    """Shares of runs, each as (ours, the percentile bootstrap's). A quantile has only ours."""

    design: str
    setting: str
    runs: int
    value_held: Floats
    difference_held: Floats
    false_winners: Floats
    false_harm: Floats
    power: "Power | None"
    again: Callable[[int], "Outcome | None"]
    """Plays the same setting on this many new draws."""


@dataclass(frozen=True)
class Power:
    """How often the last arm, which is truly worse, was found to be so."""

    ours: float
    by_t: float
    t_held: float
    """How often the paired t interval held the true difference."""
    error: float
    """The standard error of `ours` minus its target. Both come from the same runs."""

    @classmethod
    def of(cls, runs: Sequence[Sequence[bool]]) -> "Power":
        ours, by_t, t_held = np.array(runs).T
        error = (ours - LEAST_POWER * by_t).std() / sqrt(len(runs))
        return cls(ours.mean(), by_t.mean(), t_held.mean(), error)

    @property
    def has_target(self) -> bool:
        return self.t_held >= LEAST_HELD

    @property
    def falls_short(self) -> bool:
        return self.has_target and self.ours + ALLOWANCE * self.error < LEAST_POWER * self.by_t


def simulate(design: Design, runs: int, seed: int = 0) -> Iterator[Outcome]:
    """One outcome for each of the design's levels and sizes."""
    random = generator(design.name, seed)
    for levels in design.levels:
        yield from simulate_levels(design, levels, runs, random)


def simulate_levels(
    design: Design, levels: Sequence[float], runs: int, random: Generator
) -> Iterator[Outcome]:
    unequal = design.populate(random, levels)
    alike = design.populate(random, [levels[0]] * len(levels))
    # Every arm takes every arm's place in turn, so that their true values are exactly equal.
    equal = np.concatenate([np.roll(alike, i, axis=0) for i in range(len(levels))], axis=1)
    truth = design.quantity.at(unequal.sum(axis=1))
    better = design.better or (1 if truth[-1] < truth[0] else -1)
    quantity = replace(design.quantity, better=better)
    is_harm = levels[0] != levels[-1] and not design.better

    def play(size: int, runs: int) -> Outcome:
        shares, power = study(unequal, equal, quantity, size, runs, random)
        setting, again = f"{' / '.join(map(str, levels))}, {size} units", partial(play, size)
        return Outcome(design.name, setting, runs, *shares, power if is_harm else None, again)

    yield from (play(size, runs) for size in design.sizes)


def study(
    unequal: Floats, equal: Floats, quantity: Quantity, size: int, runs: int, random: Generator
) -> tuple[Floats, Power]:
    """Draw evals of one size from both populations. The shares are those of `Outcome`."""
    truth, results, found = quantity.at(unequal.sum(axis=1)), [], []
    weights = random.multinomial(size, [1 / size] * size, BOOTSTRAP_DRAWS).astype(float)
    for _ in range(runs):
        sample, null = (p[:, random.integers(p.shape[1], size=size)] for p in (unequal, equal))
        ours, is_worse = our_run(sample, null, truth, quantity)
        results.append([ours, bootstrap_run(sample, null, truth, quantity, weights)])
        found.append([is_worse, *t_run(sample, truth, quantity)])
    return np.nanmean(results, axis=0).T, Power.of(found)


def without_bootstrap(outcome: Outcome) -> Outcome:
    ours = shares([outcome])[0, :, :1]
    return Outcome(
        outcome.design, outcome.setting, outcome.runs, *ours, outcome.power, outcome.again
    )


def our_run(
    sample: Floats, null: Floats, truth: Floats, quantity: Quantity
) -> tuple[list[float], bool]:
    """One run's part in each share of `Outcome`, and whether the last arm's harm was found."""
    compare = partial(paired_interval, quantity=quantity, comparisons=len(sample) - 1)
    value = interval(sample[-1], quantity)
    differences = [compare(sample[0], arm) for arm in sample[1:]]
    return [
        held([(value.low, value.high)], truth[-1:]),
        held([(each.low, each.high) for each in differences], truth[1:] - truth[0]),
        *false_calls([compare(null[0], arm) for arm in null[1:]], quantity.better),
    ], differences[-1].direction == -quantity.better


def false_calls(differences: Sequence[Difference], better: Side) -> list[bool]:
    """Whether any of some equal arms was called better or worse, and whether any worse."""
    directions = [each.direction for each in differences]
    return [any(directions), -better in directions]


def t_run(sample: Floats, truth: Floats, quantity: Quantity) -> list[bool]:
    """Whether the paired t interval found the last arm's harm, and held every difference.

    For a ratio, it is Tukey's: the t interval of the jackknife's values.
    """
    size, values = sample.shape[1], quantity.at(sample.sum(axis=1))
    influences = np.array([quantity.influences(arm) for arm in sample])
    errors = (influences[1:] - influences[0]).std(axis=1, ddof=1) / sqrt(size)
    margins, changes = critical_t(len(sample) - 1, size - 1) * errors, values[1:] - values[0]
    is_held = np.abs(changes - (truth[1:] - truth[0])) <= margins
    return [-quantity.better * changes[-1] > margins[-1], is_held.all()]


def critical_t(comparisons: int, freedom: int) -> float:
    """Student's quantile by its series, which is within 0.5% from five degrees of freedom on."""
    z = critical_z(comparisons)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def bootstrap_run(
    sample: Floats, null: Floats, truth: Floats, quantity: Quantity, weights: Floats
) -> list[float]:
    """The same for the percentile bootstrap, with the same allowance for several arms."""
    draws, null_draws = (np.array([quantity.at(weights @ a) for a in s]) for s in (sample, null))
    alpha = ALPHA / (len(sample) - 1)
    null_ends = percentiles(null_draws[1:] - null_draws[0], alpha)
    return [
        held(percentiles(draws[-1:], ALPHA), truth[-1:]),
        held(percentiles(draws[1:] - draws[0], alpha), truth[1:] - truth[0]),
        held(null_ends, np.zeros(len(null_ends))) == 0,
        any(None not in ends and max(quantity.better * np.array(ends)) < 0 for ends in null_ends),
    ]


Ends = tuple[float | None, float | None]


def percentiles(draws: Floats, alpha: float) -> list[Ends]:
    defined = [np.sort(row[~np.isnan(row)]) for row in draws]
    cuts = [int(len(row) * alpha / 2) for row in defined]
    return [
        (r[c], r[-1 - c]) if len(r) else (None, None) for r, c in zip(defined, cuts, strict=True)
    ]


def held(intervals: Sequence[Ends], truths: Floats) -> float:
    """NaN where an interval was refused: that counts neither for nor against."""
    inside = [
        np.nan if low is None or high is None else low <= truth <= high
        for (low, high), truth in zip(intervals, truths, strict=True)
    ]
    return float(np.prod(inside))


def missed_targets(outcomes: Sequence[Outcome]) -> Iterator[str]:
    for each in outcomes:
        if (coverage := min(each.value_held[0], each.difference_held[0])) < LEAST_HELD:
            yield f"{each.design} ({each.setting}): coverage of {coverage:.1%} is under 92%"
        if each.false_winners[0] > 0.07:
            yield f"{each.design} ({each.setting}): {each.false_winners[0]:.1%} false winners"
        nominal = ALPHA / 2
        if each.false_harm[0] > nominal + ALLOWANCE * sqrt(nominal * (1 - nominal) / each.runs):
            yield f"{each.design} ({each.setting}): {each.false_harm[0]:.1%} false harm"
        if (power := each.power) and power.falls_short:
            found = f"harm found in {power.ours:.1%}, and by t in {power.by_t:.1%}"
            yield f"{each.design} ({each.setting}): {found}"


def missed_averages(outcomes: Sequence[Outcome]) -> Iterator[str]:
    value, difference, false_winners, false_harm = shares(outcomes)[:, :, 0].mean(axis=0)
    for name, coverage in ("a value", value), ("a difference", difference):
        if not 0.94 <= coverage <= 0.97:
            yield f"average coverage of {name} is {coverage:.1%}, outside 94-97%"
    if false_winners > 0.05:
        yield f"false winners average {false_winners:.1%}, over 5%"
    if false_harm > ALPHA / 2:
        yield f"false harm averages {false_harm:.1%}, over 2.5%"


def shares(outcomes: Sequence[Outcome]) -> Floats:
    return np.array(
        [[o.value_held, o.difference_held, o.false_winners, o.false_harm] for o in outcomes]
    )


def table_row(name: str, outcomes: Sequence[Outcome]) -> str:
    percent = 100 * shares(outcomes)
    cells = [name, str(len(outcomes))]
    for method, figure in product(range(percent.shape[2]), range(4)):
        column = percent[:, figure, method]
        worst = column.max() if figure >= 2 else column.min()
        cells.append(f"{column.mean():.1f}" + (f" ({worst:.1f})" if len(column) > 1 else ""))
    return f"| {' | '.join(cells)} |"


def print_rows(outcomes: Sequence[Outcome], every_setting: bool) -> None:
    for name, group in groupby(
        outcomes, lambda o: f"{o.design} ({o.setting})" if every_setting else o.design
    ):
        print(table_row(name, list(group)))


def print_power(outcomes: Sequence[Outcome], every_setting: bool) -> None:
    """Print the settings on which the t interval is calibrated by design, and then all of them."""
    held = [each for each in outcomes if each.power and each.power.has_target]
    groups: dict[str, list[Power]] = {}
    for each in held:
        name = f"{each.design} ({each.setting})" if every_setting else each.design
        for key in name, "**All**":
            groups.setdefault(key, []).append(each.power)
    print("\n| Number | Settings | Harm found | By the t interval | Lowest ratio |")
    print("|---" + "|--:" * 4 + "|")
    for name in sorted(groups, key=lambda name: name == "**All**"):
        ours, by_t = np.array([[each.ours, each.by_t] for each in groups[name]]).T
        cells = 100 * ours.mean(), 100 * by_t.mean(), 100 * (ours / by_t.clip(min=1e-9)).min()
        print(f"| {name} | {len(ours)} | {' | '.join(f'{cell:.1f}' for cell in cells)} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000, help="simulated evals per setting")
    parser.add_argument("--seed", type=int, default=0, help="for other populations and draws")
    parser.add_argument("--every-setting", action="store_true", help="one row for each")
    parser.add_argument("--only", nargs="+", default=[""], help="the rows that start with these")
    options = parser.parse_args()
    draws = options.runs, options.seed
    chosen = [each for each in DESIGNS if each.name.startswith(tuple(options.only))]
    outcomes, limits = (
        [each for d in chosen if d.has_targets == wanted for each in simulate(d, *draws)]
        for wanted in (True, False)
    )
    print(
        "| Number | Settings | Value held | Difference held | False winners | False harm "
        "| Bootstrap: value | difference | false winners | false harm |"
    )
    print("|---" + "|--:" * 9 + "|")
    print_rows(outcomes, options.every_setting)
    is_whole = len(chosen) == len(DESIGNS)
    if is_whole:
        print(table_row("**All**", outcomes))
    further = [
        each
        for design in FURTHER_DESIGNS + FRESH_DESIGNS
        if design.name.startswith(tuple(options.only))
        for each in simulate(design, *draws)
    ]
    print_rows(further + limits, options.every_setting)
    others = [
        each
        for name, design in product(QUANTILES, QUANTILE_DESIGNS)
        if f"{name}, {design.name}".startswith(tuple(options.only))
        for each in simulate_quantile(name, design, *draws)
    ]
    if ALWAYS.name.startswith(tuple(options.only)):
        others += map(without_bootstrap, simulate(ALWAYS, *draws))
    for each in PREFERENCE_DESIGNS:
        if each.name.startswith(tuple(options.only)):
            others += simulate_preference(each, *draws)
    print("\n| Number | Settings | Value held | Difference held | False winners | False harm |")
    print("|---" + "|--:" * 5 + "|")
    print_rows(others, options.every_setting)
    print_power(outcomes + further + limits + others, options.every_setting)
    doubtful = [each for each in outcomes + further + others if any(missed_targets([each]))]
    more = SECOND_LOOK * options.runs
    print(f"\n{len(doubtful)} settings missed a target. Each is judged on {more:,} new runs.")
    missed = [
        *missed_targets([each.again(more) or each for each in doubtful]),
        *(missed_averages(outcomes) if is_whole else ()),
    ]
    for message in missed:
        print(f"missed: {message}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
