"""Laying out generated Python so that it reads well.

A group that does not fit on its line gets one item per line and a trailing comma. The formatter
never undoes that, so its other ways to break a line need no copy here.
"""

import ast
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

LINE = 88
INDENT = "    "


_SIGNS: dict[type[ast.AST], str] = {
    ast.Or: "or",
    ast.And: "and",
    ast.Not: "not ",
    ast.USub: "-",
    ast.UAdd: "+",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
}
_LOOSEST_FIRST: list[tuple[type[ast.AST], ...]] = [
    (ast.IfExp,),
    (ast.Or,),
    (ast.And,),
    (ast.Not,),
    (ast.Compare,),
    (ast.Add, ast.Sub),
    (ast.Mult, ast.Div, ast.FloorDiv, ast.Mod),
    (ast.USub, ast.UAdd),
]
_ATOM = len(_LOOSEST_FIRST)
_BRACKETS = {ast.List: "[]", ast.Set: "{}", ast.Tuple: "()"}
_LOOP_BRACKETS = {ast.ListComp: "[]", ast.SetComp: "{}", ast.GeneratorExp: "()"}


@dataclass(frozen=True)
class Text:
    """A string literal, which may be split over several lines."""

    value: str


@dataclass(frozen=True)
class Item:
    """An element or an argument. `label` is what comes before it, such as `name=`."""

    value: "Source"
    label: str = ""
    comment: str | None = None


@dataclass(frozen=True)
class Group:
    """A call or a collection. With `spread`, it takes several lines even if one would do."""

    opening: str
    items: Sequence[Item]
    closing: str
    spread: bool = False


Source = str | Text | Group


def lay_out(source: Source, before: str = "", after: str = "", indent: str = "") -> list[str]:
    """The lines of `source`, with `before` and `after` around it."""
    line = f"{indent}{before}{flat(source)}{after}"
    if isinstance(source, str) or (fits(line) and not _is_spread(source)):
        return [line]
    inner = indent + INDENT
    if isinstance(source, Text):
        parts = [inner + literal(part) for part in _split(source.value, inner)]
        return [f"{indent}{before}(", *parts, f"{indent}){after}"]
    lines = [f"{indent}{before}{source.opening}"]
    for item in source.items:
        if item.comment:
            lines.append(f"{inner}# {item.comment}")
        lines += lay_out(item.value, item.label, ",", inner)
    return [*lines, f"{indent}{source.closing}{after}"]


def flat(source: Source) -> str:
    if isinstance(source, Group):
        items = ", ".join(item.label + flat(item.value) for item in source.items)
        return f"{source.opening}{items}{source.closing}"
    return literal(source.value) if isinstance(source, Text) else source


def fits(line: str) -> bool:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in line)
    marks = sum(unicodedata.category(character) in ("Mn", "Me") for character in line)
    return len(line) + wide - marks <= LINE


def literal(text: str) -> str:
    """In double quotes, unless that takes more escapes."""
    quote = "'" if text.count('"') > text.count("'") else '"'
    return quote + escape(text).replace(quote, f"\\{quote}") + quote


def escape(text: str) -> str:
    """Backslashes and unprintable characters as Python writes them. Quotes are left alone."""
    return "".join(repr(character)[1:-1] for character in text)


def _is_spread(source: Source) -> bool:
    if not isinstance(source, Group):
        return False
    return source.spread or any(item.comment or _is_spread(item.value) for item in source.items)


def _split(text: str, indent: str) -> list[str]:
    parts = [""]
    for word in re.findall(r"\S+\s*|\s+", text):
        if parts[-1] and not fits(indent + literal(parts[-1] + word)):
            parts.append("")
        parts[-1] += word
    return parts


