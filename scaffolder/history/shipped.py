"""The result that shipped, and the later runs that scored the same version again."""

from collections.abc import Mapping
from dataclasses import dataclass

from scaffolder.history.entries import AppVersion, Run, ScoredArm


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
    """A version that passes again has not shipped again: its new score would hide a fall."""
    shipped = None
    for run in runs:
        passed = [name for name, each in run.comparisons.items() if each.ship]
        if passed:
            name = "candidate" if "candidate" in passed else passed[0]
            again = shipped and shipped.run.split == run.split and successor(shipped, run.arms)
            shipped = shipped if name == again else Scoring(run, name)
    return shipped


def successor(shipped: Scoring, arms: Mapping[str, AppVersion]) -> str | None:
    """Which of these arms stands for the shipped version, if any does.

    Once merged, it is the baseline, whatever has been committed since. Until then it is the arm
    with its prompt. A variant that it was not is only a trial.
    """
    old, new = shipped.run.baseline, shipped.arm
    base = "baseline" if "baseline" in arms else next(iter(arms))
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
    """The shipped result, then each later score of that version on the same split."""
    later = [run for run in runs[runs.index(shipped.run) + 1 :] if run.split == shipped.run.split]
    found = ((run, successor(shipped, run.arms)) for run in later)
    return [shipped, *(Scoring(run, name) for run, name in found if name)]
