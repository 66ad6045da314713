"""A few cases for a terminal: their inputs, then each arm's output and columns side by side."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from textwrap import indent
from typing import Any

from scaffolder.cases.case import Case, flatten
from scaffolder.cases.formats.writing import to_json
from scaffolder.models.conversation import Message, ToolCall, read_messages
from scaffolder.models.steps import read_steps
from scaffolder.models.talk import Said, Talk, shared_start
from scaffolder.phrases import Line, counted, display_width, excerpt, printable
from scaffolder.store.row import Row
from scaffolder.store.table import Table

_MOST_LINES = 20
_MOST_MESSAGES = 5
_ASKERS = ("system", "user", "human")
_NARROWEST = 28
_WIDEST_LABEL = 20
_GAP = " | "
_MOST_FIELDS = 12


class SideBySide:
    """Lays cases out in `width` columns. Unless `whole`, long texts are cut."""

    def __init__(self, width: int, redact: Callable[[str], str], *, whole: bool) -> None:
        self._width, self._redact, self._whole = width, redact, whole

    def case(
        self, case: Case, rows: Sequence[Row], columns: Sequence[str], labels: Sequence[str]
    ) -> list[Line]:
        """Show a case's inputs and `labels`, and its rows, which are one for each arm."""
        given = case.inputs | {
            name: case.get(name) for name in labels if case.get(name) is not None
        }
        talks = [trace.talk for row in rows if (trace := row.trace) and trace.talk]
        shared = shared_start(talks) if len(talks) == len(rows) else None
        grid = [("", [row.arm for row in rows])]
        if shared is not None:
            given["talk"] = _said(talks[0].messages[:shared])
            grid += _after_parting(talks, shared)
        if shared is None or any(x.output != y.messages for x, y in zip(rows, talks, strict=True)):
            grid.append(("output", [self._outcome(row) for row in rows]))
        grid += [(name, [_cell(row, name) for row in rows]) for name in columns]
        names = [*given, *(name for name, _ in grid)]
        left = min(max(display_width(printable(name)) for name in names), _WIDEST_LABEL)
        lines = [f"case {excerpt(case.id)}" + " (control)" * case.control]
        for name, value in given.items():
            lines += self._across(name, [as_text(value)], left)
        if self._room(left, len(rows)) >= _NARROWEST:
            lines += (line for name, texts in grid for line in self._across(name, texts, left))
        else:
            for n in range(len(rows)):
                lines += (x for name, texts in grid for x in self._across(name, [texts[n]], left))
        return [(lines[0], "heading"), *((line, None) for line in lines[1:])]

    def trace(self, row: Row) -> list[Line]:
        """Show each step of a row with the messages that are new in it, and then the app's log."""
        trace, parts = row.trace, []
        steps = read_steps(trace.exchanges) if trace else []
        shown: Sequence[Message] = ()
        for n, step in enumerate(steps, 1):
            seen = step.messages
            goes_on = bool(shown) and tuple(seen[: len(shown)]) == tuple(shown)
            # The reply that it goes on from has been shown with the step before.
            new = [m for m in seen[len(shown) :] if m.role != "assistant"] if goes_on else seen
            reply = Message("assistant", step.text, step.tool_calls)
            said = [*map(_message, new), f"failed: {step.error}" if step.error else _message(reply)]
            parts.append((f"step {n}, {step.model or 'unnamed model'}", said))
            shown = seen
        if trace and trace.log.strip():
            parts.append(("log", [trace.log.rstrip()]))
        if row.error and row.error.detail:
            parts.append(("traceback", [row.error.detail.rstrip()]))
        lines: list[Line] = [(f"  trace of {row.arm}: {counted(len(steps), 'step')}", "heading")]
        for title, texts in parts:
            lines.append((f"    {excerpt(title)}", None))
            for text in texts:
                lines += ((f"      {line}", None) for line in self._lines(text, self._width - 6))
        return lines

    def _outcome(self, row: Row) -> str:
        if row.error:
            return f"error: {row.error.message}"
        if row.is_pending:
            return "(not called)"
        text = as_text(row.output, only_the_end=not self._whole)
        return text + (f"\n(a thread died with {row.stray})" if row.stray else "")

    def _room(self, left: int, count: int) -> int:
        return (self._width - left - 4 - len(_GAP) * (count - 1)) // count

    def _across(self, name: str, texts: Sequence[str], left: int) -> Iterator[str]:
        room, label = self._room(left, len(texts)), excerpt(name, _WIDEST_LABEL)
        for parts in zip_longest(*(self._lines(text, room) for text in texts), fillvalue=""):
            cells = _GAP.join(_padded(part, room) for part in parts)
            yield f"  {_padded(label, left)}  {cells}".rstrip()
            label = ""

    def _lines(self, text: str, width: int) -> list[str]:
        paragraphs = self._redact(text).expandtabs(4).splitlines() or [""]
        lines: list[str] = []
        for paragraph in map(printable, paragraphs):
            depth = min(len(paragraph) - len(paragraph.lstrip(" ")), width // 3)
            parts = _wrapped(paragraph[depth:], max(width - depth, 8))
            lines += (" " * depth + part for part in parts)
        if self._whole or len(lines) <= _MOST_LINES + 1:
            return lines
        return [*lines[:_MOST_LINES], f"[{len(lines) - _MOST_LINES:,} more lines]"]


def _said(messages: Sequence[Said]) -> str:
    return "\n".join(_message(Message(each["role"], each["content"])) for each in messages)


def _after_parting(talks: Sequence[Talk], shared: int) -> list[tuple[str, list[str]]]:
    """Lay out what each arm's talk holds after the `shared` messages, and how it stopped."""
    rests = [_said(talk.messages[shared:]) for talk in talks]
    ends = ["yes, by the user" if talk.ended else "no" for talk in talks]
    return [*([("they part", rests)] if any(rests) else []), ("talk ended", ends)]


def _padded(text: str, width: int) -> str:
    return text + " " * (width - display_width(text))


def _wrapped(text: str, width: int) -> Iterator[str]:
    """Break a line at spaces where it can. Unlike `textwrap`, this counts wide characters twice."""
    start = 0
    while display_width(line := text[start : start + width + 1]) > width:
        while display_width(line) > width:
            line = line[:-1]
        space = text.rfind(" ", start + width // 3, start + len(line) + 1)
        yield text[start:space] if space > 0 else line
        start = space + 1 if space > 0 else start + len(line)
    yield text[start:]


def _cell(row: Row, column: str) -> str:
    if error := next((each for each in row.errors if each.column == column), None):
        return f"error: {error.message}"
    cell, reason = row.cells.get(column), row.reasons.get(column)
    text = "unknown" if cell is None else as_text(cell)
    return f"{text}: {reason}" if reason else text


def as_text(value: Any, *, only_the_end: bool = False) -> str:
    """Write text as it is, a conversation turn by turn, and a record field by field.

    With `only_the_end`, a conversation is cut to fit an excerpt, so that its answer shows.
    """
    if isinstance(value, str):
        # Quotes show what an exact match would trip over.
        return value if value and value == value.strip() else json.dumps(value, ensure_ascii=False)
    if _is_conversation(value):
        turns = [turn | {"role": turn.get("role") or turn["type"], "type": None} for turn in value]
        messages = list(read_messages(turns))
        return "\n".join(_end_of(messages) if only_the_end else map(_message, messages))
    if _has_records(value):
        return "\n".join("- " + as_text(item).replace("\n", "\n  ") for item in value)
    if _is_record(value):
        texts = {name: as_text(item, only_the_end=only_the_end) for name, item in value.items()}
        return "\n".join(
            f"{name}:\n{indent(text, '  ')}"
            if "\n" in text or _is_record(value[name]) or _has_records(value[name])
            else f"{name}: {text}"
            for name, text in texts.items()
        )
    return to_json(value)


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and bool(value)


def _has_records(value: Any) -> bool:
    return isinstance(value, list) and any(map(_is_record, value)) and not _is_conversation(value)


def _is_conversation(value: Any) -> bool:
    def is_turn(item: Any) -> bool:
        return (
            isinstance(item, dict)
            and bool(item.get("role") or item.get("type") in ("human", "ai", "system", "tool"))
            and not item.keys().isdisjoint(("content", "parts", "tool_calls"))
        )

    return isinstance(value, list) and bool(value) and all(map(is_turn, value))


def _end_of(messages: Sequence[Message]) -> Iterator[str]:
    """Write the last few messages since the user spoke. All but the very last get one line."""
    asked = (n for n, each in enumerate(messages[:-1], 1) if each.role in _ASKERS)
    start = max([*asked, len(messages) - _MOST_MESSAGES, 0])
    if start:
        yield f"[{counted(start, 'earlier message')}]"
    yield from (excerpt(" ".join(_message(each).split()), 80) for each in messages[start:-1])
    yield from map(_message, messages[-1:])


def _message(message: Message) -> str:
    # LangChain lists a call both among a message's parts and beside them.
    calls = {(call.id or n, _call(call)): None for n, call in enumerate(message.tool_calls)}
    lines = filter(None, [message.content, *(text for _, text in calls)])
    return f"{message.role}: " + "\n".join(lines).replace("\n", "\n  ")


def _call(call: ToolCall) -> str:
    return f"calls {call.name}({json.dumps(call.arguments, ensure_ascii=False, default=str)})"


def output_shape(table: Table) -> str | None:
    """Say how a column would read the outputs, such as "`output.team` (text)"."""
    kinds: dict[str, dict[str, None]] = {}
    for row in (row for arm in table.arms.values() for row in arm.rows):
        if not (row.error or row.is_pending):
            for name, value in flatten({"output": row.output}).items():
                kinds.setdefault(name, {})[_kind(value)] = None
    fields = [f"`{excerpt(name, 60)}` is {' or '.join(own)}" for name, own in kinds.items()]
    more = f", and {len(fields) - _MOST_FIELDS:,} more" if fields[_MOST_FIELDS:] else ""
    return ", ".join(fields[:_MOST_FIELDS]) + more or None


def _kind(value: Any) -> str:
    match value:
        case str() if value.lstrip()[:1] in ("{", "["):
            return "text that looks like JSON (`json()` reads it)"
        case str():
            return "text"
        case list():
            return "a conversation" if _is_conversation(value) else "a list"
        case bool():
            return "true or false"
    return "null" if value is None else "a record" if isinstance(value, dict) else "a number"
