"""The plan's expressions: a small subset of Python, checked node by node before it is compiled."""

import ast
import builtins
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from scaffolder.errors import ScaffoldError, suggest
from scaffolder.experiment.columns import RowFunction
from scaffolder.plan import comparisons
from scaffolder.plan.translation import field_path, translate

MAX_LENGTH = 5000
MAX_DEPTH = 50
MAX_MULTIPLIERS = 3

FUNCTIONS = (
    *("abs", "all", "any", "bool", "float", "int", "len"),
    *("max", "min", "round", "set", "sorted", "str", "sum"),
)
METHODS = (
    *("casefold", "count", "endswith", "get", "isdigit", "join", "keys", "lower", "lstrip"),
    *("removeprefix", "removesuffix", "replace", "rstrip", "split", "splitlines", "startswith"),
    *("strip", "upper", "values"),
)
CONSTANTS = {"true": True, "false": False, "null": None}
RESERVED = frozenset({"case", "output", "mean", *FUNCTIONS, *CONSTANTS})

_ALLOWED = (
    *(ast.BoolOp, ast.boolop, ast.UnaryOp, ast.Not, ast.USub, ast.UAdd, ast.Compare, ast.cmpop),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.IfExp),
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Call, ast.expr_context),
    *(ast.List, ast.Tuple, ast.Set, ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.comprehension),
)
_SEVERAL = (ast.List, ast.Tuple, ast.Set, ast.GeneratorExp, ast.ListComp, ast.SetComp)
_USE_A_FUNCTION = 'for more than this, write a column `{function: "module:name", type: bool}`'


class ExpressionError(ScaffoldError):
    """An expression cannot be read. `word` is the text at fault, where that is known."""

    def __init__(self, message: str, *, help: str, word: str | None = None) -> None:
        super().__init__(message, help=help)
        self.word = word


class UnsafeExpressionError(ExpressionError):
    """It is Python, but outside the subset."""


@dataclass(frozen=True)
class Expression:
    """A checked expression. Its function takes `names`, in that order."""

    text: str
    tree: ast.expr

    @cached_property
    def names(self) -> tuple[str, ...]:
        """`case` and `output` if it reads them, then the columns that it reads."""
        found = dict.fromkeys(_free_names(self.tree, frozenset()))
        return tuple(sorted(found, key=lambda name: {"case": 0, "output": 1}.get(name, 2)))

    @property
    def columns(self) -> list[str]:
        return [name for name in self.names if name not in ("case", "output")]

    def fields(self, root: str) -> list[str]:
        """The dotted fields that it needs `case` or `output` to have."""
        return list(dict.fromkeys(_fields(self.tree, root)))

    @cached_property
    def python(self) -> str:
        """Its source as plain Python over dictionaries."""
        return translate(self.tree)

    @cached_property
    def function(self) -> RowFunction:
        scope = {name: getattr(builtins, name) for name in FUNCTIONS}
        with warnings.catch_warnings(action="ignore"):
            code = compile(f"lambda {', '.join(self.names)}: ({self.python})", "<plan>", "eval")
        function: RowFunction = eval(code, vars(comparisons) | {"__builtins__": scope})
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


class _YamlConstants(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        is_constant = node.id in CONSTANTS and isinstance(node.ctx, ast.Load)
        return ast.Constant(CONSTANTS[node.id]) if is_constant else node


def _check(node: ast.AST) -> None:
    match node:
        case ast.Call(keywords=[_, *_]):
            raise UnsafeExpressionError("keyword arguments are not allowed", help=_USE_A_FUNCTION)
        case ast.Call(func=ast.Name(id=name)):
            _check_call(name, FUNCTIONS, "functions")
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
        case _ if not isinstance(node, _ALLOWED):
            what = ast.unparse(node) if isinstance(node, ast.expr) else type(node).__name__
            raise UnsafeExpressionError(f"`{what:.60}` is not allowed here", help=_USE_A_FUNCTION)


def _is_private(node: ast.AST, name: str) -> bool:
    return name.startswith("__") or (isinstance(node, ast.Name) and name.startswith("_"))


def _check_call(name: str, allowed: tuple[str, ...], noun: str) -> None:
    if name not in allowed:
        help = suggest(name, allowed, noun)
        raise UnsafeExpressionError(f"`{name}` cannot be called here", help=help, word=name)


def _check_comparison(node: ast.Compare) -> None:
    for operator, right in zip(node.ops, node.comparators, strict=True):
        singleton = isinstance(right, ast.Constant) and isinstance(right.value, bool | None)
        if isinstance(operator, ast.Is | ast.IsNot) and not singleton:
            raise ExpressionError("`is` does not compare values", help="use `==`", word="is")


def _multipliers(node: ast.AST) -> int:
    """The most steps, one within another, that can each multiply time or memory."""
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
