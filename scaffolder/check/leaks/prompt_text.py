"""A prompt file's text as a model would be sent it, with each part still on its line."""

import ast
import json
import re
from collections.abc import Iterator

from scaffolder.check.code.modules import parse_source

_ESCAPE = re.compile(
    r"(?P<code>(?:\\+u[0-9a-fA-F]{4})+)|(?P<byte>\\x[0-9a-fA-F]{2})|\\+[nrt]|\\+(?=')"
)


def readings(path: str, data: bytes) -> list[str]:
    """One way to read the file, or two if it has what may be escapes, as JSON and YAML do."""
    syntax = parse_source(data) if path.endswith(".py") else None
    text = _strings(syntax) if syntax else data.decode(errors="replace")
    return list(dict.fromkeys([text, _ESCAPE.sub(_unescaped, re.sub(r"\\{3,}", r"\\\\", text))]))


def _unescaped(escape: re.Match[str]) -> str:
    if escape["code"]:
        return _one_line(json.loads('"' + re.sub(r"\\+", r"\\", escape[0]) + '"'))
    if escape["byte"]:
        return _one_line(chr(int(escape[0][2:], 16)))
    return " " if escape[0][-1].isalpha() else ""


def _strings(syntax: ast.Module) -> str:
    """Its literals, docstrings included: DSPy sends those. Comments reach no model."""
    parts, line = [], 1
    for start, _, text in sorted(_literals(syntax), key=lambda each: each[:2]):
        parts.append("\n" * (start - line) + text)
        line = max(line, start) + text.count("\n")
    return " ".join(parts)


def _literals(syntax: ast.Module) -> Iterator[tuple[int, int, str]]:
    waiting: list[ast.AST] = [syntax]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.expr) and (text := _joined(node)) is not None:
            has_its_own_lines = text.count("\n") == (node.end_lineno or 0) - node.lineno
            yield node.lineno, node.col_offset, text if has_its_own_lines else _one_line(text)
        else:
            waiting += reversed(list(ast.iter_child_nodes(node)))


def _joined(node: ast.expr) -> str | None:
    """The text of a literal, or of a sum of literals, which may split a word."""
    terms = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        if not isinstance(node.right, ast.Constant):
            return None
        terms.append(node.right)
        node = node.left
    values = [getattr(term, "value", None) for term in (node, *reversed(terms))]
    texts = [value for value in values if isinstance(value, str)]
    return "".join(texts) if len(texts) == len(values) else None


def _one_line(text: str) -> str:
    return text.replace("\n", " ")
