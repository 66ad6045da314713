"""What a run prints: the decision, a compact table, and what else matters most, on one screen."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum

from scaffolder.phrases import Line, command, counted, display_width, join_blocks
from scaffolder.report import grids
from scaffolder.report.grids import Grid
from scaffolder.report.text import WIDTH, aligned, clean, wrapped
from scaffolder.verdict.result import Result
from scaffolder.verdict.wording import details, opening
from scaffolder.verdict.wording.decisions import decisions

HEIGHT = 49
"""The line that names the report's page makes it 50."""

_WORST_SLICES = 5
_MOST_OTHERS_EXPLAINED = 3


class _Need(IntEnum):
    """The order in which parts get the lines that are left."""

    ALWAYS = 0
    DECISION = 1
    CAVEAT = 2
    DETAIL = 3


@dataclass(frozen=True)
class _Block:
    heading: list[Line]
    """Shown only if one of the parts is."""
    parts: list[tuple[_Need, list[Line]]]

    def lines(self, shown: list[int]) -> list[Line]:
        """Mark a section that is cut short, or an arm that is left out would seem faultless."""
        remark = " (the report has more)" if len(shown) < len(self.parts) else ""
        heading: list[Line] = [(text + remark, style) for text, style in self.heading]
        return [*heading, *(line for n in shown for line in self.parts[n][1])]


def render_first_screen(result: Result, *, colour: bool = False) -> str:
    """Write the start of a verdict, with no final newline. It says what it has left out."""
    blocks = [block for block in _blocks(result) if block.parts]
    places = [(need, b, n) for b, x in enumerate(blocks) for n, (need, _) in enumerate(x.parts)]
    shown: dict[int, list[int]] = {}
    free, caveats_left_out = HEIGHT, 0  # The last line takes the place of the first empty one.
    for need, b, n in sorted(places):
        size = len(blocks[b].parts[n][1]) + (0 if b in shown else len(blocks[b].heading) + 1)
        # A detail means little without the one above it, such as an error without its arm.
        is_orphan = need is _Need.DETAIL and n > 0 and n - 1 not in shown.get(b, ())
        if need is _Need.ALWAYS or (size <= free and not is_orphan):
            shown.setdefault(b, []).append(n)
            free -= size
        else:
            caveats_left_out += need is not _Need.DETAIL
    lines = [blocks[b].lines(sorted(shown[b])) for b in sorted(shown)]
    rest = f"For {counted(caveats_left_out, 'more note')} and" if caveats_left_out else "For"
    report = command("report", result.run.name)
    lines[-1].append((clean(f"{rest} the details: {report} --format text"), None))
    return join_blocks(lines, colour=colour)


def _blocks(result: Result) -> Iterator[_Block]:
    yield _Block([], [(_Need.ALWAYS, _flush(opening.title(result), "heading"))])
    for n, each in enumerate(decisions(result)):
        # The first point is the main reason, and the second the figure to quote.
        sure = 2 if n == 0 else 1 if n <= _MOST_OTHERS_EXPLAINED else 0
        parts = [
            (_Need.ALWAYS, _flush(each.headline, each.tone)),
            *_each(_Need.ALWAYS, each.key_points[:sure]),
            *_each(_Need.DECISION, each.key_points[sure:]),
            *_each(_Need.CAVEAT if n == 0 else _Need.DETAIL, each.further_points),
        ]
        yield _Block([], parts)
    yield _Block([], [*_numbers(result), *_each(_Need.DETAIL, grids.footnote(result))])
    if gains := grids.gains_grid(result):
        yield _section(grids.GAINS_HEADING, [(_Need.CAVEAT, aligned(gains))])
    yield _section(grids.DRIFT_HEADING, _each(_Need.DECISION, details.drift_lines(result)))
    if ranking := grids.ranking_grid(result):
        best = wrapped(opening.ranking_lines(result)) + aligned(ranking)
        yield _section(grids.RANKING_HEADING, [(_Need.DETAIL, best)])
    if result.score and result.slices:
        worst = aligned(grids.slice_grid(result)[: 1 + _WORST_SLICES])
        yield _section("The worst slices", [(_Need.DECISION, worst)])
    need = _Need.DECISION if result.score else _Need.DETAIL
    yield _section("Errors", _each(need, details.error_lines(result)))
    yield _section("Cases", _each(need, details.case_lines(result)))
    judges = map(details.judge_heading, result.judges)
    notes = [*_each(_Need.CAVEAT, details.note_lines(result)), *_each(_Need.DETAIL, judges)]
    yield _section("Notes", notes)
    closing = (*details.fairness_lines(result), details.calls_line(result))
    yield _Block([], [(_Need.ALWAYS, _flush(line, None)) for line in closing])


def _numbers(result: Result) -> Iterator[tuple[_Need, list[Line]]]:
    """Yield the fullest form of the table that fits. If none does, the last arms go below."""
    for with_counts, narrow in ((True, False), (False, False), (False, True)):
        grid = grids.summary_grid(result, with_counts=with_counts, narrow=narrow)
        if _width(grid) <= WIDTH:
            break
    columns, need = list(zip(*grid, strict=True)), _Need.ALWAYS
    labels, arms = columns[0], columns[1:]
    while arms:
        parts = ([list(row) for row in zip(labels, *arms[:n], strict=True)] for n in range(1, 9))
        fitting = max(sum(_width(part) <= WIDTH for part in parts), 1)
        part = [list(row) for row in zip(labels, *arms[:fitting], strict=True)]
        (header, _), *rows = aligned([row for row in part if any(row)])
        yield need, [(header, "heading"), *rows]
        arms, need = arms[fitting:], _Need.DECISION


def _width(grid: Grid) -> int:
    return sum(2 + max(map(display_width, column)) for column in zip(*grid, strict=True))


def _section(heading: str, parts: list[tuple[_Need, list[Line]]]) -> _Block:
    return _Block([(heading, "heading")], parts)


def _each(need: _Need, sentences: Iterable[str]) -> list[tuple[_Need, list[Line]]]:
    return [(need, wrapped([sentence])) for sentence in sentences]


def _flush(text: str, style: str | None) -> list[Line]:
    """Start a line at the left margin, and wrap it only if it is too long."""
    if display_width(text) <= WIDTH:
        return [(clean(text), style)]
    (first, _), *others = wrapped([text])
    return [(first.lstrip(), style), *((line, style) for line, _ in others)]
