"""How the report on one version alone opens."""

from collections.abc import Iterator

from scaffolder.phrases import counted
from scaffolder.verdict.amounts import figure_counts, spoken
from scaffolder.verdict.estimation.figures import extreme
from scaffolder.verdict.result import Result, Score, Status
from scaffolder.verdict.wording.opening import FAILURES

_TONES: dict[Status, str] = {"passed": "good", "failed": "bad", "no_verdict": "unsure"}


def headline(result: Result, score: Score) -> str:
    """State the score, as in `correct: 78% (117 of 150)`, unless something graver comes first."""
    metric, figure = result.metric, result.metric.figures[score.arm]
    if score.must_pass and score.must_pass.failures:
        return f"{score.arm} fails a case that must pass"
    if score.status == "failed":
        return f"{score.arm} breaks a limit"
    if score.status == "no_verdict" or figure.value is None:
        return f"No verdict on {score.arm}"
    counts = figure_counts(figure) if metric.percent else ""
    counts = f" ({counts})" if counts[:1].isdigit() else ""
    known = " on the cases with no error" if figure.unknown else ""
    return f"{metric.name}: {spoken(figure.value, metric.style)}{known}{counts}"


def tone(result: Result, score: Score) -> str:
    """Choose the headline's colour. A score that no limit was set for is neither good nor bad."""
    has_limits = score.must_pass or any(x.figures[score.arm].gate for x in result.numbers)
    return _TONES[score.status] if has_limits or score.status != "passed" else "heading"


def key_points(result: Result, score: Score) -> list[str]:
    """List what a reader needs beside the headline, the main reason first."""
    points = [*score.blockers, *_figure(result, score), *_failures(result, score)]
    if (pinned := score.must_pass) and pinned.holds:
        points.append(f"It passes {pinned.cases:,} of {counted(pinned.cases, 'must-pass case')}.")
    return points


def further_points(score: Score) -> list[str]:
    return [*score.advice, *score.cautions]


def _figure(result: Result, score: Score) -> Iterator[str]:
    metric, style, figure = result.metric, result.metric.style, result.metric.figures[score.arm]
    if figure.value is None or result.run.doubts.get(score.arm):
        return
    text = f"`{metric.name}` is {spoken(figure.value, style)}"
    if figure.low is not None and figure.high is not None:
        text += f" (95% interval: {spoken(figure.low, style)} to {spoken(figure.high, style)})"
    if figure.least != figure.most:
        worst = spoken(extreme(figure, highest=not metric.rises), style)
        text += f". With the cases that errors hide, it is {worst} at worst"
    yield f"{text}."
    if figure.raw and figure.raw.value is not None:
        alone = spoken(figure.raw.value, style)
        yield f"That is corrected by people's labels. The judge alone gives {alone}."


def _failures(result: Result, score: Score) -> Iterator[str]:
    arm = result.arms[score.arm]
    cases = counted(arm.rows // result.repeats, "case")
    for group in arm.error_groups:
        yield f"It {FAILURES.get(group.kind, 'failed on')} {group.cases:,} of {cases}."
