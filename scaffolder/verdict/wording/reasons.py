"""Why an arm does not ship, cautions about its figures, and what to do next."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from scaffolder.measures import Measure
from scaffolder.phrases import command, counted, excerpt, listed
from scaffolder.store.table import Table
from scaffolder.verdict.amounts import (
    amount,
    budget,
    figure_beside,
    figure_counts,
    figure_value,
    margin,
    spoken,
    threshold,
)
from scaffolder.verdict.breakdown import names_of
from scaffolder.verdict.decision_rule import Objection, Reason, Ruling, runaway_shortfall, shortfall
from scaffolder.verdict.estimation.evidence import Evidence
from scaffolder.verdict.estimation.figures import extreme, gate_of, meets_act_at, within_budget
from scaffolder.verdict.result import (
    Figure,
    Flips,
    HarmedSlice,
    JudgeResult,
    MustPassResult,
    Settle,
    Slice,
    Verdict,
)
from scaffolder.verdict.stats.estimate import FEWEST_FOR_RUNAWAYS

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
    "worse": "{name} is worse{on_cases}, which is more than chance explains.",
    "no_interval": "There are too few {units} to tell how much {name} changed.",
    "loss_not_ruled_out": "A loss of {min_effect} in {name} is not ruled out.",
    "none_differ": "Nothing shows a gain in {name}: the arms are level on all {units}.",
    "too_few_differ": (
        "The arms differ on only {count} of the {units}, and a winner needs {needed}."
    ),
    "could_be_chance": "The change in {name} is small enough to be chance.",
    "rare_loss_not_ruled_out": (
        "{name} is better{on_cases}. But more {units} are needed to rule out a rare failure, "
        "which could outweigh that gain."
    ),
    "runaway_not_ruled_out": (
        "{name} counts only {cases}, and it takes {needed} to rule out a rare call that uses far "
        "more tokens. Add cases."
    ),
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
UNCHANGED = "No change from the baseline had any effect on its requests or its outputs."

_MOST_HARMED = 3
_MOST_PINNED = 10

_REMEDIES = {
    "app": "Fix the app's errors, or count them as failed cases with `measure.on_error: fail`.",
    "provider": "Run again: calls that the provider failed are repeated, and no others.",
    "unfinished": "Run again, which calls the live tools again.",
    "connection": "Make the host that the error names reachable, and run again.",
    "timeout": "Run again with a longer `--timeout`: only the missing calls are made.",
    "user": "Look at the errors of `models.user`, and run again: the turns so far are kept.",
    "scorer": "Fix the column that failed and run again: the answers are cached.",
    "judge": "Look at the judge's errors, then run again: the answers are cached.",
}
_OUTCOMES: dict[Verdict, str] = {
    "guardrail_broken": "it breaks a limit",
    "coverage_fell": "coverage falls",
    "worse": "it is worse",
    "inside_noise": "it shows no clear gain",
}


def blockers(ruling: Ruling, table: Table, measure: Measure, flips: Flips) -> list[str]:
    """Put the decision rule's objections into words."""
    said = [objection_text(each, table, measure, flips) for each in ruling.objections]
    if ruling.hangs_between:
        worst, best = map(_outcome, ruling.hangs_between)
        said.insert(
            0,
            f"The decision depends on the cases that had errors: at worst {worst}, at best {best}.",
        )
    return list(dict.fromkeys(said))


