"""Which cases a number can count, as far as that is settled before any call."""

import ast
from collections.abc import Sequence
from itertools import compress, repeat
from typing import Any

from scaffolder.cases.case import Case
from scaffolder.cases.unicode import composing
from scaffolder.check.sites import dependencies, expressions, row_filter
from scaffolder.check.subject import Subject, shared
from scaffolder.experiment.data import Split
from scaffolder.plan.expressions import Expression
from scaffolder.plan.part import UnreadableError
from scaffolder.plan.sections.measure import Number

Truths = list[bool | None]
"""One for each case. None where the answer depends on the run."""


def may_count(subject: Subject, number: Number) -> list[Case]:
    """The cases, of any split, that its filter does not rule out."""
    selected = truths(subject, row_filter(number))
    return list(compress(subject.sound_cases.cases, (each is not False for each in selected)))


def scored(subject: Subject, cases: Sequence[Case], split: Split) -> list[Case]:
    """Those that a run of this split puts in its headline."""
    everything = subject.plan.data.headline == "all"
    return [
        case
        for case in cases
        if case.split == split and not case.withheld and (everything or not case.synthetic)
    ]


def scored_splits(subject: Subject) -> list[Split]:
    """Dev, and the holdout if it has cases. The last one decides."""
    has_holdout = any(case.split == "holdout" for case in subject.sound_cases.cases)
    return ["dev", "holdout"] if has_holdout else ["dev"]


def truths(subject: Subject, test: Expression) -> Truths:
    """The test's result for each case, in three-valued logic."""
    table = _table(subject)
    parsed = expressions(subject)
    for name in dependencies(subject, test):
        if name in parsed and name not in table.truths:
            table.add(name, parsed[name])
    return table.evaluate(test.tree)


class _Table:
    """The columns that are known without a run, computed as they are needed."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.size = len(cases)
        self.values: dict[str, list[Any]] = {
            "case": [case.fields for case in cases],
            "control": [case.control for case in cases],
            "synthetic": [case.synthetic for case in cases],
        }
        self.truths: dict[str, Truths] = {
            name: self.values[name] for name in ("control", "synthetic")
        }
        self._tested: dict[str, Truths] = {}

    def add(self, name: str, expression: Expression) -> None:
        if (values := self._compute(expression)) is not None:
            self.values[name] = values
        self.truths[name] = self.evaluate(expression.tree)

    def evaluate(self, node: ast.expr) -> Truths:
        key = ast.dump(node)
        if key not in self._tested:
            self._tested[key] = self._evaluate(node)
        return self._tested[key]

    def _evaluate(self, node: ast.expr) -> Truths:
        match node:
            case ast.Constant(value=value):
                return [bool(value)] * self.size
            case ast.Name(id=name) if name in self.truths:
                return self.truths[name]
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return [None if each is None else not each for each in self.evaluate(operand)]
            case ast.BoolOp(op=operator, values=operands):
                join = _any if isinstance(operator, ast.Or) else _all
                return list(map(join, zip(*map(self.evaluate, operands), strict=True)))
        test = Expression("", ast.Call(ast.Name("bool"), [node], []))
        return self._compute(test) or [None] * self.size

    def _compute(self, expression: Expression) -> list[Any] | None:
        if not self.values.keys() >= set(expression.names):
            return None
        if not expression.names:
            rows: Any = repeat((), self.size)
        else:
            rows = zip(*(self.values[name] for name in expression.names), strict=True)
        function = composing(expression.function)
        try:
            return [function(*row) for row in rows]
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return None


def _any(row: tuple[bool | None, ...]) -> bool | None:
    if True in row:
        return True
    return None if None in row else False


def _all(row: tuple[bool | None, ...]) -> bool | None:
    if False in row:
        return False
    return None if None in row else True


@shared
def _table(subject: Subject) -> _Table:
    if not subject.sound_cases.cases:
        raise UnreadableError("cases")
    return _Table(subject.sound_cases.cases)
