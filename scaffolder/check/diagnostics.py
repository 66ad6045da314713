"""What a check found, with the lines of users' files that it quotes."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from scaffolder.check.context import CheckContext
from scaffolder.check.masking import blanked, conceal
from scaffolder.check.rule import Severity
from scaffolder.errors import Location, Place, ScaffoldError
from scaffolder.files import read_text
from scaffolder.plan.values import UnreadableError


@dataclass(frozen=True)
class Span:
    """A place in a file, with its line's text if that may be shown, and a label for it."""

    at: Location
    text: str | None = None
    label: str = ""


@dataclass(frozen=True)
class Diagnostic:
    """One finding, ready to print. Secrets in it have been masked."""

    rule: str
    severity: Severity
    message: str
    help: str
    span: Span
    related: tuple[Span, ...] = ()


@dataclass(frozen=True)
class Report:
    """The result of checking one plan. It has a `summary` if all rules ran and found no error."""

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

    @property
    def questions(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.severity is Severity.QUESTION]


class Excerpts:
    """Quotes the plan, and case files that hold no holdout. `hidden` places are overwritten."""

    def __init__(self, context: CheckContext, hidden: Iterable[Location]) -> None:
        self._context = context
        lines = list(context.document.lines)
        for at in hidden:
            text, start = lines[at.line - 1], at.column - 1
            end = start + at.width if at.width else len(text)
            lines[at.line - 1] = text[:start] + blanked(text[start:end]) + text[end:]
        self._lines = {context.document.path: lines}
        self._concealed = cache(conceal)

    def span(self, place: Place, word: str | None = None, label: str = "") -> Span:
        at = self._context.document.locate(place, word)
        lines = self._read(at.file)
        text = self._concealed(lines[at.line - 1]) if 0 < at.line <= len(lines) else None
        return Span(at, text, conceal(label))

    def _read(self, file: Path) -> list[str]:
        if file not in self._lines:
            self._lines[file] = []
            if file.resolve() in self._open_files:
                with suppress(ScaffoldError):
                    self._lines[file] = re.split(r"\r\n|\r|\n", read_text(file))
        return self._lines[file]

    @cached_property
    def _open_files(self) -> set[Path]:
        with suppress(UnreadableError):
            data = self._context.plan.data
            if data.splits is None and not self._context.document.may_have_lost_keys:
                return {(self._context.folder / name).resolve() for name in data.cases}
        return set()


def shown_path(path: Path) -> str:
    """Give the path from the working directory, or the absolute path if that is shorter."""
    return min(os.path.relpath(path), os.path.abspath(path), key=len)