def objection_text(
    objection: Objection, table: Table, measure: Measure, flips: Flips | None = None
) -> str:
    evidence, arm, lowest = objection.evidence, objection.arm, objection.lowest
    number, figure, style = evidence.number, evidence.figures[arm], evidence.style
    limits = number.at_least, number.at_most, measure.act_at if evidence.role == "metric" else None
    if objection.reason == "gate_broken" and gate_of(number, figure) == "broken":
        # No result of the unknown rows would mend it, so their range is only a distraction.
        figure = replace(figure, least=None, most=None)
    return _OBJECTIONS[objection.reason].format(
        arm=arm,
        on_cases=_on_cases(flips or Flips(), is_gain=objection.reason != "worse"),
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


def _on_cases(flips: Flips, *, is_gain: bool) -> str:
    """Write ` on 30 of 40 cases and worse on 2`, if most of the cases that moved went that way."""
    along, against = (flips.gained, flips.lost) if is_gain else (flips.lost, flips.gained)
    if along <= against:
        return ""
    if not against and not flips.tied:
        return f" on all {along:,} cases"
    other = f"{'worse' if is_gain else 'better'} on {f'{against:,}' if against else 'none'}"
    return f" on {along:,} of {along + against + flips.tied:,} cases and {other}"


def must_pass_blockers(found: MustPassResult | None, table: Table) -> Iterator[str]:
    """Name the pinned cases that an arm fails, and those that it is not known to pass."""

    def which(count: int, ids: Sequence[str]) -> str:
        names = names_of(table.cases, ids[:_MOST_PINNED])
        named = [names.get(id) or f"`{excerpt(id, 60)}`" for id in ids[:_MOST_PINNED]]
        named += [f"and {count - len(named):,} more"] if ids[_MOST_PINNED:] else []
        return f": {', '.join(named)}" if named else ""

    if found:
        pinned = counted(found.cases, "must-pass case")
        if found.failures:
            yield f"It fails {found.failures:,} of {pinned}{which(found.failures, found.failed)}."
        if count := found.unknowns:
            yield f"Errors hide the result of {count:,} of {pinned}{which(count, found.unknown)}."


def harm_cautions(harmed: Sequence[HarmedSlice], metric: Evidence) -> Iterator[str]:
    """Name the kinds of case that got worse, as in `kind: refund`, from 39 of 39 to 28 of 39."""

    def written(figure: Figure) -> str:
        counts = figure_counts(figure) if metric.style is True else ""
        return counts if counts[:1].isdigit() else amount(figure.value, metric.style)

    named = [
        f"`{each.field}: {excerpt(each.value, 40)}`, from {written(each.before)} to "
        f"{written(each.after)}" + ("" if each.number == metric.number.name else " unfiltered")
        for each in harmed[:_MOST_HARMED]
    ]
    if rest := len(harmed) - len(named):
        named.append(f"and {counted(rest, 'more slice')}")
    if named:
        yield f"It got worse on {'; '.join(named)}."


def among_many(table: Table, metric: Evidence, arm: str, verdict: Verdict) -> str | None:
    """Count the candidates tried, if earlier runs tried any. The intervals allow for this run's."""
    tried = table.run.candidates_tried.get(arm, 0)
    if tried < len(table.arms):
        return None
    count = f"It is one of {tried:,} candidates tried on these cases"
    if verdict not in ("better", "no_worse"):
        return f"{count}."
    check = f"Check it on {'the holdout' if table.run.has_holdout else 'a holdout of new cases'}."
    gain = 1 if metric.number.rises else -1
    widened = metric.between(table.baseline.name, arm, tried)
    if widened and widened.least.direction == widened.most.direction == gain:
        return f"{count}. Its gain is more than luck among so many, but may be overstated. {check}"
    return f"{count}, and among so many one can pass by luck. {check}"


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
        if gate == "broken" and baseline is not figure and gate_of(number, baseline) == "broken":
            value = figure_value(baseline, style)
            yield f"The baseline misses the limit on `{number.name}` too, at {value}."


def runaway_cautions(evidence: Sequence[Evidence], arm: str) -> Iterator[str]:
    """Warn of a mean of tokens or cost on so few cases that it may have met no runaway call."""
    names = [
        each.number.name
        for each in evidence
        if each.figures[arm].value is not None and runaway_shortfall(each, arm)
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
            yield f"{opening}. Check it against people with `scaffold label`."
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


def holdout_command(table: Table, arm: str) -> str:
    choice = "" if arm == "candidate" else f" --arm {arm}"
    return f"Run `{command('run', table.run.name)} --split holdout{choice}`."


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
