"""Why an arm does not ship, cautions about its figures, and what to do next."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from scaffolder.measures import Mean, Measure, Pooled
from scaffolder.phrases import counted, excerpt, listed
from scaffolder.store.table import Table
from scaffolder.verdict.amounts import (
    amount,
    budget,
    figure_beside,
    figure_value,
    margin,
    spoken,
    threshold,
)
from scaffolder.verdict.decision_rule import Objection, Reason, Ruling, shortfall
from scaffolder.verdict.estimation.evidence import Evidence
from scaffolder.verdict.estimation.figures import extreme, gate_of, meets_act_at, within_budget
from scaffolder.verdict.result import JudgeResult, Settle, Slice, Verdict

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
    "worse": "{name} is worse, by more than chance explains.",
    "no_interval": "There are too few {units} to tell how much {name} changed.",
    "loss_not_ruled_out": "A loss of {min_effect} in {name} is not ruled out.",
    "none_differ": "Nothing shows a gain in {name}: the arms are level on all {units}.",
    "too_few_differ": (
        "The arms differ on only {count} of the {units}, and a winner needs {needed}."
    ),
    "could_be_chance": "The change in {name} is small enough to be chance.",
    "misses_target": "{name} is {value}, and your target is {target}.",
    "flattered_by_silence": (
        "{name} counts fewer rows for {arm} than for the baseline, so silence may flatter it. "
        "Add a coverage number."
    ),
    "coverage_fell": "Coverage fell by more than chance: {name} went from {before} to {value}.",
    "coverage_may_fall": _COVERAGE_DOUBT + " Add cases, or give coverage an `at_least`.",
    "coverage_doubt_waived": "No case lost coverage, but they are few. " + _COVERAGE_DOUBT,
}
"""A sentence for each objection of the decision rule. `objection_text` fills in the blanks."""

OVERFITTED = (
    "It is rejected as overfitted: the holdout rules out the gain seen on dev. Keep the baseline, "
    "and add varied dev cases before choosing again."
)
UNCHANGED = "It sent the same requests as the baseline and gave the same outputs on every case."

FEWEST_FOR_RUNAWAYS = 60
"""With fewer cases, over 5% of samples miss a call that runs away one time in twenty."""

_REMEDIES = {
    "app": "Fix the app's errors, or count them as failed cases with `measure.on_error: fail`.",
    "provider": "Run again: calls that the provider failed are repeated, and no others.",
    "connection": "Make the host that the error names reachable, and run again.",
    "timeout": "Run again with a longer `--timeout`: only the missing calls are made.",
    "scorer": "Fix the column that failed and run again: the answers are cached.",
    "judge": "Look at the judge's errors, then run again: the answers are cached.",
}
_OUTCOMES: dict[Verdict, str] = {
    "guardrail_broken": "it breaks a limit",
    "coverage_fell": "coverage falls",
    "worse": "it is worse",
    "inside_noise": "it shows no clear gain",
}


def blockers(ruling: Ruling, table: Table, measure: Measure) -> list[str]:
    """Put the decision rule's objections into words."""
    said = [objection_text(each, table, measure) for each in ruling.objections]
    if ruling.hangs_between:
        worst, best = map(_outcome, ruling.hangs_between)
        said.insert(
            0,
            f"The decision depends on the cases that had errors: at worst {worst}, at best {best}.",
        )
    return list(dict.fromkeys(said))


def objection_text(objection: Objection, table: Table, measure: Measure) -> str:
    evidence, arm, lowest = objection.evidence, objection.arm, objection.lowest
    number, figure, style = evidence.number, evidence.figures[arm], evidence.style
    limits = number.at_least, number.at_most, measure.act_at if evidence.role == "metric" else None
    return _OBJECTIONS[objection.reason].format(
        arm=arm,
        name=f"`{number.name}`",
        value=figure_beside(figure, style, *limits),
        why_missing=figure.reason,
        before=figure_value(next(iter(evidence.figures.values())), style),
        limit=budget(evidence.result),
        purpose=f" What it guards against: {number.blocks}" if number.blocks else "",
        target=f"{threshold(measure.act_at, style)} or {'more' if number.rises else 'less'}",
        min_effect=margin(measure.min_effect, style),
        units="cases" if table.resampled_by == "case" else f"`{table.resampled_by}` families",
        column=objection.column,
        count=objection.cases,
        cases=counted(objection.cases, "case"),
        needed=objection.needed,
        allowed=margin(objection.allowed, style),
        lowest="" if lowest is None else f" (it could be {spoken(lowest, style, is_change=True)})",
    )


