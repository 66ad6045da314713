"""A sample of recent inputs against the holdout, for one version of the app."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from scaffolder.history.categories import named
from scaffolder.history.comparable import grading_changes, model_changes
from scaffolder.history.entries import Run
from scaffolder.history.shipped import (
    Scoring,
    Shift,
    between_samples,
    blend,
    last_shipped,
    shipped_arm,
)
from scaffolder.measures import TIE
from scaffolder.phrases import counted, excerpt
from scaffolder.verdict.amounts import change_text, figure_counts, figure_value
from scaffolder.verdict.result import Figure

_MOST_LINES = 8
_OUTCOMES = {
    "worse": "worse beyond noise",
    "inside_noise": "inside noise",
    "better": "better beyond noise",
    "unknown": "too few cases or too many errors to tell",
}


@dataclass(frozen=True, kw_only=True)
class Drift:
    run: str
    arm: str
    holdout_run: str | None = None
    drifted: bool | None = None
    """Whether the sample scores worse beyond noise. None if that cannot be told."""
    overall: Shift | None = None
    categories: dict[str, Shift] = field(default_factory=dict)
    new_categories: dict[str, int]
    lines: list[str] = field(default_factory=list)


def find_drift(sample: Run, runs: list[Run], new: Mapping[str, int] | None = None) -> Drift:
    """Compare a scored sample with the holdout.

    `new` names its new categories, some of which its record holds only as hashes.
    """
    recent = _deployed(sample, runs)
    drift = Drift(run=sample.id, arm=recent.name, new_categories=dict(new or sample.new_categories))
    holdout = _on_holdout(recent, runs)
    if recent.arm.score.low == recent.arm.score.high == TIE:
        lines = ["Drift is not measured: the metric compares the baseline with itself."]
    elif holdout is None:
        lines = [_no_reference(recent)]
    else:
        drift = _measured(drift, holdout, recent)
        lines = [_finding(drift, recent), *_details(drift, holdout, recent)]
    return replace(drift, lines=[*lines, *_advice(drift)])


def drift_on_record(runs: list[Run], sample: str | None) -> Drift | None:
    """Find the drift of the latest sample, or of the one with this dataset fingerprint."""
    scored = [r for r in runs if r.split == "recent" and sample in (None, r.dataset_fingerprint)]
    if not scored:
        return None
    drift, shipped = find_drift(scored[-1], runs), last_shipped(runs)
    if shipped and runs.index(shipped.run) > runs.index(scored[-1]):
        stale = f"This sample was scored before the result that shipped {shipped}."
        return replace(drift, lines=[*drift.lines, stale])
    return drift


def _deployed(sample: Run, runs: list[Run]) -> Scoring:
    shipped = last_shipped(runs)
    baseline = next(name for name, arm in sample.arms.items() if arm is sample.baseline)
    return Scoring(sample, (shipped and shipped_arm(shipped, sample.arms)) or baseline)


def _on_holdout(recent: Scoring, runs: list[Run]) -> Scoring | None:
    """Find the latest holdout score of the same files, or failing that of the same prompt."""
    fitting = [
        Scoring(run, name)
        for run in reversed(runs)
        if run.split == "holdout" and not any(grading_changes(run, recent.run))
        for name, arm in run.arms.items()
        if arm.same_prompt(recent.arm) and arm.same_settings(recent.arm)
    ]
    return min(fitting, key=lambda each: not each.arm.same(recent.arm), default=None)


def _measured(drift: Drift, holdout: Scoring, recent: Scoring) -> Drift:
    then, now, rises = holdout.arm.categories, recent.arm.categories, recent.run.rises
    shared = [name for name in now if name in then and None not in (then[name].low, now[name].low)]
    categories = {n: between_samples(then[n], now[n], rises, len(shared)) for n in shared}
    overall = None
    if not recent.run.diagnostic:
        overall = between_samples(holdout.arm.score, recent.arm.score, rises)
    elif weights := {n: weight for n in shared if (weight := now[n].denominator)}:
        before, after = (blend([(w, side[n]) for n, w in weights.items()]) for side in (then, now))
        overall = between_samples(before, after, rises)
    # A set that mirrors production is judged as a whole, so that there is one test.
    deciding = [overall, *(categories.values() if recent.run.diagnostic else ())]
    outcomes = {shift.outcome for shift in deciding if shift}
    can_tell = "worse" in outcomes or (overall.outcome != "unknown" if overall else bool(outcomes))
    return replace(
        drift,
        holdout_run=holdout.run.id,
        drifted=("worse" in outcomes) if can_tell else None,
        overall=overall,
        categories=categories,
    )


def _no_reference(recent: Scoring) -> str:
    if "holdout" not in recent.run.sizes:
        return "Drift is not measured: the plan has no holdout to compare this sample with."
    choice = "" if recent.name in ("baseline", "candidate") else f" --arm {recent.name}"
    return (
        f"Drift is not measured: {recent.name} has no holdout score with this prompt, model, judge "
        f"and metric. When the candidate is final, run `scaffold run PLAN --split holdout{choice} "
        '--reason "to measure drift"`, then `scaffold status`.'
    )


def _finding(drift: Drift, recent: Scoring) -> str:
    run, cases = recent.run, counted(recent.run.cases, "recent case")
    opening = {True: "Drift", False: "No drift shown", None: "Drift cannot be told"}[drift.drifted]
    subject = f"{opening}: `{run.metric}` of {recent.name}"
    if not run.diagnostic and drift.overall:
        return f"{subject}, on {cases} {recent}, is {_against(drift.overall, run.percent)}."
    if not drift.categories:
        return (
            f"{opening}: the holdout is a diagnostic set, which compares only category by "
            "category, and it shares none with this sample. Label the sample's categories."
        )
    text = f"{subject}, on {cases} {recent}, category by category, as the set is diagnostic."
    if drift.overall:
        shared = "On those that they share, in the sample's mix"
        text += f" {shared}, it is {_against(drift.overall, run.percent)}."
    return text


def _details(drift: Drift, holdout: Scoring, recent: Scoring) -> Iterator[str]:
    run, sign = recent.run, 1 if recent.run.rises else -1
    shown = [(n, s) for n, s in drift.categories.items() if run.diagnostic or s.outcome == "worse"]
    shown.sort(key=lambda item: (item[1].outcome != "worse", sign * (item[1].change.delta or 0)))
    for name, shift in shown[:_MOST_LINES]:
        yield f"  `{excerpt(name, 40)}`: {_against(shift, run.percent)}"
    if len(shown) > _MOST_LINES:
        yield f"  and {len(shown) - _MOST_LINES:,} more, in the JSON"
    if not holdout.arm.same(recent.arm):
        yield f"The holdout was scored {holdout} with the same prompt, but other files differ."
    for difference in model_changes(holdout.run, run, (holdout.arm.model, recent.arm.model)):
        yield f"The inputs may not be the cause: since the holdout was scored, {difference.text}."


def _against(shift: Shift, percent: bool) -> str:
    before, after = (_score(each, percent) for each in (shift.before, shift.after))
    return (
        f"{after} against {before} on the holdout: {change_text(shift.change, percent)}, "
        f"{_OUTCOMES[shift.outcome]}"
    )


def _score(figure: Figure, percent: bool) -> str:
    value, counts = figure_value(figure, percent), figure_counts(figure)
    return f"{value} ({counts})" if counts and not figure.unknown else value


def _advice(drift: Drift) -> Iterator[str]:
    if drift.new_categories:
        yield (
            f"The sample has kinds of input that the set lacks: {named(drift.new_categories)}. "
            "Add cases of each to all three splits: train, dev and holdout."
        )
    elif drift.drifted:
        yield (
            "Read the sample's failures. Add any new kind of input to all three splits: train, dev "
            "and holdout."
        )
