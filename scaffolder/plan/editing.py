"""Changing a plan's values, and leaving its comments and every other byte as they were typed."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from scaffolder.errors import Location, ScaffoldError
from scaffolder.files import read_text
from scaffolder.plan.document import MAX_BYTES, MAX_VALUES
from scaffolder.yaml_text import YamlLimitError, parse_yaml, to_yaml

Keys = tuple[str, ...]
Value = str | Sequence[str]

_WIDTH = 100
_LINE_END = re.compile(r"\r\n|\r|\n|\Z")
_COMMA = re.compile(r"(\s*(?:#[^\r\n]*\s+)*),[ \t]*")


def edit_plan(path: Path, values: Mapping[Keys, Value]) -> str:
    """Return the plan's text with each value set. Missing keys are added.

    A list that is there loses the items that are not wanted and gains the others at its end.
    """
    whole = read_text(path, "utf-8")
    text = whole.removeprefix("\ufeff")
    mark = whole.removesuffix(text)
    for keys, value in values.items():
        text = _set_and_verify(text, path, keys, value)
    help = "with this many families, keep each case's split in a field: `data.splits.field`"
    if len((mark + text).encode()) > MAX_BYTES:
        raise ScaffoldError("the plan would be larger than 1 MiB", help=help)
    try:
        parse_yaml(text, path, max_values=MAX_VALUES)
    except YamlLimitError as error:
        said = f"the plan would hold more than {MAX_VALUES:,} keys and values"
        raise ScaffoldError(said, help=help) from error
    return mark + text


def as_yaml(value: Value) -> str:
    """Write text or a list as it would be typed after a key."""
    return _flow((), value, 2)


def _set_and_verify(text: str, path: Path, keys: Keys, value: Value) -> str:
    """Set one value, and read the result back: that makes editing by position safe."""
    expected = _with_value(parse_yaml(text, path).root, keys, value)
    with suppress(ScaffoldError, YAMLError):
        edited = _set(text, keys, value)
        found = parse_yaml(edited, path).root
        if _with_value(found, keys, _value_at(found, keys)) == expected:
            return edited
    raise ScaffoldError(
        f"`{'.'.join(keys)}` cannot be changed as it is typed",
        help="write it out in full, with no YAML anchor, alias or merge",
        at=Location(path),
    )


def _value_at(node: Any, keys: Keys) -> Any:
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node or []


def _with_value(node: Any, keys: Keys, value: Value) -> Any:
    if not keys:
        # As a set, since neither order nor `a` against `[a]` matters to a plan.
        return {value} if isinstance(value, str) else set(value)
    own = node if isinstance(node, dict) else {}
    return {**own, keys[0]: _with_value(own.get(keys[0]), keys[1:], value)}


def _set(text: str, keys: Keys, value: Value, *, prune: bool = False) -> str:
    """Set one value. Adding to a list moves offsets, so a second pass (`prune`) removes."""
    node = YAML(typ="safe", pure=True).compose(text)
    for depth, name in enumerate(keys):
        entry = next((pair for pair in node.value if pair[0].value == name), None)
        if entry is None:
            return _add_key(text, node, keys[depth:], value)
        key, node = entry
        if not isinstance(node, MappingNode) and keys[depth + 1 :]:
            return _replace(text, key, node, _flow(keys[depth + 1 :], value, key.start_mark.column))
    if not isinstance(node, SequenceNode) or not node.value or isinstance(value, str):
        same = node.value == value or [node.value] == value
        return text if same else _replace(text, key, node, _flow((), value, key.start_mark.column))
    if prune:
        return _remove_items(text, node, set(value))
    present = {item.value for item in node.value if isinstance(item, ScalarNode)}
    new = [item for item in value if item not in present]
    grown = _append_items(text, node, new, key.start_mark.column) if new else text
    return grown if present <= set(value) else _set(grown, keys, value, prune=True)


def _replace(text: str, key: Any, node: Any, typed: str) -> str:
    if _is_empty(node):
        colon = text.index(":", key.end_mark.index) + 1
        return _splice(text, colon, colon, f" {typed}")
    return _splice(text, node.start_mark.index, _end(node), typed)


def _add_key(text: str, mapping: Any, keys: Keys, value: Value) -> str:
    column = mapping.start_mark.column
    if mapping.flow_style:
        at = _last_end(mapping) if mapping.value else mapping.start_mark.index + 1
        comma = ", " if mapping.value else ""
        return _splice(text, at, at, f"{comma}{keys[0]}: {_flow(keys[1:], value, column)}")
    lines = [f"{' ' * (column + 2 * depth)}{key}:" for depth, key in enumerate(keys)]
    lines[-1] += " " + _flow((), value, column + 2 * len(keys) - 2)
    return _add_lines(text, _end(mapping), lines)


def _append_items(text: str, items: Any, new: Sequence[str], column: int) -> str:
    at = _last_end(items)
    if items.flow_style:
        return _splice(text, at, at, _continued(new, items.value[-1].end_mark.column, column))
    line = re.split(r"[\r\n]", text[: items.value[0].start_mark.index])[-1]
    dash = line if line.strip() == "-" else " " * items.start_mark.column + "- "
    return _add_lines(text, at, [dash + to_yaml(item) for item in new])


def _remove_items(text: str, items: Any, kept: set[str]) -> str:
    """Remove items from the last to the first, so that earlier offsets hold. Comments stay."""
    for item in reversed([item for item in items.value if item.value not in kept]):
        before, after = text[: item.start_mark.index], text[item.end_mark.index :]
        if not items.flow_style:
            before = before.rstrip().removesuffix("-")
        elif comma := _COMMA.match(after):
            after = comma[1] + after[comma.end() :]
        elif before.rstrip(" ").endswith(","):
            before = before.rstrip(" ")[:-1]
        if rest_is_blank := re.match(r"[ \t]*(\r\n|\r|\n|\Z)", after):
            before = before.rstrip(" \t")
            after = after[rest_is_blank.end() :] if before.endswith(("\n", "\r")) else after
        text = before + after
    return text


def _is_empty(node: Any) -> bool:
    return isinstance(node, ScalarNode) and not node.value and not node.style


def _end(node: Any) -> int:
    """Find the end of a node's text. A block's own end mark lies past the comments after it."""
    if isinstance(node, ScalarNode) or node.flow_style:
        return int(node.end_mark.index)
    return _last_end(node)


def _last_end(collection: Any) -> int:
    last = collection.value[-1]
    if isinstance(collection, MappingNode):
        key, last = last
        if _is_empty(last):
            return int(key.end_mark.index) + 1
    return _end(last)


def _add_lines(text: str, after: int, lines: list[str]) -> str:
    if text[after - 1] in "\r\n":
        # A block scalar ends with its line break.
        return _splice(text, after, after, "".join(f"{line}\n" for line in lines))
    at = next(_LINE_END.finditer(text, after)).start()
    return _splice(text, at, at, "".join(f"\n{line}" for line in lines))


def _splice(text: str, start: int, end: int, new: str) -> str:
    return text[:start] + new.replace("\n", next(_LINE_END.finditer(text))[0] or "\n") + text[end:]


def _flow(keys: Keys, value: Value, column: int) -> str:
    if keys:
        return f"{{{keys[0]}: {_flow(keys[1:], value, column)}}}"
    if isinstance(value, str):
        return to_yaml(value)
    return f"[{_continued(value, column + 10, column).removeprefix(',').lstrip()}]"


def _continued(items: Sequence[str], used: int, column: int) -> str:
    """Write `, a, b` after `used` characters of a line, wrapped under the key at `column`."""
    parts = []
    for typed in map(to_yaml, items):
        used += len(typed) + 2
        if used < _WIDTH:
            parts.append(f", {typed}")
        else:
            parts.append(f",\n{' ' * (column + 2)}{typed}")
            used = column + 2 + len(typed)
    return "".join(parts)
