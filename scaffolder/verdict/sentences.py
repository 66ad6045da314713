"""The cautions, notes and advice that come with a verdict."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from scaffolder.experiment import Measure, NoGuardrail
from scaffolder.phrases import counted, excerpt, listed
from scaffolder.store.table import Table
from scaffolder.verdict.amounts import budget, figure_value, margin, threshold
from scaffolder.verdict.estimation.estimators import SumEstimator
from scaffolder.verdict.estimation.evidence import Evidence
from scaffolder.verdict.estimation.figures import extreme, gate_of, meets_act_at, within_budget
from scaffolder.verdict.gates import shortfall
from scaffolder.verdict.result import Comparison, JudgeResult, Settle, Slice
from scaffolder.verdict.stats.power import MOST_UNITS
from scaffolder.verdict.stats.settle import what_would_settle

UNCHANGED = "It sent the same requests as the baseline and gave the same outputs on every case."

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


def gates_broken_already(evidence: Sequence[Evidence], arm: str) -> Iterator[str]:
    """Name the limits that an unchanged arm misses, though it is not to blame for them."""
    for each in evidence:
        if gate_of(each.number, figure := each.figures[arm]) == "broken":
            yield (
                f"`{each.number.name}` is {figure_value(figure, each.series.percent)}, and must be "
                f"{budget(each.result)}. This change did not cause that."
            )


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


def notes_on(
    table: Table, measure: Measure, evidence: Sequence[Evidence], synthetic: int
) -> list[str]:
    notes = [
        *_on_cases(table, measure, synthetic),
        *_on_finishes(table),
        *_on_measure(table, measure),
    ]
    for each in evidence:
        if each.role == "metric":
            notes += _on_baseline(each, measure)
        if each.role != "unfiltered":
            notes += [*_on_correction(each), *_on_unknown_rows(each, table, measure)]
    kinds = {kind for arm in table.arms.values() for kind in arm.error_kinds}
    figures = [figure for each in evidence for figure in each.figures.values()]
    if kinds == {"scorer"} and not synthetic and not any(x.unknown or x.reason for x in figures):
        notes.append("The errors are in cells that no number needs, so they change nothing.")
    return [*notes, *table.run.notes]


def ranking_note(comparisons: Iterable[Comparison]) -> Iterator[str]:
    """Each arm is tested against the baseline alone, so the higher figure may be chance."""
    passing = [each.arm for each in comparisons if each.ship or each.ready_for_holdout]
    if len(passing) > 1:
        yield (
            f"{listed(passing)} each pass against the baseline. "
            "This run does not rank them against each other."
        )


def _on_cases(table: Table, measure: Measure, synthetic: int) -> Iterator[str]:
    run, cases = table.run, counted(len(table.cases), "case")
    if table.sealed and run.looks > 1:
        yield f"This holdout has had {run.looks} looks. Each one makes its figures more optimistic."
    if measure.headline == "all":
        yield f"The headline includes synthetic cases ({synthetic:,} of {cases}): `headline: all`."
    elif synthetic and synthetic == len(table.cases):
        yield "Every case is synthetic. Add real ones, or set `data.headline: all`."
    elif synthetic:
        yield f"The headline leaves out {counted(synthetic, 'synthetic case')}."
    if measure.diagnostic:
        yield "This is a diagnostic set that over-samples failures: its rates are not production's."
    for name, arm in table.arms.items():
        if arm.redacted:
            yield (
                f"A credential's value is in {counted(len(arm.redacted), 'output')} of {name}. "
                "Computed and scored columns saw it; the judge and the reports do not."
            )
    if run.withheld:
        yield f"Not scored, for being quoted in a prompt: {counted(run.withheld, 'withheld case')}."


def _on_finishes(table: Table) -> Iterator[str]:
    def rows(reason: str) -> dict[str, int]:
        return {name: arm.finishes.get(reason, 0) for name, arm in table.arms.items()}

    for reason, what in (
        ("length", "A token limit cut off the model's answer"),
        ("refusal", "The model or its filter refused to answer"),
    ):
        if any(rows(reason).values()):
            counts = [f"{counted(count, 'row')} of {arm}" for arm, count in rows(reason).items()]
            note = f"{what} on {' and '.join(counts)}. They are scored like any other."
            if unknown := sum(rows("unknown").values()):
                note += f" The counts leave out {counted(unknown, 'row')} cached by release 0.1."
            yield note


def _on_measure(table: Table, measure: Measure) -> Iterator[str]:
    if isinstance(measure.guardrail, NoGuardrail):
        yield f"There is no guardrail: {measure.guardrail.reason}"
    if len(table.arms) > 2:
        yield (
            f"The intervals of changes are widened to hold over {len(table.arms) - 1} comparisons."
        )
    if _errors_count_as_failures(table, measure):
        yield "Each error of the app's own counts as the worst outcome: `on_error: fail`."


def _on_baseline(metric: Evidence, measure: Measure) -> Iterator[str]:
    figure, stated = next(iter(metric.figures.values())), measure.baseline_score
    if stated is None or figure.value is None or figure.low is None or figure.high is None:
        return
    percent = metric.series.percent
    if abs(figure.value - stated) > measure.min_effect / 2 and not (
        figure.low <= stated <= figure.high
    ):
        yield (
            f"The baseline measures {figure_value(figure, percent)}, far from the plan's "
            f"`baseline_score` of {threshold(stated, percent)}. Check the wiring and the cases."
        )


def _on_correction(evidence: Evidence) -> Iterator[str]:
    if evidence.corrected_by:
        yield (
            f"`{evidence.number.name}` is corrected by people's labels on "
            f"{counted(evidence.corrected_by, 'random case')}, and the corrected figures count."
        )


def _on_unknown_rows(evidence: Evidence, table: Table, measure: Measure) -> Iterator[str]:
    name, figures = evidence.number.name, evidence.figures
    for arm, figure in figures.items():
        if figure.value is not None and figure.reason:
            yield f"`{name}` is unknown on some rows of {arm}: {figure.reason}."
    bounded = any(figure.least is not None for figure in figures.values())
    failed = _errors_count_as_failures(table, measure)
    if (bounded or failed) and not evidence.series.boolean:
        floor = ", or as low as 0" if evidence.series.score else ""
        yield f"For `{name}`, an errored row is taken to lie in the range seen on others{floor}."


def _errors_count_as_failures(table: Table, measure: Measure) -> bool:
    return measure.on_error == "fail" and any("app" in x.error_kinds for x in table.arms.values())
