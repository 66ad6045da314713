"""The tables of a report as rows of text, before any layout."""

from scaffolder.phrases import counted, excerpt
from scaffolder.verdict.amounts import (
    bounds,
    change_text,
    change_value,
    figure_counts,
    figure_value,
)
from scaffolder.verdict.result import Change, Figure, JudgeResult, NumberResult, Result
from scaffolder.verdict.wording.details import GATES, accuracy_cells

MOST_SLICES = 8
NUMBER_HEADER = ["arm", "value", "cases", "95% interval", "change", ""]
GAINS_HEADING = "On dev and on the holdout"
DRIFT_HEADING = "Against the holdout"

Grid = list[list[str]]


def headline_numbers(result: Result) -> list[NumberResult]:
    """List the numbers to show, without an unfiltered rate that only repeats the metric."""
    rows = [row[:-1] for row in number_grid(result.metric)]
    return [
        number
        for number in result.numbers
        if number.role != "unfiltered" or [row[:-1] for row in number_grid(number)] != rows
    ]


def number_grid(number: NumberResult) -> Grid:
    """Build a row for each arm, under `NUMBER_HEADER`, and the judge's own if it is corrected."""
    grid = []
    for arm, figure in number.figures.items():
        change = number.changes.get(arm)
        grid.append(_row(arm, figure, change, number.percent))
        if figure.raw:
            grid.append(_row("  judge alone", figure.raw, change and change.raw, number.percent))
    return grid


def slice_grid(result: Result) -> Grid:
    """Tabulate the worst slices, under a header row."""
    percent, several = result.metric.percent, len(result.comparisons) > 1
    changes = [f"{arm}'s change" if several else "change" for arm in result.comparisons]
    return [["slice", *result.arms, *changes]] + [
        [
            f"{each.field}: {excerpt(each.value, 40)}",
            *(_short(figure, percent) for figure in each.figures.values()),
            *(change_text(change, percent) for change in each.changes.values()),
        ]
        for each in result.slices[:MOST_SLICES]
    ]


def slices_heading(result: Result) -> str:
    shown, total = min(len(result.slices), MOST_SLICES), len(result.slices) + result.slices_omitted
    which = "worst first" if shown == total else f"the worst {shown} of {total:,}"
    judged = any(figure.raw for figure in result.metric.figures.values())
    return f"Slices of {result.metric.name}{' by the judge alone' if judged else ''}, {which}"


def gains_grid(result: Result) -> Grid:
    """Tabulate the dev gain beside the holdout's. It is empty unless both are known."""
    gains, percent = result.subject and result.subject.gains, result.metric.percent
    if not gains:
        return []
    both = (gains.dev, gains.holdout)
    dev = ", ".join(filter(None, ("optimistic", gains.dev.caveat)))
    return [
        ["", f"dev ({dev})", "holdout (the figure to report)"],
        ["before", *(figure_value(each.before, percent) for each in both)],
        ["after", *(figure_value(each.after, percent) for each in both)],
        ["change", *(_gain(each.change, percent) for each in both)],
        ["from", *(each.source for each in both)],
    ]


def synthetic_heading(result: Result) -> str:
    return f"On {counted(result.synthetic_cases, 'synthetic case')}, outside the headline"


def synthetic_numbers(result: Result) -> list[NumberResult]:
    """List the plan's numbers that select any synthetic case."""
    return [
        number
        for number in result.synthetic
        if number.role != "unfiltered"
        and any(figure.value is not None or figure.unknown for figure in number.figures.values())
    ]


def judge_grid(judge: JudgeResult) -> Grid:
    """Tabulate the judge's agreement with people. It is empty without labels."""
    if judge.accuracy is None:
        return []
    columns = [accuracy_cells(each) for each in (judge.accuracy, *judge.by_arm.values())]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return [["", "all labels", *judge.by_arm], *rows]


def _row(name: str, figure: Figure, change: Change | None, percent: bool) -> list[str]:
    if figure.value is None:
        remark = ": ".join(filter(None, (GATES[figure.gate], figure.reason)))
        return [name, figure_value(figure, percent), "", "", "", remark]
    unknown = f"{counted(figure.unknown, 'row')} unknown" if figure.unknown else ""
    return [
        name,
        figure_value(figure, percent),
        figure_counts(figure),
        bounds(figure.low, figure.high, percent),
        change_text(change, percent) if change else "",
        ", ".join(filter(None, (GATES[figure.gate], unknown))),
    ]


def _gain(change: Change, percent: bool) -> str:
    """Write a gain with its interval, if it has one. An optimisation records none."""
    return change_value(change, percent) if change.low is None else change_text(change, percent)


def _short(figure: Figure, percent: bool) -> str:
    text = figure_counts(figure) or figure_value(figure, percent)
    return f"{text} ({figure.unknown:,} unknown)" if figure.unknown else text
