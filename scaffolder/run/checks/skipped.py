"""Rows on which an arm asked no model: does a verdict rest on them?

Skipping the model is often right, as with a filter. But an error that the app hides looks the same,
and so does a cache of old answers. So the verdict is worked out again without those rows' help.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from scaffolder.experiment import Experiment
from scaffolder.measures import NoGuardrail
from scaffolder.models.steps import read_steps
from scaffolder.run.checks.inputs import is_telling
from scaffolder.run.checks.variation import texts_of
from scaffolder.store.row import Row
from scaffolder.store.table import RunFacts, Table

_GOOD = ("better", "no_worse")


def skipped_rows(old: Sequence[Row], new: Sequence[Row], *, same_code: bool) -> list[int]:
    """List the rows on which the new arm left out a model's answer that the old one got.

    With the `same_code`, an arm that sends nothing new has no reason to send less either.
    """

    def is_skipped(one: Row, other: Row) -> bool:
        if one.usage.sent == other.usage.sent or one.error or other.error:
            return False
        then, now = (Counter((row.usage.sent or "").split()) for row in (one, other))
        return bool(one.usage.answered) and (not other.usage.answered or (same_code and now < then))

    return [n for n, pair in enumerate(zip(old, new, strict=True)) if is_skipped(*pair)]


def rows_served_by_a_file(writer: Sequence[Row], reader: Sequence[Row]) -> set[int]:
    """Find where one arm asked no model, or asked less and gave what the other had written down."""
    return set(skipped_rows(writer, reader, same_code=False)) | {
        n
        for n, (one, other) in enumerate(zip(writer, reader, strict=True))
        if _files_written(one) - _files_written(other)
        if len(other.usage.sent or "") < len(one.usage.sent or "")
        if not (one.error or other.error) and _gives_the_answer_of(one, other)
    }


def _files_written(row: Row) -> set[str]:
    return set((row.usage.wrote or "").split())


def _gives_the_answer_of(writer: Row, reader: Row) -> bool:
    """Tell whether a row's output is another's, or holds a reply that only the other was given."""
    if writer.output == reader.output:
        return True
    theirs, own = (_replies(row) for row in (writer, reader))
    output = "\0".join(texts_of(reader.output))
    return any(is_telling(x) and x in output and x not in "\0".join(own) for x in theirs)


def _replies(row: Row) -> list[str]:
    return [step.text.strip() for step in read_steps(row.exchanges)]


def gains_by(rows: Sequence[int], table: Table, arm: str, experiment: Experiment) -> bool:
    """Tell whether an arm's verdict is good only if these rows count as they came out."""
    old, own = table.baseline.rows, list(table.arms[arm].rows)
    differing = [n for n in rows if own[n].cells != old[n].cells or own[n].output != old[n].output]
    if not differing or _verdict(table, arm, experiment) not in _GOOD:
        return False
    for n in differing:
        own[n] = old[n]._replace(arm=arm, usage=own[n].usage)
    tied = replace(table, arms=table.arms | {arm: replace(table.arms[arm], rows=own)}, labels=[])
    if _verdict(tied, arm, experiment) not in _GOOD:
        return True
    # Ties are all that `no_worse` asks for, so the other rows must show it by themselves.
    return bool(cases_out_of_reach(tied, arm, experiment))


def cases_out_of_reach(table: Table, arm: str, experiment: Experiment) -> int:
    """Count the cases that asked no model, if an arm is `no_worse` only with their help."""
    rows, repeats = table.arms[arm].rows, table.repeats
    # An app that remembers its answers rightly asks only once about the same inputs.
    asked = {row.case.inputs_hash for row in rows if row.usage.sent or row.error}
    kept = [n for n, case in enumerate(table.cases) if case.inputs_hash in asked]
    if len(kept) in (0, len(table.cases)) or experiment.measure.aim != "no_worse":
        return 0
    if _verdict(table, arm, experiment) != "no_worse":
        return 0
    arms = {
        name: replace(own, rows=[own.rows[n * repeats + r] for n in kept for r in range(repeats)])
        for name, own in table.arms.items()
    }
    reached = replace(table, cases=[table.cases[n] for n in kept], arms=arms, labels=[])
    # The limits are about what users get, from the model or not.
    measure = replace(
        experiment.measure, guardrail=NoGuardrail(""), coverage=None, also=(), must_pass=None
    )
    only_metric = replace(experiment, measure=measure)
    return 0 if _verdict(reached, arm, only_metric) in _GOOD else len(table.cases) - len(kept)


def _verdict(table: Table, arm: str, experiment: Experiment) -> str:
    from scaffolder.verdict.decide import decide  # numpy is slow to import.

    bare = replace(table, run=RunFacts(split=table.run.split))
    return decide(bare, experiment.measure, columns=experiment.columns).comparisons[arm].verdict
