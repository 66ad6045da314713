"""How every report opens: the decision, and what happened to the metric."""

from collections.abc import Iterator
from math import isclose

from scaffolder.measures import TIE
from scaffolder.phrases import counted, listed
from scaffolder.verdict.amounts import Style, margin, spoken
from scaffolder.verdict.estimation.figures import extreme
from scaffolder.verdict.result import (
    HARMS,
    Change,
    Comparison,
    Figure,
    NumberResult,
    Result,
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


_FAILURES = {
    "app": "crashed on",
    "provider": "got no answer from the model's provider on",
    "connection": "could not reach a host on",
    "timeout": "timed out on",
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
    if comparison.ship:
        return f"Ship {arm}: {verdict}"
    if comparison.ready_for_holdout:
        return f"{arm} is ready for the holdout: {verdict}"
    if comparison.verdict == "no_verdict":
        return f"No verdict on {arm}"
    if comparison.verdict == "unchanged":
        return f"Nothing to decide on {arm}: unchanged"
    if comparison.overfitted:
        return f"Do not ship {arm}: overfitted"
    if comparison.verdict in ("better", "no_worse"):
        return f"Do not ship {arm}, although it is {verdict}"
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


def explanation(result: Result, comparison: Comparison) -> list[str]:
    """List everything that is said under a headline, the most pressing first."""
    arm, baseline = comparison.arm, next(iter(result.arms))
    # The figures of an unfair comparison would only mislead.
    is_fair = not (result.run.doubts.get(arm) or result.run.doubts.get(baseline))
    return [
        *(_what_happened(result, comparison) if is_fair else ()),
        *_failures(result, comparison),
        *comparison.blockers,
        *_stopped_early(result, comparison),
        *comparison.cautions,
        *comparison.advice,
    ]


def purpose(result: Result) -> str:
    """Label the plan's `goal.decision`, which would otherwise read as one more verdict."""
    decision = result.run.decision.strip()
    return decision and f"What this eval is for, in the plan's words: {decision}"


def _what_happened(result: Result, comparison: Comparison) -> Iterator[str]:
    """Say, for example: `right` rose from 70% to 90%. The gain is between 7 and 33 points."""
    metric, change, style = result.metric, comparison.change, result.metric.style
    before, after = next(iter(metric.figures.values())), metric.figures[comparison.arm]
    if before.value is None or after.value is None:
        return
    if comparison.verdict == "unchanged":
        yield f"`{metric.name}` is {_bound(after, style, least=metric.rises)}."
        return
    side = _side(change) if change.differing >= SIGN_TEST_FLOOR else 0
    if metric.preference:
        yield from _preference(result, comparison, claims_high=side > 0 if side else metric.rises)
        return
    # Where errors leave a range, quote the ends that make the claim weakest.
    claims_high = side > 0 if side else metric.rises
    old, new = _bound(before, style, least=not claims_high), _bound(after, style, least=claims_high)
    if side:
        text = f"`{metric.name}` {'rose' if side > 0 else 'fell'} from {old} to {new}."
    else:
        text = f"`{metric.name}` is {new}, against {old} for the baseline."
    yield " ".join([text, *_size(metric, change, side)])
    if change.raw and (alone := after.raw) and before.raw:
        old, new = (
            _bound(before.raw, style, least=not claims_high),
            _bound(alone, style, least=claims_high),
        )
        yield f"That is corrected by people's labels. The judge alone gives {new}, against {old}."
    if result.aim == "no_worse":
        yield f"Your plan accepts a loss of up to {margin(result.min_effect, style)}."


def _preference(result: Result, comparison: Comparison, *, claims_high: bool) -> Iterator[str]:
    """Say, for example: The judge preferred it on 31 cases and the baseline on 9, with 20 ties."""
    metric, flips, change = result.metric, comparison.flips, comparison.change
    won, lost = (flips.gained, flips.lost) if metric.rises else (flips.lost, flips.gained)
    yield (
        f"The judge preferred {comparison.arm} on {counted(won, 'case')} and the baseline on "
        f"{lost:,}, with {counted(flips.tied, 'tie')}."
    )
    figure = metric.figures[comparison.arm]
    text = (
        f"With a tie as half a win, `{metric.name}` is {_bound(figure, True, least=claims_high)}, "
        "where 50% is no difference."
    )
    if change.low is not None and change.high is not None:
        low, high = (spoken(min(max(TIE + end, 0), 1), True) for end in (change.low, change.high))
        text += f" It is between {low} and {high} (95% confidence)."
    yield text
    if figure.raw:
        alone = _bound(figure.raw, True, least=claims_high)
        yield f"That is corrected by people's labels. The judge alone gives {alone}."
    if result.aim == "no_worse":
        yield f"Your plan accepts a loss of up to {margin(result.min_effect, True)}."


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


def _bound(figure: Figure, style: Style, *, least: bool) -> str:
    text = spoken(extreme(figure, highest=not least), style)
    return text if figure.least == figure.most else f"at {'least' if least else 'most'} {text}"


def _size(metric: NumberResult, change: Change, side: int) -> Iterator[str]:
    if change.low is None or change.high is None:
        return
    up, down = ("gain", "loss") if metric.rises and metric.direction_known else ("rise", "drop")
    low, high = (spoken(x, metric.style, is_change=True) for x in (change.low, change.high))
    if side:
        near, far = (low, high) if side > 0 else (high, low)
        near = near.removesuffix(" points").removesuffix(" point").removesuffix(" tokens")
        yield f"The {up if side > 0 else down} is between {near} and {far} (95% confidence)."
    else:
        first, last = (up if end > 0 else down for end in (change.low, change.high))
        yield f"The true change could be anything from a {first} of {low} to a {last} of {high}."


def _failures(result: Result, comparison: Comparison) -> Iterator[str]:
    """Say how often either arm failed: a winner that crashes must not look like a clean one."""
    baseline, arm = next(iter(result.arms.values())), result.arms[comparison.arm]
    old, new = ({x.kind: x.cases for x in each.error_groups} for each in (baseline, arm))
    cases = counted(arm.rows // result.repeats, "case")
    for kind in new | old:
        failed = _FAILURES.get(kind, "failed on")
        if kind in new:
            others = f"{old[kind]:,}" if kind in old else "none"
            yield f"It {failed} {new[kind]:,} of {cases}, and the baseline on {others}."
        else:
            yield f"The baseline {failed} {old[kind]:,} of {cases}."
    unknown = any(result.metric.figures[each.name].unknown for each in (baseline, arm))
    if unknown and (new or old) and comparison.verdict not in ("no_verdict", "unchanged"):
        yield "The decision is the same with the best and the worst results for those cases."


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
