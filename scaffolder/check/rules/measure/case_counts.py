"""Whether each number has cases to count, and enough of them."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches

from scaffolder.cases.case import Case
from scaffolder.check.context import CheckContext
from scaffolder.check.logic import truths
from scaffolder.check.plan_expressions import (
    all_expressions,
    dependencies,
    field_values,
    formula,
    row_filter,
    scale,
    wired,
    with_its_columns,
)
from scaffolder.check.rule import Severity, rule
from scaffolder.check.rules.measure.thresholds import sound_threshold
from scaffolder.check.sample_size import (
    ASSUMPTION,
    fewest_units_for_mean,
    may_count,
    metric_sample,
    points,
    scored,
    scored_splits,
)
from scaffolder.errors import Finding, KeyPath, suggest
from scaffolder.phrases import counted, listed
from scaffolder.plan.expressions import Expression, case_field
from scaffolder.plan.formulas import is_plain_ratio
from scaffolder.plan.measure_section import NumberSpec
from scaffolder.plan.values import UnreadableError
from scaffolder.verdict.stats.estimate import FEWEST_FOR_RUNAWAYS, SIGN_TEST_FLOOR

_MOST_VALUES_SEARCHED = 1000


@rule("no-controls", Severity.ERROR)
def no_controls(context: CheckContext) -> Iterator[Finding]:
    """A number reads `control`, but no case is a control. A control is a case where the app should
    not act, such as an off-topic message.

    Add such cases, about a fifth of the set, and mark them with `data.control`.
    """
    for at, number in context.plan.measure.numbers().items():
        with suppress(UnreadableError):
            if not _lacks_controls(context, number):
                continue
            marks = [
                entry.expression
                for entry in all_expressions(context)
                if entry.at == ("data", "control")
            ]
            add = "add cases where the app should not act"
            if context.plan.data.control:
                said, place, fix = "no case is one", ("data", "control"), f"{add}, and mark them"
            else:
                said, place = "no case is marked as a control", ("data", "[key]")
                fix = 'set `data.control` to a boolean field, or a test such as `case.x == "none"`'
            yield Finding(
                f"`{number.name}` reads `control`, but {said}",
                at=place,
                related={(*at, "where"): "read here"},
                help=_about_literals(context, marks) or fix,
            )
            return


@rule("empty-filter", Severity.ERROR)
def empty_filter(context: CheckContext) -> Iterator[Finding]:
    """A number's `where` selects no case, so the run would end with no verdict. Withheld and train
    cases do not count. Nor do synthetic ones, unless `data.headline` is `all`.

    Correct the filter, or add cases that it selects to each split that is scored.
    """
    for at, number in context.plan.measure.numbers().items():
        with suppress(UnreadableError):
            if not _lacks_controls(context, number) and (fault := _emptiness(context, number)):
                yield Finding(fault[0], (*at, "where"), fault[1])


@rule("literal-in-no-case", Severity.WARNING)
def literal_in_no_case(context: CheckContext) -> Iterator[Finding]:
    """An expression has a test such as `case.team == "Billing"`, but the cases say `billing`. The
    test gives the same result for every case, which is seldom what you meant.

    Write the text exactly as the cases have it, in the same letter case.
    """
    numbers = context.plan.measure.numbers().values()
    if any(_lacks_controls(context, n) or _emptiness(context, n) for n in numbers):
        return
    for entry in all_expressions(context):
        for field, text, held in _absent_literals(context, entry.expression):
            by_folded = {each.strip().casefold(): each for each in held}
            for near in get_close_matches(text.strip().casefold(), by_folded, n=1, cutoff=0.85):
                said = f"no case has `{text}` in `{field}`"
                yield Finding(said, entry.at, f"did you mean `{by_folded[near]}`?", word=text)


@rule("too-few-cases", Severity.WARNING)
def too_few_cases(context: CheckContext) -> Iterator[Finding]:
    """There are too few cases to detect a change of `min_effect`. You would probably pay for a run
    and be told "inside noise". Related cases, such as a family, count for less than their number.

    For a rate, the message gives the count needed to win four runs in five. For a mean or a ratio
    of sums, it gives only a minimum: with fewer, one rare bad case that the set missed could
    outweigh the change. For a median or a p95, it gives the count needed to have an interval.

    Add cases or families, or raise `min_effect` to a change that this set can show.
    """
    sample, at = metric_sample(context), ("measure", "min_effect")
    effect = sound_threshold(context, *at)
    if not sample.cases:
        return
    said = f"{sample.described} cannot reliably show a change of {effect.text} in the metric"
    if sample.is_rate and sample.units < sample.cases:
        if sample.units < (groups := sample.groups_needed(effect)):
            help = f"it takes at least {groups:,} groups of this size, {ASSUMPTION}"
            yield Finding(said, at, f"{help}; `data.splits.by` or `measure.resample` sets them")
    elif sample.is_rate and sample.cases < (needed := sample.needed(effect)):
        least = sample.detectable(sample.cases)
        instead = f"; the ones you have can show {points(least)}" if least else ""
        yield Finding(said, at, f"it takes about {needed:,} cases, {ASSUMPTION}{instead}")
    elif not sample.is_rate and sample.units < (needed := fewest_units_for_mean(context, effect)):
        units = counted(needed, "case" if sample.units == sample.cases else "group")
        yield Finding(
            said,
            at,
            f"it takes at least {units}: fewer can miss a rare bad case that outweighs it",
        )
    elif sample.units < SIGN_TEST_FLOOR:
        yield Finding(said, at, f"a winner needs at least {SIGN_TEST_FLOOR}: add more")


@rule("too-few-controls", Severity.WARNING)
def too_few_controls(context: CheckContext) -> Iterator[Finding]:
    """A gate needs enough cases to be tested. For a rate, one failure must fit within the limit:
    that takes 10 cases for 10%, and 20 for 5%. No more than 50 are ever required. A gate on a p95
    needs 20. With fewer cases a gate could hold by luck, so nothing ships. A mean of tokens or cost
    needs 60, even as the metric, since one runaway call could multiply it.

    Add cases that the gate counts to each split that is scored, or loosen its limit.
    """
    for at, number in context.plan.measure.numbers().items():
        with suppress(UnreadableError):
            is_counted = formula(number).kind == "quantile" or scale(context, number) == "rate"
            if wired(number).is_gate and is_counted:
                yield from _short_of_cases(context, at, number, wired(number).cases_needed)
            elif (wired(number).is_gate or at[1] == "metric") and _may_run_away(context, number):
                yield from _short_of_cases(context, at, number, FEWEST_FOR_RUNAWAYS)


def _may_run_away(context: CheckContext, number: NumberSpec) -> bool:
    value = formula(number)
    is_sum = value.kind in ("mean", "pooled") and scale(context, number) != "rate"
    return is_sum and not {"tokens", "cost"}.isdisjoint(dependencies(context, value.expression))


def _short_of_cases(
    context: CheckContext, at: KeyPath, number: NumberSpec, needed: int
) -> Iterator[Finding]:
    keys = [key for key in ("at_most", "at_least") if getattr(number, key) is not None]
    for key in keys:
        sound_threshold(context, *at, key)  # Raises if another rule rejects it.
    cases = _in_the_rate(context, number)
    counts = {split: len(scored(context, cases, split)) for split in scored_splits(context)}
    short = [
        counted(count, "case") + (f" in {split}" if context.plan.data.splits else "")
        for split, count in counts.items()
        if 0 < count < needed
    ]
    if short and not keys:
        said = f"nothing can ship: `{number.name}` counts only {' and '.join(short)}"
        yield Finding(said, (*at, "value"), f"it takes {needed} to meet a rare runaway call")
    elif short:
        is_rate = scale(context, number) == "rate"
        instead = ", or loosen it" if is_rate else "; a looser limit takes as many"
        yield Finding(
            f"nothing can ship: the gate on `{number.name}` counts only {' and '.join(short)}",
            at=(*at, keys[0]),
            help=f"it takes {needed} to test this limit: add cases that it counts{instead}",
        )


def _in_the_rate(context: CheckContext, number: NumberSpec) -> list[Case]:
    """List the cases that the filter, and a ratio's denominator, do not rule out."""
    cases, value = may_count(context, number), formula(number)
    if not (is_plain_ratio(value) and isinstance(tree := value.expression.tree, ast.BinOp)):
        return cases
    whole = zip(context.sound_cases.cases, truths(context, Expression("", tree.right)), strict=True)
    left_out = {case.id for case, counts in whole if counts is False}
    return [case for case in cases if case.id not in left_out]


