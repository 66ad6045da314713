"""What a plan's tests can come to before a run: for each case, or for any row at all.

A test is split at `and`, `or`, `not` and `if` into atoms, such as one comparison or one scored
column. An atom that only a run can settle is tried both as true and as false.
"""

import ast
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cache, lru_cache, reduce
from itertools import islice, pairwise, repeat
from typing import Any

from scaffolder.cases.unicode import composing
from scaffolder.check.context import CheckContext, once_per_check
from scaffolder.check.plan_expressions import dependencies, expressions
from scaffolder.plan.expressions import Expression, ExpressionError, field_path
from scaffolder.plan.formulas import parse_flag
from scaffolder.plan.values import UnreadableError
from scaffolder.unknowns import UNKNOWN_BOOLEAN, Guess, agreed, possible_results

_MOST_TRIES = 4096
_OPPOSITES = {ast.NotEq: ast.Eq, ast.IsNot: ast.Eq, ast.NotIn: ast.In, ast.GtE: ast.Lt}

Outcome = tuple[bool, ...]
"""Whether each of several tests holds on one row."""


def truths(context: CheckContext, test: Expression) -> list[bool | None]:
    """Evaluate a test on each case. Give None where the result depends on the run."""
    table, parsed = _case_table(context), expressions(context)
    if (key := ast.dump(test.tree)) in table.decided:
        return table.decided[key]
    columns = {name: parsed[name] for name in dependencies(context, test) if name in parsed}
    for name, expression in columns.items():
        table.add(name, expression)
    trees = {name: expression.tree for name, expression in columns.items()}
    names = {atom: ast.dump(atom) for tree in (*trees.values(), test.tree) for atom in _atoms(tree)}
    known = {name: cells for atom, name in names.items() if (cells := table.truths(atom))}

    @cache
    def decide(row: Outcome) -> bool | None:
        given = dict(zip(known, row, strict=True))
        with suppress(UnreadableError):
            return agreed(holds for (holds,) in _outcomes([test.tree], trees, names.get, given))
        return None

    table.decided[key] = list(map(decide, table.rows(list(known.values()))))
    return table.decided[key]


def outcomes(context: CheckContext, *tests: Expression) -> set[Outcome]:
    """Find which combinations of results these tests can have on one row, however spelled.

    For `output == case.team` and `case.team != output` they are (True, False) and (False, True).
    Atoms are taken to be independent, so the set may hold a combination that no real row has.
    """
    terms = _Terms(context, tests)
    return set(_outcomes([_normalised(test.tree) for test in tests], terms.columns, terms.of, {}))


def same_value(context: CheckContext, one: Expression, other: Expression) -> bool:
    """Tell whether two expressions compute the same thing, whatever their columns are called."""
    terms = _Terms(context, [one, other])
    return terms.of(_normalised(one.tree)) == terms.of(_normalised(other.tree))


def _outcomes(
    tests: Sequence[ast.expr],
    columns: Mapping[str, ast.expr],
    name_of: Callable[[ast.expr], Hashable],
    given: Mapping[Any, bool],
) -> Iterator[Outcome]:
    """Yield the tests' results for each way that the atoms which are not `given` could go."""

    def evaluate(guess: Guess) -> Outcome:
        @cache
        def holds(node: ast.expr) -> bool:
            match node:
                case ast.Constant(value=value):
                    return bool(value)
                case ast.Name(id=column) if column in columns:
                    return holds(columns[column])
                case ast.UnaryOp(op=ast.Not(), operand=operand):
                    return not holds(operand)
                case ast.Call(func=ast.Name(id="bool"), args=[operand]):
                    return holds(operand)
                case ast.BoolOp(op=operator, values=operands):
                    return (all if isinstance(operator, ast.And) else any)(map(holds, operands))
                case ast.IfExp(test=test, body=one, orelse=other):
                    return holds(one if holds(test) else other)
            name = name_of(node)
            return given[name] if name in given else bool(guess(name, UNKNOWN_BOOLEAN))

        return tuple(map(holds, tests))

    results = possible_results(evaluate)
    with suppress(RecursionError):
        yield from islice(results, _MOST_TRIES)
        if next(results, None) is None:
            return
    raise UnreadableError("the test is too intricate to try every way")


def _atoms(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.UnaryOp(op=ast.Not(), operand=part) | ast.Call(ast.Name(id="bool"), [part]):
            return _atoms(part)
        case ast.BoolOp() | ast.IfExp():
            parts = (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))
            return [atom for part in parts for atom in _atoms(part)]
    return [node]


