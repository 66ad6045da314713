"""What a rule is given: the plan, its cases and the app's repository."""

from collections.abc import Callable, Hashable
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar

from scaffolder.cases.loader import CaseSet, read_cases
from scaffolder.check.masking import read_concealed
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Arm
from scaffolder.git.app_source import AppSource
from scaffolder.git.tree import Tree
from scaffolder.plan.expressions import ExpressionError
from scaffolder.plan.values import UnreadableError
from scaffolder.plan.wiring import wire_app, wire_arms, wire_cases

T = TypeVar("T")


class CheckContext:
    """A plan and all that it names. Each part is read once, when a rule first asks for it.

        context = CheckContext(Path("plan.yaml"))
        context.plan.measure.repeats, context.cases.cases, context.trees["baseline"]

    A part that is broken raises `UnreadableError`, which ends the rule in silence: another rule
    reports the cause, which `source_fault` or `tree_fault` gives.
    """

    def __init__(
        self, path: Path, *, cases: CaseSet | None = None, source: AppSource | None = None
    ) -> None:
        self.document, self.secrets = read_concealed(path)
        self.plan = self.document.plan
        self.folder = self.document.folder
        self._outcomes: dict[Hashable, Any] = {}
        if cases is not None:
            self._outcomes["cases"] = cases
        if source is not None:
            self._outcomes["source"] = source

    @property
    def cases(self) -> CaseSet:
        """Return the cases that could be read. Some are missing from it if it has `problems`."""
        return _or_unreadable(self.outcome("cases", self._read_cases))

    @property
    def sound_cases(self) -> CaseSet:
        """Return the cases, provided that all of them were read. Use it to count cases."""
        if self.cases.problems or self.cases.deferred:
            raise UnreadableError("cases")
        return self.cases

    @property
    def source(self) -> AppSource:
        return _or_unreadable(self._source)

    @property
    def source_fault(self) -> ScaffoldError | None:
        """Say why the app's repository cannot be opened."""
        return self._source if isinstance(self._source, ScaffoldError) else None

    @cached_property
    def arms(self) -> list[Arm]:
        """Return the baseline, the candidate, then the variants."""
        return wire_arms(self.plan)

    def tree(self, arm: Arm) -> Tree:
        return _or_unreadable(self._tree(arm))

    def tree_fault(self, arm: Arm) -> ScaffoldError | None:
        """Say why this arm has no files, such as an unknown ref or an edit that does not apply."""
        tree = self._tree(arm)
        return tree if isinstance(tree, ScaffoldError) else None

    @cached_property
    def trees(self) -> dict[str, Tree]:
        """Return each arm's files by its name, leaving out arms that cannot be read."""
        return {arm.name: self.tree(arm) for arm in self.arms if not self.tree_fault(arm)}

    def outcome(self, key: Hashable, compute: Callable[[], T]) -> T | ScaffoldError:
        """Run `compute` once for this key, and give its result or its error from then on."""
        if key not in self._outcomes:
            try:
                self._outcomes[key] = compute()
            except ScaffoldError as error:
                self._outcomes[key] = error
        result: T | ScaffoldError = self._outcomes[key]
        return result

    @property
    def _source(self) -> AppSource | ScaffoldError:
        return self.outcome("source", self._open_source)

    def _tree(self, arm: Arm) -> Tree | ScaffoldError:
        key = ("tree", arm.name == "baseline", arm.ref, arm.change)
        return self.outcome(key, lambda: self.source.tree(arm))

    def _open_source(self) -> AppSource:
        try:
            arms = self.arms
        except UnreadableError:  # The repository can be checked even if the refs cannot.
            arms = []
        return AppSource(wire_app(self.plan), self.folder, arms)

    def _read_cases(self) -> CaseSet:
        try:
            return read_cases(wire_cases(self.plan), self.folder)
        except ExpressionError as error:
            raise UnreadableError("cases") from error


def once_per_check(analyse: Callable[[CheckContext], T]) -> Callable[[CheckContext], T]:
    """Cache a function of the context, so that several rules can share its work."""

    @wraps(analyse)
    def remembered(context: CheckContext) -> T:
        result = context.outcome(analyse, lambda: analyse(context))
        if isinstance(result, ScaffoldError):
            raise result
        return result

    return remembered


def _or_unreadable(result: T | ScaffoldError) -> T:
    if isinstance(result, ScaffoldError):
        raise UnreadableError(result.message)
    return result
