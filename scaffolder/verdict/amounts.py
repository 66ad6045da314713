"""How amounts are written, in the verdict's sentences and in every report."""

from math import floor, log10

from scaffolder.phrases import counted
from scaffolder.verdict.result import Change, Figure, NumberResult

NOT_AVAILABLE = "n/a"


def amount(value: float | None, percent: bool) -> str:
    """Write `70.0%` or `1.25`. A share is never rounded to 0% or 100% unless it is that."""
    if value is None:
        return NOT_AVAILABLE
    if not percent:
        return plain(value)
    if 1e-12 < value < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= value < 1 - 1e-12 else f"{100 * value:.1f}%"


def threshold(value: float, percent: bool) -> str:
    """Write a figure from the plan without rounding it: `5%`."""
    return f"{100 * value:.10g}%" if percent else f"{value:,.10g}"


def margin(value: float, percent: bool) -> str:
    """Write the size of a difference: `10 points`."""
    return counted(round(100 * value, 2), "point") if percent else plain(value)


def signed(value: float | None, percent: bool) -> str:
    """Write a difference: `+5.9`. A small one keeps a digit, so that its sign shows."""
    if value is None:
        return NOT_AVAILABLE
    if abs(value) < 1e-12:
        return "0.0" if percent else "0"
    size = 100 * abs(value)
    text = (f"{size:.1f}" if size >= 0.05 else f"{size:.1g}") if percent else plain(abs(value))
    return ("+" if value > 0 else "-") + text


def plain(value: float) -> str:
    """Keep three significant digits, or all those before the point."""
    if value == round(value):
        return f"{round(value):,}"
    decimals = max(2 - floor(log10(abs(value))), 0)
    return f"{value:,.{decimals}f}" if decimals < 10 else f"{value:.3g}"


def figure_value(figure: Figure, percent: bool) -> str:
    """Write the value, or the range that unknown rows leave it in."""
    if figure.least != figure.most:
        return f"{amount(figure.least, percent)} to {amount(figure.most, percent)}"
    return amount(figure.value if figure.least is None else figure.least, percent)


def figure_beside(figure: Figure, percent: bool, *limits: float | None) -> str:
    """Write the value, with more digits if it would look equal to a limit that it misses."""
    text = figure_value(figure, percent)
    alike = any(limit is not None and amount(limit, percent) == text for limit in limits)
    if not alike or figure.value is None or figure.least is not None:
        return text
    return threshold(float(f"{figure.value:.6g}"), percent)


def figure_counts(figure: Figure) -> str:
    """Write `28 of 40`, or nothing for a number that is not a ratio."""
    if figure.numerator is None or figure.denominator is None:
        return ""
    parts = (figure.numerator, figure.denominator)
    return " of ".join(_count(round(part, 9)) for part in parts)


def _count(value: float) -> str:
    return f"{value:,.1f}" if value % 1 and abs(value) > 0.1 else plain(value)


def bounds(low: float | None, high: float | None, percent: bool) -> str:
    """Write a value's interval: `[54.6%, 82.4%]`."""
    if low is None or high is None:
        return "[too few cases]"
    return f"[{amount(low, percent)}, {amount(high, percent)}]"


def change_value(change: Change, percent: bool) -> str:
    """Write `+20.0 points`, or the range that unknown rows leave the change in."""
    if change.least != change.most:
        text = f"{signed(change.least, percent)} to {signed(change.most, percent)}"
    elif change.delta is None and change.least is None:
        return NOT_AVAILABLE
    else:
        text = signed(change.delta if change.least is None else change.least, percent)
    return f"{text} points" if percent else text


def change_bounds(change: Change, percent: bool) -> str:
    """Write a difference's interval: `[+5.1, +34.9]`."""
    if change.low is None or change.high is None:
        return "" if change.delta is None else "[too few cases]"
    return f"[{signed(change.low, percent)}, {signed(change.high, percent)}]"


def change_text(change: Change, percent: bool) -> str:
    """Write a change with its interval: `+20.0 points [+5.1, +34.9]`."""
    return f"{change_value(change, percent)} {change_bounds(change, percent)}".rstrip()


def budget(number: NumberResult) -> str:
    """Write a gate's limits, as in `at most 5%`, or nothing for any other number."""
    limits = {"at least": number.at_least, "at most": number.at_most}
    return " and ".join(
        f"{side} {threshold(limit, number.percent)}"
        for side, limit in limits.items()
        if limit is not None
    )
