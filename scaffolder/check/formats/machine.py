"""Reports for programs: JSON, GitHub's workflow commands and SARIF."""

import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from scaffolder.check.report import Diagnostic, Report, Span, shown_path
from scaffolder.check.rule import Rule, all_rules
from scaffolder.errors import ScaffoldError
from scaffolder.phrases import printable
from scaffolder.repo.repository import Repository

JSON_VERSION = 1


def render_json(reports: Sequence[Report]) -> str:
    def place(span: Span) -> dict[str, Any]:
        return {"file": shown_path(span.at.file), "line": span.at.line, "column": span.at.column}

    diagnostics = [
        {"rule": each.rule, "severity": each.severity, "message": each.message, "help": each.help}
        | place(each.span)
        | {"related": [{"label": span.label} | place(span) for span in each.related]}
        for each in _diagnostics(reports)
    ]
    return json.dumps({"version": JSON_VERSION, "diagnostics": diagnostics}, indent=2)


def render_github(reports: Sequence[Report]) -> str:
    """One annotation a line. Users' text is escaped, so it cannot start another command."""

    def escaped(text: str) -> str:
        return printable(text).replace("%", "%25")

    def annotation(found: Diagnostic) -> str:
        at = found.span.at
        file = escaped(_from_root(at.file)).replace(":", "%3A").replace(",", "%2C")
        end = f",endColumn={at.column + at.width}" if at.width else ""
        place = f"file={file},line={at.line},col={at.column}{end},title={found.rule}"
        return f"::{found.severity} {place}::{escaped(found.message)}%0Ahelp: {escaped(found.help)}"

    return "\n".join(map(annotation, _diagnostics(reports)))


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
        "defaultConfiguration": {"level": rule.severity},
    }


def _result(found: Diagnostic) -> dict[str, Any]:
    related = [
        _location(span) | {"id": number, "message": {"text": span.label}}
        for number, span in enumerate(found.related)
    ]
    return {
        "ruleId": found.rule,
        "level": found.severity,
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
