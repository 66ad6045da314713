"""The steps and logs that a page carries, as lines that its script parses only when it needs them.

Most lines are pieces of messages. Each piece is written once, so a system prompt that every row
sends takes the room of one. A row's line refers to its pieces by their line numbers, and the last
line gives the line of each listed row.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from operator import attrgetter
from typing import Any

from scaffolder.git.slots import with_short_paths
from scaffolder.models.steps import Message, Step, read_steps
from scaffolder.report.page.markup import Html, script_json, shortened, shortened_data, tag
from scaffolder.store.row import Row
from scaffolder.store.table import Table
from scaffolder.store.traces import cut_into_pieces

MOST_BYTES = 20_000_000
LONGEST_MESSAGE = 200_000
LONGEST_LOG = 20_000

_FORMAT = 2
_MESSAGES_REMEMBERED = 512
"""Each step of an agent sends all its earlier messages, so a shorter memory would never hit."""


def list_traces(table: Table, cases: Sequence[int], earlier_page: str = "") -> Html:
    """Build the element that holds these cases' traces. Never pass a sealed table.

    A stored trace never changes, so an unchanged rerun takes the element from the page before it.
    """
    by_case = [sorted(table.rows_of(index), key=attrgetter("repeat")) for index in cases]
    ids = [row.stored_trace and row.stored_trace.id for rows in by_case for row in rows]
    if not any(ids):
        return Html()
    key = sha256(repr((_FORMAT, ids)).encode()).hexdigest()
    opening = f'<script type="text/plain" id="traces" data-key="{key}">'
    if found := re.search(f"{opening}[^<]*</script>", earlier_page):
        return Html(found[0])
    writer, places = _TraceWriter(), list[int | None]()
    for rows in by_case:
        if len(writer.lines) >= MOST_BYTES:
            break
        places += map(writer.add, rows)
    body = Html((writer.lines + script_json(places)).decode())
    return tag("script", body, type="text/plain", id="traces", data_key=key)


class _TraceWriter:
    def __init__(self) -> None:
        self.lines = bytearray()
        self._numbers: dict[bytes, int] = {}
        self._text = lru_cache(_MESSAGES_REMEMBERED)(self._cut)

    def add(self, row: Row) -> int | None:
        """Write a row's trace, and return its line. None if it has no trace on this machine."""
        if (trace := row.trace) is None:
            return None
        steps = list(map(self._step, read_steps(trace.exchanges)))
        log, talk = with_short_paths(shortened(trace.log, LONGEST_LOG)), trace.talk
        turns = [Message(each["role"], each["content"]) for each in talk.messages] if talk else []
        said = talk and [list(map(self._message, turns)), talk.ended]
        return self._line(script_json([steps, log, said]))

    def _step(self, step: Step) -> tuple[Any, ...]:
        """Return `(model, seconds, replayed, error, reply, messages)`. An unread reply is None."""
        said = Message("assistant", step.text, step.tool_calls)
        reply = self._message(said) if step.is_read else None
        names = {call.id: call.name for each in step.messages for call in each.tool_calls}
        messages = [self._message(each, names.get(each.call_id or "")) for each in step.messages]
        seconds = step.seconds and round(step.seconds, 3)
        return step.model, seconds, step.replayed, step.error, reply, messages

    def _message(self, message: Message, tool: str | None = None) -> list[int]:
        """Return the lines of a message's pieces. It loses its ids, which differ on every call."""
        text = self._text(shortened(message.content, LONGEST_MESSAGE))
        calls = [
            {"name": call.name, "arguments": shortened_data(call.arguments, LONGEST_MESSAGE)}
            for call in message.tool_calls
        ]
        rest = {"role": message.role, "tool": message.name or tool, "tool_calls": calls}
        return [self._line(script_json(rest)), *text]

    def _cut(self, text: str) -> list[int]:
        return list(map(self._line, cut_into_pieces(script_json(text))))

    def _line(self, text: bytes) -> int:
        digest = sha256(text).digest()
        if digest not in self._numbers:
            self._numbers[digest] = len(self._numbers)
            self.lines += text + b"\n"
        return self._numbers[digest]
