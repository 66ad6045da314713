"""What a plan without errors will measure, on how many cases, and how finely."""

from collections import Counter
from collections.abc import Iterator

from scaffolder.cases.loader import SPLITS
from scaffolder.check.context import CheckContext
from scaffolder.check.plan_expressions import dependencies, formula, needs_a_run, row_filter
from scaffolder.check.rules.measure.must_pass import pinned
from scaffolder.check.sample_size import (
    ASSUMPTION,
    fewest_units_for_mean,
    may_count,
    metric_sample,
    points,
    scored,
)
from scaffolder.phrases import counted
from scaffolder.plan.measure_section import NoGuardrailSpec, NumberSpec
from scaffolder.verdict.stats.estimate import SIGN_TEST_FLOOR


def summarise(context: CheckContext) -> list[str]:
    """Write the lines that `check` prints under a plan without errors."""
    rows = [
        *((str(at[1]), _number(context, n)) for at, n in context.plan.measure.numbers().items()),
        *_without_guardrail(context),
        *_must_pass(context),
        ("baseline", str(context.source.baseline)),
        ("cases", _cases(context)),
        ("calls", _calls(context)),
        *zip(("power", "", ""), _power(context), strict=False),
    ]
    return [context.plan.name, *(f"  {label:<10} {text}" for label, text in rows)]


def _number(context: CheckContext, number: NumberSpec) -> str:
    where = row_filter(number)
    names = dependencies(context, formula(number).expression, where)
    columns = [name for name in names if name not in ("case", "output")]
    is_one_column = columns == [number.value]
    count = counted(len(scored(context, may_count(context, number), "dev")), "case")
    budgets = {"at least": number.at_least, "at most": number.at_most}
    parts = [
        f"{number.name} = {number.value}" + (f" where {number.where}" if number.where else ""),
        *(f"{words} {amount.text}" for words, amount in budgets.items() if amount is not None),
        f"up to {count}" if needs_a_run(context, where) else count,
        *([f"from {', '.join(columns)}"] if columns and not is_one_column else []),
    ]
    return "; ".join(parts)


def _without_guardrail(context: CheckContext) -> Iterator[tuple[str, str]]:
    if isinstance(guardrail := context.plan.measure.guardrail, NoGuardrailSpec):
        yield "guardrail", f"none: {guardrail.none}"


def _must_pass(context: CheckContext) -> Iterator[tuple[str, str]]:
    if must_pass := context.plan.measure.must_pass:
        where = f" where {must_pass.where}" if must_pass.where else ""
        yield "must pass", f"{must_pass.value}{where}; {counted(len(pinned(context)), 'case')}"


def _cases(context: CheckContext) -> str:
    cases = context.cases.cases
    sizes = Counter(case.split for case in cases)
    splits = ", ".join(f"{sizes[split]:,} {split}" for split in SPLITS if sizes[split])
    kinds = [counted(sum(case.control for case in cases), "control")]
    for kind in ("synthetic", "withheld"):
        if count := sum(getattr(case, kind) for case in cases):
            kinds.append(f"{count:,} {kind}")
    return f"{splits}; among them {', '.join(kinds)}"


def _calls(context: CheckContext) -> str:
    measure = context.plan.measure
    cases = sum(case.split == "dev" and not case.withheld for case in context.cases.cases)
    calls = cases * len(context.arms) * measure.repeats
    factors = (
        counted(cases, "case"),
        f"{len(context.arms)} arms",
        counted(measure.repeats, "repeat"),
    )
    judged = len(measure.judged())
    judge = f", and up to {calls * judged:,} to the judge" if judged else ""
    return f"{calls:,} to the app ({' x '.join(factors)}){judge}"


def _power(context: CheckContext) -> Iterator[str]:
    sample, effect = metric_sample(context), context.plan.measure.min_effect
    if not sample.is_rate:
        yield f"the metric has {sample.described}; what they can detect depends on its spread"
        needed = fewest_units_for_mean(context, effect)
        yield f"{effect.text} takes at least {needed:,} independent cases, even with no noise"
        return
    yield f"one of the metric's {sample.described} weighs {points(1 / sample.cases)}"
    best, worst = sample.detectable(sample.cases), sample.detectable(sample.units)
    if best is None or worst is None:
        yield f"no winner can be named on fewer than {SIGN_TEST_FLOOR} cases or groups"
    elif best == worst:
        yield f"the smallest detectable difference is {points(best)}"
    else:
        yield (
            f"the smallest detectable difference is {points(best)} if cases are independent, "
            f"and {points(worst)} if each group moves as one"
        )
    yield (
        f"{effect.text} takes about {sample.needed(effect):,} independent cases "
        f"(80% power, one repeat, {ASSUMPTION})"
    )
