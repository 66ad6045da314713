"""The plan's expressions: a small subset of Python, checked and then compiled."""

import ast
import builtins
import linecache
import warnings
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

from scaffolder.errors import ScaffoldError, suggest
from scaffolder.plan import operators
from scaffolder.plan.text_checks import compile_pattern
from scaffolder.row_functions import RowFunction

MAX_LENGTH = 5000
MAX_DEPTH = 50
MAX_MULTIPLIERS = 3

FUNCTIONS = (
    *("abs", "all", "any", "bool", "float", "int", "len"),
    *("max", "min", "round", "set", "sorted", "str", "sum"),
)
STOCK_CHECKS = {"is_json": "text", "json": "text", "matches": "text, pattern"}
"""With their parameters. These names are not reserved: a column may have one too."""
METHODS = (
    *("casefold", "count", "endswith", "get", "isdigit", "join", "keys", "lower", "lstrip"),
    *("removeprefix", "removesuffix", "replace", "rstrip", "split", "splitlines", "startswith"),
    *("strip", "upper", "values"),
)
SUMMARIES = ("mean", "median", "p95", "always")
"""What a number's value may call. Each sums up all rows, so no row's expression can."""
CONSTANTS = {"true": True, "false": False, "null": None}
RESERVED = frozenset({"case", "output", "mean", *FUNCTIONS, *CONSTANTS})

_ALLOWED = (
    *(ast.BoolOp, ast.boolop, ast.UnaryOp, ast.Not, ast.USub, ast.UAdd, ast.Compare, ast.cmpop),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.IfExp),
    *(ast.BitAnd, ast.BitOr),
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Call, ast.expr_context),
    *(ast.List, ast.Tuple, ast.Set, ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.comprehension),
)
_SEVERAL = (ast.List, ast.Tuple, ast.Set, ast.GeneratorExp, ast.ListComp, ast.SetComp)
_SET_OPERATORS = {ast.BitAnd: ("&", "_intersection"), ast.BitOr: ("|", "_union")}
_USE_A_FUNCTION = 'for more than this, write a column `{function: "module:name", type: bool}`'


class ExpressionError(ScaffoldError):
    """An expression cannot be read. `word` is the text at fault, where that is known."""

    def __init__(self, message: str, *, help: str, word: str | None = None) -> None:
        super().__init__(message, help=help)
        self.word = word


class UnsafeExpressionError(ExpressionError):
    """The expression is valid Python, but outside the allowed subset."""


@dataclass(frozen=True)
class Expression:
    """A checked expression. Its function takes `names`, in that order.

    >>> correct = parse("output.team == case.team")
    >>> correct.names
    ('case', 'output')
    >>> correct.function({"team": "billing"}, {"team": "billing"})
    True
    """

    text: str
    tree: ast.expr

    @cached_property
    def names(self) -> tuple[str, ...]:
        """List what it reads: `case` and `output` first, then columns."""
        found = dict.fromkeys(_free_names(self.tree, frozenset()))
        return tuple(sorted(found, key=lambda name: {"case": 0, "output": 1}.get(name, 2)))

    @property
    def columns(self) -> list[str]:
        return [name for name in self.names if name not in ("case", "output")]

    def fields(self, root: str) -> list[str]:
        """List the dotted fields that it reads from `root`, such as `case` or `output`."""
        return list(dict.fromkeys(_fields(self.tree, root)))

    @cached_property
    def python(self) -> str:
        """Return its source as plain Python over dictionaries."""
        return translate(self.tree)

    @cached_property
    def function(self) -> RowFunction:
        scope = {name: getattr(builtins, name) for name in FUNCTIONS}
        source = f"lambda {', '.join(self.names)}: ({self.python})"
        # With its source at hand, it has the fingerprint of the same column in `columns.py`.
        name = f"<plan: {source}>"
        linecache.cache[name] = len(source), None, [source], name
        with warnings.catch_warnings(action="ignore"):
            code = compile(source, name, "eval")
        function: RowFunction = eval(code, vars(operators) | {"__builtins__": scope})
        return function


@cache
def parse(text: str) -> Expression:
    """Check an expression over one row. Nothing in it is run."""
    tree = syntax_tree(text)
    for node in ast.walk(tree):
        _check(node)
    # Python counts `[False]` as true, and no column holds several values.
    if isinstance(tree, _SEVERAL):
        raise ExpressionError(
            "this gives several values, not one",
            help="join tests with `and` or `or`, and put a loop inside `any(...)` or `all(...)`",
        )
    if isinstance(tree, ast.BinOp) and _is_set(tree):
        raise ExpressionError("this gives a set, not one value", help="count it with `len(...)`")
    if _multipliers(tree) > MAX_MULTIPLIERS:
        raise UnsafeExpressionError(
            f"this nests more than {MAX_MULTIPLIERS} loops, or calls that lengthen text, "
            "and each multiplies the work",
            help=_USE_A_FUNCTION,
        )
    return Expression(text, tree)


