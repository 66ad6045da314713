"""The tables of a report as rows of text, before any layout."""

from dataclasses import replace

from scaffolder.phrases import counted, excerpt
from scaffolder.verdict.amounts import (
    NOT_AVAILABLE,
    amount,
    bounds,
    budget,
    change_bounds,
    figure_counts,
    signed,
)
from scaffolder.verdict.result import Change, Figure, Gain, JudgeResult, NumberResult, Result, Slice
from scaffolder.verdict.wording.details import GATES, accuracy_cells
from scaffolder.verdict.wording.opening import level_with_best

MOST_SLICES = 8
NUMBER_HEADER = ["arm", "value", "cases", "95% interval", "change", ""]
GAINS_HEADING = "On dev and on the holdout"
RANKING_HEADING = "The arms, best first"
DRIFT_HEADING = "Against the holdout"
MUST_PASS_HEADING = "Cases that must pass"

_SMALLEST_PLAIN_COST = 0.001

Grid = list[list[str]]

_SET_ASIDE: dict[str, str] = {
    "breaks_a_limit": "breaks a limit",
    "not_measured": "cannot be ranked",
}


def ranking_grid(result: Result) -> Grid:
    """Set cost and time beside quality, where there are several arms or models to choose from."""
    models = {arm.model for arm in result.arms.values()}
    if not result.ranking or (len(result.arms) < 3 and len(models) < 2):
        return []
    metric, level = result.metric, level_with_best(result)
    grid = [["arm", metric.name, "cost per 1,000 calls", "median time", "", "model"]]
    for name in result.ranking:
        arm, figure = result.arms[name], metric.figures[name]
        standing = "too close to call" if name in result.tied_with_best else "behind"
        if name == result.ranking[0] or name in level:
            standing = "tied" if level else "best"
        grid.append(
            [
                name,
                worst_case(figure, metric) or value_cell(figure, metric),
                amount(arm.mean_cost and 1000 * arm.mean_cost, "dollars"),
                amount(arm.median_seconds, "seconds"),
                _SET_ASIDE.get(result.set_aside.get(name, ""), standing),
                arm.model if len(models) > 1 else NOT_AVAILABLE,
            ]
        )
    columns = [column for column in zip(*grid, strict=True) if set(column[1:]) != {NOT_AVAILABLE}]
    return [list(row) for row in zip(*columns, strict=True)]


def headline_numbers(result: Result) -> list[NumberResult]:
    """List the numbers to show, without an unfiltered rate that only repeats the metric."""
    rows = [row[:-1] for row in number_grid(result.metric)]
    return [
        number
        for number in result.numbers
        if number.role != "unfiltered" or [row[:-1] for row in number_grid(number)] != rows
    ]


def summary_grid(result: Result, *, with_counts: bool = True, narrow: bool = False) -> Grid:
    """Tabulate the numbers down and the arms across, under a header row.

    A number takes two rows: its values, and then its limit and each arm's change. For one arm
    alone, the second row has the value's interval. A `narrow` table gives intervals a third row.
    """
    grid = [["", *result.arms]]
    for number in headline_numbers(result):
        role = f" ({number.role})" if number.role in ("coverage", "metric") else ""
        limit = budget(number) or ("" if number.rises else "lower is better")
        limit = f"guardrail, {limit}" if number.role == "guardrail" else limit
        columns = [[excerpt(number.name, 36) + role, limit and f"  {limit}", ""]]
        for arm, figure in number.figures.items():
            counts = figure_counts(figure) if with_counts and number.style is True else ""
            aside = counts if counts[:1].isdigit() else ""
            if number.role == "metric" or with_counts:
                aside = worst_case(figure, number) or aside
            gate = GATES[figure.gate] if result.score or arm in number.changes else ""
            value = " ".join(
                filter(None, (value_cell(figure, number), aside and f"({aside})", gate))
            )
            size = ends = ""
            if change := number.changes.get(arm):
                size, ends = change_size(change, number), _change_bounds(change, number)
            elif result.score and figure.value is not None:
                size = bounds(figure.low, figure.high, number.style)
            columns.append([value, size, ends] if narrow else [value, f"{size} {ends}".strip(), ""])
        grid += [list(row) for row in zip(*columns, strict=True) if any(row)]
    return grid


def number_grid(number: NumberResult) -> Grid:
    """Build a row for each arm, under `NUMBER_HEADER`, and the judge's own if it is corrected."""
    grid, figures = [], [x for each in number.figures.values() for x in (each, each.raw) if x]
    # Where a case passes only some of its repeats, a count of passes would be a fraction.
    total_only = any(round(figure.numerator or 0, 9) % 1 for figure in figures)
    for arm, figure in number.figures.items():
        change = number.changes.get(arm)
        grid.append(_row(arm, figure, change, number, total_only))
        if figure.raw:
            raw_change = change and change.raw
            grid.append(_row("  judge alone", figure.raw, raw_change, number, total_only))
    return grid


def slice_grid(result: Result) -> Grid:
    """Tabulate the worst slices, under a header row."""
    metric, several = result.metric, len(result.comparisons) > 1
    varies = any(arm.varying for arm in result.arms.values())
    if score := result.score:
        return [["slice", "cases", metric.name, "95% interval"]] + [
            [
                _slice_name(each),
                f"{each.cases:,}",
                _short(figure := each.figures[score.arm], metric, varies),
                "" if figure.value is None else bounds(figure.low, figure.high, metric.style),
            ]
            for each in result.slices[:MOST_SLICES]
        ]
    subject = [result.subject.arm] if result.subject else []  # The slices are ranked by its change.
    changes = [f"{arm}'s change" if several else "change" for arm in subject]
    return [["slice", "cases", *result.arms, *changes]] + [
        [
            _slice_name(each),
            f"{each.cases:,}",
            *(_short(figure, metric, varies) for figure in each.figures.values()),
            *(_slice_change(each, arm, metric) for arm in subject),
        ]
        for each in result.slices[:MOST_SLICES]
    ]


