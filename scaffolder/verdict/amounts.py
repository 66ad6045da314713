"""How amounts are written, in the verdict's sentences and in every report."""

from math import floor, log10

from scaffolder.phrases import counted
from scaffolder.verdict.result import Change, Figure, NumberResult, Unit

NOT_AVAILABLE = "n/a"

Style = Unit | bool
"""How to write an amount: in a unit, as a share (True) or as a plain number (False)."""


def amount(value: float | None, style: Style) -> str:
    """Write `70.0%` or `1.25`. A share is never rounded to 0% or 100% unless it is that."""
    if value is None:
        return NOT_AVAILABLE
    if style is not True:
        return _in_unit(value, style)
    if 1e-12 < value < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= value < 1 - 1e-12 else f"{100 * value:.1f}%"


def threshold(value: float, style: Style) -> str:
    """Write a figure from the plan without rounding it: `5%`."""
    if style is True:
        return f"{100 * value:.10g}%"
    return {"seconds": "{} s", "dollars": "${}"}.get(str(style), "{}").format(f"{value:,.10g}")


def margin(value: float, style: Style) -> str:
    """Write the size of a difference: `10 points`."""
    return counted(round(100 * value, 2), "point") if style is True else _in_unit(value, style)


def signed(value: float | None, style: Style) -> str:
    """Write a difference: `+5.9`. A small one keeps a digit, so that its sign shows."""
    if value is None:
        return NOT_AVAILABLE
    if abs(value) < 1e-12:
        return "0.0" if style is True else "0"
    size = 100 * abs(value)
    text = (
        (f"{size:.1f}" if size >= 0.05 else f"{size:.1g}")
        if style is True
        else amount(abs(value), style)
    )
    return ("+" if value > 0 else "-") + text


def plain(value: float) -> str:
    """Keep three significant digits, or all those before the point."""
    if value == round(value):
        return f"{round(value):,}"
    decimals = max(2 - floor(log10(abs(value))), 0)
    return f"{value:,.{decimals}f}" if decimals < 10 else f"{value:.3g}"


def _in_unit(value: float, style: Style) -> str:
    """Write `$0.0123`, `1.25 s` or `40 ms`. A number's heading names tokens, so they are bare."""
    if style == "dollars":
        return f"${value:,.2f}" if abs(value) >= 1 else f"${_trimmed(plain(value), 2)}"
    if style == "seconds" and 0 < abs(value) < 1:
        digits = 3 if abs(value) >= 0.01 else 2
        return f"{_trimmed(plain(float(f'{1000 * value:.{digits}g}')))} ms"
    return f"{plain(value)} s" if style == "seconds" else plain(value)


def _trimmed(text: str, decimals: int = 0) -> str:
    """Drop the zeros at the end, down to this many decimals."""
    whole, _, fraction = text.partition(".")
    return text if "e" in text else f"{whole}.{fraction.rstrip('0'):0<{decimals}}".rstrip(".")


def spoken(value: float, style: Style, *, is_change: bool = False) -> str:
    """Write an amount for a sentence: `70%`, `1,200 tokens`, or for a change `5.9 points`."""
    if style is True and is_change:
        size = float(signed(abs(value), True))
        return counted(size, "point")
    text = amount(abs(value) if is_change else value, style).replace(".0%", "%")
    return f"{text} tokens" if style == "tokens" else text


def signed_in_words(value: float, style: Style) -> str:
    """Write a difference for a sentence: `+5 points`."""
    sign = "" if abs(value) < 1e-12 else "+" if value > 0 else "-"
    return sign + spoken(value, style, is_change=True)


def figure_value(figure: Figure, style: Style) -> str:
    """Write the value, or the range that unknown rows leave it in."""
    if figure.least != figure.most:
        return f"{amount(figure.least, style)} to {amount(figure.most, style)}"
    return amount(figure.value if figure.least is None else figure.least, style)


def figure_beside(figure: Figure, style: Style, *limits: float | None) -> str:
    """Write the value, with more digits if it would look equal to a limit that it misses."""
    text = figure_value(figure, style)
    alike = any(limit is not None and amount(limit, style) == text for limit in limits)
    if not alike or figure.value is None or figure.least is not None:
        return text
    return threshold(float(f"{figure.value:.6g}"), style)


def figure_counts(figure: Figure, *, total_only: bool = False) -> str:
    """Write a share's counts: `28 of 40`, or `of 40` where some cases pass only some repeats."""
    if figure.numerator is None or figure.denominator is None:
        return ""
    part, whole = round(figure.numerator, 9), round(figure.denominator, 9)
    if whole % 1:
        return ""
    return f"of {plain(whole)}" if total_only or part % 1 else f"{plain(part)} of {plain(whole)}"


def bounds(low: float | None, high: float | None, style: Style) -> str:
    """Write a value's interval: `[54.6%, 82.4%]`."""
    if low is None or high is None:
        return "[too few cases]"
    return f"[{amount(low, style)}, {amount(high, style)}]"


def change_value(change: Change, style: Style) -> str:
    """Write `+20.0 points`, or the range that unknown rows leave the change in."""
    if change.least != change.most:
        text = f"{signed(change.least, style)} to {signed(change.most, style)}"
    elif change.delta is None and change.least is None:
        return NOT_AVAILABLE
    else:
        text = signed(change.delta if change.least is None else change.least, style)
    return f"{text} points" if style is True else text


def change_bounds(change: Change, style: Style) -> str:
    """Write a difference's interval: `[+5.1, +34.9]`."""
    if change.low is None or change.high is None:
        return "" if change.delta is None else "[too few cases]"
    return f"[{signed(change.low, style)}, {signed(change.high, style)}]"


def change_text(change: Change, style: Style) -> str:
    """Write a change with its interval: `+20.0 points [+5.1, +34.9]`."""
    return f"{change_value(change, style)} {change_bounds(change, style)}".rstrip()


def budget(number: NumberResult) -> str:
    """Write a gate's limits, as in `at most 5%`, or nothing for any other number."""
    limits = {"at least": number.at_least, "at most": number.at_most}
    return " and ".join(
        f"{side} {threshold(limit, number.style)}"
        for side, limit in limits.items()
        if limit is not None
    )
