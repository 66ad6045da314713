"""Rules on columns: their expressions, their scorers and the names that they read."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from graphlib import CycleError, TopologicalSorter

from scaffolder.check.code.references import Target, entry_points, first_fault, resolver_for
from scaffolder.check.code.signatures import AbsentField, Parameters, absent_field, parameters
from scaffolder.check.context import CheckContext, once_per_check
from scaffolder.check.plan_expressions import (
    all_expressions,
    dependencies,
    expressions,
    faults,
    formula,
    row_filter,
    row_values_seen,
)
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding, KeyPath, suggest
from scaffolder.experiment import Arm
from scaffolder.measures import BUILT_IN
from scaffolder.phrases import listed
from scaffolder.plan.expressions import ExpressionError, UnsafeExpressionError
from scaffolder.plan.formulas import NameNotAvailableError
from scaffolder.plan.values import UnreadableError
from scaffolder.row_functions import TALK_FIELDS, TRACE_FIELDS


@rule("invalid-expression", Severity.ERROR)
def invalid_expression(context: CheckContext) -> Iterator[Finding]:
    """An expression is not valid. Expressions are written as in Python. A number's `value` is a
    boolean, a summary such as `mean(column)`, or arithmetic over sums.

    Correct the syntax: `==` to compare, `and`, `or` and `not`, and straight quotes around text.
    """
    return _faults(context, ExpressionError)


@rule("unsafe-expression", Severity.ERROR)
def unsafe_expression(context: CheckContext) -> Iterator[Finding]:
    """Running a plan's expressions must be safe. So they are limited to comparisons, arithmetic,
    loops over values, and a short list of functions and text methods.

    For anything more, write a Python function and name it in a column: `{function: "scorers:name",
    type: bool}`.
    """
    return _faults(context, UnsafeExpressionError)


@rule("name-out-of-reach", Severity.ERROR)
def name_out_of_reach(context: CheckContext) -> Iterator[Finding]:
    """`data.control`, `data.synthetic` and `data.withheld` are computed before the app is called,
    so they can read only `case`. `credentials.expect` can read only `output`.

    Write fields as `case.name` or `output.name`, and put quotes around text.
    """
    return _faults(context, NameNotAvailableError)


@rule("unknown-column", Severity.ERROR)
def unknown_column(context: CheckContext) -> Iterator[Finding]:
    """An expression reads a column that is not defined.

    Correct the name, or define the column under `measure.columns`. A case's field is `case.name`,
    and text needs quotes.
    """
    known = [*context.plan.measure.columns, *BUILT_IN]
    for entry in all_expressions(context):
        for name in entry.expression.columns:
            if name not in (*known, "trace"):
                help = _other_reading(context, name, entry.expression.tree, known)
                yield Finding(f"no column is called `{name}`", entry.at, help, word=name)


@rule("unknown-trace-field", Severity.ERROR)
def unknown_trace_field(context: CheckContext) -> Iterator[Finding]:
    """`trace` has four fields: `steps`, `tools`, `tool_calls` and `messages`. A conversation adds
    `conversation` and `ended`. Reading another would fail on every answer, after it was paid for.

    Correct the name. To look inside a list, loop over it:
    `any(call.name == "refund" for call in trace.tool_calls)`.
    """
    named = list(_fields_seen(context, "trace"))
    if "trace" not in context.plan.measure.columns:
        readers = (x for x in all_expressions(context) if "trace" in x.expression.names)
        named += [(x.at, field) for x in readers for field in x.expression.fields("trace")]
    for at, field in named:
        known = (*TRACE_FIELDS, *(TALK_FIELDS if context.plan.prompts.conversation else ()))
        if field not in known:
            help, word = suggest(field, known, "fields"), field.rpartition(".")[2]
            yield Finding(f"`trace` has no field `{field}`", at, help, word=word)


@rule("column-cycle", Severity.ERROR)
def column_cycle(context: CheckContext) -> Iterator[Finding]:
    """Column `a` reads `b`, and `b` reads `a`. Columns in such a circle cannot be computed.

    Define one of them from `output` and `case` alone.
    """
    needs = {name: each.columns for name, each in expressions(context).items()}
    while True:
        try:
            TopologicalSorter(needs).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
        yield Finding(
            f"`{cycle[0]}` depends on itself: {' -> '.join(cycle)}",
            at=("measure", "columns", cycle[0], "expr"),
            word=cycle[1],
            help="define one of these from `output` and `case` alone",
        )
        needs = {name: reads for name, reads in needs.items() if name not in cycle}


@rule("unused-column", Severity.WARNING)
def unused_column(context: CheckContext) -> Iterator[Finding]:
    """No number reads this column, so it has no effect on the verdict. If it is a judged column,
    you still pay for it.

    Add a number for it under `measure.also`, or remove it.
    """
    measure = context.plan.measure
    # A number that cannot be read may be the one that uses a column.
    if not vars(measure).keys() >= {"coverage", "metric", "guardrail", "also", "must_pass"}:
        return
    numbers = measure.numbers().values()
    readers = [each for n in numbers for each in (formula(n).expression, row_filter(n))]
    readers += (x.expression for x in all_expressions(context) if x.at[1] == "must_pass")
    used = dependencies(context, *readers)
    for name, column in measure.columns.items():
        if name not in used and column.model_fields_set:
            yield Finding(
                f"no number reads the column `{name}`",
                at=("measure", "columns", name, "[key]"),
                help="report it with a number under `measure.also`, or remove it",
            )


def _faults(context: CheckContext, kind: type[ExpressionError]) -> Iterator[Finding]:
    for at, error in faults(context).items():
        if type(error) is kind:
            yield Finding(error.message, at, error.help, word=error.word)


def _other_reading(context: CheckContext, name: str, tree: ast.expr, known: list[str]) -> str:
    """Suggest what the author meant by a name that is no column."""
    help = suggest(name, known, "columns")
    with suppress(UnreadableError):
        if name in context.cases.fields:
            return f"`{name}` is a field of the cases: write `case.{name}`"
    compared = (n.comparators for n in ast.walk(tree) if isinstance(n, ast.Compare))
    if any(ast.unparse(each) == name for operands in compared for each in operands):
        return f'for text, write `"{name}"` in quotes. Otherwise: {help}'
    if help.startswith("did you mean"):
        return help
    return f"add `{name}: EXPRESSION` under `measure.columns`; so far {help}"


@rule("scorer-missing", Severity.ERROR)
def scorer_missing(context: CheckContext) -> Iterator[Finding]:
    """A column's `function` was not found. It must be beside the plan, or in the app's working
    tree.

    Write `def name(case, output)` there, or correct the `module:name`.
    """
    said = set()
    for at, target in _scorers(context).items():
        if (fault := target.absence) and fault not in said:
            said.add(fault)
            yield Finding(f"the scorer is missing: {fault.what}", at, fault.help)


@rule("scorer-misfit", Severity.ERROR)
def scorer_misfit(context: CheckContext) -> Iterator[Finding]:
    """A scorer is called as `scorer(case, output)`, by position. A third parameter named `trace`
    gets the model requests and tool calls. This function cannot take those arguments.

    Give it the parameters `(case, output)`. To use a function of the app's that takes something
    else, call it from a scorer of your own.
    """
    help = "a scorer is a function of `(case, output)`, or of `(case, output, trace)`"
    for at, target in _scorers(context).items():
        function = target.function
        if target.is_uncallable or (function and function.needs_instance):
            yield Finding(f"`{target.reference}` is not a plain function", at, help)
        elif function and _misfits(taken := parameters(function)):
            yield Finding(f"`{target.reference}` takes `({', '.join(taken.names)})`", at, help)
        elif function and taken.by_position[:2] == ("output", "case"):
            yield Finding(f"`{target.reference}` has `output` and `case` swapped", at, help)


@rule("unknown-output-field", Severity.ERROR)
def unknown_output_field(context: CheckContext) -> Iterator[Finding]:
    """An expression reads a field that the entry point's return type does not have. It would fail
    on every answer, after you had paid for it. The check understands dataclasses, pydantic models,
    TypedDicts and NamedTuples. Only their fields are stored, not their properties or methods.

    Correct the field's name. For a field that only some arms return, write `output.get("name")`.
    For a property, return it from an adapter.
    """
    if context.plan.prompts.adapter:
        return
    arms, said = entry_points(context), set()
    for at, dotted in _output_fields(context):
        for absent, where in first_fault(arms, partial(_absent_field, dotted)):
            kinds = listed(shape.name for shape in absent.shapes)
            message = (
                f"`output.{dotted}` cannot be read{where}: {kinds} has no field `{absent.name}`"
            )
            if message not in said:
                said.add(message)
                yield Finding(message, at, _remedy(absent, where), word=absent.name)


def _misfits(taken: Parameters) -> bool:
    takes_trace = "trace" in taken.required and "trace" not in taken.by_position[:2]
    return taken.misfit(2, ["trace"] if takes_trace else ()) is not None


@once_per_check
def _scorers(context: CheckContext) -> dict[KeyPath, Target]:
    """Look up each scorer once, by the place of the first column that names it."""
    places: dict[str, KeyPath] = {}
    for name, column in context.plan.measure.columns.items():
        if reference := column.readable("function"):
            places.setdefault(reference, ("measure", "columns", name, "function"))
    if not places or not (resolver := resolver_for(context, context.tree(Arm("working tree")))):
        return {}
    return {at: Target(resolver, reference, is_helper=True) for reference, at in places.items()}


def _absent_field(dotted: str, target: Target) -> AbsentField | None:
    function = target.function
    return absent_field(target.resolver, function, dotted) if function else None


def _remedy(absent: AbsentField, in_some_arms: str) -> str:
    if not any(shape.is_record for shape in absent.shapes):
        return "the entry point is declared to give a plain value here: use the value itself"
    if any(absent.name in shape.others for shape in absent.shapes):
        return "it is an attribute but no field, so it is not stored: return it from an adapter"
    if in_some_arms:
        return f'write `.get("{absent.name}")` for a field that only some arms return'
    return suggest(absent.name, [name for each in absent.shapes for name in each.fields], "fields")


def _output_fields(context: CheckContext) -> Iterator[tuple[KeyPath, str]]:
    for entry in all_expressions(context):
        yield from ((entry.at, dotted) for dotted in entry.expression.fields("output"))
    yield from _fields_seen(context, "output")


def _fields_seen(context: CheckContext, root: str) -> Iterator[tuple[KeyPath, str]]:
    for at, name in row_values_seen(context):
        if name.startswith(f"{root}."):
            yield at, name.removeprefix(f"{root}.")
