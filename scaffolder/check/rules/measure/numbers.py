"""Rules on the metric, the coverage and the guardrail, and on their thresholds."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from scaffolder.check.context import CheckContext, once_per_check
from scaffolder.check.equivalence import Meanings
from scaffolder.check.plan_expressions import (
    Scale,
    directed,
    formula,
    needs_a_run,
    row_filter,
    scale,
    typing,
    wired,
    with_its_columns,
)
from scaffolder.check.rule import Severity, rule
from scaffolder.check.sample_size import may_count, truths
from scaffolder.errors import Finding, KeyPath
from scaffolder.plan.measure_section import GuardrailSpec, NumberSpec
from scaffolder.plan.values import Amount, UnreadableError

_METRIC, _GUARDRAIL = ("measure", "metric"), ("measure", "guardrail")

_OF_THE_METRIC = ("baseline_score", "act_at", "min_effect")
_SAY_WHICH = "add `higher_is_better: true` or `higher_is_better: false` to it"


@rule("duplicate-number-name", Severity.ERROR)
def duplicate_number_name(context: CheckContext) -> Iterator[Finding]:
    """Verdicts, reports and the JSON result know a number by its name. Of two with one name, a
    reader would see only one, and could not tell which.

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
    """A metric that counts only the rows where the app acted rises when the app stays silent on
    hard cases. Coverage shows that, and stops such a candidate from shipping.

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
    """A guardrail exists to catch a cheap way of raising the metric. If it is the metric's own
    test, or its opposite, on the same rows, it improves whenever the metric does and catches
    nothing. Columns are compared by what they compute, not by name.

    Guard what the metric cannot see, such as how often the app acts on controls.
    """
    metric, guardrail = context.plan.measure.metric, context.plan.measure.guardrail
    if not isinstance(guardrail, GuardrailSpec):
        return
    if relation := _relation(context, metric, guardrail):
        yield Finding(
            f"the guardrail is {relation} the metric, on the same rows",
            at=(*_GUARDRAIL, "value"),
            related={(*_METRIC, "value"): "the metric"},
            help="guard what a cheap win would damage, such as acting on controls; "
            "if nothing could be gamed, write `guardrail: {none: REASON}`",
        )


@rule("guardrail-not-on-controls", Severity.WARNING)
def guardrail_not_on_controls(context: CheckContext) -> Iterator[Finding]:
    """The commonest cheap win is to act on everything. Only cases where the app should not act can
    show it, and among many others they are drowned out.

    Filter the guardrail with `where: control`, and mark those cases with `data.control`. If it
    guards something else, such as length or cost, say so under `ignore`.
    """
    guardrail = context.plan.measure.guardrail
    if not isinstance(guardrail, GuardrailSpec):
        return
    with suppress(UnreadableError):
        if any(guardrail_restates_metric(context)):
            return
    if not all(case.control for case in may_count(context, guardrail)):
        marked = any(case.control for case in context.cases.cases)
        if not marked and "control" in row_filter(guardrail).names:
            return
        how = "" if marked else "mark such cases with `data.control`, and "
        yield Finding(
            "the guardrail is not measured on controls, the cases where the app should not act",
            at=(*_GUARDRAIL, "where"),
            help=f"{how}give it `where: control`",
        )


@rule("constant-number", Severity.WARNING)
def constant_number(context: CheckContext) -> Iterator[Finding]:
    """A number that reads nothing of the app's answer, or whose filter already settles its value,
    is the same in every arm. As a metric it never wins, and as a gate it never stops anything.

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
        return "it reads nothing of the app's answer"
    if value.kind != "rate":
        return None
    meanings = Meanings(context)
    rows = meanings.truth(where)
    passing = meanings.truth(value.expression) & rows
    if rows and passing in (0, rows):
        return f"it is {'true' if passing else 'false'} on every row that it counts"
    return None


def _relation(context: CheckContext, metric: NumberSpec, guardrail: NumberSpec) -> str | None:
    meanings = Meanings(context)
    rows, guarded = (meanings.truth(row_filter(each)) for each in (metric, guardrail))
    if not rows or (rows != guarded and not _select_alike(context, metric, guardrail)):
        return None
    one, other = formula(metric), formula(guardrail)
    if not all(
        each.kind == "rate" or typing(context).of(each.expression.tree) is bool
        for each in (one, other)
    ):
        same = meanings.term(one.expression) == meanings.term(other.expression)
        return "the same as" if same and one.kind == other.kind else None
    differing = (meanings.truth(one.expression) ^ meanings.truth(other.expression)) & rows
    return {0: "the same test as", rows: "the opposite of"}.get(differing)


