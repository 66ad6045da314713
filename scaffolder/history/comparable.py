"""Whether two recorded scores can be compared, and what differs if they cannot."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from scaffolder.history.entries import Entry, Look, Optimisation, Provenance, Run, ScoreRun

ChangeKind = Literal[
    "dataset", "split", "judge", "metric", "model", "dspy", "labels", "categories", "prompt", "age"
]


@dataclass(frozen=True)
class SetupChange:
    """Something that changed between two runs, such as the cases, the judge or the model."""

    what: ChangeKind
    text: str
    """A clause, such as `the model changed from a to b`."""


def clauses(differences: list[SetupChange]) -> str:
    return "; ".join(each.text for each in differences)


def with_previous(
    entries: list[Entry],
) -> Iterator[tuple[Entry, Run | ScoreRun | Optimisation | None]]:
    """Pair each entry with the last one before it that scored the same split."""
    last: dict[str, Run | ScoreRun | Optimisation] = {}
    for entry in entries:
        if isinstance(entry, Look):
            yield entry, None
        else:
            yield entry, last.get(entry.split)
            last[entry.split] = entry


def incomparable(then: Provenance, now: Provenance) -> list[SetupChange]:
    """List the reasons why a change in the score might not be the prompt's doing."""
    cases = list(case_changes(then, now))
    return [*cases, *grading_changes(then, now), *model_changes(then, now)]


def case_changes(then: Provenance, now: Provenance) -> Iterator[SetupChange]:
    if then.dataset_fingerprint != now.dataset_fingerprint:
        yield _fingerprint("dataset", then.dataset_fingerprint, now.dataset_fingerprint)
    elif then.labels_fingerprint != now.labels_fingerprint:
        yield _fingerprint("labels", then.labels_fingerprint, now.labels_fingerprint)
    if then.split_fingerprint != now.split_fingerprint:
        yield _fingerprint("split", then.split_fingerprint, now.split_fingerprint)


def grading_changes(then: Provenance, now: Provenance) -> Iterator[SetupChange]:
    """Yield the changes to the judge or the metric, which put scores on another scale."""
    if then.judge != now.judge:
        yield SetupChange("judge", f"the judge changed {_from(then.judge, now.judge)}")
    elif then.judge_options != now.judge_options:
        yield SetupChange("judge", "the judge's options changed")
    elif moved := _version_change(then.judge_answered_by, now.judge_answered_by):
        yield SetupChange("judge", f"the judge's version changed {moved}")
    if then.metric_fingerprint != now.metric_fingerprint:
        yield _fingerprint("metric", then.metric_fingerprint, now.metric_fingerprint)


def model_changes(
    then: Provenance, now: Provenance, models: tuple[str, str] | None = None
) -> Iterator[SetupChange]:
    """Yield a change of model. `models` are one arm's, if they are not the plan's."""
    old, new = models or (then.under_test, now.under_test)
    if old != new:
        yield SetupChange("model", f"the model changed {_from(old, new)}")
    elif old == then.under_test == now.under_test and (
        moved := _version_change(then.answered_by, now.answered_by)
    ):
        yield SetupChange("model", f"the model's version changed {moved}")


def dspy_changes(then: Provenance, now: Provenance) -> Iterator[SetupChange]:
    if then.dspy != now.dspy:
        yield SetupChange("dspy", f"the app's DSPy changed {_from(then.dspy, now.dspy)}")
    if then.judge and now.judge and then.judge_dspy != now.judge_dspy:
        change = _from(then.judge_dspy, now.judge_dspy)
        yield SetupChange("dspy", f"the judge's DSPy changed {change}")


def _fingerprint(what: ChangeKind, old: str, new: str) -> SetupChange:
    return SetupChange(what, f"the {what} changed (fingerprint {old[:8]} to {new[:8]})")


def _version_change(old: list[str], new: list[str]) -> str | None:
    """Describe a change in which version of a model answered, if both were observed."""
    return _from(" and ".join(old), " and ".join(new)) if old and set(new) - set(old) else None


def _from(old: str | None, new: str | None) -> str:
    return f"from {old or 'none'} to {new or 'none'}"
