"""Rules on the metric, the coverage and the guardrail."""

import ast
from collections.abc import Iterator
from contextlib import suppress

from scaffolder.check.context import CheckContext
from scaffolder.check.logic import outcomes, same_value, truths
from scaffolder.check.plan_expressions import (
    dependencies,
    formula,
    needs_a_run,
    row_filter,
    typing,
    wired,
    with_its_columns,
)
from scaffolder.check.rule import Severity, rule
from scaffolder.check.sample_size import may_count
from scaffolder.errors import Finding, KeyPath
from scaffolder.plan.expressions import Expression
from scaffolder.plan.measure_section import GuardrailSpec, NumberSpec
from scaffolder.plan.values import UnreadableError
from scaffolder.row_functions import USAGE

_METRIC, _GUARDRAIL = ("measure", "metric"), ("measure", "guardrail")


@rule("duplicate-number-name", Severity.ERROR)
def duplicate_number_name(context: CheckContext) -> Iterator[Finding]:
    """Two numbers have the same `name`. Verdicts, reports and the JSON result identify a number by
    its name, so one would hide the other.

    Give each number a name of its own.
    """
    first: dict[str, KeyPath] = {}
    for at, number in context.plan.measure.numbers().items():
        name = number.readable("name")
        if name and first.setdefault(name, at) != at:
            yield Finding(
                f"two numbers are called `{name}`",
                at=(*at, "name"),
                related={(*first[name], "name"): "the other one"},
                help="rename one of them",
            )


@rule("no-coverage", Severity.ERROR)
def no_coverage(context: CheckContext) -> Iterator[Finding]:
    """The metric counts only the rows where the app acted. An app could raise it just by refusing
    hard cases. A coverage number catches that, and stops such a candidate from shipping.

    Add `measure.coverage`: the rate at which the app acts, over the cases where it should.
    """
    measure = context.plan.measure
    if measure.coverage is None and needs_a_run(context, row_filter(measure.metric)):
        yield Finding(
            "the metric's rows depend on the output, and no coverage is measured",
            at=(*_METRIC, "where"),
            help="add a number for how often the app acts, such as "
            "`coverage: {name: answered, value: acted, where: not control}`",
        )


@rule("guardrail-restates-metric", Severity.ERROR)
def guardrail_restates_metric(context: CheckContext) -> Iterator[Finding]:
    """The guardrail runs the metric's own test, or its opposite, on the same rows. So it improves
    whenever the metric does, and cannot catch a prompt that games the metric. Columns are compared
    by what they compute, not by name.

    Guard something that the metric cannot see, such as how often the app acts on controls.
    """
    metric, guardrail = context.plan.measure.metric, context.plan.measure.guardrail
    if not isinstance(guardrail, GuardrailSpec):
        return
    if relation := _relation(context, metric, guardrail):
        yield Finding(
            f"the guardrail is {relation} the metric, on the same rows",
            at=(*_GUARDRAIL, "value"),
            related={(*_METRIC, "value"): "the metric"},
            help="guard what gaming the metric would damage, such as acting on controls; "
            "if nothing could be gamed, write `guardrail: {none: REASON}`",
        )


@rule("guardrail-not-on-controls", Severity.WARNING)
def guardrail_not_on_controls(context: CheckContext) -> Iterator[Finding]:
    """The easiest way to game a metric is to act on every input. A guardrail on how often the app
    acts catches that only on controls, where it should not act. On other cases, it counts right
    answers against the app. A guardrail on something else, such as recall, wrong answers, length or
    cost, needs no controls.

    Filter the guardrail with `where: control`, and mark those cases with `data.control`.
    """
    guardrail = context.plan.measure.guardrail
    if not isinstance(guardrail, GuardrailSpec) or formula(guardrail).kind != "rate":
        return
    with suppress(UnreadableError):
        if any(guardrail_restates_metric(context)):
            return
    cases, counted = context.sound_cases.cases, may_count(context, guardrail)
    if all(case.control for case in counted):
        return
    if is_marked := any(case.control for case in cases):
        is_misplaced = _limits_acting(context, guardrail) or _dilutes_controls(context, guardrail)
    else:
        # A filter may pick out the controls although nothing marks them.
        is_misplaced = guardrail.where is None and _limits_acting(context, guardrail)
    if is_misplaced:
        how = "" if is_marked else "mark such cases with `data.control`, and "
        yield Finding(
            "the guardrail is not measured on controls, the cases where the app should not act",
            at=(*_GUARDRAIL, "where"),
            help=f"{how}give it `where: control`",
        )


