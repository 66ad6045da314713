"""The differences, the numbers and the slices."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from scaffolder.phrases import counted
from scaffolder.report import grids, wording
from scaffolder.report.html.markup import Html, join, prose, table, tag
from scaffolder.report.html.plot import Scale, axis, strip
from scaffolder.stats.estimate import SIGN_TEST_FLOOR
from scaffolder.verdict.formats import (
    change_bounds,
    change_text,
    change_value,
    figure_value,
    margin,
    threshold,
)
from scaffolder.verdict.result import Change, NumberResult, Result, Slice

_GATE_TONES = {
    "held": "good",
    "broken": "bad",
    "in_doubt": "unsure",
    "too_few_cases": "unsure",
    "not_measured": "unsure",
}


def differences(result: Result) -> Html:
    """The metric first. Shares have one axis between them, and any other number has its own."""
    if not result.comparisons:
        return Html()
    numbers = sorted(grids.headline_numbers(result), key=lambda number: number.role != "metric")
    panels: dict[str | None, list[NumberResult]] = {}
    for number in numbers:
        panels.setdefault(None if number.percent else number.name, []).append(number)
    meaning = "the loss allowed" if result.aim == "no_worse" else "the smallest gain that matters"
    caption = (
        "Each change from the baseline, with its 95% interval. The solid line is no change; "
        f"the dashed one is {meaning}, {margin(result.min_effect, result.metric.percent)}."
    )
    if any(c.least != c.most for number in numbers for c in number.changes.values()):
        caption += " A thick bar is the range that rows with errors leave open."
    plots = (tag("div.plot", *_panel(result, panel)) for panel in panels.values())
    return tag("figure", *plots, tag("figcaption", caption))


def numbers_table(result: Result, numbers: Sequence[NumberResult]) -> Html:
    if not numbers:
        return Html()
    *names, change, remark = grids.NUMBER_HEADER
    header = [*names, "", change, remark]
    return table("numbers", header, *(_number_rows(result, number) for number in numbers))


def numbers_caption(result: Result) -> Html:
    level = threshold(result.act_at, result.metric.percent)
    sentence = f"A dashed line is a gate's budget, or the metric's `act_at` of {level}."
    return tag("p.quiet", prose(sentence))


def slices(result: Result) -> Html:
    """The worst are in view, and the rest are folded."""
    if not result.slices:
        return Html()
    scale = Scale.around((c for each in result.slices for c in each.changes.values()), 0)
    worst, rest = result.slices[: grids.MOST_SLICES], result.slices[grids.MOST_SLICES :]
    shown = _slice_table(result, worst, scale)
    if not rest:
        return shown
    summary = tag("summary", f"The next {counted(len(rest), 'slice')}")
    return join([shown, tag("details", summary, _slice_table(result, rest, scale))])


def _panel(result: Result, numbers: Sequence[NumberResult]) -> Iterator[Html]:
    gain = result.min_effect * (-1 if result.aim == "no_worse" else 1)
    limits = {x.name: [gain if x.rises else -gain] if x.role == "metric" else [] for x in numbers}
    changes = [change for number in numbers for change in number.changes.values()]
    scale = Scale.around(changes, 0, *(limit for each in limits.values() for limit in each))
    for number in numbers:
        percent = number.percent
        for arm, change in number.changes.items():
            which = arm if len(number.changes) > 1 else ""
            detail = ", ".join(filter(None, (which, wording.number_detail(number))))
            label = f"{number.name}, {arm}: {change_text(change, percent)}"
            yield tag(f"div.name.{number.role}", number.name, tag("small", detail))
            yield strip(
                scale, change, label, limits=limits[number.name], tone=_tone(number, change)
            )
            bounds = tag("small", change_bounds(change, percent))
            yield tag(f"div.amount.{number.role}", change_value(change, percent), bounds)
    yield axis(scale, numbers[0].percent)


def _tone(number: NumberResult, change: Change) -> str:
    """Only a change that is beyond noise, by the verdict's own test, gets a colour."""
    if change.low is None or change.high is None or change.differing < SIGN_TEST_FLOOR:
        return ""
    if change.low <= 0 <= change.high or not number.direction_known:
        return ""
    return "good" if (change.low > 0) == number.rises else "bad"


def _number_rows(result: Result, number: NumberResult) -> Iterator[list[str]]:
    act_at = result.act_at if number.role == "metric" else None
    limits = [x for x in (number.at_least, number.at_most, act_at) if x is not None]
    figures = [x for each in number.figures.values() for x in (each, each.raw) if x]
    scale = Scale.around(figures, *limits, *((0, 1) if number.percent else ()))
    yield [wording.number_heading(number)]
    for figure, (*cells, change, remark) in zip(figures, grids.number_grid(number), strict=True):
        drawn = strip(scale, figure, figure_value(figure, number.percent), limits=limits)
        tone = _GATE_TONES.get(figure.gate or "", "")
        remark = tag(f"span.remark.{tone}", prose(remark))
        if figure.value is None:
            yield [*cells, "", remark, ""]
        else:
            yield [*cells, drawn, change, remark]


def _slice_table(result: Result, chosen: Sequence[Slice], scale: Scale) -> Html:
    subject, rows = result.subject, []
    for each in chosen:
        header, row = grids.slice_grid(replace(result, slices=[each]))
        if subject:
            change = each.changes[subject.arm]
            row.append(strip(scale, change, change_text(change, result.metric.percent)))
            header.append(subject.arm if len(result.comparisons) > 1 else "")
        rows.append(row)
    return table("slices", header, rows)
