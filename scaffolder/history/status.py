"""What has changed since the shipped result, and what to do about it."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Literal

from scaffolder.experiment import MANIFEST, Experiment
from scaffolder.history import comparable
from scaffolder.history.categories import MOST_CATEGORIES, named, recorded_name
from scaffolder.history.comparable import SetupChange
from scaffolder.history.entries import AppVersion, Entry, Look, Provenance, runs_among
from scaffolder.history.shipped import (
    Scoring,
    Shift,
    last_shipped,
    rescored,
    scorings_since,
    shipped_arm,
)
from scaffolder.phrases import counted
from scaffolder.verdict.amounts import change_text, figure_value

MONTH = timedelta(days=30)

Action = Literal["none", "reevaluate", "reoptimize"]

_TESTS = {
    "paired": "paired on the same cases",
    "two_standard_errors": "by two standard errors",
    "two_samples": "against a run that stopped early",
}
_OUTCOMES = {
    "worse": "a drop beyond noise",
    "inside_noise": "inside noise",
    "better": "a gain beyond noise",
    "unknown": "which is uncertain, because of errors or too few cases",
}


@dataclass(frozen=True)
class CurrentSetup:
    """The eval as it stands."""

    provenance: Provenance
    arms: Mapping[str, AppVersion]
    categories: Mapping[str, int]


@dataclass(frozen=True, kw_only=True)
class Status:
    shipped: Scoring | None = None
    latest: Scoring | None = None
    """The last time that the shipped version was scored again."""
    changes: list[SetupChange] = field(default_factory=list)
    """Since the shipped result."""
    unmeasured: list[SetupChange] = field(default_factory=list)
    """Since the shipped version was last scored."""
    shift: Shift | None = None
    findings: list[str] = field(default_factory=list)
    action: Action = "none"
    advice: list[str]
    command: str | None = None


def find_status(experiment: Experiment, entries: list[Entry], present: CurrentSetup) -> Status:
    runs = runs_among(entries)
    shipped = last_shipped(runs)
    if shipped is None:
        return Status(advice=["No result has been cleared to ship, so there is nothing to do."])
    present = _with_latest_versions(present, entries)
    scorings, arm = scorings_since(shipped, runs), shipped_arm(shipped, present.arms)
    latest = scorings[-1]
    reference = next(s for s in scorings if not any(comparable.grading_changes(s.run, latest.run)))
    shift = None
    if reference is not latest:
        same_metric = latest.run.metric_fingerprint == present.provenance.metric_fingerprint
        shift = rescored(experiment, reference, latest, same_metric=same_metric)
    unmeasured = list(_changes(latest, present, arm))
    action: Action = "none"
    command, advice = None, ["Nothing to do."]
    if unmeasured or (shift and shift.outcome == "unknown"):
        action = "reevaluate"
        # With no such arm, a run would spend a look and still not score the shipped version.
        command = _reevaluation(experiment, shipped, arm, unmeasured) if arm else None
        advice = list(_before_reevaluating(shipped, present, arm, unmeasured))
    elif shift and shift.outcome == "worse":
        action = "reoptimize"
        command = _command(experiment, "optimize" if experiment.optimize else "run")
        how = "" if experiment.optimize else ": revise the prompt, or add `prompts.optimize`"
        advice = [f"Re-optimise{how}. Choose on dev, and let the holdout judge the result."]
    elif arm != "baseline":
        advice = ["The baseline does not have this version. Merge it, or move `prompts.baseline`."]
        if experiment.arms[0].model:
            advice.append("Once it is merged, remove `models.under_test.baseline` from the plan.")
    return Status(
        shipped=shipped,
        latest=None if latest is shipped else latest,
        changes=list(_changes(shipped, present, arm)),
        unmeasured=unmeasured,
        shift=shift,
        findings=list(_findings(shipped, reference, latest, shift)),
        action=action,
        advice=advice,
        command=command,
    )


def _with_latest_versions(present: CurrentSetup, entries: list[Entry]) -> CurrentSetup:
    now, scored = present.provenance, [each for each in entries if not isinstance(each, Look)]
    app = [each.answered_by for each in scored if each.under_test == now.under_test]
    judge = [each.judge_answered_by for each in scored if each.judge == now.judge]
    seen = {
        "answered_by": _newest(now.answered_by, app),
        "judge_answered_by": _newest(now.judge_answered_by, judge),
    }
    return replace(present, provenance=now.model_copy(update=seen))


def _newest(cached: list[str], recorded: list[list[str]]) -> list[str]:
    """Choose the model version seen last. Either the cache or the history may be ahead."""
    if cached and cached not in recorded:
        return cached
    return next(filter(None, reversed(recorded)), [])


def _changes(then: Scoring, present: CurrentSetup, arm: str | None) -> Iterator[SetupChange]:
    """Yield what has changed since a score. The optimiser's own model shapes no answer."""
    old, now, version = then.run, present.provenance, present.arms.get(arm or "")
    models = (then.arm.model, version.model) if version else None
    yield from comparable.model_changes(old, now, models)
    yield from comparable.dspy_changes(old, now)
    yield from comparable.grading_changes(old, now)
    if old.labels_fingerprint != now.labels_fingerprint:
        yield SetupChange("labels", "there are new or changed labels")
    new = {n: c for n, c in present.categories.items() if not recorded_name(n, old.categories)}
    if new and len(old.categories) < MOST_CATEGORIES:
        yield SetupChange("categories", f"there are new categories: {named(new)}")
    if version and version.prompts != then.arm.prompts:
        yield SetupChange("prompt", "the prompt files changed")
    if (age := datetime.now(UTC) - old.oldest_answer) >= MONTH:
        yield SetupChange("age", f"a month has gone by: its answers are {age.days:,} days old")


