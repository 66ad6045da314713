"""Whether two recorded scores can be compared, and what differs if they cannot."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from scaffolder.history.entries import Entry, Look, Optimisation, Provenance, Run

What = Literal[
    "dataset", "split", "judge", "metric", "model", "dspy", "labels", "categories", "prompt", "age"
]


@dataclass(frozen=True)
class Difference:
    what: What
    text: str
    """A clause, such as `the model changed from a to b`."""


def clauses(differences: list[Difference]) -> str:
    return "; ".join(each.text for each in differences)


def predecessors(entries: list[Entry]) -> Iterator[tuple[Entry, Run | Optimisation | None]]:
    """Each entry, with the last one before it that scored the same split."""
    last: dict[str, Run | Optimisation] = {}
    for entry in entries:
        if isinstance(entry, Look):
            yield entry, None
        else:
            yield entry, last.get(entry.split)
            last[entry.split] = entry


def incomparable(then: Provenance, now: Provenance) -> list[Difference]:
    """Why a change in the score would not be the prompt's doing."""
    cases = list(of_cases(then, now))
    return [*cases, *of_grading(then, now), *of_model(then, now)]


def of_cases(then: Provenance, now: Provenance) -> Iterator[Difference]:
    if then.dataset_fingerprint != now.dataset_fingerprint:
        yield _fingerprint("dataset", then.dataset_fingerprint, now.dataset_fingerprint)
    elif then.labels_fingerprint != now.labels_fingerprint:
        yield _fingerprint("labels", then.labels_fingerprint, now.labels_fingerprint)
    if then.split_fingerprint != now.split_fingerprint:
        yield _fingerprint("split", then.split_fingerprint, now.split_fingerprint)


def of_grading(then: Provenance, now: Provenance) -> Iterator[Difference]:
    """After any of these, scores are on another scale."""
    if then.judge != now.judge:
        yield Difference("judge", f"the judge changed {_from(then.judge, now.judge)}")
    elif then.judge_options != now.judge_options:
        yield Difference("judge", "the judge's options changed")
    elif moved := _moved(then.judge_answered_by, now.judge_answered_by):
        yield Difference("judge", f"the judge's snapshot changed {moved}")
    if then.metric_fingerprint != now.metric_fingerprint:
        yield _fingerprint("metric", then.metric_fingerprint, now.metric_fingerprint)


def of_model(
    then: Provenance, now: Provenance, models: tuple[str, str] | None = None
) -> Iterator[Difference]:
    """`models` are those of one arm, which may not be the plan's."""
    old, new = models or (then.under_test, now.under_test)
    if old != new:
        yield Difference("model", f"the model changed {_from(old, new)}")
    elif old == then.under_test == now.under_test and (
        moved := _moved(then.answered_by, now.answered_by)
    ):
        yield Difference("model", f"the model's snapshot changed {moved}")


def of_dspy(then: Provenance, now: Provenance) -> Iterator[Difference]:
    if then.dspy != now.dspy:
        yield Difference("dspy", f"the app's DSPy changed {_from(then.dspy, now.dspy)}")
    if then.judge and now.judge and then.judge_dspy != now.judge_dspy:
        change = _from(then.judge_dspy, now.judge_dspy)
        yield Difference("dspy", f"the judge's DSPy changed {change}")


def _fingerprint(what: What, old: str, new: str) -> Difference:
    return Difference(what, f"the {what} changed (fingerprint {old[:8]} to {new[:8]})")


def _moved(old: list[str], new: list[str]) -> str | None:
    """Nothing has moved where nothing was observed."""
    return _from(" and ".join(old), " and ".join(new)) if old and set(new) - set(old) else None


def _from(old: str | None, new: str | None) -> str:
    return f"from {old or 'none'} to {new or 'none'}"
