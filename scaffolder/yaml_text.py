"""Reading YAML as it was typed, and quoting text for it.

Every scalar stays text, and every value keeps its position. What a scalar means is for its
reader to say, so `0123456` stays a git ref and `no` a label.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from scaffolder.errors import Finding, Location, Place, ScaffoldError

MAX_DEPTH = 32
MAX_ALIASED = 1_000_000
"""Values and characters that aliases may add, so that a small file cannot stand for a huge one."""

NO_BREAK_HELP = "a no-break space, as in text copied from a web page, is here: retype it as a space"

_ODD_SPACE = re.compile("^[ -]*\xa0|:\xa0")
_NULLS = {"", "~", "null", "Null", "NULL"}
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?([eE][-+]?\d+)?")
_NEEDS_NO_QUOTES = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n)$)[A-Za-z_][\w./-]*")
_SYNTAX_HELP = {
    "'\\t'": "indent with spaces, not tabs",
    "cannot start any token": "put quotes around a value that starts with @, % or a backtick",
    "mapping values are not allowed": "quote text that holds `: `, or fix the indentation",
}


class YamlLimitError(ScaffoldError):
    """The file is too large or nests too deeply, or its aliases expand too far."""


class Unquoted(str):
    """A scalar typed without quotes, which YAML might read as a number or a boolean."""

    __slots__ = ()


class Entries(dict[str, Any]):
    """A mapping that knows where its keys and values are."""

    def __init__(self) -> None:
        super().__init__()
        self.keys_at: dict[str, Location] = {}
        self.values_at: dict[str, Location] = {}

    def put(self, key: str, value: Any, key_at: Location, value_at: Location) -> None:
        self[key], self.keys_at[key], self.values_at[key] = value, key_at, value_at


class Items(list[Any]):
    """A sequence that knows where its items are."""

    def __init__(self) -> None:
        super().__init__()
        self.values_at: list[Location] = []


@dataclass
class Yaml:
    """A parsed file. Of a key given twice, the first is kept and the second is in `duplicates`."""

    root: Any = None
    duplicates: list[Finding] = field(default_factory=list)


def parse_yaml(text: str, path: Path, *, max_values: float = math.inf) -> Yaml:
    """Read one document into `Entries`, `Items`, text and None.

    `max_values` counts keys, scalars, lists and mappings, whose number sets the time that it takes.
    """
    try:
        return _Builder(YAML(typ="safe", pure=True).parse(text), path, max_values).document()
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        said = " ".join(filter(None, (error.context, error.problem)))
        raise ScaffoldError(
            f"this is not valid YAML: {said}",
            help=_syntax_help(said, text.split("\n")[max(0, mark.line - 1) : mark.line + 1]),
            at=Location(path, mark.line + 1, mark.column + 1),
        ) from error
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        raise ScaffoldError(
            f"this is not valid YAML: {str(error).partition(chr(10))[0]}",
            help="remove control characters, odd escapes and directives, and save it as UTF-8",
            at=Location(path, text.count("\n", 0, getattr(error, "position", 0)) + 1),
        ) from error


def _syntax_help(said: str, lines: list[str]) -> str:
    """Suggest a fix from the line at fault and the one above, where the cause often is."""
    if any(_ODD_SPACE.search(line) for line in lines):
        return NO_BREAK_HELP
    if any(line.startswith("```") for line in lines):
        return "remove the ``` lines, which belong to Markdown"
    usual = "check the indentation, quotes and brackets here and on the line above"
    return next((help for sign, help in _SYNTAX_HELP.items() if sign in said), usual)


def native(value: Any) -> Any:
    """Convert parsed YAML to plain data, reading unquoted numbers and booleans as such."""
    if isinstance(value, dict):
        return {str(key): native(item) for key, item in value.items()}
    if isinstance(value, list):
        return [native(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    if number := _NUMBER.fullmatch(value):
        return float(value) if number[2] or number[3] else int(value)
    return {"true": True, "false": False}.get(value.lower(), str(value))


def to_yaml(value: str | Sequence[str] | Mapping[str, str]) -> str:
    """Write text, a list or a mapping on one line. Only simple words go without quotes."""
    if isinstance(value, str):
        return value if _NEEDS_NO_QUOTES.fullmatch(value) else double_quoted(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{to_yaml(key)}: {to_yaml(value[key])}" for key in value) + "}"
    return f"[{', '.join(map(to_yaml, value))}]"


def double_quoted(text: str) -> str:
    """Write a string that means the same in YAML and in TOML."""
    typed = json.dumps(text.encode(errors="replace").decode(), ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in typed)


class _Builder:
    """Turns the parser's events into values, and holds them to the limits as it goes."""

    def __init__(self, stream: Iterator[Any], path: Path, max_values: float) -> None:
        self.stream = stream
        self.path = path
        self.max_values = max_values
        self.parsed = Yaml()
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # The value, its size and its height.
        self.values = 0
        self.size = 0  # Values and characters so far, with aliases written out.
        self.aliased = 0  # The part of `size` that aliases added.
        self.deepest = 0  # The greatest depth reached inside the value being read.

    def document(self) -> Yaml:
        starts = (event for event in self.stream if isinstance(event, events.DocumentStartEvent))
        for start in starts:
            value = self.value(next(self.stream), 0)
            if self.parsed.root is None:
                self.parsed.root = value
            elif value is not None:
                raise ScaffoldError(
                    "a second YAML document starts here", help="remove the `---`", at=self.at(start)
                )
        return self.parsed

    def at(self, event: Any) -> Location:
        start, end = event.start_mark, event.end_mark
        width = end.column - start.column if end.line == start.line else 0
        return Location(self.path, start.line + 1, start.column + 1, width)

    def value(self, event: Any, depth: int) -> Any:
        self.values += 1
        if self.values > self.max_values:
            raise YamlLimitError(
                f"this file holds more than {self.max_values:,} keys and values",
                help="keep long lists in files of their own",
                at=self.at(event),
            )
        if isinstance(event, events.AliasEvent):
            return self.alias(event, depth)
        size_before, deepest_before, self.deepest = self.size, self.deepest, 0
        self.descend(event, depth)
        self.size += 1
        value: Any
        if isinstance(event, events.ScalarEvent):
            value = self.scalar(event)
        elif isinstance(event, events.SequenceStartEvent):
            value = self.items(depth + 1)
        else:
            value = self.entries(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - size_before, self.deepest - depth
        self.deepest = max(self.deepest, deepest_before)
        return value

    def descend(self, event: Any, depth: int) -> None:
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise YamlLimitError(
                f"this is nested more than {MAX_DEPTH} deep", help="flatten it", at=self.at(event)
            )

    def scalar(self, event: Any) -> str | None:
        self.size += len(event.value)
        if event.tag is not None and not str(event.tag).endswith(":str"):
            raise ScaffoldError(
                "YAML tags are not supported",
                help="put quotes around a value that starts with `!`",
                at=self.at(event),
            )
        if event.style or event.tag is not None:
            return self.quoted(event)
        return None if event.value in _NULLS else Unquoted(event.value)

    def quoted(self, event: Any) -> str:
        """Return a scalar's text, joining the two escapes that JSON writes for an emoji."""
        try:
            return str(event.value).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise ScaffoldError(
                "an escape here is half a character", help="remove it", at=self.at(event)
            ) from None

    def alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            raise ScaffoldError(
                "this alias has no finished anchor before it",
                help="define the anchor first, or put quotes around a value that starts with `*`",
                at=self.at(event),
            )
        value, size, height = self.anchors[event.anchor]
        self.descend(event, depth + height)
        self.size += size
        self.aliased += size
        if self.aliased > MAX_ALIASED:
            raise YamlLimitError(
                f"aliases expand to more than {MAX_ALIASED:,} characters",
                help="write the values out, or use fewer aliases",
                at=self.at(event),
            )
        return value

    def items(self, depth: int) -> Items:
        items = Items()
        while not isinstance(event := next(self.stream), events.SequenceEndEvent):
            items.append(self.value(event, depth))
            items.values_at.append(self.at(event))
        return items

    def entries(self, depth: int) -> Entries:
        entries = Entries()
        merged: list[Any] = []
        while not isinstance(event := next(self.stream), events.MappingEndEvent):
            key, key_at = self.key(event, depth), self.at(event)
            value = self.value(event := next(self.stream), depth)
            if key == "<<" and isinstance(value, Entries | Items):
                merged += value if isinstance(value, Items) else [value]
            elif key in entries:
                first: dict[Place, str] = {entries.keys_at[key]: "first given here"}
                self.parsed.duplicates.append(
                    Finding(f"`{key}` is given twice", key_at, "keep one", related=first)
                )
            else:
                inline = isinstance(value, str)
                entries.put(key, value, key_at, self.at(event) if inline else key_at)
        for source in (each for each in merged if isinstance(each, Entries)):
            for key in (key for key in source if key not in entries):
                entries.put(key, source[key], source.keys_at[key], source.values_at[key])
        return entries

    def key(self, event: Any, depth: int) -> str:
        self.value(event, depth)
        if not isinstance(event, events.ScalarEvent):
            raise ScaffoldError(
                "a key must be plain text",
                help="put quotes around a value that starts with `{` or `[`",
                at=self.at(event),
            )
        return self.quoted(event)