def _outcome(ruling: Ruling) -> str:
    if not ruling.objections:
        return "it passes"
    other = "it misses your target, may lose coverage or has too few cases to test a limit"
    return _OUTCOMES.get(ruling.verdict, other)


def split_blockers(table: Table) -> list[str]:
    if table.run.split == "recent":
        return ["A sample of recent inputs measures drift, and never ships a change."]
    if table.run.split == "dev" and table.run.has_holdout:
        return ["It passes on dev, but only the holdout can ship it."]
    return []


def gate_cautions(evidence: Sequence[Evidence], arm: str) -> Iterator[str]:
    """Say where chance could put a gate on the other side of its limit."""
    for each in (each for each in evidence if each.number.is_gate):
        number, figure, style = each.number, each.figures[arm], each.style
        baseline, gate = next(iter(each.figures.values())), gate_of(number, figure)
        ends = {"low": figure.low, "high": figure.high}
        within = {side: within_budget(number, x) for side, x in ends.items() if x is not None}
        crossing = [side for side in within if within[side] != (gate == "held")]
        few = f"With only {counted(_known_cases(each, arm), 'case')}"
        could_be = " or ".join(f"as {side} as {amount(ends[side], style)}" for side in crossing)
        if gate == "held" and (crossing or not within) and not shortfall(each, arm):
            doubt = f"it could be {could_be}" if crossing else "that is uncertain"
            value = figure_value(figure, style)
            if figure.least != figure.most:  # Errors leave a range: quote the end that is at risk.
                highest = number.at_most is not None
                value = amount(extreme(figure, highest=highest), style)
                value += " or less" if highest else " or more"
            yield (
                f"`{number.name}` is {value}, within your limit of "
                f"{budget(each.result)}. {few} {doubt}."
            )
        if gate == "broken" and crossing:
            yield f"{few}, `{number.name}` could be {could_be}, which is within your limit."
        if gate == "broken" and gate_of(number, baseline) == "broken":
            value = figure_value(baseline, style)
            yield f"The baseline misses the limit on `{number.name}` too, at {value}."


def runaway_cautions(evidence: Sequence[Evidence], arm: str) -> Iterator[str]:
    """Warn of a mean of tokens or cost on so few cases that it may have met no runaway call."""
    names = [
        each.number.name
        for each in evidence
        if {"tokens", "cost"} & set(each.usage)
        and isinstance(each.number.value, Mean | Pooled)
        and not each.series.boolean
        and each.figures[arm].value is not None
        and _known_cases(each, arm) < FEWEST_FOR_RUNAWAYS
    ]
    if names:
        yield (
            f"With under {FEWEST_FOR_RUNAWAYS} cases, this run may have missed a rare call that "
            f"uses far more tokens. So the range given for {listed(names)} may be too narrow."
        )


def _known_cases(evidence: Evidence, arm: str) -> int:
    known = evidence.series.arms[arm].known
    return int(known.by_case(known.selected).any(axis=1).sum())


def gates_broken_already(evidence: Sequence[Evidence], arm: str) -> Iterator[str]:
    """Name the limits that an unchanged arm misses, though it is not to blame for them."""
    for each in evidence:
        if gate_of(each.number, figure := each.figures[arm]) == "broken":
            yield (
                f"`{each.number.name}` is {figure_value(figure, each.style)}, and must be "
                f"{budget(each.result)}. This change did not cause that."
            )


def synthetic_cautions(synthetic: Sequence[Evidence], arm: str) -> Iterator[str]:
    for each in synthetic:
        if gate_of(each.number, figure := each.figures[arm]) == "broken":
            yield (
                f"On the synthetic cases, which do not decide, `{each.number.name}` misses its "
                f"limit at {figure_value(figure, each.style)}."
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
    change, style = metric.contrasts[arm].change, metric.style
    ends = [abs(end) for end in (change.low, change.high) if end is not None]
    if ends and max(ends) < measure.min_effect:
        smallest = margin(measure.min_effect, style)
        return f"Any real difference is under {smallest}, the least that matters to your plan."
    if settle is None:
        return "More labelled cases would settle it." if change.raw else "Add cases to settle it."
    size = f"About {counted(settle.cases, 'case')} in all"
    if settle.repeats:
        size += f", or {settle.repeats} repeats of these,"
    if measure.aim == "no_worse":
        return f"{size} would settle it if the difference stays as it is."
    return f"{size} would settle a true difference of {margin(settle.effect, style)}."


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
            "reading the holdout's failures would make its next score optimistic."
        )
