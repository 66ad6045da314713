"""The result that was cleared to ship, and whether later scores are worse by more than chance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import hypot
from typing import Literal

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Experiment
from scaffolder.history.categories import metric_alone
from scaffolder.history.entries import AppVersion, Run, ScoredArm
from scaffolder.store.stored_tables import stored_ids, stored_table
from scaffolder.store.table import RunFacts, Table
from scaffolder.verdict.decide import decide
from scaffolder.verdict.estimation.figures import possible, possible_change
from scaffolder.verdict.result import Change, Figure, Verdict
from scaffolder.verdict.stats.estimate import critical_z

Outcome = Literal["worse", "inside_noise", "better", "unknown"]

_OUTCOMES: dict[Verdict, Outcome] = {"worse": "worse", "better": "better", "no_verdict": "unknown"}


@dataclass(frozen=True)
class Scoring:
    """One arm of one run."""

    run: Run
    name: str

    @property
    def arm(self) -> ScoredArm:
        return self.run.arms[self.name]

    def __str__(self) -> str:
        return f"on {self.run.date:%Y-%m-%d}"


def last_shipped(runs: list[Run]) -> Scoring | None:
    """Find the last version that was cleared to ship.

    Passing again does not count as shipping again, since the new score would hide a fall.
    """
    shipped = None
    for run in runs:
        passed = [name for name, each in run.comparisons.items() if each.ship]
        if passed:
            name = "candidate" if "candidate" in passed else passed[0]
            again = shipped and shipped.run.split == run.split and shipped_arm(shipped, run.arms)
            shipped = shipped if name == again else Scoring(run, name)
    return shipped


def shipped_arm(shipped: Scoring, arms: Mapping[str, AppVersion]) -> str | None:
    """Find the arm that stands for the shipped version, if any does.

    Once merged, it is the baseline, whatever has been committed since. Until then it is the arm
    with its prompt. A variant that it was not is only a trial.
    """
    old, new = shipped.run.baseline, shipped.arm
    base = "baseline" if "baseline" in arms else next(iter(arms))
    models = [arms[name].model for name in (base, "candidate") if name in arms]
    if old.model != new.model and models == [old.model, new.model]:
        return "candidate"  # The plan still describes the change of model as one to be made.
    told_by_prompt = not old.same_prompt(new)
    unmerged = (
        arms[base].same_prompt(old)
        if told_by_prompt
        else arms[base].fingerprint == old.fingerprint and not arms[base].same(new)
    )
    if not unmerged:
        return base
    for name in (shipped.name, "candidate"):
        arm = arms.get(name)
        if arm and (arm.same_prompt(new) if told_by_prompt else arm.fingerprint == new.fingerprint):
            return name
    return None


def scorings_since(shipped: Scoring, runs: list[Run]) -> list[Scoring]:
    """List the shipped result, then each later score of that version on the whole split."""
    later = [run for run in runs[runs.index(shipped.run) + 1 :] if run.split == shipped.run.split]
    found = ((run, shipped_arm(shipped, run.arms)) for run in later if not run.stopped_early)
    return [shipped, *(Scoring(run, name) for run, name in found if name)]


@dataclass(frozen=True)
class Shift:
    """The change from one recorded score to another, and the test that judged it."""

    before: Figure
    after: Figure
    change: Change
    outcome: Outcome
    test: Literal["paired", "two_standard_errors", "two_samples"]


def rescored(experiment: Experiment, then: Scoring, now: Scoring, *, same_metric: bool) -> Shift:
    """Compare two scores of one version, case by case if both runs are stored and alike."""
    before, after, rises = then.arm.score, now.arm.score, now.run.rises
    if then.run.stopped_early:  # Its score is of a sample, and so has noise of its own.
        return between_samples(before, after, rises)
    unpaired = _shift(before, after, rises, 2, "two_standard_errors")
    table = _paired(experiment, then, now) if same_metric else None
    if table is None:
        return unpaired
    try:
        found = decide(table, metric_alone(experiment.measure), columns=experiment.columns)
    except ScaffoldError:  # A column has been renamed since.
        return unpaired
    comparison = found.comparisons["after"]
    outcome = _OUTCOMES.get(comparison.verdict, "inside_noise")
    return Shift(before, after, comparison.change, outcome, "paired")


def between_samples(before: Figure, after: Figure, rises: bool, comparisons: int = 1) -> Shift:
    """Compare scores on different cases. The error rate holds over `comparisons`."""
    return _shift(before, after, rises, critical_z(comparisons), "two_samples")


def blend(parts: list[tuple[float, Figure]]) -> Figure:
    """Take the weighted mean of independent figures, each of which has an interval."""
    total = sum(weight for weight, _ in parts)
    shares = [(weight / total, figure) for weight, figure in parts]
    least, most = (sum(w * possible(f)[end] for w, f in shares) for end in (0, 1))
    below, above = (hypot(*(w * _margins(f)[end] for w, f in shares)) for end in (0, 1))
    unknown = sum(figure.unknown for _, figure in parts)
    figure = Figure(value=(least + most) / 2, low=least - below, high=most + above)
    return replace(figure, unknown=unknown, least=least, most=most) if unknown else figure


def _shift(
    before: Figure,
    after: Figure,
    rises: bool,
    z: float,
    test: Literal["two_standard_errors", "two_samples"],
) -> Shift:
    """Compare two figures. Standard errors come from their intervals, so families count."""
    noisy = (before, after) if test == "two_samples" else (after,)
    if before.value is None or after.value is None or any(f.low is None for f in noisy):
        return Shift(before, after, Change(), "unknown", test)
    least, most = possible_change(before, after)
    old = _margins(before) if test == "two_samples" else (0.0, 0.0)
    scale = z / critical_z()
    below, above = (scale * hypot(_margins(after)[end], old[1 - end]) for end in (0, 1))
    change = Change(delta=after.value - before.value, low=least - below, high=most + above)
    if before.unknown or after.unknown:
        change = replace(change, least=least, most=most)
    outcome: Outcome = "inside_noise"
    if most + above < 0 or least - below > 0:
        outcome = "better" if (least > 0) == rises else "worse"
    elif (least + above < 0) if rises else (most - below > 0):  # Unknown rows could hide a drop.
        outcome = "unknown"
    return Shift(before, after, change, outcome, test)


def _margins(figure: Figure) -> tuple[float, float]:
    """Measure how far the interval extends below and above what unknown rows allow."""
    least, most = possible(figure)
    if figure.low is None or figure.high is None:
        return 0.0, 0.0
    return least - figure.low, figure.high - most


def _paired(experiment: Experiment, then: Scoring, now: Scoring) -> Table | None:
    if not {then.run.id, now.run.id} <= set(stored_ids(experiment.folder)):
        return None
    old, new = (stored_table(experiment.folder, each.run.id) for each in (then, now))
    # The recorded scores are corrected by people's labels, and these rows are not.
    corrected = any(label.random for table in (old, new) for label in table.labels)
    cases = [[(c.id, c.key, c.fields, c.control) for c in table.cases] for table in (old, new)]
    if corrected or old.repeats != new.repeats or cases[0] != cases[1]:
        return None
    rows = {"before": old.arms[then.name], "after": new.arms[now.name]}
    arms = {name: replace(each, name=name) for name, each in rows.items()}
    return replace(new, arms=arms, labels=[], slices=(), category=None, run=RunFacts())
