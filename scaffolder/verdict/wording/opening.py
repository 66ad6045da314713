"""How every report opens: the decision, and what happened to the metric."""

from scaffolder.phrases import counted
from scaffolder.verdict.amounts import change_text, margin
from scaffolder.verdict.result import HARMS, Comparison, Result, Verdict

VERDICTS: dict[Verdict, str] = {
    "better": "better",
    "worse": "worse",
    "inside_noise": "inside noise",
    "no_worse": "no worse",
    "coverage_fell": "coverage fell",
    "guardrail_broken": "guardrail broken",
    "no_verdict": "no verdict",
    "unchanged": "unchanged",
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
    return f"Do not ship {arm}: {verdict}"


def tone(comparison: Comparison) -> str:
    """Choose the colour of a decision: `good`, `bad` or `unsure`."""
    if comparison.ship or comparison.ready_for_holdout:
        return "good"
    return "bad" if comparison.verdict in HARMS or comparison.overfitted else "unsure"


def reasons(result: Result, comparison: Comparison) -> list[str]:
    """List everything that is said under a headline, the most pressing first."""
    measured = comparison.change.delta is not None or comparison.change.least is not None
    doubted = any(result.run.doubts.get(arm) for arm in (next(iter(result.arms)), comparison.arm))
    shown = measured and not doubted and comparison.verdict != "unchanged"
    opening = [difference(result, comparison)] if shown else []
    return [*opening, *comparison.blockers, *comparison.cautions, *comparison.advice]


def difference(result: Result, comparison: Comparison) -> str:
    """The metric's change in one sentence."""
    metric, change = result.metric, comparison.change
    text = f"`{metric.name}`: {change_text(change, metric.percent)} against the baseline"
    if change.raw:
        text += f" (by the judge alone, {change_text(change.raw, metric.percent)})"
    if result.aim == "no_worse":
        text += f", with a loss of up to {margin(result.min_effect, metric.percent)} allowed"
    return f"{text}."
