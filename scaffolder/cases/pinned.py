"""Which cases `must_pass` pins. That is known before any call, so that they can run first."""

from collections.abc import Sequence
from typing import Any

from scaffolder.cases.case import Case
from scaffolder.cases.unicode import composing
from scaffolder.errors import ScaffoldError
from scaffolder.measures import Column, Computed, MustPass
from scaffolder.row_functions import OF_THE_CASE, RowFunction, reads

_UNPINNED = {"", "false", "f", "no", "n", "off", "0"}
"""Any other text pins its case, so the field may hold `yes` or a bug's number."""


def pinned_cases(
    must_pass: MustPass | None, columns: Sequence[Column], cases: Sequence[Case]
) -> list[Case]:
    """List the pinned cases among these. One that lacks the field is not pinned."""
    if must_pass is None or (where := must_pass.where) is None:
        return list(cases) if must_pass else []
    computed = {each.name: each.function for each in columns if isinstance(each, Computed)}
    test = _over_case(where, computed)

    def is_pinned(case: Case) -> bool:
        try:
            mark = test(case)
        except KeyError:
            return False
        except Exception as error:
            raise ScaffoldError(
                f"`must_pass.where` fails on this case with {type(error).__name__}",
                help="correct the case or the test",
                at=case.location,
            ) from error
        return mark.strip().lower() not in _UNPINNED if isinstance(mark, str) else bool(mark)

    return list(filter(is_pinned, cases))


def is_only_pinned(case: Case) -> bool:
    """Tell whether a case of a run is there for `must_pass` alone, and counts in no number."""
    return case.withheld or case.split == "train"


def _over_case(source: str | RowFunction, computed: dict[str, RowFunction]) -> RowFunction:
    """Turn a column or a row function into a function of a `Case`."""
    if isinstance(source, str) and source not in computed:
        if source not in OF_THE_CASE:
            raise ScaffoldError(
                f"`must_pass.where` reads `{source}`, which is not known before a call",
                help="pin cases by their own fields, as in `case.bug`",
            )
        return lambda case: getattr(case, "fields" if source == "case" else source)
    function = computed[source] if isinstance(source, str) else source
    call, arguments = composing(function), [_over_case(x, computed) for x in reads(function)]

    def apply(case: Case) -> Any:
        return call(*(argument(case) for argument in arguments))

    return apply
