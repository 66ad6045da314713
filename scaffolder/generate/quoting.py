"""The plan's text as it must be written in each format, so that it stays text there."""

import json
import re

_MARKUP = re.compile(r"[<`*\[\]\\~|$]|&\w*#?\w+;|(?<![^\W_])_|_(?![^\W_])|^\s*([-+#>=]|\d+[.)])")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def code(text: object) -> str:
    """A Markdown code span, fenced by more backticks than the text has in a row."""
    line = _one_line(str(text))
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"{fence}{line}{fence}"


def prose(text: str) -> str:
    """Markdown that shows the text. What could be read as markup is set as code, unchanged."""
    line = _one_line(text)
    return code(line) if _MARKUP.search(line) else line


def quoted(text: str) -> str:
    """A string in TOML or YAML."""
    string = json.dumps(text.encode(errors="replace").decode(), ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", string)


def workflow(text: str) -> str:
    """A string in a GitHub workflow, where `${{` starts an expression even inside quotes."""
    return quoted(text.replace("${{", "${{ '${{' }}"))


def _one_line(text: str) -> str:
    return " ".join(filter(None, map(str.strip, text.splitlines())))
