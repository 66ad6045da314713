"""A result as a summary for a pull request, with the decision first."""

import re
from collections.abc import Iterable, Iterator, Sequence

from scaffolder.phrases import excerpt, inert
from scaffolder.report import grids
from scaffolder.report.grids import Grid
from scaffolder.verdict.result import NumberResult, Result
from scaffolder.verdict.wording import details, opening
from scaffolder.verdict.wording.decisions import decisions

# GitHub makes links, mentions and emoji of these even when they are escaped, but never in code.
_LIVE = r"[^\s`]*(?:@\w|#\d|://|www\.|:\w+:)[^\s`]*"
_CODE = re.compile(rf"`([^`\\]+)`|({_LIVE})", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*_<>&|~$#]|\[(?![-+<>\d])|\](?=[(\[:])")
_LIST_MARKER = re.compile(r"^(\d*)([-+.)])(?=[ -]|$)")


LEFT_OUT = "[left out]"
TRACE_QUOTE = re.compile(
    r"((?<= Its log says: ).*|(?<= Its trace says: ).*"
    # Stored runs may hold these two.
    r"|(?<=, )`.*` became `.*`|(?<= holds \()`.*`(?=\), so it))",
    re.DOTALL,
)
"""Where the run's sentences on fairness quote a log or a request, which must not be uploaded."""


def render_markdown(result: Result) -> str:
    """Write GitHub's Markdown. Users' text never becomes markup, a link or a mention."""
    return inert("\n\n".join(filter(None, _blocks(result)))) + "\n"


def _blocks(result: Result) -> Iterator[str]:
    yield f"## {_text(opening.title(result))}"
    yield _text(opening.purpose(result))
    for each in decisions(result):
        yield f"### {_text(each.headline)}"
        yield _list(each.key_points + each.further_points)
    yield _section(grids.MUST_PASS_HEADING, _list(details.must_pass_lines(result)))
    if ranking := grids.ranking_grid(result):
        yield _section(grids.RANKING_HEADING, _list(opening.ranking_lines(result)))
        yield _table(ranking)
    yield _section(grids.GAINS_HEADING, _table(grids.gains_grid(result)))
    yield _section(grids.DRIFT_HEADING, _list(details.drift_lines(result)))
    yield _numbers(grids.headline_numbers(result))
    yield from map(_text, grids.footnote(result))
    yield _section("Errors", _list(details.error_lines(result)))
    yield _section("Notes", _list(details.note_lines(result)))
    if result.slices:
        yield _section(grids.slices_heading(result), _table(grids.slice_grid(result)))
    yield _section("Cases", _list(details.case_lines(result)))
    if synthetic := grids.synthetic_numbers(result):
        yield _section(grids.synthetic_heading(result), _numbers(synthetic))
    for judge in result.judges:
        yield f"#### {_text(details.judge_heading(judge))}"
        yield _table(grids.judge_grid(judge))
    lines = [f"{name}: {source}" for name, source in details.sources(result).items()]
    yield _section(
        "Run", _list([*lines, *details.fairness_lines(result), details.calls_line(result)])
    )


def _numbers(numbers: Sequence[NumberResult]) -> str:
    rows = [
        ["" if index else details.number_heading(number), *row]
        for number in numbers
        for index, row in enumerate(grids.number_grid(number))
    ]
    return _table([["number", *grids.NUMBER_HEADER], *rows])


def _section(heading: str, body: str) -> str:
    return f"#### {_text(heading)}\n\n{body}" if body else ""


def _list(lines: Iterable[str]) -> str:
    lines = (TRACE_QUOTE.sub(LEFT_OUT, line) for line in lines)
    return "\n".join(f"{'  ' if line.startswith(' ') else ''}- {_text(line)}" for line in lines)


def _table(grid: Grid) -> str:
    if not grid:
        return ""
    header, *rows = ([_text(cell, in_table=True) for cell in row] for row in grid)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _text(text: str, *, in_table: bool = False) -> str:
    """Set quoted names and whatever GitHub would link as code, and escape the rest."""
    text = excerpt(text, 2000)
    parts, end = [], 0
    for match in _CODE.finditer(text):
        code = match[1] or match[2]
        # Two spans that touch would read as one run of backticks.
        parts.append(_escaped(text[end : match.start()]) or (" " if end else ""))
        parts.append("`" + (code.replace("|", "\\|") if in_table else code) + "`")
        end = match.end()
    return _LIST_MARKER.sub(r"\1\\\2", "".join([*parts, _escaped(text[end:])]))


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
