"""Printing what a check found: as text, JSON, GitHub annotations or SARIF."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote

from scaffolder.check.diagnostics import Diagnostic, Report, Span, shown_path
from scaffolder.check.rule import Rule, Severity, all_rules
from scaffolder.errors import ScaffoldError
from scaffolder.git.repository import Repository
from scaffolder.phrases import counted, display_width, printable

_EXCERPT = 110
_LEAD = 30
_MESSAGE = 1000
_STYLES = {
    Severity.ERROR: "1;31",
    Severity.WARNING: "1;33",
    Severity.QUESTION: "1;36",
    "frame": "1;34",
    "strong": "1",
}

JSON_VERSION = 1


def require_no_errors(report: Report, opening: str = "the plan does not pass its check") -> None:
    """Raise an error that shows the report, if it has errors."""
    if report.errors:
        help = "fix these errors, then run this again"
        raise ScaffoldError(f"{opening}\n\n{render_text(report)}\n", help=help)


def render_text(report: Report, *, colour: bool = False, questions: bool = False) -> str:
    """Write the errors, the warnings, the summary and the tally, with no final newline.

    A reviewer's questions take one line in all, unless `questions` asks for each.
    """
    painter = _Painter(colour)
    blocks = [painter.diagnostic(each) for each in (*report.errors, *report.warnings)]
    if report.questions and questions:
        blocks.append(painter.questions(report.questions))
    if report.summary:
        blocks.append(map(printable, report.summary))
    ending = [painter.paint("strong", _tally(report, questions))]
    if report.questions and not questions:
        asked = counted(len(report.questions), "question")
        ending.insert(0, f"A reviewer would ask {asked}. Add --questions to see each.")
    return "\n\n".join(map("\n".join, [*blocks, ending]))


def _tally(report: Report, with_questions: bool) -> str:
    errors, warnings, questions = len(report.errors), len(report.warnings), len(report.questions)
    parts = [counted(errors, "error") if errors else "no errors"]
    parts += [counted(warnings, "warning")] if warnings else []
    parts += [counted(questions, "question")] if questions and with_questions else []
    parts += [f"{report.ignored} ignored"] if report.ignored else []
    return f"{printable(shown_path(report.path))}: {', '.join(parts)}."


def _sentence(text: str) -> str:
    return printable(text[:_MESSAGE]) + ("..." if len(text) > _MESSAGE else "")


def _window(text: str, start: int, width: int) -> tuple[str, int, int]:
    """Cut a line around a span. Also give the indent and length of the marks under it."""
    left = max(0, start - _LEAD) if len(text) > _EXCERPT and start + width > _EXCERPT else 0
    right = left + _EXCERPT
    before = ("..." if left else "") + printable(text[left:start])
    rest = printable(text[start:right])
    marked = rest[:width] if width else rest.rstrip()
    shown = before + rest + ("..." if len(text) > right else "")
    return shown.rstrip(), display_width(before), max(1, display_width(marked))


class _Painter:
    def __init__(self, colour: bool) -> None:
        self.colour = colour

    def paint(self, style: str, text: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.colour else text

    def questions(self, asked: list[Diagnostic]) -> Iterator[str]:
        """Write each question without its source, since most are about a key that is absent."""
        for each in asked:
            at, title = each.span.at, self.paint(each.severity, f"{each.severity}[{each.rule}]")
            yield f"{title}: {printable(shown_path(at.file))}:{at.line}: {_sentence(each.message)}"
            yield f"  {_sentence(each.help)}"

    def diagnostic(self, found: Diagnostic) -> Iterator[str]:
        main = found.span
        spans = [main, *found.related]
        margin = " " * max(len(str(span.at.line)) for span in spans)
        title = self.paint(found.severity, f"{found.severity}[{found.rule}]")
        yield title + self.paint("strong", f": {_sentence(found.message)}")
        beside = [s for s in spans if s.at.file == main.at.file and s.text is not None]
        yield from self.frame(main, "-->", beside, found, margin)
        for span in found.related:
            if span not in beside:
                quoted = [] if span.text is None else [span]
                yield from self.frame(span, ":::", quoted, found, margin)
        yield f"{margin} {self.paint('frame', '=')} help: {_sentence(found.help)}"

    def frame(
        self, head: Span, arrow: str, quoted: list[Span], found: Diagnostic, margin: str
    ) -> Iterator[str]:
        place = f"{printable(shown_path(head.at.file))}:{head.at.line}:{head.at.column}"
        note = f": {_sentence(head.label)}" if head.label and not quoted else ""
        yield f"{margin}{self.paint('frame', arrow)} {place}{note}"
        bar = self.paint("frame", f"{margin} |")
        if quoted:
            yield bar
        in_order = sorted(quoted, key=lambda span: span.at.line)
        for line, spans in groupby(in_order, key=lambda span: span.at.line):
            last = None
            for span in spans:
                text, indent, length = _window(span.text or "", span.at.column - 1, span.at.width)
                if text != last:
                    yield f"{self.paint('frame', f'{line:>{len(margin)}} |')} {text}".rstrip()
                last = text
                style, mark = (found.severity, "^") if span is found.span else ("frame", "-")
                marks = f"{mark * length} {_sentence(span.label)}".rstrip()
                yield f"{bar} {' ' * indent}{self.paint(style, marks)}"


def render_json(reports: Sequence[Report]) -> str:
    def place(span: Span) -> dict[str, Any]:
        return {"file": shown_path(span.at.file), "line": span.at.line, "column": span.at.column}

    diagnostics = [
        {
            "rule": each.rule,
            "severity": each.severity.level,
            "message": each.message,
            "help": each.help,
        }
        | {"question": each.severity is Severity.QUESTION}
        | place(each.span)
        | {"related": [{"label": span.label} | place(span) for span in each.related]}
        for each in _diagnostics(reports)
    ]
    return json.dumps({"version": JSON_VERSION, "diagnostics": diagnostics}, indent=2)


def render_github(reports: Sequence[Report]) -> str:
    """Write one annotation a line. Users' text is escaped, so it cannot start a command."""

    def escaped(text: str) -> str:
        return printable(text).replace("%", "%25")

    def annotation(found: Diagnostic) -> str:
        at = found.span.at
        file = escaped(_from_root(at.file)).replace(":", "%3A").replace(",", "%2C")
        end = f",endColumn={at.column + at.width}" if at.width else ""
        place = f"file={file},line={at.line},col={at.column}{end},title={found.rule}"
        text = f"{escaped(found.message)}%0Ahelp: {escaped(found.help)}"
        return f"::{found.severity.level} {place}::{text}"

    # GitHub shows only the first few warnings of a step, so questions must not crowd them out.
    gravest_first = sorted(_diagnostics(reports), key=lambda each: each.severity.rank)
    return "\n".join(map(annotation, gravest_first))