def syntax_tree(text: str) -> ast.expr:
    """Parse within the limits on length and depth. The nodes are not checked yet."""
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"this is over {MAX_LENGTH:,} characters long", help=_USE_A_FUNCTION)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(f"({text}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ExpressionError(
            f"this is not a valid expression: {getattr(error, 'msg', 'it cannot be parsed')}",
            help='write it as in Python, with `==`, `and`, `or`, `not` and "straight quotes"',
        ) from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise ExpressionError(f"this is nested more than {MAX_DEPTH} deep", help=_USE_A_FUNCTION)
    spelled: ast.expr = _YamlConstants().visit(tree)
    return spelled


def field_path(node: ast.AST) -> tuple[str, ...] | None:
    """Return `("case", "input", "question")` for `case.input["question"]`, or else None."""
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
    """Return `input.question` for `case.input.question`, or else None."""
    path = field_path(node)
    return ".".join(path[1:]) if path and path[0] == "case" and len(path) > 1 else None


class _YamlConstants(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        is_constant = node.id in CONSTANTS and isinstance(node.ctx, ast.Load)
        return ast.Constant(CONSTANTS[node.id]) if is_constant else node


def _check(node: ast.AST) -> None:
    match node:
        case ast.Call(keywords=[_, *_]):
            raise UnsafeExpressionError("keyword arguments are not allowed", help=_USE_A_FUNCTION)
        case ast.Call(func=ast.Name(id=name), args=arguments):
            _check_call(name, (*FUNCTIONS, *STOCK_CHECKS), "functions")
            _check_stock_call(name, arguments)
        case ast.Call(func=ast.Attribute(attr=name)):
            _check_call(name, METHODS, "methods")
        case ast.Call():
            raise UnsafeExpressionError("only a name can be called", help=_USE_A_FUNCTION)
        case ast.Attribute(attr=name) | ast.Name(id=name) if _is_private(node, name):
            raise UnsafeExpressionError(f"`{name}` is not allowed", help=_USE_A_FUNCTION, word=name)
        case ast.comprehension(target=target, is_async=is_async) if (
            is_async or not isinstance(target, ast.Name) or target.id in RESERVED
        ):
            raise UnsafeExpressionError("a loop needs one plain name", help="write `for x in ...`")
        case ast.Compare():
            _check_comparison(node)
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr() | ast.Sub()):
            _check_set_operands(node)
        case _ if not isinstance(node, _ALLOWED):
            what = ast.unparse(node) if isinstance(node, ast.expr) else type(node).__name__
            raise UnsafeExpressionError(f"`{what:.60}` is not allowed here", help=_USE_A_FUNCTION)


def _is_private(node: ast.AST, name: str) -> bool:
    return name.startswith("__") or (isinstance(node, ast.Name) and name.startswith("_"))


def _check_call(name: str, allowed: tuple[str, ...], noun: str) -> None:
    if name not in allowed:
        whole = f"write it as a number's whole value: `value: {name}(column)`"
        help = whole if name in SUMMARIES else suggest(name, allowed, noun)
        raise UnsafeExpressionError(f"`{name}` cannot be called here", help=help, word=name)


def _check_stock_call(name: str, arguments: list[ast.expr]) -> None:
    if not (parameters := STOCK_CHECKS.get(name)):
        return
    if len(arguments) != len(parameters.split()):
        said, help = f"`{name}` has the wrong number of arguments", f"write `{name}({parameters})`"
        raise ExpressionError(said, help=help, word=name)
    match arguments:
        case [_, ast.Constant(value=pattern)]:
            if not isinstance(pattern, str):
                raise ExpressionError("a pattern is text", help="put quotes around it", word=name)
            try:
                compile_pattern(pattern)
            except ValueError as error:
                help = (
                    "put `\\` before a bracket or brace that stands for itself. In place of "
                    "lookahead, join two `matches` with `and` or `and not`"
                )
                raise ExpressionError(str(error), help=help, word=name) from None