def _lacks_controls(context: CheckContext, number: NumberSpec) -> bool:
    reads = dependencies(context, formula(number).expression, row_filter(number))
    if "control" not in reads:
        return False
    return not (context.plan.data.control and any(c.control for c in context.sound_cases.cases))


def _emptiness(context: CheckContext, number: NumberSpec) -> tuple[str, str] | None:
    """Give a message and its help if a run would have no case for this number."""
    selected = may_count(context, number)
    if not selected:
        tests = with_its_columns(context, row_filter(number))
        help = _about_literals(context, tests) or "correct the filter, or add such cases"
        return f"the filter of `{number.name}` selects no case", help
    measure = context.plan.measure
    decides = number is measure.metric or number is measure.coverage or wired(number).is_gate
    for split in scored_splits(context) if decides else ():
        if scored(context, context.cases.cases, split) and not scored(context, selected, split):
            there = any(case.split == split for case in selected)
            why = "those that it selects are synthetic or withheld" if there else "it has none"
            place = f"the {split} split" if context.plan.data.splits else "the headline"
            return (
                f"the filter of `{number.name}` selects no case of {place}: {why}",
                f"add real cases that it selects to {place}",
            )
    return None


def _about_literals(context: CheckContext, tests: list[Expression]) -> str | None:
    """Write help that names the first text in these tests that no case has."""
    for test in tests:
        for field, text, held in _absent_literals(context, test):
            absent = f"no case has {listed([text])} in `{field}`"
            return f"{absent}; {suggest(text, held, 'values')}" if held else absent
    return None


def _absent_literals(
    context: CheckContext, test: Expression
) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each field that is compared with text that no case has, the text, and real values."""
    for node in ast.walk(test.tree):
        match node:
            case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq()], comparators=[right]):
                field, literals = case_field(left) or case_field(right), [left, right]
            case ast.Compare(
                left=left, comparators=[ast.List() | ast.Tuple() | ast.Set() as group]
            ):
                field, literals = case_field(left), group.elts
            case _:
                continue
        values = field_values(context, field) if field else []
        held = {each for each in values if isinstance(each, str)}
        for each in literals:
            text = each.value if isinstance(each, ast.Constant) else None
            if field and held and isinstance(text, str) and text and text not in held:
                yield field, text, _values_to_suggest(context, field)


def _values_to_suggest(context: CheckContext, field: str) -> list[str]:
    """List a field's values for a message. None comes from the holdout."""
    if context.plan.data.splits is None and context.document.may_have_lost_keys:
        return []
    values = (case.get(field) for case in context.sound_cases.cases if case.split != "holdout")
    texts = dict.fromkeys(value[:60] for value in values if value and isinstance(value, str))
    return list(texts)[:_MOST_VALUES_SEARCHED]
