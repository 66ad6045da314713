"""Rules on types, such as text that is used as a number."""

import ast
import re
from collections.abc import Iterator
from itertools import pairwise

from scaffolder.check.context import CheckContext
from scaffolder.check.plan_expressions import PlanExpression, all_expressions, field_values, typing
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding
from scaffolder.experiment import FILE_TYPES
from scaffolder.plan.expressions import case_field
from scaffolder.plan.formulas import parse_value
from scaffolder.plan.inference import TYPES, Inferred, Typing, loop_names
from scaffolder.plan.operators import _flag

_NUMERIC = (bool, int, float)
_SAID: dict[Inferred, str] = {
    bool: "a boolean",
    int: "a number",
    float: "a number",
    str: "text",
    dict: "a mapping",
}
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)\s*")

Misuse = tuple[ast.expr, Inferred]
"""Text, and the type that it is used as."""


@rule("rate-over-non-boolean", Severity.ERROR)
def rate_over_non_boolean(context: CheckContext) -> Iterator[Finding]:
    """`value: found` gives a rate, so `found` must be true or false. For a count or a fraction, you
    could mean the mean over cases or a ratio of totals. The two differ.

    Write `mean(column)`, or `sum(a) / sum(b)`, or a comparison such as `column > 0`.
    """
    for entry, kind in _typed(context, "value"):
        text = entry.expression.text
        if _kind(entry) == "rate" and kind not in (bool, dict, None):
            fix = f"write `mean({text})`, a ratio of sums, or a test such as `{text} > 0`"
            if parse_value(entry.text).always:
                fix = f"give `always` a test, such as `always({text} > 0)`"
            yield Finding(
                f"`{text}` is {_SAID[kind]}, and a rate needs a boolean",
                at=entry.at,
                help=_declare(entry.expression.tree, bool) if kind is str else fix,
            )


@rule("condition-not-boolean", Severity.ERROR)
def condition_not_boolean(context: CheckContext) -> Iterator[Finding]:
    """A filter must be true or false. With a text field, `where: case.urgent` would also select the
    rows that say `no`.

    Compare the value with something, or declare the field as `bool` under `data.types`.
    """
    for entry, kind in _typed(context, "where", "flag"):
        if kind not in (bool, dict, None):
            text = entry.expression.text
            fix = f"write a test, such as `{text} > 0`"
            yield Finding(
                f"`{text}` is {_SAID[kind]}, not true or false",
                at=entry.at,
                help=_declare(entry.expression.tree, bool) if kind is str else fix,
            )


@rule("wrong-column-type", Severity.ERROR)
def wrong_column_type(context: CheckContext) -> Iterator[Finding]:
    """The column's `type` does not match what its expression gives. Every row would be an error.

    Correct `type`, or remove it where the expression shows the type.
    """
    for entry, kind in _typed(context, "column"):
        name = str(entry.at[2])
        stated = TYPES.get(context.plan.measure.columns[name].readable("type"))
        widened = kind in _NUMERIC and stated in _NUMERIC[_NUMERIC.index(kind) :]
        if stated and kind and stated is not kind and not widened:
            yield Finding(
                f"`{name}` gives {'a fraction' if kind is float else _SAID[kind]}, "
                f"but its type says `{context.plan.measure.columns[name].type}`",
                at=("measure", "columns", name, "type"),
                help=_declare(entry.expression.tree, stated) if kind is str else "correct the type",
            )


@rule("quantile-of-boolean", Severity.ERROR)
def quantile_of_boolean(context: CheckContext) -> Iterator[Finding]:
    """The median or the p95 of passes and fails is 0 or 1, so it hides nearly every change.

    Use the test itself as the `value`, which gives a rate, or take the quantile of an amount.
    """
    for entry, kind in _typed(context, "value"):
        if _kind(entry) == "quantile" and kind is bool:
            text = entry.expression.text
            help = f"write `value: {text}` for a rate, or `always({text})`"
            yield Finding(f"`{text}` is a boolean, and a quantile needs an amount", entry.at, help)


@rule("mapping-misused", Severity.ERROR)
def mapping_misused(context: CheckContext) -> Iterator[Finding]:
    """A column of `type: mapping` holds several results, and you must read one at a time. Used
    whole as a test, it would be true even if every result were false. Other types of column have no
    fields.

    Read one field, as in `grade.passed`, and give the column that has it `type: mapping`.
    """
    for entry in all_expressions(context):
        tree = entry.expression.tree
        types = typing(context).hiding(loop_names(tree))
        for node in ast.walk(tree):
            for used in _used_as_values(node, is_whole=node is tree and entry.role != "column"):
                if isinstance(used, ast.Name) and types.of(used) is dict:
                    said = f"`{used.id}` is a mapping, not one value"
                    help = f"read one of its fields, as in `{used.id}.passed`"
                    yield Finding(said, entry.at, help, word=used.id)
        for name in entry.expression.columns:
            if (kind := types.columns.get(name)) in (None, dict):
                continue
            for field in entry.expression.fields(name)[:1]:
                said = f"`{name}` is {_SAID[kind]}, so it has no field `{field}`"
                help = "if its function returns several results, give it `type: mapping`"
                yield Finding(said, entry.at, help, word=name)


