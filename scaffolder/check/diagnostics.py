"""What a check found, with the lines of users' files that it quotes."""

import os
from dataclasses import dataclass
from pathlib import Path

from scaffolder.check.rule import Severity
from scaffolder.errors import Location


@dataclass(frozen=True)
class Span:
    """A place, the text of its line where that may be shown, and what it has to do with it."""

    at: Location
    text: str | None = None
    label: str = ""


@dataclass(frozen=True)
class Diagnostic:
    rule: str
    severity: Severity
    message: str
    help: str
    span: Span
    related: tuple[Span, ...] = ()


@dataclass(frozen=True)
class Report:
    """`summary` is lines of text, and is empty unless every rule ran and none found an error."""

    path: Path
    diagnostics: tuple[Diagnostic, ...]
    ignored: int = 0
    summary: tuple[str, ...] = ()

    @property
    def errors(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.severity is Severity.ERROR]

    @property
    def warnings(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.severity is Severity.WARNING]


def shown_path(path: Path) -> str:
    """From the shell's folder, unless the absolute path is shorter."""
    return min(os.path.relpath(path), os.path.abspath(path), key=len)
