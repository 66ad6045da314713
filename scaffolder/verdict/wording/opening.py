"""How every report opens: the decision, and what happened to the metric."""

import re
from collections.abc import Iterator
from math import isclose

from scaffolder.measures import TIE
from scaffolder.phrases import counted, listed
from scaffolder.verdict.amounts import Style, margin, signed_in_words, spoken
from scaffolder.verdict.estimation.figures import extreme
from scaffolder.verdict.judges import untrusted_columns
from scaffolder.verdict.result import (
    HARMS,
    Change,
    Comparison,
    NumberResult,
    Result,
    Slice,
    Verdict,
)
from scaffolder.verdict.stats.estimate import SIGN_TEST_FLOOR

VERDICTS: dict[Verdict, str] = {
    "better": "better",
    "worse": "worse",
    "inside_noise": "inside noise",
    "no_worse": "no worse",
    "coverage_fell": "coverage fell",
    "guardrail_broken": "guardrail broken",
    "must_pass_failed": "must-pass failed",
    "no_verdict": "no verdict",
    "unchanged": "unchanged",
}


_MARKED_COST_CHANGE = 0.1

FAILURES = {
    "app": "crashed on",
    "provider": "got no answer from the model's provider on",
    "connection": "could not reach a host on",
    "timeout": "timed out on",
    "unfinished": "was cut short after it had acted on",
    "user": "got no message from the simulated user on",
    "scorer": "could not be scored on",
    "judge": "could not be judged on",
}


def title(result: Result) -> str:
    """Name the run, as in `ticket-router: dev split, 40 cases, 3 repeats`."""
    split = "recent inputs" if result.run.split == "recent" else f"{result.run.split} split"
    parts = [split, counted(result.cases, "case")]
    if result.units != result.cases:
        by = "input" if result.resampled_by == "case" else result.resampled_by
        parts[1] += f" in {counted(result.units, 'group')} by {by}"
    if result.repeats > 1:
        parts.append(counted(result.repeats, "repeat"))
    if result.run.stopped_early:
        parts.append("stopped early")
    return ": ".join(filter(None, (result.run.name, ", ".join(parts))))


def headline(comparison: Comparison) -> str:
    """State the decision, as in `Ship candidate: better`."""
    arm, verdict = comparison.arm, VERDICTS[comparison.verdict]
    if comparison.ship or comparison.ready_for_holdout:
        decision = f"Ship {arm}" if comparison.ship else f"{arm} is ready for the holdout"
        kinds = counted(len(comparison.harmed), "kind")
        but = f" overall, but worse on {kinds} of case" if comparison.harmed else ""
        return f"{decision}: {verdict}{but}"
    if comparison.verdict == "must_pass_failed":
        return f"Do not ship {arm}: it fails a case that must pass"
    if comparison.verdict == "no_verdict":
        return f"No verdict on {arm}"
    if comparison.verdict == "unchanged":
        return f"Nothing to decide on {arm}: unchanged"
    if comparison.overfitted:
        return f"Do not ship {arm}: overfitted"
    if comparison.verdict in ("better", "no_worse"):
        return f"Do not ship {arm}, although it is {verdict}"
    if comparison.needs_more_cases:
        return f"Do not ship {arm} yet: it looks good, but needs more cases"
    if comparison.verdict == "inside_noise":
        return f"Do not ship {arm}: no clear difference ({verdict})"
    return f"Do not ship {arm}: {verdict}"


def tone(comparison: Comparison) -> str:
    """Choose the colour of a decision: `good`, `bad` or `unsure`."""
    if comparison.ship or comparison.ready_for_holdout:
        return "good"
    return "bad" if comparison.verdict in HARMS or comparison.overfitted else "unsure"


def in_order(result: Result) -> list[Comparison]:
    """List the decisions, starting with the one that sets the exit code."""
    return sorted(result.comparisons.values(), key=lambda each: each is not result.subject)


def main_reason(comparison: Comparison) -> str | None:
    """Say why an arm does not ship, unless only the holdout stands in its way."""
    return None if comparison.ready_for_holdout else next(iter(comparison.blockers), None)


def key_points(result: Result, comparison: Comparison) -> list[str]:
    """List what a reader needs beside the headline, the main reason first."""
    points = [
        main_reason(comparison),
        quotable(result, comparison),
        *_pinned(comparison),
        *comparison.cautions[: comparison.pressing],
        *_no_harmed_slice(result, comparison),
        *_failures(result, comparison),
        *_cost(result, comparison),
    ]
    return [point for point in points if point]


def further_points(result: Result, comparison: Comparison) -> list[str]:
    """List the rest of what is said under a headline, the most pressing first."""
    return [
        *comparison.blockers[1 if main_reason(comparison) else 0 :],
        *comparison.advice,
        *_how_it_was_judged(result, comparison),
        *_stopped_early(result, comparison),
        *comparison.cautions[comparison.pressing :],
    ]


