"""Finds one case's input in another's requests, which shows that their calls shared something."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from scaffolder.models.exchange import TOOL, Exchange
from scaffolder.run.checks.variation import texts_in, texts_of
from scaffolder.run.session import Session
from scaffolder.store.row import Row

FEWEST_ECHOES = 3
"""An input may turn up in another row by chance, but not row after row."""

_CASES_SOUGHT, _ROWS_READ = 2000, 24
_SHORTEST_TELLING, _LONGEST_SOUGHT = 8, 200


class CaseInputs:
    """The inputs of an arm's rows, and which of them some requests hold."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows[:_CASES_SOUGHT]

    @cached_property
    def _texts(self) -> set[str]:
        return {text for row in self._rows for text in inputs_of(row)}

    def held_by(self, exchanges: Sequence[Exchange]) -> Counter[str]:
        """Count, for each input, the requests to models that hold it."""
        requests = (
            each.request.decode(errors="replace") for each in exchanges if each.task != TOOL
        )
        bodies = ("\0".join(texts_in(request)) for request in requests)
        return Counter(text for body in bodies for text in self._texts if _holds(body, text))

    def foreign(self, row: Row, exchanges: Sequence[Exchange] | None = None) -> set[str]:
        """List other cases' telling inputs in a row's trace, or else in these requests."""
        if not any(map(is_telling, self._texts)):
            return set()
        held = self.held_by(row.exchanges if exchanges is None else exchanges)
        return {x for x in held if is_telling(x) and not is_own(row, x)}


def inputs_of(row: Row) -> set[str]:
    """Return the starts of the texts that set a case apart: its longest, and some of a chat."""
    texts = (value for value in row.case.inputs.values() if isinstance(value, str))
    longest = max(texts, key=len, default="").strip()
    return {text[:_LONGEST_SOUGHT] for text in (longest, *_main_turns(row)) if text}


def is_telling(text: str) -> bool:
    """Tell whether an input is too long to turn up in a request by chance."""
    return len(text) >= _SHORTEST_TELLING


def is_own(row: Row, text: str) -> bool:
    return any(_holds(own, text) for own in texts_of(dict(row.case.inputs)))


def carries_inputs_forward(rows: Sequence[Row]) -> Row | None:
    """Find a row that sent an earlier row's input, if several did and none sent a later one's.

    Examples that an app looks up come from later cases too. This needs no call, only the traces.
    """
    first = _in_order_of_calls(rows)[:_ROWS_READ]
    inputs, earlier, carried, found = CaseInputs(first), set[str](), set[str](), None
    constant = inputs.foreign(first[0]) if first else set()
    for row in first:
        if (held := inputs.foreign(row) - constant) - earlier:
            return None
        earlier |= inputs_of(row)
        carried, found = carried | held, found or (row if held else None)
    return found if len(carried) >= FEWEST_ECHOES else None


def gathers_inputs(rows: Sequence[Row]) -> bool:
    """Tell whether the newest row's requests hold more cases' inputs than the oldest's."""
    called, inputs = _in_order_of_calls(rows), CaseInputs(rows)
    return bool(called) and len(inputs.foreign(called[-1])) > len(inputs.foreign(called[0]))


def as_spoken(session: Session, rows: Sequence[Row]) -> Sequence[Row]:
    """Put what a conversation's user said in the place of the goal, which no request holds."""
    if not (conversation := session.experiment.app.conversation):
        return rows

    def spoken(row: Row) -> Row:
        trace = row.stored_trace and session.traces.read(row.stored_trace.id, bodies=False)
        if not (trace and trace.talk):
            return row
        said = {conversation.field: "", conversation.input: trace.talk.messages}
        return row._replace(case=replace(row.case, inputs=row.case.inputs | said))

    return list(map(spoken, rows))


def _in_order_of_calls(rows: Sequence[Row]) -> list[Row]:
    return sorted((row for row in rows if row.usage.sent and row.id), key=lambda row: row.id or 0)


def _holds(body: str, text: str) -> bool:
    """Tell whether a body has an input. A short one must not be just part of a longer word."""
    if text not in body:
        return False
    return is_telling(text) or bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", body))


def _main_turns(row: Row) -> Iterator[str]:
    """Yield the user's first, last and longest message in each chat. A memory may keep one."""
    for value in row.case.inputs.values():
        if said := list(_said_by_user(value)):
            yield from (said[0], said[-1], max(said, key=len))


def _said_by_user(chat: object) -> Iterator[str]:
    for message in chat if isinstance(chat, list | tuple) else ():
        match message:
            case {"role": "user", "content": str(text)}:
                yield text
