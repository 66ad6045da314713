"""Rules on cells that a column would read otherwise than their author meant."""

from collections.abc import Iterator

from scaffolder.cases.assertions import assertion_in, holds_assertions
from scaffolder.cases.case import is_filled
from scaffolder.cases.formats.records import are_odd_cells, is_plain_scalar
from scaffolder.check.context import CheckContext
from scaffolder.check.plan_expressions import all_expressions
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding
from scaffolder.phrases import more_cases, quoted


@rule("assertion-as-answer", Severity.ERROR)
def assertion_as_answer(context: CheckContext) -> Iterator[Finding]:
    """A column reads promptfoo's `__expected` as the right answer, and a cell there is an
    assertion, such as `icontains:refund`. No output would ever equal that.

    Write the same test in the column, or keep only the answer in the cell.
    """
    columns = [each for each in all_expressions(context) if each.role == "column"]
    written = " ".join(each.text for each in columns)
    for entry in columns:
        for field in filter(holds_assertions, entry.expression.fields("case")):
            cases = sorted(context.sound_cases.cases, key=lambda case: case.line)
            kinds = ((case, assertion_in(case.get(field))) for case in cases)
            unread = [(case, each) for case, each in kinds if not _names(written, each.kind)]
            for case, assertion in unread[:1]:
                test = assertion.as_expression(f"case[{field!r}]")
                yield Finding(
                    f"`{field}` holds promptfoo's assertion {quoted(case.get(field))}, which is "
                    f"not an answer{more_cases(len(unread) - 1)}",
                    at=entry.at,
                    related={case.location: "here"},
                    help=f"for this kind, write `{test}`"
                    if test
                    else "write this test as a column of its own, a function or a judge",
                )


def _names(expressions: str, kind: str) -> bool:
    return not kind or any(f"{quote}{kind}" in expressions for quote in "'\"")


@rule("numbers-read-as-text", Severity.WARNING)
def numbers_read_as_text(context: CheckContext) -> Iterator[Finding]:
    """A field of a YAML or JSON file holds numbers or booleans, but for a few cells such as `N/A`
    or `1.10`. So all of its values are text, and none equals a number in an output.

    Write `null` in those cells, or declare the field under `data.types`. If it is text, put quotes
    around its numbers.
    """
    found = context.sound_cases
    data = context.plan.data
    read = {name for each in all_expressions(context) for name in each.expression.fields("case")}
    wholes = tuple(f"{name}." for name in (*read, *data.labels, *data.inputs.values()))
    for field in sorted(found.made_text - data.types.keys()):
        if not f"{field}.".startswith(wholes):
            continue
        filled = [case for case in found.cases if is_filled(case.get(field))]
        texts = [case for case in filled if isinstance(case.get(field), str)]
        odd = [case for case in texts if not is_plain_scalar(case.get(field))]
        if are_odd_cells([case.get(field) for case in odd], among=len(filled)):
            first = min(odd, key=lambda case: case.line)
            yield Finding(
                f"{quoted(first.get(field))} makes `{field}` text in every case",
                at=first.location,
                help=f"correct it or write null; or add `{field}: float` to `data.types`; or, if "
                "they are text, put quotes around the other values",
            )
