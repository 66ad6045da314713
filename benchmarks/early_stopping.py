"""How many calls `--stop-early` saves, and how often it changes the decision.

    python benchmarks/early_stopping.py [--runs N] [--only TEXT ...]

Each run draws a table from a population whose truth is known, and goes through it with the
product's own looks and test. It exits with 1 if a target is missed.
"""

import argparse
import os
import sys
import time
from dataclasses import dataclass, replace

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from scaffolder.cases.case import Case
from scaffolder.measures import Measure, Number
from scaffolder.store.row import Row, RowError
from scaffolder.store.table import ArmRows, Table
from scaffolder.verdict.decision_rule import DecisionRule
from scaffolder.verdict.estimation.evidence import EvidenceReader
from scaffolder.verdict.result import Change
from scaffolder.verdict.stopping import is_settled, looks

LEAST_AGREEMENT, LEAST_HELD = 0.99, 0.92
MEASURE = Measure(
    metric=Number("right", "correct", where=lambda control: not control),
    guardrail=Number("false alarms", "alarm", where="control", at_most=0.05),
    act_at=0.7,
    min_effect=0.05,
)
CELLS = {(a, b): {"correct": a, "alarm": b} for a in (False, True) for b in (False, True)}
CRASH = {"errors": (RowError("app", "ValueError"),), "cells": {"correct": None, "alarm": None}}


@dataclass(frozen=True)
class Setting:
    """A fifth of the cases are controls, and the arms differ on a fifth of the others."""

    name: str
    cases: int
    gain: float
    most_calls: float = 1.0
    alarms: float = 0.01
    family: int = 1
    """Cases in a family. Half of them repeat the result of its first."""
    repeats: int = 1
    crashes: float = 0.0
    runs: int = 100


SETTINGS = [
    Setting("10 points better", 1000, 0.1, most_calls=0.55, runs=300),
    Setting("10 points worse", 1000, -0.1, most_calls=0.55, runs=300),
    Setting("10 points better", 5000, 0.1, most_calls=0.2),
    Setting("10 points worse", 5000, -0.1, most_calls=0.2),
    Setting("a guardrail plainly broken", 1000, 0.1, most_calls=0.15, alarms=0.25, runs=300),
    Setting("no difference", 1000, 0.0),
    Setting("5 points better", 1000, 0.05, runs=600),
    Setting("10 points better", 250, 0.1),
    Setting("10 points worse, families of 5, 2 repeats", 1000, -0.1, family=5, repeats=2),
    Setting("10 points worse, 2% crash", 1000, -0.1, crashes=0.02),
]


def draw_table(setting: Setting, random: np.random.Generator) -> Table:
    """Draw a full run, with its cases in random order. The baseline is right on 70%."""
    size, family, repeats = setting.cases, setting.family, setting.repeats
    lost, won = (0.2 - setting.gain) / 2, (0.2 + setting.gain) / 2
    kinds = random.choice(4, (size, repeats), p=[0.3 - won, lost, won, 0.7 - lost])
    kinds = np.where(random.random((size, 1)) < 0.5, kinds[::family].repeat(family, axis=0), kinds)
    controls = random.permutation(np.arange(size // family) % 5 == 0).repeat(family).tolist()
    cases = [
        Case(id=str(n), key=str(n), inputs={}, fields={}, unit=str(n // family), control=control)
        for n, control in enumerate(controls)
    ]
    arms = {}
    for arm, right, alarms, crashes in [
        ("baseline", kinds.ravel() % 2 == 1, 0.01, 0.0),
        ("candidate", kinds.ravel() >= 2, setting.alarms, setting.crashes),
    ]:
        results = zip(right.tolist(), (random.random(len(right)) < alarms).tolist(), strict=True)
        rows = [
            Row(cases[n // repeats], arm, n % repeats, cells=CELLS[result])
            for n, result in enumerate(results)
        ]
        for n in np.flatnonzero(random.random(len(rows)) < crashes):
            rows[n] = rows[n]._replace(**CRASH)
        arms[arm] = ArmRows(name=arm, rows=rows)
    return Table(cases=cases, arms=arms, repeats=repeats)


def stopped(table: Table) -> Table:
    """Return the part of a table that a run would have when it stops."""
    for size in looks(table.cases):
        rows = slice(size * table.repeats)
        arms = {name: replace(arm, rows=arm.rows[rows]) for name, arm in table.arms.items()}
        part = replace(table, cases=table.cases[:size], arms=arms)
        if is_settled(part, table.cases[size:], MEASURE):
            return part
    return table


def decision(table: Table) -> tuple[tuple[str, bool], Change]:
    """Return the verdict and whether it ships, with the metric's change."""
    evidence = EvidenceReader(table, MEASURE, ()).evidence(np.arange(len(table.cases)))
    ruling = DecisionRule(MEASURE, evidence, "candidate", ()).apply()
    return (ruling.verdict, not ruling.objections), evidence[0].contrasts["candidate"].change


def study(setting: Setting, runs: int) -> bool:
    """Print one setting's row, and say whether it meets the targets."""
    random, results = np.random.default_rng(SETTINGS.index(setting)), []
    for _ in range(runs):
        table, started = draw_table(setting, random), time.process_time()
        part = stopped(table)
        seconds, (found, change) = time.process_time() - started, decision(part)
        agrees = part is table or found == decision(table)[0]
        holds = change.low <= setting.gain <= change.high
        results.append((len(part.cases) / setting.cases, agrees, holds, seconds))
    calls, agreed, held, seconds = np.mean(results, axis=0)
    print(
        f"| {setting.cases:,} cases, {setting.name} | {runs} | {calls:.0%} | {agreed:.1%} "
        f"| {held:.1%} | {seconds:.2f} s |",
        flush=True,
    )
    return calls <= setting.most_calls and agreed >= LEAST_AGREEMENT and held >= LEAST_HELD


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, help="for each setting, in place of its own")
    parser.add_argument("--only", nargs="+", default=[""], help="part of a setting's name")
    arguments = parser.parse_args()
    print("| Setting | Runs | Calls | Same decision | Interval held | CPU for all looks |")
    print("|---|--:|--:|--:|--:|--:|")
    chosen = [each for each in SETTINGS if any(text in each.name for text in arguments.only)]
    met = [study(setting, arguments.runs or setting.runs) for setting in chosen]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
