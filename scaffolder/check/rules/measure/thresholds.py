"""Rules on thresholds, and on which direction of a number is the better one."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from scaffolder.check.context import CheckContext, once_per_check
from scaffolder.check.plan_expressions import (
    Scale,
    directed,
    formula,
    scale,
    with_its_columns,
)
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding, KeyPath
from scaffolder.plan.measure_section import NumberSpec
from scaffolder.plan.values import Amount, UnreadableError

_OF_THE_METRIC = ("baseline_score", "act_at", "min_effect")
_SAY_WHICH = "add `higher_is_better: true` or `higher_is_better: false` to it"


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
    """Give the threshold at this place. Raise `UnreadableError` if it is absent or invalid."""
    for each in _thresholds(context):
        if each.at == at and not (each.is_ambiguous or each.is_out_of_range):
            misread = each.amount.is_percentage and _sign_of_a_quantity(context, each)
            if not misread and (each.amount > 0 or at[-1] != "min_effect"):
                return each.amount
    raise UnreadableError(at)


@rule("ambiguous-rate", Severity.ERROR)
def ambiguous_rate(context: CheckContext) -> Iterator[Finding]:
    """A rate lies between 0 and 1. So `at_most: 5` would be a gate that nothing can break. And `1`
    could mean 1% or 100%.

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
    """`10%` always means 0.1. It never means a tenth of the baseline's value. For `mean(tokens)`,
    it would be a tenth of one token.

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
    """No result could meet this threshold. A rate must be from 0% to 100%. `at_least` must not be
    above `at_most`. `min_effect` must be above zero.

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
                    said = f"no value is at least {text} and at most {most.text}"
                    yield Finding(said, each.at, "swap the two, or keep one")


@rule("act-at-wrong-side", Severity.ERROR)
def act_at_wrong_side(context: CheckContext) -> Iterator[Finding]:
    """`act_at` is the score needed to ship, and `baseline_score` is already past it. Either the bar
    is too low, or the metric's direction is reversed.

    Move `act_at` beyond `baseline_score`, or set `higher_is_better`. If the change only has to be
    no worse, set `aim: no_worse`.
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
    """It is not clear whether this number should go up or down. Lower is assumed to be better for
    cost, tokens and seconds. But `sum(tokens) / sum(seconds)`, or a length, could go either way. A
    wrong guess would ship the worse prompt.

    Give the number `higher_is_better: true` or `higher_is_better: false`.
    """
    measure = context.plan.measure
    for at, number in measure.numbers().items():
        with suppress(UnreadableError):
            found = directed(context, number)
            compared = at[1] == "metric" or (at[1] == "coverage" and not found.is_gate)
            is_length = at[1] == "metric" and _is_assumed(context) and _is_length(context, number)
            if is_length or (compared and found.direction == "unknown"):
                yield Finding(
                    f"it is not clear whether a higher `{number.name}` is better",
                    (*at, "value"),
                    _SAY_WHICH,
                )


@rule("assumed-direction", Severity.WARNING)
def assumed_direction(context: CheckContext) -> Iterator[Finding]:
    """The metric is not a rate. It could be a score, where higher is better, or a count of
    mistakes, where lower is. Higher is assumed.

    Give the metric `higher_is_better: true` or `higher_is_better: false`.
    """
    metric = context.plan.measure.metric
    if _is_assumed(context) and not _is_length(context, metric):
        said = f"a higher `{metric.name}` is assumed to be better"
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
    """Say what shows that the threshold's number is no fraction, if anything does."""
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
