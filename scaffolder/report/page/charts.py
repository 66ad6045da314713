"""The page's figures: differences, numbers and slices, with their intervals drawn as SVG."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, log10

from scaffolder.phrases import counted
from scaffolder.report import grids
from scaffolder.report.page.case_list import number_label
from scaffolder.report.page.markup import Html, join, prose, table, tag, to_cases
from scaffolder.verdict.amounts import (
    change_text,
    figure_value,
    margin,
    signed,
    threshold,
)
from scaffolder.verdict.result import Change, Figure, NumberResult, Result, Slice
from scaffolder.verdict.wording import details

_AXIS_CHARACTERS = 42
"""How many fit along the narrowest axis."""

_GATE_TONES = {
    "held": "good",
    "broken": "bad",
    "in_doubt": "unsure",
    "too_few_cases": "unsure",
    "not_measured": "unsure",
}


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    @classmethod
    def around(cls, spans: Iterable[Figure | Change], *marks: float) -> "Scale":
        """Fit a scale to every interval and every mark."""
        all_ends = ((x.low, x.high, x.least, x.most, _observed(x)) for x in spans)
        ends = [end for own in all_ends for end in own if end is not None]
        low, high = min([*ends, *marks], default=0), max([*ends, *marks], default=0)
        room = 0.08 * (high - low) if high - low > 1e-9 * abs(high) else abs(high) / 10 or 0.1
        return cls(low - room, high + room)

    def x(self, value: float) -> str:
        return f"{100 * (value - self.low) / (self.high - self.low):.2f}%"

    def fits(self, centre: float, width: float) -> bool:
        return self.low <= centre - width / 2 and centre + width / 2 <= self.high

    def ticks(self) -> list[float]:
        """Choose at most seven round values, clear of the edges."""
        room = (self.high - self.low) / 20
        low, high = self.low + room, self.high - room
        rough = (high - low) / 6.5
        power = 10.0 ** floor(log10(rough))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough)
        return [n * step for n in range(ceil(low / step), floor(high / step) + 1)]


def strip(
    scale: Scale, span: Figure | Change, label: str, *, limits: Sequence[float] = (), tone: str = ""
) -> Html:
    """Draw a dot on its interval, and a bar over the range that unknown rows leave open."""
    marks = [_vertical("limit", scale.x(limit)) for limit in limits]
    if isinstance(span, Change):
        marks.append(_vertical("zero", scale.x(0)))
    else:
        marks.append(_horizontal("track", "0%", "100%"))
    if span.low is not None and span.high is not None:
        marks.append(_horizontal("interval", scale.x(span.low), scale.x(span.high)))
    least, most = span.least, span.most
    if least is not None and most is not None and least != most:
        marks.append(_horizontal("range", scale.x(least), scale.x(most)))
    if (value := _observed(span)) is not None:
        marks.append(tag("circle", cx=scale.x(value), cy="50%", r=5))
    return tag(f"svg.strip.{tone}", *marks, role="img", aria_label=label)


def axis(scale: Scale, number: NumberResult) -> Html:
    """Draw the ticks of a difference as it is written: in points, in its unit or in percent."""
    style, base = number.style, grids.tiny_cost(number)
    if base:
        scale = Scale(scale.low / base, scale.high / base)

    def label(tick: float) -> str:
        if style in ("seconds", "dollars") and not base:
            return signed(tick, style)
        factor = 100 if base or style is True else 1
        return f"{tick * factor:+,.6g}{'%' if base else ''}" if tick else "0"

    ticks = scale.ticks()
    # Long labels would overlap on a phone, so some go. Zero always keeps its own.
    share = (max(len(label(tick)) for tick in ticks) + 1) / _AXIS_CHARACTERS
    width = share * (scale.high - scale.low)
    every = ceil(width / (ticks[1] - ticks[0])) if ticks[1:] else 1
    zero = ticks.index(0) if 0 in ticks else 0
    kept = (tick for tick in ticks[zero % every :: every] if not tick or scale.fits(tick, width))
    labels = (tag("text", label(tick), x=scale.x(tick), y=15) for tick in kept)
    return tag("svg.axis", *labels, aria_hidden="true")


def _observed(span: Figure | Change) -> float | None:
    return span.delta if isinstance(span, Change) else span.value


def _vertical(kind: str, x: str) -> Html:
    return tag(f"line.{kind}", x1=x, x2=x, y1=0, y2="100%")


def _horizontal(kind: str, start: str, end: str) -> Html:
    return tag(f"line.{kind}", x1=start, x2=end, y1="50%", y2="50%")


def differences(result: Result) -> Html:
    """Plot the changes, the metric first. Shares have one axis, and other numbers their own."""
    if not result.comparisons or (min_effect := result.min_effect) is None:
        return Html()
    numbers = sorted(grids.headline_numbers(result), key=lambda number: number.role != "metric")
    panels: dict[str | None, list[NumberResult]] = {}
    for number in numbers:
        panels.setdefault(None if number.percent else number.name, []).append(number)
    meaning = "the loss allowed" if result.aim == "no_worse" else "the smallest gain that matters"
    caption = (
        "Each change from the baseline, with its 95% interval. The solid line is no change; "
        f"the dashed one is {meaning}, {margin(min_effect, result.metric.style)}."
    )
    if any(c.least != c.most for number in numbers for c in number.changes.values()):
        caption += " A thick bar is the range that errors leave open."
    gain = -min_effect if result.aim == "no_worse" else min_effect
    plots = (tag("div.plot", *_panel(result, panel, gain)) for panel in panels.values())
    return tag("figure", tag("figcaption", caption), *plots)


def numbers_table(
    result: Result, numbers: Sequence[NumberResult], *, synthetic: bool = False
) -> Html:
    if not numbers:
        return Html()
    arm, *names, change, remark = grids.NUMBER_HEADER
    groups = [list(_number_rows(result, number, synthetic)) for number in numbers]
    if not result.score:
        return table("numbers", [arm, *names, "", change, remark], *groups)
    # With one arm, each number's name takes the arm's place, and nothing has changed.
    alone = ([[*heading, *own[1:]], *judged] for heading, own, *judged in groups)
    return table("numbers", ["number", *names, "", "", remark], *alone)


def numbers_caption(result: Result) -> Html:
    lines = grids.footnote(result)
    if result.act_at is not None:
        level = threshold(result.act_at, result.metric.style)
        lines.append(f"A dashed line is a limit from your plan, or the metric's target of {level}.")
    elif any(x.at_most is not None or x.at_least is not None for x in result.numbers):
        lines.append("A dashed line is a limit from your plan.")
    return join(tag("p.quiet", line) for line in lines)


def slices(result: Result) -> Html:
    """Show the worst slices, with the rest folded away."""
    if not result.slices:
        return Html()
    if result.score:
        figures = (x for each in result.slices for x in each.figures.values())
        scale = Scale.around(figures, *((0, 1) if result.metric.percent else ()))
    else:
        scale = Scale.around((c for each in result.slices for c in each.changes.values()), 0)
    worst, rest = result.slices[: grids.MOST_SLICES], result.slices[grids.MOST_SLICES :]
    shown = _slice_table(result, worst, scale)
    if not rest:
        return shown
    summary = tag("summary", f"The next {counted(len(rest), 'slice')}")
    return join([shown, tag("details", summary, _slice_table(result, rest, scale))])


def _panel(result: Result, numbers: Sequence[NumberResult], gain: float) -> Iterator[Html]:
    limits = {x.name: [gain if x.rises else -gain] if x.role == "metric" else [] for x in numbers}
    changes = [change for number in numbers for change in number.changes.values()]
    scale = Scale.around(changes, 0, *(limit for each in limits.values() for limit in each))
    for number in numbers:
        style = number.style
        for arm, change in number.changes.items():
            which = arm if len(number.changes) > 1 else ""
            detail = ", ".join(filter(None, (which, details.number_detail(number))))
            label = f"{number.name}, {arm}: {change_text(change, style)}"
            yield tag(f"div.name.{number.role}", number.name, tag("small", detail))
            yield strip(
                scale, change, label, limits=limits[number.name], tone=_tone(number, change)
            )
            size = grids.change_size(change, number)
            bounds = tag("small", grids.change_cell(change, number).removeprefix(size).strip())
            link = to_cases(result, size, arm=arm, number=number.name)
            yield tag(f"div.amount.{number.role}", link, bounds)
    yield axis(scale, numbers[0])


def _tone(number: NumberResult, change: Change) -> str:
    """Colour a change only if it is beyond noise, by the verdict's own test."""
    if change.low is None or change.high is None:
        return ""
    if change.low <= 0 <= change.high or not number.direction_known:
        return ""
    return "good" if (change.low > 0) == number.rises else "bad"