def return_statement(python: str) -> list[str]:
    """The lines of a function's body that return a translated expression."""
    tree = ast.parse(python, mode="eval").body
    line = f"{INDENT}return {_text(tree)}"
    if fits(line):
        return [line]
    inner = INDENT * 2
    clauses = [_text(tree)] if fits(inner + _text(tree)) else _clauses(tree)
    lines = [line for clause in clauses for line in lay_out(clause, indent=inner)]
    # Where the formatter breaks a long expression depends on its version.
    return [f"{INDENT}return (", *lines, f"{INDENT})  # fmt: skip"]


def _clauses(node: ast.expr) -> list[Source]:
    """The expression, cut at its loosest operator."""
    match node:
        case ast.BoolOp(op=operator, values=values):
            first, *rest = (_text(value, _binding(node) + 1) for value in values)
            return [first, *(f"{_SIGNS[type(operator)]} {each}" for each in rest)]
        case ast.IfExp(body=body, test=test, orelse=orelse):
            return [_text(body, 1), f"if {_text(test, 1)}", f"else {_text(orelse)}"]
        case ast.BinOp(left=left, op=operator, right=right):
            level = _binding(node)
            return [_text(left, level), f"{_SIGNS[type(operator)]} {_text(right, level + 1)}"]
        case ast.Compare(left=left, ops=[operator], comparators=[right]):
            level = _binding(node) + 1
            return [_text(left, level), f"{_SIGNS[type(operator)]} {_text(right, level)}"]
        case ast.UnaryOp(op=operator, operand=operand):
            return [_SIGNS[type(operator)] + _text(operand, _binding(node))]
    return [_atom(node)]


def _atom(node: ast.expr) -> Source:
    match node:
        case ast.Call(func=function, args=[ast.GeneratorExp() as loop]):
            return _text(function) + _text(loop)
        case ast.Call(func=function, args=arguments):
            return Group(f"{_text(function)}(", _items(arguments), ")")
        case ast.Attribute(value=owner, attr=name):
            is_number = isinstance(owner, ast.Constant) and isinstance(owner.value, int | float)
            return f"{_text(owner, _ATOM + is_number)}.{name}"
        case ast.Subscript(value=owner, slice=index):
            return f"{_text(owner, _ATOM)}[{_text(index)}]"
        case ast.Slice():
            return _slice(node)
        case ast.Tuple(elts=[only]):
            return f"({_text(only)},)"
        case ast.List(elts=elements) | ast.Set(elts=elements) | ast.Tuple(elts=elements):
            opening, closing = _BRACKETS[type(node)][0], _BRACKETS[type(node)][1]
            return Group(opening, _items(elements), closing)
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
            loops = " ".join(map(_loop, node.generators))
            return f"{_text(node.elt)} {loops}".join(_LOOP_BRACKETS[type(node)])
        case ast.Constant(value=str(text)):
            return literal(text)
    return ast.unparse(node).replace("e+", "e")


def _items(nodes: list[ast.expr]) -> list[Item]:
    return [Item(_atom(node) if _binding(node) == _ATOM else _text(node)) for node in nodes]


def _loop(loop: ast.comprehension) -> str:
    conditions = "".join(f" if {_text(each, 1)}" for each in loop.ifs)
    return f"for {_text(loop.target)} in {_text(loop.iter, 1)}{conditions}"


def _slice(node: ast.Slice) -> str:
    bounds = [node.lower, node.upper, *([node.step] if node.step else [])]
    plain = (ast.Name, ast.Constant, ast.UnaryOp, ast.USub, ast.UAdd, ast.Load)
    is_simple = all(isinstance(part, plain) for each in bounds if each for part in ast.walk(each))
    pad = "" if is_simple else " "
    return ":".join(f"{pad}{_text(each)}{pad}" if each else "" for each in bounds).strip()


def _binding(node: ast.expr) -> int:
    kind = getattr(node, "op", node)
    return next((n for n, kinds in enumerate(_LOOSEST_FIRST) if isinstance(kind, kinds)), _ATOM)


def _text(node: ast.expr, at_least: int = 0) -> str:
    """On one line, in parentheses if it binds less tightly than its place needs."""
    text = " ".join(map(flat, _clauses(node)))
    return f"({text})" if _binding(node) < at_least else text
