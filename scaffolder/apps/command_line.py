"""Fills a case's inputs into a command, so that they never become shell code.

Each `{{name}}` turns into a quoted variable of the shell, and the values are passed beside the
line as arguments. The shell does not read a variable's value as code.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from scaffolder.errors import ScaffoldError, suggest
from scaffolder.experiment import Command
from scaffolder.phrases import listed

PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d][\w -]*?)\s*\}\}")

_TOKEN = re.compile(
    rf"{PLACEHOLDER.pattern}|\$\(\(|\$\(|\$\{{(?!\{{)|\\(?!\{{\{{).|<<|.", re.DOTALL
)
_MARK = "\0"
_RUNS_ITS_ARGUMENTS = ("eval", "ssh", "watch", "trap", "let")
_INTERPRETER = re.compile(r"(ba|da|z|k|fi)?sh|su|python[\d.]*|node|bun|ruby|perl|php|npx")
_CODE_FLAG = re.compile(r"-[a-zA-Z]*[ceEpr]|--(eval|print|call|command)")
_WRAPPERS = ("env", "exec", "command", "nice", "nohup", "sudo", "time", "xargs")


@dataclass(frozen=True)
class CommandLine:
    """A command, ready for a case."""

    script: str
    arguments: list[str]
    """The inputs that are passed as `$1`, `$2` and so on."""
    stdin: str | None = None
    """The input that is sent on standard input, as it is."""
    sends_json: bool = False
    """Whether all the inputs are sent there instead, as one JSON object."""

    @classmethod
    def of(cls, command: str | Command, inputs: Collection[str]) -> Self:
        """Raise `ScaffoldError` if the command and the inputs do not fit each other."""
        if isinstance(command, str):
            return cls(command, [], sends_json=True)
        names = list(dict.fromkeys(PLACEHOLDER.findall(command.run)))
        for name in names:
            if name not in inputs:
                message = f"the command has `{{{{{name}}}}}`, which is not an input"
                raise ScaffoldError(message, help=suggest(name, inputs, "inputs"))
        _refuse_inputs_as_code(command.run)
        script, left = _script(command.run, names), [x for x in inputs if x not in names]
        stdin = command.stdin or (None if names else "json")
        if stdin == "json" and not (command.stdin and "json" in inputs):
            return cls(script, names, sends_json=True)
        if stdin == "text" and stdin not in inputs:
            if len(left) != 1:
                raise ScaffoldError(
                    "`stdin: text` does not say which input is sent",
                    help=f"write its name in place of `text`. The inputs are {listed(inputs)}",
                )
            stdin = left[0]
        if stdin and stdin not in inputs:
            message = f"`stdin` names `{stdin}`, which is not an input"
            raise ScaffoldError(message, help=suggest(stdin, [*inputs, "json"], "choices"))
        if unused := [name for name in left if name != stdin]:
            raise ScaffoldError(
                f"the input `{unused[0]}` never reaches the command",
                help=f"add `{{{{{unused[0]}}}}}` to `run`, name it in `stdin`, or remove it",
            )
        return cls(script, names, stdin)

    def for_case(self, inputs: bytes) -> tuple[list[str], bytes]:
        """Given the inputs as JSON, return the program with its arguments, and standard input."""
        values: Mapping[str, Any] = json.loads(inputs) if self.arguments or self.stdin else {}
        words = ["/bin/sh", "-c", self.script]
        if self.arguments:
            words += ["sh", *(_as_text(values[name]) for name in self.arguments)]
        if self.stdin:
            return words, _as_text(values[self.stdin]).encode(errors="replace")
        return words, inputs + b"\n" if self.sends_json else b""


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _script(line: str, names: list[str]) -> str:
    """Replace each placeholder with its variable, in the form that its quotes call for."""
    variables = {name: f"scaffold_input_{n}" for n, name in enumerate(names, 1)}
    written, opened = [], [""]
    has_here_document = False
    for match in _TOKEN.finditer(line):
        token, inside = match[0], opened[-1]
        if match[1]:
            if has_here_document or {"`", "$((", "${"} & set(opened):
                raise _as_code(match[1], "backticks, `$((...))`, `${...}` or a here-document")
            variable = f"${{{variables[match[1]]}}}"
            token = {"'": f"'\"{variable}\"'", '"': variable}.get(inside, f'"{variable}"')
        elif inside == "'":
            if token.endswith("'"):  # A backslash escapes nothing here.
                opened.pop()
        elif token == {"$(": ")", "(": ")", "$((": ")", "${": "}"}.get(inside, inside):
            opened.pop()
        elif token == "$((":
            opened += [token, token]
        elif token in ("$(", "${", "`", '"') or (inside != '"' and token in ("'", "(")):
            opened.append(token)
        elif token == "<<" and inside != '"':
            has_here_document = True
        written.append(token)
    start = [f"{variable}=${{{n}}}; " for n, variable in enumerate(variables.values(), 1)]
    return "".join([*start, "set --; " * bool(names), *written])


def _refuse_inputs_as_code(line: str) -> None:
    """Find an input in a word that would be run: a program's name, or the code for `sh -c`."""
    marked = PLACEHOLDER.sub(lambda match: f"{_MARK}{match[1]}{_MARK}".replace(" ", "_"), line)
    lexer = shlex.shlex(marked.replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    earlier: list[str] = []
    with suppress(ValueError):  # An open quote, which `check` reports by itself.
        for word in lexer:
            programs = [posixpath.basename(each) for each in earlier]
            is_first = all(each in _WRAPPERS for each in programs)
            is_assignment = is_first and re.match(r"\w+=", word)
            if _MARK in word and not is_assignment:
                name = word.split(_MARK)[1]
                if is_first:
                    raise _as_code(name, "the place of a program's name")
                if programs and programs[0] in _RUNS_ITS_ARGUMENTS:
                    raise _as_code(name, f"what `{programs[0]}` runs")
                if _takes_code(programs):
                    raise _as_code(name, f"the code after `{earlier[-1]}`")
            if set(word) <= set(";&|(") and word:
                earlier = []
            elif not is_assignment:
                earlier.append(word)


def _takes_code(words: list[str]) -> bool:
    """Tell whether the next word is code, as after `sh -c` or `node --no-warnings -e`."""
    plain = [word for word in words if not word.startswith("-")]
    return bool(plain and _INTERPRETER.fullmatch(plain[-1]) and _CODE_FLAG.fullmatch(words[-1]))


def _as_code(name: str, where: str) -> ScaffoldError:
    return ScaffoldError(
        f"`{{{{{name}}}}}` is in {where}, where a case's text could be run",
        help=f"pass it as an argument of its own, as in `sh -c 'tool \"$1\"' sh {{{{{name}}}}}`",
    )
