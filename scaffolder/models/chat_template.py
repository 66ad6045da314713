"""Placeholders in a prompt: those that are filled in, and those of languages that are not run."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

Syntax = Literal["{{name}}", "{name}", "${name}"]

_COMMENT = re.compile(r"\{#(?!-)(?:(?!\{#).){0,2000}?(?<!-)#\}", re.DOTALL)
_KEY = r"""\s*+["']?[\w -]{1,80}+["']?\s*+:"""
_OPENS_A_TAG = r"""[-~]? *(?:\w|[#/>$!&^@(]|\.(?!\.)|["'][^"'\n]{0,80}["'] *[|~+])"""
_EXPRESSION = (
    r"\{\{" + f"(?!{_KEY})(?={_OPENS_A_TAG})" + r"(?:[^{}\n]|\{[^{}]{0,200}\}){1,400}?\}\}"
)
_STATEMENT = r"\{%.{1,400}?%\}|\{#-.{0,400}?#\}|\{#.{0,400}?-#\}"
_BRACED_WORD = r"(?<![{\w\\])\$?\{[A-Za-z_][\w.]{0,80}\}"
_DOUBLED = r"\{\{[^{}]{1,400}\}\}"
_OTHER_LANGUAGES = (
    r"\{\{[^{}:]{0,80}?\bNAME\b[^{}:]{0,80}\}\}",  # Jinja, Handlebars, Go
    r"(?<!\{)\{NAME(?:![rsa]|\.\w|\[|:(?=.?[<>^=]|[-+#\d,._%]|[a-z]\}))[^{}\n]{0,80}\}",  # Python
    r"\$\{[^{}\n]{0,80}?\bNAME\b[^{}\n]{0,80}\}",  # JavaScript
    r"%\(NAME\)\w",
    r"<%[=-]?[^%\n]{0,80}?\bNAME\b[^%\n]{0,80}%>",  # ERB, EJS
)
"""Ways to use the input NAME that are not run. Without an input's name, any may be plain text."""
_OTHER_MARKS = r"(?<!\w)\$NAME\b|%NAME%|\[\[\s*NAME\s*\]\]|<<\s*NAME\s*>>"
"""These are placeholders to some, and to others a heading for what follows."""


class Template:
    """The texts of one prompt file, which share a syntax.

    `{{name}}` stands for an input. With none of those, `{name}` does, as in Python's `str.format`.
    If every one of those follows a dollar sign, the sign is part of it, as in JavaScript.
    """

    def __init__(self, texts: Iterable[str], inputs: Collection[str]) -> None:
        # No pattern reaches across this from one text to the next, as it has unpaired braces.
        self._text = "\n} {\n".join(_COMMENT.sub("", text) for text in texts)
        self._names = names = "|".join(map(re.escape, inputs)) or "(?!)"
        double = rf"\{{\{{(\{{)?\s*(?P<name>{names})\s*(?(1)\}})\}}\}}"
        single = rf"\{{(?P<name>{names})\}}"
        self.syntax: Syntax
        if re.search(double, self._text) or not re.search(single, self._text):
            self.syntax, slot = "{{name}}", double
        elif not re.search(rf"(?<!\$){single}", self._text):
            self.syntax, slot = "${name}", rf"\${single}"
        else:
            escapes = r"|(?P<escaped>[{}])(?P=escaped)" if "{{" in self._text else ""
            self.syntax, slot = "{name}", single + escapes
        self._slot = re.compile(slot)

    @property
    def inputs(self) -> set[str]:
        return {slot["name"] for slot in self._slot.finditer(self._text) if slot["name"]}

    @property
    def unfilled(self) -> list[str]:
        """List what is surely meant to be filled in, and would reach the model as it is written."""
        own = {"{{name}}": _EXPRESSION, "{name}": _BRACED_WORD, "${name}": r"\$\{[^{}\n]{1,200}\}"}
        others = "|".join(_OTHER_LANGUAGES).replace("NAME", f"(?:{self._names})")
        # Python's doubled braces are kept for this search, since they may be Jinja's.
        rest = self._slot.sub(lambda slot: " " if slot["name"] else slot[0], self._text)
        found = re.findall(f"{_STATEMENT}|{others}", rest, re.DOTALL)
        return list(dict.fromkeys([*re.findall(own[self.syntax], self._rest), *found]))

    @property
    def braced_words(self) -> list[str]:
        """List what may be a placeholder, or may be an example for the model."""
        marks = _OTHER_MARKS.replace("NAME", f"(?:{self._names})")
        return re.findall(f"{_BRACED_WORD}|{marks}", self._rest)

    @property
    def doubled_braces(self) -> list[str]:
        """List the examples, such as `{{"team": "a"}}`, that `str.format` would send undoubled."""
        return re.findall(_DOUBLED, self._rest)

    def fill(self, text: str, values: Mapping[str, str]) -> str:
        """Fill one of the texts in one pass, so that braces in a value stay as they are."""
        return self._slot.sub(
            lambda slot: values[slot["name"]] if slot["name"] else slot["escaped"],
            _COMMENT.sub("", text),
        )

    @property
    def _rest(self) -> str:
        return self._slot.sub(" ", self._text)


def placeholders(texts: Iterable[str]) -> dict[str, bool]:
    """Find the names that may be a prompt's inputs, and whether each surely is one."""
    text = _COMMENT.sub("", "\n".join(texts))
    found = re.findall(r"\{\{\s*+(\w[\w -]{0,200}?)\s*+\}\}|\{([A-Za-z_]\w*)\}", text)
    maybe = {single: False for _, single in found if single}
    return maybe | {double: True for double, _ in found if double}