def render_sarif(reports: Sequence[Report]) -> str:
    run = {
        "tool": {
            "driver": {"name": "plan-to-eval", "rules": [*map(_descriptor, all_rules().values())]}
        },
        "columnKind": "unicodeCodePoints",
        "results": [*map(_result, _diagnostics(reports))],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _diagnostics(reports: Sequence[Report]) -> list[Diagnostic]:
    return [each for report in reports for each in report.diagnostics]


def _from_root(file: Path) -> str:
    """Give the path from the repository's root, which is how GitHub finds a file."""
    path = file.absolute().parent.resolve() / file.name
    # The shell's repository comes first, as the file's own may be a submodule of it.
    for folder in (Path.cwd(), path.parent):
        if (root := _root(folder)) and path.is_relative_to(root):
            return path.relative_to(root).as_posix()
    return shown_path(file)


@cache
def _root(folder: Path) -> Path | None:
    try:
        return Repository.find(folder).root
    except ScaffoldError:
        return None


def _descriptor(rule: Rule) -> dict[str, Any]:
    return {
        "id": rule.name,
        "shortDescription": {"text": re.split(r"(?<=\.) ", rule.paragraphs[0])[0]},
        "fullDescription": {"text": rule.paragraphs[0]},
        "help": {"text": "\n\n".join(rule.paragraphs)},
        "defaultConfiguration": {"level": rule.severity.level},
    }


def _result(found: Diagnostic) -> dict[str, Any]:
    related = [
        _location(span) | {"id": number, "message": {"text": span.label}}
        for number, span in enumerate(found.related)
    ]
    return {
        "ruleId": found.rule,
        "level": found.severity.level,
        "message": {"text": f"{found.message}\nhelp: {found.help}"},
        "locations": [_location(found.span)],
        "relatedLocations": related,
    }


def _location(span: Span) -> dict[str, Any]:
    at, path = span.at, _from_root(span.at.file)
    uri = f"file://{quote(path)}" if path.startswith("/") else quote(path)
    region = {"startLine": at.line, "startColumn": at.column}
    region |= {"endColumn": at.column + at.width} if at.width else {}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
