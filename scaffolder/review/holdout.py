"""Recognising a holdout's cases in a file of traces, from which they may have been drawn."""

from collections.abc import Iterable

from scaffolder.cases.case import Case, Record, get_field
from scaffolder.cases.labels import as_text
from scaffolder.cases.loader import split_named
from scaffolder.cases.unicode import composed
from scaffolder.errors import ScaffoldError
from scaffolder.review.plans import ReviewedPlan


class Holdouts:
    """The sealed cases of some plans."""

    def __init__(self, plans: Iterable[ReviewedPlan]) -> None:
        self._inputs: set[tuple[str, ...]] = set()
        self._input_fields: set[tuple[str, ...]] = {("input",)}
        self._families: dict[str, set[str]] = {}
        for plan in plans:
            if not plan.has_splits:
                continue
            sealed = _sealed_cases(plan)
            fields = tuple(plan.spec.inputs.values())
            self._input_fields.add(fields)
            self._inputs |= {_wording(map(case.get, fields)) for case in sealed if fields}
            if by := plan.spec.splits and plan.spec.splits.by:
                self._families.setdefault(by, set()).update(x.family for x in sealed if x.family)

    def hold(self, trace: Record) -> bool:
        """Tell whether a trace is a sealed case, is of its family, or quotes its input."""
        if split_named(trace.get("split")) == "holdout":
            return True
        if any(as_text(get_field(trace, by)).strip() in x for by, x in self._families.items()):
            return True
        if not self._inputs:
            return False
        shown = [[get_field(trace, name) for name in fields] for fields in self._input_fields]
        if isinstance(messages := trace.get("messages"), list):
            shown += [[get_field(x, "content")] for x in messages if get_field(x, "role") == "user"]
        return any(_wording(values) in self._inputs for values in shown)


def _sealed_cases(plan: ReviewedPlan) -> list[Case]:
    try:
        return [case for case in plan.cases.values() if case.split == "holdout"]
    except ScaffoldError as error:
        error.message = f"cannot tell which traces {plan.path} has sealed: {error.message}"
        raise


def _wording(values: Iterable[object]) -> tuple[str, ...]:
    """Ignore spacing, letter case, and the `@` that a case file doubles."""
    texts = (composed(as_text(value)).casefold().lstrip("@") for value in values)
    return tuple(" ".join(text.split()) for text in texts)
