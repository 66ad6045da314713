"""Whether two expressions mean the same, however they are spelled.

Columns are inlined. What is left is a boolean function of atoms, such as one comparison or one
scored column, and is compared as a truth table: an integer with one bit for each way that the
atoms can be true or false.
"""

import ast
from collections.abc import Hashable
from functools import reduce
from itertools import pairwise

from scaffolder.check.context import CheckContext
from scaffolder.check.plan_expressions import dependencies, expressions
from scaffolder.plan.expressions import Expression, ExpressionError, field_path
from scaffolder.plan.formulas import parse_flag
from scaffolder.plan.values import UnreadableError

_MOST_ATOMS = 16
_ALWAYS: int = (1 << 2**_MOST_ATOMS) - 1

_OPPOSITES: dict[type, ast.cmpop] = {
    ast.NotEq: ast.Eq(),
    ast.IsNot: ast.Eq(),
    ast.NotIn: ast.In(),
    ast.GtE: ast.Lt(),
}


class Meanings:
    """Truth tables and terms that can be compared with others from the same instance."""

    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self._terms: dict[Hashable, int] = {}
        self._atoms: dict[int, int] = {}
        self._columns: dict[str, tuple[int, int | None]] = {}

    def truth(self, test: Expression) -> int:
        """Its truth table."""
        self._learn(test)
        return self._truth(test.tree)

    def term(self, value: Expression) -> int:
        """A number that only expressions with the same value share."""
        self._learn(value)
        return self._term(value.tree)

    def _learn(self, reader: Expression) -> None:
        """Note the term and the truth table of each column that it depends on."""
        parsed = expressions(self._context)
        for name in dependencies(self._context, reader):
            if name in self._columns:
                continue
            if tree := parsed[name].tree if name in parsed else self._control(name):
                self._columns[name] = self._term(tree), self._logic(tree)
            else:
                self._columns[name] = self._intern(self._identity(name)), None

    def _control(self, name: str) -> ast.expr | None:
        text = self._context.plan.data.readable("control") if name == "control" else None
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

    def _identity(self, name: str) -> Hashable:
        column = self._context.plan.measure.columns.get(name)
        if column is None:
            return (name,)
        return column.function, column.judge, frozenset(column.sees)

    def _truth(self, node: ast.expr) -> int:
        logic = self._logic(node)
        return self._atom(self._term(node)) if logic is None else logic

    def _logic(self, node: ast.expr) -> int | None:
        """The truth table of a node that is made of tests. None for any other."""
        match node:
            case ast.Constant(value=bool(value)):
                return _ALWAYS if value else 0
            case ast.Name(id=name) if name in self._columns:
                return self._columns[name][1]
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return _ALWAYS ^ self._truth(operand)
            case ast.Call(func=ast.Name(id="bool"), args=[operand]):
                return self._truth(operand)
            case ast.BoolOp(op=operator, values=operands):
                join = int.__and__ if isinstance(operator, ast.And) else int.__or__
                return reduce(join, map(self._truth, operands))
            case ast.IfExp(test=test, body=one, orelse=other):
                chosen = self._truth(test)
                return chosen & self._truth(one) | (_ALWAYS ^ chosen) & self._truth(other)
            case ast.Compare(left=first, ops=operators, comparators=rest):
                pairs = zip(operators, pairwise([first, *rest]), strict=True)
                return reduce(int.__and__, (self._compare(a, op, b) for op, (a, b) in pairs))
        return None

    def _compare(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> int:
        if type(operator) in _OPPOSITES:
            return _ALWAYS ^ self._compare(left, _OPPOSITES[type(operator)], right)
        match left, operator, right:
            case _, ast.Gt(), _:
                return self._compare(right, ast.Lt(), left)
            case _, ast.LtE(), _:
                return _ALWAYS ^ self._compare(right, ast.Lt(), left)
            case _, ast.In(), ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return reduce(
                    int.__or__, (self._compare(left, ast.Eq(), item) for item in items), 0
                )
            case (test, ast.Eq() | ast.Is(), ast.Constant(value=bool(wanted))) | (
                ast.Constant(value=bool(wanted)),
                ast.Eq(),
                test,
            ):
                return self._truth(test) ^ (0 if wanted else _ALWAYS)
            case _, ast.Eq() | ast.Is(), _:
                return self._atom(self._intern(frozenset(map(self._term, (left, right)))))
        return self._atom(self._intern((ast.dump(operator), self._term(left), self._term(right))))

    def _term(self, node: object) -> int:
        match node:
            case ast.Name(id=name) if name in self._columns:
                return self._columns[name][0]
            case ast.expr() if path := field_path(node):
                if path[0] in self._columns and path[0] not in ("case", "output"):
                    return self._intern((self._columns[path[0]][0], path[1:]))
                return self._intern(path)
            case ast.AST():
                parts = (self._term(part) for _, part in ast.iter_fields(node))
                return self._intern((type(node), *parts))
            case list():
                return self._intern((list, *map(self._term, node)))
        return self._intern(repr(node))

    def _intern(self, key: Hashable) -> int:
        return self._terms.setdefault(key, len(self._terms))

    def _atom(self, term: int) -> int:
        """The nth atom's table alternates runs of 2**n ones and zeros."""
        if term not in self._atoms:
            if len(self._atoms) == _MOST_ATOMS:
                raise UnreadableError("too many atoms to compare")
            run = 2 ** len(self._atoms)
            self._atoms[term] = int(("1" * run + "0" * run) * (2**_MOST_ATOMS // run // 2), 2)
        return self._atoms[term]
