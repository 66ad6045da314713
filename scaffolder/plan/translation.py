"""From a checked expression to plain Python over dictionaries."""

import ast
from copy import deepcopy
from itertools import pairwise


def translate(tree: ast.expr) -> str:
    """`output.route` becomes `output["route"]`, so no attribute of any object can be reached."""
    return ast.unparse(_Translator().visit(deepcopy(tree)))


def field_path(node: ast.AST) -> tuple[str, ...] | None:
    """`("case", "input", "question")` for `case.input["question"]`; None for anything else."""
    match node:
        case ast.Name(id=name):
            return (name,)
        case (
            ast.Attribute(value=parent, attr=key)
            | ast.Subscript(value=parent, slice=ast.Constant(value=str(key)))
        ):
            path = field_path(parent)
            return (*path, key) if path else None
    return None


def case_field(node: ast.AST) -> str | None:
    """`input.question` for `case.input.question`."""
    path = field_path(node)
    return ".".join(path[1:]) if path and path[0] == "case" and len(path) > 1 else None


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name), list(arguments), [])


def _condition(node: ast.expr) -> ast.expr:
    path = field_path(node)
    return _call("_flag", node) if path and len(path) > 1 else node


def _operand(node: ast.expr) -> ast.expr:
    literal = isinstance(node, ast.Constant) and isinstance(node.value, int | float)
    return node if literal else _call("_number", node)


def _collection(node: ast.expr) -> ast.expr:
    return _call("_items", node) if case_field(node) else node


def _comparison(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> ast.expr:
    if isinstance(operator, ast.In | ast.NotIn):
        right = _collection(right)
    helper = {ast.Eq: "_equal", ast.NotEq: "_equal", ast.In: "_among", ast.NotIn: "_among"}
    if type(operator) not in helper:
        return ast.Compare(left, [operator], [right])
    call = _call(helper[type(operator)], left, right)
    return ast.UnaryOp(ast.Not(), call) if isinstance(operator, ast.NotEq | ast.NotIn) else call


class _Translator(ast.NodeTransformer):
    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return ast.Subscript(self.visit(node.value), ast.Constant(node.attr))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if isinstance(node.func, ast.Attribute):
            node.func.value = self.visit(node.func.value)
        node.args = [self.visit(argument) for argument in node.args]
        if isinstance(node.func, ast.Name) and node.func.id == "bool":
            node.args = [_condition(argument) for argument in node.args]
        if isinstance(node.func, ast.Name) and node.func.id in ("len", "set", "sorted"):
            node.args = [_collection(argument) for argument in node.args]
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.comprehension:
        self.generic_visit(node)
        node.iter, node.ifs = _collection(node.iter), [_condition(test) for test in node.ifs]
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        pairs = zip(node.ops, pairwise([node.left, *node.comparators]), strict=True)
        tests = [_comparison(left, operator, right) for operator, (left, right) in pairs]
        return tests[0] if len(tests) == 1 else ast.BoolOp(ast.And(), tests)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Mult | ast.Mod):
            node.left, node.right = _operand(node.left), _operand(node.right)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        # `output.answer or "none"` picks a value, and "no" is a fine one.
        fallback = node.values[-1]
        if not (isinstance(fallback, ast.Constant) and isinstance(fallback.value, str)):
            node.values = [_condition(value) for value in node.values]
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            node.operand = _condition(node.operand)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        node.test = _condition(node.test)
        return node