def _used_as_values(node: ast.AST, *, is_whole: bool) -> list[ast.AST]:
    """List the operands that must each be one boolean or number."""
    match node:
        case ast.BoolOp(values=operands):
            return [*operands]
        case ast.BinOp(left=left, right=right):
            return [left, right]
        case ast.UnaryOp(operand=operand) | ast.IfExp(test=operand):
            return [operand]
        case ast.Compare(left=left, ops=[ast.Eq() | ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()]):
            return [left] if isinstance(node.comparators[0], ast.Constant) else []
    return [node] if is_whole else []


@rule("judge-sees-file", Severity.ERROR)
def judge_sees_file(context: CheckContext) -> Iterator[Finding]:
    """A judge is shown only text. For an image or a PDF it would see just the file's name, and
    would have to guess.

    Add a field with the right answer or a transcript, and name that in `sees`.
    """
    files = [name for name, kind in context.plan.data.types.items() if kind in FILE_TYPES]
    for name, column in context.plan.measure.judged().items():
        for n, seen in enumerate(column.readable("sees", [])):
            if file := next((each for each in files if f"{each}.".startswith(f"{seen}.")), None):
                help = "show it a field with the right answer or a transcript instead"
                at = ("measure", "columns", name, "sees", n)
                yield Finding(f"`{file}` is a file, which the judge cannot see", at, help)


@rule("text-as-number", Severity.ERROR)
def text_as_number(context: CheckContext) -> Iterator[Finding]:
    """A CSV cell is text until you declare its type. The text `3` never equals the number 3, `10`
    sorts before `9`, and the text `false` counts as true. Each would give a wrong rate that looks
    plausible.

    Declare the field under `data.types`, as in `types: {count: int}`.
    """
    for entry in all_expressions(context):
        # The loader has already tried a flag on every case.
        if entry.role == "flag":
            continue
        tree = entry.expression.tree
        types = typing(context).hiding(loop_names(tree))
        misuses = [each for node in ast.walk(tree) for each in _misuses(context, types, node)]
        if entry.role == "value" and _kind(entry) in ("mean", "quantile") and types.of(tree) is str:
            misuses.append((tree, float))
        for node, used_as in misuses:
            text = ast.unparse(node)
            said = f"`{text:.60}` is text, but is used as {_SAID[used_as]}"
            yield Finding(said, entry.at, _declare(node, used_as), word=text)


def _typed(context: CheckContext, *roles: str) -> Iterator[tuple[PlanExpression, Inferred]]:
    for entry in all_expressions(context):
        if entry.role in roles:
            yield entry, typing(context).of(entry.expression.tree)


def _kind(entry: PlanExpression) -> str:
    return parse_value(entry.text).kind


def _declare(node: ast.expr, wanted: Inferred) -> str:
    name = wanted.__name__ if wanted else "int"
    if isinstance(node, ast.Constant):
        return "write it without quotes, or turn the other side into text with `str()`"
    if field := case_field(node):
        return f"declare it under `data.types`, as in `types: {{{field}: {name}}}`, or compare text"
    return "compare text with text, or declare the field that it comes from under `data.types`"


def _misuses(context: CheckContext, types: Typing, node: ast.AST) -> Iterator[Misuse]:
    match node:
        case ast.Compare(left=first, ops=operators, comparators=rest):
            for operator, pair in zip(operators, pairwise([first, *rest]), strict=True):
                yield from _in_comparison(context, types, operator, *pair)
        case ast.BinOp(left=left, op=operator, right=right):
            for one, other in ((left, right), (right, left)):
                joins = isinstance(operator, ast.Add) and types.of(other) not in _NUMERIC
                if types.of(one) is str and not joins:
                    yield one, float
        case ast.UnaryOp(op=ast.Not(), operand=test) | ast.IfExp(test=test):
            yield from _as_conditions(context, [test])
        case ast.BoolOp(values=tests) if not isinstance(tests[-1], ast.Constant):
            yield from _as_conditions(context, tests)


def _in_comparison(
    context: CheckContext, types: Typing, operator: ast.cmpop, left: ast.expr, right: ast.expr
) -> Iterator[Misuse]:
    if isinstance(operator, ast.In | ast.NotIn):
        items = right.elts if isinstance(right, ast.List | ast.Tuple | ast.Set) else []
        if items and all({types.of(left), types.of(item)} > {str} for item in items):
            yield from _in_comparison(context, types, ast.Eq(), left, items[0])
        return
    ordering = isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
    for one, other in ((left, right), (right, left)):
        if types.of(one) is not str:
            continue
        if types.of(other) in _NUMERIC:
            yield one, types.of(other)
        elif ordering and _holds_numbers(context, one, other):
            yield one, float


def _holds_numbers(context: CheckContext, node: ast.expr, other: ast.expr) -> bool:
    """Tell whether ordering this field as text is wrong. It is right for years and `"2020"`."""
    field = case_field(node)
    values = set(field_values(context, field)) if field else set()
    if isinstance(other, ast.Constant) and set(map(len, values)) == {len(str(other.value))}:
        return False
    return bool(values) and all(map(_NUMBER.fullmatch, values))


def _as_conditions(context: CheckContext, tests: list[ast.expr]) -> Iterator[Misuse]:
    for test in tests:
        field = case_field(test)
        try:
            for value in field_values(context, field) if field else []:
                _flag(value)
        except TypeError:
            yield test, bool
