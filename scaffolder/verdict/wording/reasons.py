"""Why an arm does not ship, cautions about its figures, and what to do next."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from scaffolder.experiment import Measure
from scaffolder.phrases import counted, excerpt
from scaffolder.store.table import Table
from scaffolder.verdict.amounts import (
    budget,
    change_text,
    figure_beside,
    figure_value,
    margin,
    signed,
    threshold,
)
from scaffolder.verdict.decision_rule import Objection, Reason, Ruling, shortfall
from scaffolder.verdict.estimation.evidence import Evidence
from scaffolder.verdict.estimation.figures import extreme, gate_of, meets_act_at, within_budget
from scaffolder.verdict.result import Change, JudgeResult, Settle, Slice, Verdict

_COVERAGE_DOUBT = "A fall of {allowed} in coverage ({name}) is not ruled out{lowest}."
_OBJECTIONS: dict[Reason, str] = {
    "direction_unknown": (
        "It is not clear whether a higher {name} is better. Set `higher_is_better`."
    ),
    "judge_untrusted": "{name} rests on the judge of `{column}`, which is no better than chance.",
    "not_measured": "{name} is not measured for {arm}: {why_missing}.",
    "gate_broken": "{name} is {value}, and must be {limit}.{purpose}",
    "gate_has_too_few_cases": (
        "{name} counts only {cases}, and it takes {needed} to show that it is {limit}. "
        "Add cases that it counts."
    ),
    "worse": "{name} is worse beyond noise: {change}.",
    "no_interval": "There are too few {units} to put an interval on {name}.",
    "loss_not_ruled_out": "A loss of {min_effect} in {name} is not ruled out.",
    "none_differ": "Nothing shows a gain in {name}: the arms are level on all {units}.",
    "too_few_differ": (
        "The arms differ on only {count} of the {units}, and a winner needs {needed}."
    ),
    "could_be_chance": "The change in {name} could be chance: its interval includes zero.",
    "misses_target": "{name} is {value}, and `act_at` asks for {target}.",
    "flattered_by_silence": (
        "{name} counts fewer rows for {arm} than for the baseline, so silence may flatter it. "
        "Add a coverage number."
    ),
    "coverage_fell": "Coverage ({name}) fell beyond noise: {change}.",
    "coverage_may_fall": _COVERAGE_DOUBT + " Add cases, or give coverage an `at_least`.",
    "coverage_doubt_waived": "No case lost coverage, but they are few. " + _COVERAGE_DOUBT,
}
"""A sentence for each objection of the decision rule. `objection_text` fills in the blanks."""

OVERFITTED = (
    "It is rejected as overfitted: the holdout rules out the gain seen on dev. Keep the baseline, "
    "and add varied dev cases before choosing again."
)
UNCHANGED = "It sent the same requests as the baseline and gave the same outputs on every case."

_REMEDIES = {
    "app": "Fix the app's errors, or count them as failed cases with `measure.on_error: fail`.",
    "provider": "Run again: calls that the provider failed are repeated, and no others.",
    "connection": "Make the host that the error names reachable, and run again.",
    "timeout": "Run again with a longer `--timeout`: only the missing calls are made.",
    "scorer": "Fix the column that failed and run again: the answers are cached.",
    "judge": "Look at the judge's errors, then run again: the answers are cached.",
}
_OUTCOMES: dict[Verdict, str] = {
    "guardrail_broken": "a gate breaks",
    "coverage_fell": "coverage falls",
    "worse": "it is worse",
    "inside_noise": "it is inside noise",
}


def blockers(ruling: Ruling, table: Table, measure: Measure) -> list[str]:
    """Put the decision rule's objections into words."""
    said = [objection_text(each, table, measure) for each in ruling.objections]
    if ruling.hangs_between:
        worst, best = map(_outcome, ruling.hangs_between)
        said.insert(
            0, f"It hangs on rows that errors left unknown: at worst {worst}, at best {best}."
        )
    return list(dict.fromkeys(said))


def objection_text(objection: Objection, table: Table, measure: Measure) -> str:
    evidence, arm, lowest = objection.evidence, objection.arm, objection.lowest
    number, figure, percent = evidence.number, evidence.figures[arm], evidence.series.percent
    limits = number.at_least, number.at_most, measure.act_at if evidence.role == "metric" else None
    return _OBJECTIONS[objection.reason].format(
        arm=arm,
        name=f"`{number.name}`",
        value=figure_beside(figure, percent, *limits),
        why_missing=figure.reason,
        change=change_text(evidence.result.changes.get(arm, Change()), percent),
        limit=budget(evidence.result),
        purpose=f" What it guards against: {number.blocks}" if number.blocks else "",
        target=f"{threshold(measure.act_at, percent)} or {'more' if number.rises else 'less'}",
        min_effect=margin(measure.min_effect, percent),
        units="cases" if table.resampled_by == "case" else f"`{table.resampled_by}` families",
        column=objection.column,
        count=objection.cases,
        cases=counted(objection.cases, "case"),
        needed=objection.needed,
        allowed=margin(objection.allowed, percent),
        lowest="" if lowest is None else f" (it may be {signed(lowest, percent)})",
    )


def _outcome(ruling: Ruling) -> str:
    if not ruling.objections:
        return "it passes"
    other = "it misses `act_at`, may lose coverage or has too few cases for a gate"
    return _OUTCOMES.get(ruling.verdict, other)


def split_blockers(table: Table) -> list[str]:
    if table.run.split == "recent":
        return ["A sample of recent inputs measures drift, and never ships a change."]
    if table.run.split == "dev" and table.run.has_holdout:
        return ["It passes on dev, but only the holdout can ship it."]
    return []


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
    """Say what would fill in the unknown rows of an arm and the baseline."""
    kinds = table.baseline.error_kinds | table.arms[arm].error_kinds
    return [remedy for kind, remedy in _REMEDIES.items() if kind in kinds]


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


def holdout_command(arm: str) -> str:
    choice = "" if arm == "candidate" else f" --arm {arm}"
    return f"Run `python run_eval.py --split holdout{choice}`."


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