def _select_alike(context: CheckContext, *numbers: NumberSpec) -> bool:
    """Whether two filters that differ in meaning pick the very same cases of this set."""
    with suppress(UnreadableError):
        one, other = (truths(context, row_filter(number)) for number in numbers)
        return one == other and None not in one and any(one)
    return False


@dataclass(frozen=True)
class _Threshold:
    at: KeyPath
    amount: Amount
    number: NumberSpec
    scale: Scale

    @property
    def is_ambiguous(self) -> bool:
        """`5` may be 5% or a slip, and `1` may be 1% or all. `1.0` is all."""
        bare = not self.amount.is_percentage
        return self.scale == "rate" and bare and (self.amount > 1 or self.amount.text == "1")

    @property
    def is_out_of_range(self) -> bool:
        return self.scale == "rate" and not self.is_ambiguous and not 0 <= self.amount <= 1


def sound_threshold(context: CheckContext, *at: str | int) -> Amount:
    """The threshold at this place. Unreadable if there is none, or a rule here rejects it."""
    for each in _thresholds(context):
        if each.at == at and not (each.is_ambiguous or each.is_out_of_range):
            misread = each.amount.is_percentage and _sign_of_a_quantity(context, each)
            if not misread and (each.amount > 0 or at[-1] != "min_effect"):
                return each.amount
    raise UnreadableError(at)


@rule("ambiguous-rate", Severity.ERROR)
def ambiguous_rate(context: CheckContext) -> Iterator[Finding]:
    """A rate lies between 0 and 1. Read as it stands, `at_most: 5` is a gate that nothing can
    break, and `1` may mean one in a hundred or every case.

    Write `5%`, `5pp` or `0.05`.
    """
    for each in _thresholds(context):
        if each.is_ambiguous:
            text = each.amount.text
            whole = ", or `100%` for all" if text == "1" else ""
            yield Finding(
                f"a bare `{text}` is ambiguous for a rate",
                at=each.at,
                help=f"write `{text}%` or `{each.amount / 100:g}`{whole}",
            )


@rule("percentage-of-non-rate", Severity.ERROR)
def percentage_of_non_rate(context: CheckContext) -> Iterator[Finding]:
    """A percentage is only another way to write a fraction, never a share of the baseline. For
    `mean(tokens)`, `10%` would be read as a tenth of one token.

    Write the threshold in the number's own unit.
    """
    for each in _thresholds(context):
        if each.amount.is_percentage and (sign := _sign_of_a_quantity(context, each)):
            yield Finding(
                f"`{each.amount.text}` would be read as {each.amount:g}, but {sign}",
                at=each.at,
                help=f"write every threshold of `{each.number.value}` in its own unit",
            )


@rule("impossible-threshold", Severity.ERROR)
def impossible_threshold(context: CheckContext) -> Iterator[Finding]:
    """A rate cannot leave the range from 0% to 100%, no value is under `at_most` and over a higher
    `at_least`, and no set of cases can detect a `min_effect` of nothing.

    Correct the threshold. `min_effect` is the size of a change, so it is positive even where lower
    is better.
    """
    for each in _thresholds(context):
        key, text = each.at[-1], each.amount.text
        if key == "min_effect" and each.amount <= 0:
            help = "give the size of the smallest change that matters, without a sign"
            yield Finding(f"`min_effect` must be above zero, and is {text}", each.at, help)
        elif each.is_out_of_range:
            yield Finding(f"a rate cannot be {text}", each.at, "write a rate from 0% to 100%")
        elif key == "at_least":
            with suppress(UnreadableError):
                most = sound_threshold(context, *each.at[:-1], "at_most")
                if sound_threshold(context, *each.at) > most:
                    said = f"nothing is at least {text} and at most {most.text}"
                    yield Finding(said, each.at, "swap the two, or keep one")