def _check_set_operands(node: ast.BinOp) -> None:
    """Refuse `&` and `|` on anything but sets: on tests, they bind more tightly than `==`."""
    others = [each for each in (node.left, node.right) if not _is_set(each)]
    if isinstance(node.op, ast.Sub):
        # Python takes a list away from a mapping's keys, but not from a set.
        if len(others) != 1 or any(map(_is_keys, (node.left, node.right))):
            return
        if isinstance(others[0], ast.Name):
            return
    if others:
        sign, text = _SET_OPERATORS.get(type(node.op), "-")[0], ast.unparse(others[0])
        raise UnsafeExpressionError(
            f"`{sign}` takes two sets here, and `{text:.60}` is not one",
            help="make a set of a list with `set(...)`; join tests with `and` or `or`",
        )


def _is_set(node: ast.expr) -> bool:
    """Tell whether it gives a set. No field or column holds one, so the syntax shows it."""
    match node:
        case ast.Set() | ast.SetComp() | ast.Call(func=ast.Name(id="set")):
            return True
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr() | ast.Sub(), left=left, right=right):
            return _is_set(left) or _is_set(right)
        case ast.IfExp(body=one, orelse=other):
            return _is_set(one) and _is_set(other)
    return _is_keys(node)


def _is_keys(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "keys"


def _check_comparison(node: ast.Compare) -> None:
    for operator, right in zip(node.ops, node.comparators, strict=True):
        singleton = isinstance(right, ast.Constant) and isinstance(right.value, bool | None)
        if isinstance(operator, ast.Is | ast.IsNot) and not singleton:
            raise ExpressionError("`is` does not compare values", help="use `==`", word="is")


def _multipliers(node: ast.AST) -> int:
    """Count the deepest nesting of steps that can each multiply time or memory."""
    match node:
        case ast.GeneratorExp() | ast.ListComp() | ast.SetComp():
            own = len(node.generators)
        case ast.Call(
            func=ast.Attribute(attr="replace"),
            args=[ast.Constant(value=str(old)), ast.Constant(value=str(new)), *_],
        ):
            own = len(new) > len(old)
        case ast.Call(func=ast.Attribute(attr="join", value=ast.Constant(value=str(between)))):
            own = len(between) > 2
        case ast.Call(func=ast.Attribute(attr="replace" | "join")):
            own = 1
        case _:
            own = 0
    return own + max(map(_multipliers, ast.iter_child_nodes(node)), default=0)


def _free_names(node: ast.AST, bound: frozenset[str]) -> Iterator[str]:
    match node:
        case ast.Name(id=name) if name not in bound:
            yield name
        case ast.Call(func=ast.Name(), args=arguments):
            for argument in arguments:
                yield from _free_names(argument, bound)
        case ast.GeneratorExp() | ast.ListComp() | ast.SetComp():
            for loop in node.generators:
                yield from _free_names(loop.iter, bound)
                bound |= {ast.unparse(loop.target)}
                for condition in loop.ifs:
                    yield from _free_names(condition, bound)
            yield from _free_names(node.elt, bound)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _free_names(child, bound)


def _fields(node: ast.AST, root: str) -> Iterator[str]:
    path = field_path(node)
    if path and path[0] == root and len(path) > 1:
        yield ".".join(path[1:])
        return
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        children = [node.func.value, *node.args]
    for child in children:
        yield from _fields(child, root)


def translate(tree: ast.expr) -> str:
    """Translate to plain Python. `output.route` becomes a key, so no attribute is reachable."""
    return ast.unparse(_Translator().visit(deepcopy(tree)))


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


def _set_operand(node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(func=ast.Name(id="set"), args=[members]):
            return _call("set", _call("_members", members))
    return node


def _comparison(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> ast.expr:
    if isinstance(operator, ast.In | ast.NotIn):
        right = _collection(right)
    helper = {ast.Eq: "_equal", ast.NotEq: "_equal", ast.In: "_among", ast.NotIn: "_among"}
    if type(operator) not in helper:
        return ast.Compare(left, [operator], [right])
    call = _call(helper[type(operator)], left, right)
    return ast.UnaryOp(ast.Not(), call) if isinstance(operator, ast.NotEq | ast.NotIn) else call


class _Translator(ast.NodeTransformer):
    """Routes each operator that could misread text through its guard in `operators`."""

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
        if isinstance(node.func, ast.Name) and node.func.id in STOCK_CHECKS:
            return _call(f"_{node.func.id}", *node.args)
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
        if type(node.op) in _SET_OPERATORS:
            helper = _SET_OPERATORS[type(node.op)][1]
            return _call(helper, _set_operand(node.left), _set_operand(node.right))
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
