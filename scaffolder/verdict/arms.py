"""What a verdict says about each arm apart from its figures."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from scaffolder.cases.case import Case
from scaffolder.phrases import excerpt
from scaffolder.table.table import ArmRows, Table
from scaffolder.verdict.breakdown import ids_of, varying_cases
from scaffolder.verdict.estimation.series import Series
from scaffolder.verdict.result import ArmResult, ErrorGroup

MOST_MESSAGES = 3


def describe_arm(table: Table, name: str, series: Series, cases: Sequence[Case]) -> ArmResult:
    rows, varying = table.arms[name], varying_cases(series, name)
    return ArmResult(
        name=name,
        commit=rows.commit,
        dirty=rows.dirty,
        fingerprint=rows.fingerprint,
        model=rows.model,
        answered_by=list(rows.answered_by),
        rows=len(table.cases) * table.repeats,
        errors=sum(map(bool, rows.errors.values())),
        error_groups=_error_groups(rows, table.sealed),
        truncated=rows.finishes.get("length", 0),
        refused=rows.finishes.get("refusal", 0),
        varying=int(varying.sum()),
        varying_ids=ids_of(varying, cases, table.sealed),
    )


def _error_groups(rows: ArmRows, sealed: bool) -> list[ErrorGroup]:
    """A sealed table gives no message, since any of them may quote a case."""
    messages: dict[str, list[str]] = defaultdict(list)
    for _, errors in sorted(rows.errors.items()):
        first_of_kind = {error.kind: error for error in reversed(errors)}
        for kind, error in first_of_kind.items():
            messages[kind].append(excerpt(error.text, 200))
    return [
        ErrorGroup(
            kind=kind,
            rows=len(texts),
            messages={} if sealed else dict(Counter(texts).most_common(MOST_MESSAGES)),
        )
        for kind, texts in sorted(messages.items(), key=lambda item: -len(item[1]))
    ]