class _CaseTable:
    """The columns that read only the case, and so can be computed before a run."""

    def __init__(self, context: CheckContext) -> None:
        self._cases = context.sound_cases.cases
        self._columns: dict[str, list[Any] | None] = {
            "case": [case.fields for case in self._cases],
            "control": [case.control for case in self._cases],
            "synthetic": [case.synthetic for case in self._cases],
        }
        self._truths: dict[str, list[bool] | None] = {
            ast.dump(ast.Name(flag, ast.Load())): self._columns[flag]
            for flag in ("control", "synthetic")
        }
        self.decided: dict[str, list[bool | None]] = {}
        """The results of whole tests, which many rules ask for."""

    def add(self, name: str, expression: Expression) -> None:
        if name not in self._columns:
            self._columns[name] = self._compute(expression)

    def truths(self, atom: ast.expr) -> list[bool] | None:
        if (name := ast.dump(atom)) not in self._truths:
            self._truths[name] = self._compute(
                Expression("", ast.Call(ast.Name("bool"), [atom], []))
            )
        return self._truths[name]

    def rows(self, columns: list[list[Any]]) -> Iterator[tuple[Any, ...]]:
        return zip(*columns, strict=True) if columns else repeat((), len(self._cases))

    def _compute(self, expression: Expression) -> list[Any] | None:
        columns = [cells for name in expression.names if (cells := self._columns.get(name))]
        if len(columns) == len(expression.names):
            function = composing(expression.function)
            with suppress(ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
                return [function(*row) for row in self.rows(columns)]
        return None


@once_per_check
def _case_table(context: CheckContext) -> _CaseTable:
    if not context.sound_cases.cases:
        raise UnreadableError("cases")
    return _CaseTable(context)


class _Terms:
    """Numbers expressions so that two get one number if they compute the same thing."""

    def __init__(self, context: CheckContext, readers: Sequence[Expression]) -> None:
        self.columns: dict[str, ast.expr] = {}
        self.of = lru_cache(maxsize=None, typed=True)(self._number)
        self._numbers: dict[Hashable, int] = {}
        self._named: dict[str, int] = {}
        parsed, specs = expressions(context), context.plan.measure.columns
        for name in dependencies(context, *readers):
            if tree := parsed[name].tree if name in parsed else _control_test(context, name):
                self.columns[name] = _normalised(tree)
                self._named[name] = self.of(self.columns[name])
            elif spec := specs.get(name):
                self._named[name] = self._intern(
                    (spec.function, spec.question, frozenset(spec.sees))
                )

    def _number(self, node: object) -> int:
        match node:
            case ast.Name(id=name) if name in self._named:
                return self._named[name]
            case ast.expr() if path := field_path(node):
                return self._intern((self._named.get(path[0], path[0]), path[1:]))
            case ast.Compare(left=left, ops=[ast.Eq() | ast.Is()], comparators=[right]):
                return self._intern(frozenset([self.of(left), self.of(right)]))
            case ast.AST():
                fields = (part for _, part in ast.iter_fields(node))
                parts = (tuple(part) if isinstance(part, list) else part for part in fields)
                return self._intern((type(node), *map(self.of, parts)))
            case tuple():
                return self._intern((tuple, *map(self.of, node)))
        return self._intern(repr(node))

    def _intern(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))


def _control_test(context: CheckContext, name: str) -> ast.expr | None:
    """Give the test in `data.control` for the name `control`, and None for any other."""
    text = context.plan.data.readable("control") if name == "control" else None
    if not text:
        return None
    try:
        flag = parse_flag(text)
    except ExpressionError as error:
        raise UnreadableError("control") from error
    if isinstance(flag, Expression):
        return flag.tree
    start: ast.expr = ast.Name("case")
    return reduce(ast.Attribute, flag.split("."), start)


def _normalised(tree: ast.expr) -> ast.expr:
    """Spell each comparison one way: `a >= b` becomes `not a < b`, and `a in [b]` is `a == b`."""

    class Rewriter(ast.NodeTransformer):
        def visit_Compare(self, node: ast.Compare) -> ast.expr:
            sides = pairwise(map(self.visit, [node.left, *node.comparators]))
            pairs = zip(node.ops, sides, strict=True)
            return ast.BoolOp(ast.And(), [_comparison(a, op, b) for op, (a, b) in pairs])

    rewritten: ast.expr = Rewriter().visit(deepcopy(tree))
    return rewritten


def _comparison(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> ast.expr:
    if opposite := _OPPOSITES.get(type(operator)):
        return ast.UnaryOp(ast.Not(), _comparison(left, opposite(), right))
    match left, operator, right:
        case _, ast.Gt(), _:
            return _comparison(right, ast.Lt(), left)
        case _, ast.LtE(), _:
            return _comparison(right, ast.GtE(), left)
        case _, ast.In(), ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return ast.BoolOp(ast.Or(), [_comparison(left, ast.Eq(), item) for item in items])
        case (test, ast.Eq() | ast.Is(), ast.Constant(value=bool(wanted))) | (
            ast.Constant(value=bool(wanted)),
            ast.Eq(),
            test,
        ):
            return test if wanted else ast.UnaryOp(ast.Not(), test)
    return ast.Compare(left, [operator], [right])
