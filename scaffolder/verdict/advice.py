"""What to bear in mind about one arm's verdict, and what to do next."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from scaffolder.experiment.measure import Measure
from scaffolder.phrases import counted, excerpt
from scaffolder.stats.power import MOST_UNITS
from scaffolder.stats.settle import what_would_settle
from scaffolder.table.table import Table
from scaffolder.verdict.estimation.estimators import SumEstimator
from scaffolder.verdict.estimation.evidence import Evidence
from scaffolder.verdict.estimation.figures import extreme, gate_of, meets_act_at, within_budget
from scaffolder.verdict.formats import budget, figure_value, margin
from scaffolder.verdict.gates import shortfall
from scaffolder.verdict.result import JudgeResult, Settle, Slice

_REMEDIES = {
    "app": "Fix the app's errors, or count them as failed cases with `measure.on_error: fail`.",
    "provider": "Run again: calls that the provider failed are repeated, and no others.",
    "connection": "Make the host that the error names reachable, and run again.",
    "timeout": "Run again with a longer `--timeout`: only the missing calls are made.",
    "scorer": "Fix the column that failed and run again: the answers are cached.",
    "judge": "Look at the judge's errors, then run again: the answers are cached.",
}


def gate_cautions(evidence: Sequence[Evidence], arm: str) -> Iterator[str]:
    for each in (each for each in evidence if each.number.is_gate):
        number, figure, limit = each.number, each.figures[arm], budget(each.result)
        baseline, gate = next(iter(each.figures.values())), gate_of(number, figure)
        ends = [within_budget(number, end) for end in (figure.low, figure.high) if end is not None]
        if gate == "held" and not (ends and all(ends)) and not shortfall(each, arm):
            doubt = "its interval crosses that" if ends else "they are too few for an interval"
            yield f"`{number.name}` is {limit} on these cases, but {doubt}."
        if gate == "broken" and any(ends):
            yield f"`{number.name}` misses its budget on these cases, but its interval crosses it."
        if gate == "broken" and gate_of(number, baseline) == "broken":
            value = figure_value(baseline, each.series.percent)
            yield f"The baseline misses the budget of `{number.name}` too, at {value}."


def synthetic_cautions(synthetic: Sequence[Evidence], arm: str) -> Iterator[str]:
    for each in synthetic:
        if gate_of(each.number, figure := each.figures[arm]) == "broken":
            yield (
                f"On the synthetic cases, which do not decide, `{each.number.name}` misses its "
                f"budget at {figure_value(figure, each.series.percent)}."
            )


def judge_cautions(evidence: Sequence[Evidence], judges: Sequence[JudgeResult]) -> Iterator[str]:
    deciding = [x for x in evidence if x.role in ("metric", "coverage") or x.number.is_gate]
    for judge in judges:
        if not any(judge.column in each.judged_by for each in deciding):
            continue
        opening = f"This verdict rests on an unvalidated judge (`{judge.column}`)"
        if judge.standing == "unvalidated":
            yield f"{opening}. Check it against people with `run_eval.py label`."
        elif judge.standing == "too_few_labels":
            yield f"{opening}: its labels hold too few passes or fails to tell it from chance."


def correction_cautions(evidence: Sequence[Evidence], arm: str) -> Iterator[str]:
    names = defaultdict(list)
    for each in evidence:
        if arm in each.uncorrected and each.role != "unfiltered":
            names[each.uncorrected[arm]].append(f"`{each.number.name}`")
    for reason, numbers in names.items():
        yield f"The judge's errors are not corrected in {' or '.join(numbers)}: {reason}."


def remedies(table: Table, arm: str) -> list[str]:
    """What would fill in the unknown rows of an arm and the baseline."""
    kinds = table.baseline.error_kinds | table.arms[arm].error_kinds
    return [remedy for kind, remedy in _REMEDIES.items() if kind in kinds]


def settle_of(metric: Evidence, arm: str, measure: Measure) -> Settle | None:
    """For the difference seen, or for `min_effect` if that is larger."""
    series, change = metric.series, metric.contrasts[arm].change
    estimator, pair = series.estimator, (series.baseline.known, series.arms[arm].known)
    if not isinstance(estimator, SumEstimator) or change.delta is None or change.raw:
        return None
    effect = max(abs(change.delta), measure.min_effect)
    if measure.aim == "no_worse":
        gain = change.delta if series.number.rises else -change.delta
        effect = abs(measure.min_effect + gain)
    repeats = range(pair[0].repeats) if pair[0].repeats > 1 else ()
    found = what_would_settle(
        estimator.totals(pair[0]),
        estimator.totals(pair[1]),
        estimator.quantity,
        effect=effect,
        comparisons=len(series.arms) - 1,
        by_repeat=[
            (estimator.totals(pair[0].of_repeat(n)), estimator.totals(pair[1].of_repeat(n)))
            for n in repeats
        ],
    )
    if found is None or found.units >= MOST_UNITS or effect < 1e-12:
        return None
    cases = round(found.units * pair[0].cases / len(estimator.totals(pair[0])))
    return Settle(effect=effect, cases=cases, repeats=found.repeats)


def settle_advice(metric: Evidence, arm: str, measure: Measure, settle: Settle | None) -> str:
    change, percent = metric.contrasts[arm].change, metric.series.percent
    ends = [abs(end) for end in (change.low, change.high) if end is not None]
    if ends and max(ends) < measure.min_effect:
        return f"Any real difference is under {margin(measure.min_effect, percent)} (`min_effect`)."
    if settle is None:
        return "More labelled cases would settle it." if change.raw else "Add cases to settle it."
    size = f"About {counted(settle.cases, 'case')} in all"
    if settle.repeats:
        size += f", or {settle.repeats} repeats of these,"
    if measure.aim == "no_worse":
        return f"{size} would settle it if the difference stays as it is."
    return f"{size} would settle a true difference of {margin(settle.effect, percent)}."


def holdout_advice(
    table: Table, measure: Measure, slices: Sequence[Slice], arm: str
) -> Iterator[str]:
    """Name the categories that miss `act_at`, since their cases must stay unread."""
    failing = [
        f"`{excerpt(each.value, 40)}`"
        for each in slices
        if each.field == table.category
        and (figure := each.figures[arm]).value is not None
        and not meets_act_at(measure, extreme(figure, highest=measure.metric.rises))
    ]
    if failing:
        named = ", ".join(failing[:5]) + (" and others" if len(failing) > 5 else "")
        yield (
            f"The holdout falls short on {named}. Write new dev cases of the same kind: "
            "reading the holdout's failures would spend it."
        )