def _reevaluation(
    experiment: Experiment, shipped: Scoring, arm: str, changes: list[SetupChange]
) -> str:
    kinds, flags = list(dict.fromkeys(each.what for each in changes)), []
    if shipped.run.split == "holdout":
        flags += ["--split", "holdout"]
    elif experiment.measure.stop_early:
        flags += ["--no-stop-early"]
    if arm not in ("baseline", "candidate"):
        flags += ["--arm", arm]
    if "age" in kinds:
        flags += ["--fresh"]  # Stored answers would only repeat the old score.
    if shipped.run.split == "holdout":
        flags += ["--reason", f"re-evaluating: {', '.join(kinds) or 'errors'}"]
    return _command(experiment, "run", *flags)


def _command(experiment: Experiment, name: str, *flags: str) -> str:
    if (experiment.folder / MANIFEST).exists():
        return shlex.join(["scaffold", name, experiment.name, *flags])
    # A project that was written by hand has no plan for `scaffold` to find.
    return shlex.join(["python", "run_eval.py", *([] if name == "run" else [name]), *flags])


def _before_reevaluating(
    shipped: Scoring, present: CurrentSetup, arm: str | None, changes: list[SetupChange]
) -> Iterator[str]:
    if not changes:
        yield "Fix the errors of the last run, and re-evaluate."
    elif any(each.what in ("judge", "metric") for each in changes):
        yield "Score the baseline again first: earlier scores were measured another way."
    else:
        yield "Re-evaluate first. Re-optimise only if that shows a drop beyond noise."
    if arm is None:
        yield "No arm is the version cleared to ship. Point `prompts.baseline` at a ref with it."
        return
    baseline, candidate = list(present.arms.values())[:2]
    if shipped.run.split == "holdout" and arm == "baseline" and not candidate.same_prompt(baseline):
        yield "That run would also score the candidate on the holdout. Stash unfinished work first."


def _findings(
    shipped: Scoring, reference: Scoring, latest: Scoring, shift: Shift | None
) -> Iterator[str]:
    run = latest.run
    if reference is not shipped:
        why = comparable.clauses(list(comparable.grading_changes(shipped.run, reference.run)))
        score = figure_value(reference.arm.score, run.percent)
        yield (
            f"Scored again {reference}: {score}. That is not comparable with the shipped score, as "
            f"{why}. Later scores are compared with it."
        )
    if shift:
        before, after = (figure_value(each, run.percent) for each in (shift.before, shift.after))
        yield (
            f"Scored again {latest}, on {counted(run.cases, 'case')}: from {before} to {after}, "
            f"{change_text(shift.change, run.percent)} {_TESTS[shift.test]}, "
            f"{_OUTCOMES[shift.outcome]}."
        )
        if not latest.arm.same_prompt(shipped.arm):
            yield f"That is {latest.name}'s score. Its prompt is not the one that was cleared."
        if shift.test != "paired" and (other := list(comparable.case_changes(reference.run, run))):
            yield f"The cases may explain some of that: {comparable.clauses(other)}."
