"""Values and intervals as strips of SVG. Positions are percentages, so text never scales."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

from scaffolder.report.html.markup import Html, tag
from scaffolder.verdict.result import Change, Figure


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    @classmethod
    def around(cls, spans: Iterable[Figure | Change], *marks: float) -> "Scale":
        """Wide enough for every interval and every mark."""
        ends = [
            x for each in spans for x in (each.low, each.high, *_value_range(each)) if x is not None
        ]
        low, high = min([*ends, *marks], default=0), max([*ends, *marks], default=0)
        room = 0.08 * (high - low) if high - low > 1e-9 * abs(high) else abs(high) / 10 or 0.1
        return cls(low - room, high + room)

    def x(self, value: float) -> str:
        return f"{100 * (value - self.low) / (self.high - self.low):.2f}%"

    def ticks(self) -> list[float]:
        """At most seven round values, clear of the edges."""
        room = (self.high - self.low) / 20
        low, high = self.low + room, self.high - room
        rough = (high - low) / 6.5
        power = 10.0 ** floor(log10(rough))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough)
        return [n * step for n in range(ceil(low / step), floor(high / step) + 1)]


def strip(
    scale: Scale, span: Figure | Change, label: str, *, limits: Sequence[float] = (), tone: str = ""
) -> Html:
    """A dot on its interval, or a bar where unknown rows leave the value in a range."""
    marks = [_vertical("limit", scale.x(limit)) for limit in limits]
    if isinstance(span, Change):
        marks.append(_vertical("zero", scale.x(0)))
    else:
        marks.append(_horizontal("track", "0%", "100%"))
    if span.low is not None and span.high is not None:
        marks.append(_horizontal("interval", scale.x(span.low), scale.x(span.high)))
    least, most = _value_range(span)
    if least is not None and most is not None:
        dot = tag("circle", cx=scale.x(least), cy="50%", r=5)
        marks.append(dot if least == most else _horizontal("range", scale.x(least), scale.x(most)))
    return tag(f"svg.strip.{tone}", *marks, role="img", aria_label=label)


def axis(scale: Scale, percent: bool) -> Html:
    """The ticks of a difference, in points for a share."""
    unit = 100 if percent else 1
    labels = (
        tag("text", f"{tick * unit:+,.6g}" if tick else "0", x=scale.x(tick), y=15)
        for tick in scale.ticks()
    )
    return tag("svg.axis", *labels, aria_hidden="true")


def _value_range(span: Figure | Change) -> tuple[float | None, float | None]:
    if span.least is not None or span.most is not None:
        return span.least, span.most
    value = span.delta if isinstance(span, Change) else span.value
    return value, value


def _vertical(kind: str, x: str) -> Html:
    return tag(f"line.{kind}", x1=x, x2=x, y1=0, y2="100%")


def _horizontal(kind: str, start: str, end: str) -> Html:
    return tag(f"line.{kind}", x1=start, x2=end, y1="50%", y2="50%")
