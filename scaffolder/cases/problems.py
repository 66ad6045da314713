"""What is wrong with case files, gathered so that one cause gives a few findings at most."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

from scaffolder.errors import Finding, Location, Place, Problem, ScaffoldError

SHOWN_PER_CAUSE = 3


class UnreadableFileError(ScaffoldError):
    """A file yields no records at all. `rule` is the check that reports it."""

    def __init__(
        self, message: str, *, help: str, at: Location | None, rule: str = "case-file-unreadable"
    ) -> None:
        super().__init__(message, help=help, at=at)
        self.rule = rule


class Problems:
    """Keeps the first findings of each cause, and counts the rest."""

    def __init__(self) -> None:
        self._shown: dict[Hashable, list[Problem]] = {}
        self.count = 0
        self._hidden: dict[Hashable, int] = {}

    def add(
        self,
        rule: str,
        message: str,
        at: Place,
        help: str,
        *,
        cause: Hashable = None,
        related: Mapping[Any, str] | None = None,
    ) -> None:
        """Record a finding. `cause`, such as a field's name, tells apart those of one rule."""
        self.count += 1
        if self.is_full(rule, cause):
            self._hidden[rule, cause] = self._hidden.get((rule, cause), 0) + 1
        else:
            finding = Finding(message, at, help, related=related or {})
            self._shown.setdefault((rule, cause), []).append(Problem(rule, finding))

    def is_full(self, rule: str, cause: Hashable = None) -> bool:
        """Tell whether more findings of this cause are only counted, so need no costly help."""
        return len(self._shown.get((rule, cause), ())) == SHOWN_PER_CAUSE

    def listed(self) -> list[Problem]:
        listed = []
        for cause, (*first, last) in self._shown.items():
            if hidden := self._hidden.get(cause):
                message = f"{last.finding.message} (and {hidden:,} more like it)"
                last = Problem(last.rule, replace(last.finding, message=message))
            listed += [*first, last]
        return listed


def raise_first(problems: list[Problem]) -> None:
    if problems:
        finding = problems[0].finding
        at = finding.at if isinstance(finding.at, Location) else None
        raise ScaffoldError(finding.message, help=finding.help, at=at)
