"""The lines of users' files that a diagnostic may quote."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from scaffolder.check.report import Span
from scaffolder.check.secrets import blanked, conceal
from scaffolder.check.subject import Subject
from scaffolder.errors import Location, Place, ScaffoldError
from scaffolder.files.text import read_text
from scaffolder.plan.part import UnreadableError


class Excerpts:
    """Quotes the plan, and case files that hold no holdout. `hidden` places are overwritten."""

    def __init__(self, subject: Subject, hidden: Iterable[Location]) -> None:
        self._subject = subject
        lines = list(subject.document.lines)
        for at in hidden:
            text, start = lines[at.line - 1], at.column - 1
            end = start + at.width if at.width else len(text)
            lines[at.line - 1] = text[:start] + blanked(text[start:end]) + text[end:]
        self._lines = {subject.document.path: lines}
        self._concealed = cache(conceal)

    def span(self, place: Place, word: str | None = None, label: str = "") -> Span:
        at = self._subject.document.locate(place, word)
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
            data = self._subject.plan.data
            if data.splits is None and not self._subject.document.may_have_lost_keys:
                return {(self._subject.folder / name).resolve() for name in data.cases}
        return set()
