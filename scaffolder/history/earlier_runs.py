"""What earlier runs add to the verdict of a new one."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict

from scaffolder.history.differences import clauses, incomparable, of_grading
from scaffolder.history.entries import (
    AppVersion,
    Entry,
    Optimisation,
    Provenance,
    Run,
    runs_among,
)
from scaffolder.history.shipped import last_shipped, successor
from scaffolder.store.records import Record
from scaffolder.verdict.estimation.figures import possible_change
from scaffolder.verdict.result import Change, Figure, Gain


def dev_gain(
    entries: list[Entry], now: Provenance, arms: Mapping[str, AppVersion]
) -> Record | None:
    """The latest dev figures of a holdout run's candidate, against the same baseline if any are.

    Figures of another metric are never offered.
    """
    baseline, candidate = arms.values()
    found = [
        gain
        for entry in reversed(entries)
        if isinstance(entry, Run | Optimisation)
        and (entry.split, entry.metric_fingerprint) == ("dev", now.metric_fingerprint)
        for gain in _gains(entry, now, baseline, candidate)
    ]
    best = min(found, key=lambda gain: gain.caveat is not None, default=None)
    return {"metric": now.metric, **asdict(best)} if best else None


def _gains(
    entry: Run | Optimisation, now: Provenance, baseline: AppVersion, candidate: AppVersion
) -> Iterator[Gain]:
    if isinstance(entry, Run):
        same_start = entry.baseline.same(baseline)
        source = "run"
        figures = [
            (entry.baseline.score, entry.arms[name].score, decision.change)
            for name, decision in entry.comparisons.items()
            if entry.arms[name].same(candidate)
        ]
    else:
        same_start = entry.tree == baseline.fingerprint
        source = "optimisation"
        is_own = (entry.fingerprint, entry.under_test) == (candidate.fingerprint, candidate.model)
        figures = (
            [(entry.before, entry.after, _change(entry.before, entry.after))] if is_own else []
        )
    caveat = None if same_start else "against another baseline"
    if any(of_grading(entry, now)):
        caveat = "with another judge"
    for before, after, change in figures:
        if before.value is not None and after.value is not None:
            yield Gain(
                source=f"{source} {entry.id}",
                before=before,
                after=after,
                change=change,
                caveat=caveat,
            )


def _change(before: Figure, after: Figure) -> Change:
    least, most = possible_change(before, after)
    return Change(delta=least) if least == most else Change(least=least, most=most)


def notes_from(entries: list[Entry], run: Run) -> Iterator[str]:
    """Notes for a new run. None for recent inputs, since two samples are expected to differ."""
    earlier = runs_among(entries, run.split)
    if run.split == "recent" or not earlier:
        return
    if differences := incomparable(earlier[-1], run):
        yield (
            f"Not comparable with the last {run.split} run, of {earlier[-1].date:%Y-%m-%d}: "
            f"{clauses(differences)}."
        )
    shipped = last_shipped(runs_among(entries))
    if shipped and shipped.run.split == run.split and (name := successor(shipped, run.arms)):
        one_prompt = all(arm.same_prompt(run.arms[name]) for arm in run.arms.values())
        if one_prompt or incomparable(shipped.run, run):
            yield (
                f"This run scores again, as {name}, the version cleared to ship {shipped}. "
                "`python run_eval.py status` says whether it has held."
            )