def _slice_change(each: Slice, arm: str, metric: NumberResult) -> str:
    own = replace(metric, figures=each.figures, changes=each.changes)
    return change_cell(each.changes[arm], own)


def _slice_name(each: Slice) -> str:
    return f"{each.field}: {excerpt(each.value, 40)}"


def slices_heading(result: Result) -> str:
    shown, total = min(len(result.slices), MOST_SLICES), len(result.slices) + result.slices_omitted
    which = "worst first" if shown == total else f"the worst {shown} of {total:,}"
    judged = any(figure.raw for figure in result.metric.figures.values())
    return f"Slices of {result.metric.name}{' by the judge alone' if judged else ''}, {which}"


def gains_grid(result: Result) -> Grid:
    """Tabulate the dev gain beside the holdout's. It is empty unless both are known."""
    gains, metric = result.subject and result.subject.gains, result.metric
    if not gains:
        return []
    both = (gains.dev, gains.holdout)
    dev = ", ".join(filter(None, ("optimistic", gains.dev.caveat)))
    return [
        ["", f"dev ({dev})", "holdout (the figure to report)"],
        ["before", *(value_cell(each.before, metric) for each in both)],
        ["after", *(value_cell(each.after, metric) for each in both)],
        ["change", *(_gain(each, metric) for each in both)],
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


def value_cell(figure: Figure, number: NumberResult) -> str:
    """Write the value that was observed. Show `worst_case` near it."""
    return amount(figure.value, number.style)


def worst_case(figure: Figure, number: NumberResult) -> str:
    """Write `75.0% at worst`, if errors may flatter this arm more than another."""
    others = [each.unknown for each in number.figures.values() if each is not figure]
    if figure.least == figure.most or figure.unknown <= min(others, default=0):
        return ""
    return f"{amount(figure.least if number.rises else figure.most, number.style)} at worst"


def change_size(change: Change, number: NumberResult) -> str:
    """Write the change that was observed, on the cases that are known in both arms."""
    if change.delta is None:
        return NOT_AVAILABLE
    if (base := tiny_cost(number)) is not None:
        return f"{signed(change.delta / base, True)}%"
    return signed(change.delta, number.style) + (" points" if number.style is True else "")


def change_cell(change: Change, number: NumberResult) -> str:
    """Write a change with its interval, which spans all that errors may hide."""
    return f"{change_size(change, number)} {_change_bounds(change, number)}".rstrip()


def _change_bounds(change: Change, number: NumberResult) -> str:
    if (base := tiny_cost(number)) is None or change.low is None or change.high is None:
        return change_bounds(change, number.style)
    return f"[{signed(change.low / base, True)}%, {signed(change.high / base, True)}%]"


def tiny_cost(number: NumberResult) -> float | None:
    """Return the baseline's cost if it is so small that a change reads better as a share of it.

    A change that errors confine to some of the cases is no share of the cost of them all.
    """
    if any(change.before is not None for change in number.changes.values()):
        return None
    base = next(iter(number.figures.values())).value
    return base if number.unit == "dollars" and base and 0 < base < _SMALLEST_PLAIN_COST else None


def footnote(result: Result) -> list[str]:
    """Explain why a change may not be the difference of the two values beside it."""
    changes = (x for each in (*result.numbers, *result.synthetic) for x in each.changes.values())
    note = "A change covers the cases known in both arms. Its interval allows for all the others."
    return [note] if any(change.before is not None for change in changes) else []


def _row(
    name: str, figure: Figure, change: Change | None, number: NumberResult, total_only: bool
) -> list[str]:
    style = number.style
    if figure.value is None:
        remark = ": ".join(filter(None, (GATES[figure.gate], figure.reason)))
        return [name, value_cell(figure, number), "", "", "", remark]
    return [
        name,
        value_cell(figure, number),
        figure_counts(figure, total_only=total_only) if style is True else "",
        bounds(figure.low, figure.high, style),
        change_cell(change, number) if change else "",
        ", ".join(
            filter(None, (GATES[figure.gate], unknown_count(figure), worst_case(figure, number)))
        ),
    ]


def _gain(gain: Gain, metric: NumberResult) -> str:
    """Write a gain with its interval, if it has one. An optimisation records none."""
    change = gain.change
    own = replace(metric, figures={"before": gain.before}, changes={"after": change})
    return change_size(change, own) if change.low is None else change_cell(change, own)


def _short(figure: Figure, number: NumberResult, total_only: bool) -> str:
    """Write a slice's figure so that its cases add up: `69 of 69, 3 cases unknown`."""
    counts = figure_counts(figure, total_only=total_only) if number.style is True else ""
    if not counts[:1].isdigit():
        counts = f"{value_cell(figure, number)} {counts}".rstrip()
    return ", ".join(filter(None, (counts, unknown_count(figure))))


def unknown_count(figure: Figure) -> str:
    """Count the cases that the counts leave out, or else the unknown repeats of counted ones."""
    if figure.unknown_cases:
        return f"{counted(figure.unknown_cases, 'case')} unknown"
    noun = "row" if figure.unknown_cases is None else "repeat"
    return f"{counted(figure.unknown, noun)} unknown" if figure.unknown else ""