def _limits_acting(context: CheckContext, guardrail: NumberSpec) -> bool:
    """Tell whether it caps the test for acting: coverage's, or one like `output != "none"`."""
    value, coverage = formula(guardrail).expression, context.plan.measure.coverage
    acting = [test for test in with_its_columns(context, value) if _differs_from_text(test)]
    if coverage and formula(coverage).kind == "rate":
        acting.append(formula(coverage).expression)
    # A floor under `not acted` is a cap on `acted`.
    is_cap = not wired(guardrail).rises
    return any(
        all((a == b) is is_cap for a, b in outcomes(context, value, test)) for test in acting
    )


def _differs_from_text(test: Expression) -> bool:
    match test.tree:
        case ast.Compare(ops=[ast.NotEq()], comparators=[ast.Constant(value=str())]):
            return test.names == ("output",)
    return False


def _dilutes_controls(context: CheckContext, guardrail: NumberSpec) -> bool:
    """Tell whether it caps a kind of answer, and no other deciding number counts controls."""
    measure, reads = context.plan.measure, dependencies(context, formula(guardrail).expression)
    # A test that reads the case can tell right from wrong anywhere, and usage is no answer.
    if wired(guardrail).rises or not {"case", "control", *USAGE}.isdisjoint(reads):
        return False
    deciding = [n for n in measure.numbers().values() if n is measure.metric or wired(n).is_gate]
    watching = [n for n in deciding if any(case.control for case in may_count(context, n))]
    return watching == [guardrail]


@rule("constant-number", Severity.WARNING)
def constant_number(context: CheckContext) -> Iterator[Finding]:
    """This number is the same in every arm. Either it does not read the app's output, or its
    `where` already fixes its value. As a metric it can never win. As a gate it can never stop
    anything.

    Make its value depend on the output, and keep that test out of its `where`.
    """
    for at, number in context.plan.measure.numbers().items():
        with suppress(UnreadableError):
            if at[1] == "also" and not wired(number).is_gate:
                continue
            if why := _why_constant(context, number):
                help = "measure something that the app's answer can change"
                yield Finding(f"`{number.name}` cannot change: {why}", (*at, "value"), help)


def _why_constant(context: CheckContext, number: NumberSpec) -> str | None:
    value, where = formula(number), row_filter(number)
    if not needs_a_run(context, value.expression) and not needs_a_run(context, where):
        return "it does not read the app's output"
    if value.kind != "rate":
        return None
    found = {holds for counts, holds in outcomes(context, where, value.expression) if counts}
    if len(found) == 1:
        return f"it is {'true' if found.pop() else 'false'} on every row that it counts"
    return None


def _relation(context: CheckContext, metric: NumberSpec, guardrail: NumberSpec) -> str | None:
    """Say how the guardrail restates the metric, or give None if it measures something else."""
    where = row_filter(metric)
    selected = outcomes(context, where, row_filter(guardrail))
    same_rows = all(a == b for a, b in selected) or _select_alike(context, metric, guardrail)
    if not (same_rows and any(counts for counts, _ in selected)):
        return None
    one, other = formula(metric), formula(guardrail)
    if one.share != other.share or (
        one.always != other.always and context.plan.measure.repeats > 1
    ):
        return None
    if not all(
        each.kind == "rate" or typing(context).of(each.expression.tree) is bool
        for each in (one, other)
    ):
        same = same_value(context, one.expression, other.expression)
        return "the same as" if same and one.kind == other.kind else None
    rows = outcomes(context, where, one.expression, other.expression)
    agree = {a == b for counts, a, b in rows if counts}
    if len(agree) > 1:
        return None
    return "the same test as" if agree.pop() else "the opposite of"


def _select_alike(context: CheckContext, *numbers: NumberSpec) -> bool:
    """Tell whether two different filters happen to pick the same cases of this set."""
    with suppress(UnreadableError):
        one, other = (truths(context, row_filter(number)) for number in numbers)
        return one == other and None not in one and any(one)
    return False
