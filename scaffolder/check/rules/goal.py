"""The `goal` section."""

from collections.abc import Iterator

from scaffolder.check.context import CheckContext
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding
from scaffolder.phrases import counted

_FREQUENCY = ("goal", "failure", "frequency")
_FEWEST_REVIEWED = 20


@rule("more-seen-than-reviewed", Severity.ERROR)
def more_seen_than_reviewed(context: CheckContext) -> Iterator[Finding]:
    """`{reviewed: 5, seen: 20}` is impossible. `reviewed` is how many outputs you read, and `seen`
    is how many of those had the failure.

    Correct the two counts. They may have been swapped.
    """
    failure = context.plan.goal.failure
    if failure and (counts := failure.frequency) and counts.seen > counts.reviewed:
        yield Finding(
            f"the failure was seen {counted(counts.seen, 'time')} "
            f"in {counted(counts.reviewed, 'output')}",
            at=(*_FREQUENCY, "seen"),
            help="`reviewed` is how many outputs were read, and `seen` how many of those failed",
        )


@rule("frequency-unmeasured", Severity.QUESTION)
def frequency_unmeasured(context: CheckContext) -> Iterator[Finding]:
    """One memorable failure may be rare. You need to read 20 outputs or more to know whether it is
    worth an eval.

    Read 20 real outputs and count the failures, or record the doubt under `known_gaps`.
    """
    failure = context.plan.goal.failure
    if not failure or "frequency" not in failure.model_fields_set or context.plan.known_gaps:
        return
    counts = failure.frequency
    if counts is None or counts.seen <= counts.reviewed < _FEWEST_REVIEWED:
        basis = f"rests on {counted(counts.reviewed, 'output')}" if counts else "is unknown"
        yield Finding(
            f"how often the failure happens {basis}, and no known gap says so",
            at=_FREQUENCY,
            help=f"read at least {_FEWEST_REVIEWED} outputs, or add this to `known_gaps`",
        )