def purpose(result: Result) -> str:
    """Label the plan's `goal.decision`, which would otherwise read as one more verdict."""
    decision = result.run.decision.strip()
    return decision and f"What this eval is for, in the plan's words: {decision}"


def quotable(result: Result, comparison: Comparison) -> str | None:
    """Say, for example: `right` rose from 70% to 90%, a gain of 20 points (95% interval: ...)."""
    metric, change, style = result.metric, comparison.change, result.metric.style
    before, after = next(iter(metric.figures.values())), metric.figures[comparison.arm]
    if not _is_fair(result, comparison) or before.value is None or after.value is None:
        return None
    if comparison.arm in result.run.unchanged:
        return f"`{metric.name}` is {spoken(after.value, style)}."
    if metric.preference:
        return _preference(result, comparison, after.value)
    if change.delta is None:
        return None
    old, new = (
        spoken(own if in_both is None else in_both, style)
        for own, in_both in ((before.value, change.before), (after.value, change.after))
    )
    subject, side = f"`{metric.name}`", _side(change)
    if change.before is not None:
        subject = f"On the cases with no error, {subject}"
    if side * change.delta > 0:
        moved = f"{'rose' if side > 0 else 'fell'} from {old} to {new}"
        size = f"{_word(metric, side)} of {spoken(change.delta, style, is_change=True)}"
    else:
        moved = f"is {new}, against {old} for the baseline"
        size = f"change of {signed_in_words(change.delta, style)}"
    return f"{subject} {moved}, a {size}{_interval(change, style, side)}."


def _is_fair(result: Result, comparison: Comparison) -> bool:
    """Tell whether an arm's figures may be quoted. Those of an unfair comparison would mislead."""
    return not any(map(result.run.doubts.get, (comparison.arm, next(iter(result.arms)))))


def _word(metric: NumberResult, side: int) -> str:
    up, down = ("gain", "loss") if metric.rises and metric.direction_known else ("rise", "drop")
    return up if side > 0 else down


def _interval(change: Change, style: Style, side: int) -> str:
    if change.low is None or change.high is None:
        return ""
    if side and side * (change.delta or 0) > 0:
        ends = [spoken(end, style, is_change=True) for end in (change.low, change.high)][::side]
    else:
        ends = [signed_in_words(end, style) for end in (change.low, change.high)]
    near, far = (re.sub(" (points?|tokens)$", "", end) for end in ends)
    return f" (95% interval: {near} to {far})"


def _preference(result: Result, comparison: Comparison, value: float) -> str:
    """Say, for example: The judge preferred it on 31 cases and the baseline on 9, with 20 ties."""
    metric, flips, change = result.metric, comparison.flips, comparison.change
    won, lost = (flips.gained, flips.lost) if metric.rises else (flips.lost, flips.gained)
    interval = ""
    if change.low is not None and change.high is not None:
        low, high = (spoken(min(max(TIE + end, 0), 1), True) for end in (change.low, change.high))
        interval = f" (95% interval: {low} to {high})"
    return (
        f"The judge preferred {comparison.arm} on {counted(won, 'case')} and the baseline on "
        f"{lost:,}, with {counted(flips.tied, 'tie')}. With a tie as half a win, `{metric.name}` "
        f"is {spoken(value, True)}{interval}, where 50% is no difference."
    )


def _how_it_was_judged(result: Result, comparison: Comparison) -> Iterator[str]:
    if not quotable(result, comparison) or comparison.arm in result.run.unchanged:
        return
    metric, style = result.metric, result.metric.style
    before, after = next(iter(metric.figures.values())).raw, metric.figures[comparison.arm].raw
    if before and after and before.value is not None and after.value is not None:
        against = "" if metric.preference else f", against {spoken(before.value, style)}"
        yield (
            f"`{metric.name}` is corrected by people's labels. The judge alone gives "
            f"{spoken(after.value, style)}{against}."
        )
    if result.aim == "no_worse" and result.min_effect is not None:
        yield f"Your plan accepts a loss of up to {margin(result.min_effect, style)}."


def _pinned(comparison: Comparison) -> Iterator[str]:
    if (pinned := comparison.must_pass) and pinned.holds:
        fixed = f", of which the baseline fails {pinned.fixes:,}" if pinned.fixes else ""
        yield f"It passes {pinned.cases:,} of {counted(pinned.cases, 'must-pass case')}{fixed}."


