"""A result for a terminal or a log."""

from collections.abc import Iterable, Iterator, Sequence
from textwrap import wrap

from scaffolder.phrases import Line, display_width, excerpt, join_blocks
from scaffolder.report import grids
from scaffolder.report.grids import Grid
from scaffolder.verdict.result import JudgeResult, NumberResult, Result
from scaffolder.verdict.wording import details, opening
from scaffolder.verdict.wording.decisions import decisions

WIDTH = 100
MOST_DISAGREEMENTS = 3


def render_text(result: Result, *, colour: bool = False) -> str:
    """Write the whole verdict, with no final newline. All but users' own text is ASCII."""
    return join_blocks(_blocks(result), colour=colour)


def _blocks(result: Result) -> Iterator[list[Line]]:
    yield [_heading(opening.title(result)), *wrapped([opening.purpose(result)])]
    for each in decisions(result):
        yield [(clean(each.headline), each.tone), *wrapped(each.key_points + each.further_points)]
    yield section(grids.MUST_PASS_HEADING, details.must_pass_lines(result))
    if ranking := grids.ranking_grid(result):
        yield [*section(grids.RANKING_HEADING, opening.ranking_lines(result)), *aligned(ranking)]
    yield [*_numbers(grids.headline_numbers(result)), *wrapped(grids.footnote(result))]
    if gains := grids.gains_grid(result):
        yield [_heading(grids.GAINS_HEADING), *aligned(gains)]
    yield section(grids.DRIFT_HEADING, details.drift_lines(result))
    if result.slices:
        yield [_heading(grids.slices_heading(result)), *aligned(grids.slice_grid(result))]
    yield section("Cases", details.case_lines(result))
    if synthetic := grids.synthetic_numbers(result):
        lines: list[Line] = [(f"  {text}", None) for text, _ in _numbers(synthetic)]
        yield [_heading(grids.synthetic_heading(result)), *lines]
    yield from (_judge(result, judge) for judge in result.judges)
    yield section("Errors", details.error_lines(result))
    yield section("Notes", details.note_lines(result))
    if sources := [list(source) for source in details.sources(result).items()]:
        yield [_heading("Run"), *aligned(sources)]
    yield [(clean(x), None) for x in (*details.fairness_lines(result), details.calls_line(result))]


def _numbers(numbers: Sequence[NumberResult]) -> list[Line]:
    """Align the numbers as one table, though each has its own heading."""
    tables = [grids.number_grid(number) for number in numbers]
    rows = aligned_rows([row for table in tables for row in table], right=(1, 2))
    lines = []
    for number, table in zip(numbers, tables, strict=True):
        lines.append(_heading(details.number_heading(number)))
        lines += (line for _ in table for line in next(rows))
    return lines


def _judge(result: Result, judge: JudgeResult) -> list[Line]:
    lines = [_heading(details.judge_heading(judge)), *aligned(grids.judge_grid(judge))]
    shown = judge.disagreements[:MOST_DISAGREEMENTS]
    if shown:
        lines.append((f"  Disagreements ({len(shown)} of {judge.disagreed:,}):", None))
    return lines + wrapped(f"  {details.disagreement_line(result, each)}" for each in shown)


def section(heading: str, sentences: Iterable[str]) -> list[Line]:
    lines = wrapped(sentences)
    return [_heading(heading), *lines] if lines else []


def _heading(text: str) -> Line:
    return clean(text), "heading"


def wrapped(sentences: Iterable[str]) -> list[Line]:
    return [
        (line, None)
        for sentence in sentences
        for line in wrap(
            clean(sentence),
            WIDTH,
            initial_indent="  ",
            subsequent_indent="      " if sentence.startswith(" ") else "    ",
            break_long_words=False,
            break_on_hyphens=False,
        )
    ]


def aligned(grid: Grid) -> list[Line]:
    """Pad a table into columns."""
    return [line for row in aligned_rows(grid) for line in row]


def aligned_rows(grid: Grid, right: Sequence[int] = ()) -> Iterator[list[Line]]:
    """Yield each row's lines. Empty cells before a closing remark are not padded."""
    grid = [[clean(cell) for cell in row] for row in grid]
    widths = [max(map(display_width, column)) for column in zip(*grid, strict=True)]
    for row in grid:
        if right and not any(row[2:-1]):
            row = [*row[:2], row[-1]]
        cells = []
        for index, (cell, width) in enumerate(zip(row, widths, strict=False)):
            padding = " " * (width - display_width(cell)) if index < len(row) - 1 else ""
            cells.append(padding + cell if index in right else cell + padding)
        yield [(line, None) for line in _fitted(cells)]


def _fitted(cells: Sequence[str]) -> list[str]:
    """Join padded cells. Those that pass the width go below, as far right as they fit."""
    lines = [""]
    for index, cell in enumerate(filter(None, cells)):
        if index > 1 and cell.strip() and display_width(f"{lines[-1]}  {cell.rstrip()}") > WIDTH:
            lines.append("")
        lines[-1] += f"  {cell}"
    first, *others = map(str.rstrip, lines)
    fitted = [first]
    for line in others:
        fits = display_width(line) <= WIDTH
        fitted += (
            [" " * (WIDTH - display_width(line)) + line]
            if fits
            else [x for x, _ in wrapped([line])]
        )
    return fitted


def clean(text: str) -> str:
    return ("  " if text.startswith(" ") else "") + excerpt(text, 2000)