def _number_rows(result: Result, number: NumberResult, synthetic: bool) -> Iterator[list[str]]:
    act_at = result.act_at if number.role == "metric" else None
    limits = [x for x in (number.at_least, number.at_most, act_at) if x is not None]
    figures = [x for each in number.figures.values() for x in (each, each.raw) if x]
    scale = Scale.around(figures, *limits, *((0, 1) if number.percent else ()))
    yield [details.number_heading(number)]
    arms = [arm for arm, each in number.figures.items() for x in (each, each.raw) if x]
    label, grid = number_label(number.name, synthetic=synthetic), grids.number_grid(number)
    for arm, figure, (*cells, change, remark) in zip(arms, figures, grid, strict=True):
        cells[1] = to_cases(result, cells[1], arm=arm, number=label)
        drawn = strip(scale, figure, figure_value(figure, number.style), limits=limits)
        tone = _GATE_TONES.get(figure.gate or "", "")
        remark = remark and tag(f"span.remark.{tone}", prose(remark))
        if figure.value is None:
            yield [*cells, "", remark, ""]
        else:
            yield [*cells, drawn, change, remark]


def _slice_table(result: Result, chosen: Sequence[Slice], scale: Scale) -> Html:
    subject, rows = result.subject, []
    for each in chosen:
        header, row = grids.slice_grid(replace(result, slices=[each]))
        name = f"{each.field}: {each.value}"
        row[0] = to_cases(result, row[0], slice=name)
        for place, arm in enumerate(each.figures, 2):
            row[place] = to_cases(result, row[place], slice=name, arm=arm)
        if subject:
            change = each.changes[subject.arm]
            is_harmed = any((x.field, x.value) == (each.field, each.value) for x in subject.harmed)
            label = change_text(change, result.metric.style)
            row.append(strip(scale, change, label, tone="bad" if is_harmed else ""))
        else:
            [figure] = each.figures.values()
            row.append(strip(scale, figure, figure_value(figure, result.metric.style)))
        header.append("")
        rows.append(row)
    return table("slices", header, rows)