def _no_harmed_slice(result: Result, comparison: Comparison) -> Iterator[str]:
    """Say that the slices were tested and none fell, unless that would soften a loss overall."""
    metric, flips = result.metric, comparison.flips
    if comparison.verdict not in ("better", "no_worse", "inside_noise", "guardrail_broken"):
        return
    # Without flips the metric has no value by case, and no fair test.
    is_tested = result.slices and metric.direction_known and flips.gained + flips.tied
    is_trusted = set(metric.judged_by).isdisjoint(untrusted_columns(result.judges))
    down = -1 if metric.rises else 1
    has_fallen = _side(comparison.change) == down or any(
        _may_have_fallen(each, comparison.arm, down) for each in result.slices
    )
    if is_tested and is_trusted and not has_fallen and not comparison.harmed:
        yield f"No kind of case got clearly worse on `{metric.name}`."


def _may_have_fallen(each: Slice, arm: str, down: int) -> bool:
    """Spot a slice whose own row shows a loss, or that fell and is too small for the test."""
    change = each.changes[arm]
    is_untested = each.cases < SIGN_TEST_FLOOR and (change.delta or 0) * down > 0
    return is_untested or _side(change) == down


def _cost(result: Result, comparison: Comparison) -> Iterator[str]:
    """Mention a marked change in cost, which the plan may not have thought to measure."""
    if (change := comparison.cost_change) is None or result.metric.unit == "dollars":
        return
    if _is_fair(result, comparison) and abs(change) >= _MARKED_COST_CHANGE:
        yield f"Its calls cost {abs(change):,.0%} {'more' if change > 0 else 'less'} on average."


def _stopped_early(result: Result, comparison: Comparison) -> Iterator[str]:
    if (cases := result.run.stopped_early) and comparison.verdict != "no_verdict":
        yield (
            f"The run stopped after {cases['ran']:,} of {cases['of']:,} cases, taken at random, as "
            "the rest are very unlikely to change this decision. `--no-stop-early` runs the rest."
        )


def _side(change: Change) -> int:
    """Return 1 if the whole interval is above zero, -1 if it is below, and otherwise 0."""
    if change.low is None or change.high is None:
        return 0
    return 1 if change.low > 0 else -1 if change.high < 0 else 0


def _failures(result: Result, comparison: Comparison) -> Iterator[str]:
    """Say how often either arm failed: a winner that crashes must not look like a clean one."""
    baseline, arm = next(iter(result.arms.values())), result.arms[comparison.arm]
    old, new = ({x.kind: x.cases for x in each.error_groups} for each in (baseline, arm))
    cases, alike = counted(arm.rows // result.repeats, "case"), comparison.flips.crashed_alike
    for kind in new | old:
        failed = FAILURES.get(kind, "failed on")
        if kind == "app" and alike == old.get(kind) == new.get(kind):
            same = counted(alike, "case")
            yield f"It and the baseline crashed on the same {same}, counted as ties."
            continue
        ties = f" The {alike:,} that they share count as ties." if kind == "app" and alike else ""
        if kind in new:
            others = f"{old[kind]:,}" if kind in old else "none"
            yield f"It {failed} {new[kind]:,} of {cases}, and the baseline on {others}.{ties}"
        else:
            yield f"The baseline {failed} {old[kind]:,} of {cases}."
    least, most = comparison.change.least, comparison.change.most
    if least is not None and most is not None and least != most and _is_fair(result, comparison):
        ends = (signed_in_words(end, result.metric.style) for end in (least, most))
        worst, best = list(ends)[:: 1 if result.metric.rises else -1]
        same = "" if comparison.verdict == "no_verdict" else " The decision is the same either way."
        yield f"Over all cases, the change is {worst} at worst and {best} at best.{same}"


def ranking_lines(result: Result) -> Iterator[str]:
    """Say which arm is best, and which others are too close to it to call."""
    best, *others = result.ranking
    metric, aside = result.metric, result.set_aside
    among = " among the arms that keep your limits" if "breaks_a_limit" in aside.values() else ""
    if best in aside:
        among = ", but no arm keeps all your limits"
    level = level_with_best(result)
    if level:
        yield f"{listed([best, *level])} are tied on `{metric.name}`{among}."
    else:
        yield f"`{best}` has the best `{metric.name}`{among}."
    if close := [arm for arm in result.tied_with_best if arm not in level]:
        first = "them" if level else "it"
        yield f"This run cannot tell {listed(close)} from {first}: the order may be chance."
    elif not level and any(aside.get(arm) == aside.get(best) for arm in others):
        yield "Its lead is more than chance explains."


def level_with_best(result: Result) -> list[str]:
    """List the arms whose metric is exactly that of the first in the ranking."""
    metric = result.metric
    first, *others = (
        extreme(metric.figures[arm], highest=not metric.rises)
        for arm in (result.ranking[0], *result.tied_with_best)
    )
    pairs = zip(result.tied_with_best, others, strict=True)
    return [arm for arm, value in pairs if isclose(value, first)]
