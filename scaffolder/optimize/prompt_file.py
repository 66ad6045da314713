"""A file that a search rewrites, as named texts."""

import ast
import re
from collections.abc import Mapping
from typing import Protocol

from scaffolder.errors import ScaffoldError
from scaffolder.phrases import listed

_PLACEHOLDER = re.compile(
    r"""\{\{[-~]?\s*[#/>]?\w[^{}\n"':]{0,80}\}\}   # Jinja, Mustache
      | \{%.{1,200}?%\}
      | \$?\{(?:\w[\w.\[\]]*)?(?:![rsa])?(?::[^\s{}"']{1,20})?\}   # str.format, shell
      | \$[A-Za-z_]\w*
      | %(?:\(\w+\))?[sd]\b""",
    re.VERBOSE,
)


class Rewritable(Protocol):
    original: bytes
    texts: dict[str, str]
    """What may be rewritten, by name."""

    def written(self, texts: Mapping[str, str]) -> bytes:
        """The file with these texts. With its own, it is the original byte for byte."""

    def why_unfit(self, data: bytes) -> str | None:
        """Why a version must lose without being run."""

    def instructions(self, data: bytes) -> str:
        """All that a version says, less its demonstrations."""


def placeholders(text: str) -> list[str]:
    return list(dict.fromkeys(_PLACEHOLDER.findall(text)))


def why_placeholders_lost(old: str, new: str) -> str | None:
    """An app that fills them with `replace` would not fail: it would go on without its input."""
    kept = {"".join(each.split()) for each in placeholders(new)}
    lost = [each for each in placeholders(old) if "".join(each.split()) not in kept]
    return f"it drops {listed(lost)}, which the app fills in" if lost else None


def decoded(path: str, data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ScaffoldError(
            f"{path} is not UTF-8 text, so it cannot be rewritten",
            help="name a prompt, or a program saved as JSON, in `prompts.optimize.file`",
        ) from None


class PromptFile:
    """One text: the whole file. Its line endings and the space around it are kept."""

    def __init__(self, path: str, original: bytes) -> None:
        self.original, self._path = original, path
        text = decoded(path, original)
        self._ending = "\r\n" if "\r\n" in text else "\n"
        self._before, self._after = text[: -len(text.lstrip()) or None], text[len(text.rstrip()) :]
        self.texts = {path: self.instructions(original)}

    def written(self, texts: Mapping[str, str]) -> bytes:
        if texts == self.texts:
            return self.original
        text = texts[self._path].strip().replace("\r\n", "\n").replace("\n", self._ending)
        return f"{self._before}{text}{self._after}".encode(errors="replace")

    def why_unfit(self, data: bytes) -> str | None:
        old, new = self.texts[self._path], self.instructions(data)
        if not new:
            return "it is empty"
        if self._path.endswith(".py") and _code(new) != _code(old):
            return "it changes code, and only the text of strings may change"
        return why_placeholders_lost(old, new)

    def instructions(self, data: bytes) -> str:
        return decoded(self._path, data).replace("\r\n", "\n").strip()


def _code(source: str) -> str | None:
    """A module without the text of its strings. Code that a model wrote is never run."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            node.values = [each for each in node.values if not isinstance(each, ast.Constant)]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = ""
    return ast.dump(tree)