@rule("act-at-wrong-side", Severity.ERROR)
def act_at_wrong_side(context: CheckContext) -> Iterator[Finding]:
    """`act_at` is the level worth shipping. If today's score is already past it, either the bar
    stops nothing or the metric's direction is the wrong way round.

    Move `act_at` beyond `baseline_score`, or set `higher_is_better`. For a change that only has to
    hold its ground, set `aim: no_worse`.
    """
    measure = context.plan.measure
    today = sound_threshold(context, "measure", "baseline_score")
    bar = sound_threshold(context, "measure", "act_at")
    metric = directed(context, measure.metric)
    rises, is_known = metric.rises, metric.direction != "unknown"
    if is_known and measure.aim == "better" and (bar < today if rises else bar > today):
        side, better = ("below", "higher") if rises else ("above", "lower")
        yield Finding(
            f"`act_at` is {side} today's score, although {better} is better",
            at=("measure", "act_at"),
            related={("measure", "baseline_score"): "today"},
            help=f"move it past {today.text}; or give the metric `higher_is_better: "
            f"{str(not rises).lower()}`; or set `aim: no_worse`",
        )


@rule("unknown-direction", Severity.ERROR)
def unknown_direction(context: CheckContext) -> Iterator[Finding]:
    """Lower is better for cost, tokens and seconds, and for what grows with them. That does not
    settle `sum(tokens) / sum(seconds)`, or a length. A wrong guess would ship the worse prompt.

    Give the number `higher_is_better: true` or `higher_is_better: false`.
    """
    measure = context.plan.measure
    for at, number in measure.numbers().items():
        with suppress(UnreadableError):
            found = directed(context, number)
            compared = at[1] == "metric" or (at[1] == "coverage" and not found.is_gate)
            is_length = at[1] == "metric" and _is_assumed(context) and _is_length(context, number)
            if is_length or (compared and found.direction == "unknown"):
                yield Finding(f"is a higher `{number.name}` better?", (*at, "value"), _SAY_WHICH)


@rule("assumed-direction", Severity.WARNING)
def assumed_direction(context: CheckContext) -> Iterator[Finding]:
    """A metric that is no rate or fraction may be a score, where more is better, or a count of
    mistakes, where it is worse. It is taken for a score.

    Give the metric `higher_is_better: true` or `higher_is_better: false`.
    """
    metric = context.plan.measure.metric
    if _is_assumed(context) and not _is_length(context, metric):
        said = f"a higher `{metric.name}` is taken to be better. Is it?"
        yield Finding(said, ("measure", "metric", "value"), _SAY_WHICH)


def _is_assumed(context: CheckContext) -> bool:
    """Tell whether the metric is an amount, and nothing in the plan shows which way it goes."""
    measure = context.plan.measure
    metric = directed(context, measure.metric)
    if metric.higher_is_better is not None or metric.is_gate or metric.by_usage:
        return False
    bar = sound_threshold(context, "measure", "act_at")
    if measure.aim == "better" and measure.baseline_score is not None:
        return False  # `act-at-wrong-side` holds the direction against these two.
    return scale(context, measure.metric) == "quantity" or bar > 1


def _is_length(context: CheckContext, number: NumberSpec) -> bool:
    trees = (each.tree for each in with_its_columns(context, formula(number).expression))
    functions = (node.func for t in trees for node in ast.walk(t) if isinstance(node, ast.Call))
    return scale(context, number) == "quantity" and "len" in map(ast.unparse, functions)


def _sign_of_a_quantity(context: CheckContext, threshold: _Threshold) -> str | None:
    """What shows that the threshold's number is no fraction."""
    if threshold.scale == "quantity":
        return f"`{threshold.number.value}` is not a rate"
    for other in _thresholds(context) if threshold.scale == "unknown" else ():
        if other.number is threshold.number and other.amount > 1 and not other.amount.is_percentage:
            return f"`{other.at[-1]}` is {other.amount.text}"
    return None


@once_per_check
def _thresholds(context: CheckContext) -> list[_Threshold]:
    measure, found = context.plan.measure, []
    for at, number in measure.numbers().items():
        amounts = {(*at, key): number.readable(key) for key in ("at_most", "at_least")}
        if at == ("measure", "metric"):
            amounts |= {("measure", key): measure.readable(key) for key in _OF_THE_METRIC}
        with suppress(UnreadableError):
            on = scale(context, number)
            found += [_Threshold(p, a, number, on) for p, a in amounts.items() if a is not None]
    return found
