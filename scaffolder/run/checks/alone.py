"""Did calls disturb each other? Some rows are called again, alone and sealed, and scored again."""

import json
import re
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Literal

from scaffolder.models.exchange import TOOL, Exchange
from scaffolder.run.checks.variation import texts_in
from scaffolder.run.exchanges.sealed import Rehearsal, SealedArm
from scaffolder.store.row import Row

Scores = Callable[[Row], set[Hashable]]
"""Gives what a row with an output would be scored by, as facts that can be compared one by one."""

_FEWEST_ROWS, _USUAL_ROWS, _USUAL_SECONDS = 8, 48, 1.0
_SHARE_OF_TIME = 0.05
"""Of the time that the calls took, what the check may use on further rows."""
_MOST_TRIES, _TIME_TO_TRY = 24, 2.0
_CLOCK_TICK = 1.05
"""Seconds after which a clock in an output has moved."""
_CASES_SOUGHT, _SHORTEST_SOUGHT, _LONGEST_SOUGHT = 2000, 8, 200
_ROWS_READ = 24
_FEWEST_ECHOES = 3
"""A shorter input may turn up by chance, but not row after row."""
_FAILED, _ASKS_MORE = "failed", "asks more"


@dataclass(frozen=True)
class Disturbance:
    """A row that came out otherwise alone."""

    row: Row
    kind: Literal["score", "another case"]
    what: str


class ForeignInputs:
    """Finds other cases' inputs in a row's requests to models."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows[:_CASES_SOUGHT]

    @cached_property
    def _texts(self) -> set[bytes]:
        return {text for row in self._rows for text in _as_sent(row)}

    def in_requests(self, row: Row, exchanges: Sequence[Exchange]) -> set[bytes]:
        own = json.dumps(row.case.inputs, ensure_ascii=False, default=str).encode()
        own += json.dumps(row.case.inputs, default=str).encode()
        sent = b"\n".join(each.request for each in exchanges if each.task != TOOL)
        return {text for text in self._texts if text in sent and text not in own}

    def in_trace(self, row: Row) -> set[bytes]:
        trace = row.trace if self._texts else None
        return self.in_requests(row, trace.exchanges) if trace else set()


class AloneCheck:
    """The check of one arm. `rows` are those that can be called again, the most telling first."""

    def __init__(
        self, alone: SealedArm, rows: Sequence[Row], foreign: ForeignInputs, scores: Scores
    ) -> None:
        self.checked = 0
        """How many rows came out the same."""
        self.variation: tuple[Row, Exchange, Exchange] | None = None
        """A row, a request of its to a model, and the same step as it was sent alone."""
        self.is_exact = True
        """Whether each gave the very same output. Equal scores may be luck."""
        self._alone, self._rows, self._foreign, self._scores = alone, rows, foreign, scores
        self._previous: Row | None = None
        self._echoes = 0

    def run(self, seconds: float) -> Disturbance | None:
        """Check as many rows as suits calls that took `seconds`, and return the first finding."""
        began = time.monotonic()
        for number, row in enumerate(self._rows):
            spent = time.monotonic() - began
            is_usual = number < _USUAL_ROWS and spent < _USUAL_SECONDS
            if number >= _FEWEST_ROWS and not is_usual and spent > seconds * _SHARE_OF_TIME:
                break
            if found := self._check(row):
                if found.kind == "score" and self._fails_its_control():
                    self.checked = 0
                    return None
                return found
        return None

    def _fails_its_control(self) -> bool:
        """Tell whether a row that ran alone comes out otherwise too, so that replay is to blame."""
        row = next((each for each in self._rows if each.usage.crowd == 1), None)
        if row is None:
            return False
        rehearsal = self._alone.call(row)
        return bool(
            rehearsal.differing
            and not _has_the_output(row, rehearsal)
            and self._compare_scores(row, rehearsal)
        )

    def _check(self, row: Row) -> Disturbance | None:
        first, previous, self._previous = self._alone.call(row), self._previous, row
        is_same = not (first.differing or first.unused or first.unrecorded)
        if not (is_same or first.is_blind or first.answer.ended_as("stopped")):
            self._echoes += bool(previous and _echoes(previous, row, first))
            foreign = self._foreign.in_trace(row) - self._foreign.in_requests(row, first.sent)
            if foreign or self._echoes >= _FEWEST_ECHOES or _is_swapped(row, first, self._rows):
                return Disturbance(row, "another case", "its requests held another case's input")
            if steps := [pair for pair in first.differing if pair[0].task != TOOL]:
                self.variation = self.variation or (row, *steps[0])
        if row.usage.crowd > 1 and not _has_the_output(row, first):
            self.is_exact = False
            return self._compare_scores(row, first)
        self.checked += not first.is_blind
        return None

    def _compare_scores(self, row: Row, first: Rehearsal) -> Disturbance | None:
        """Look for something that is the same each time alone, and was otherwise in the run.

        What varies from one try to the next, such as a random reference, proves nothing.
        """
        stored, steady = {_FAILED} if row.error else self._scores(row), None
        for rehearsal in self._tries(row, first):
            if rehearsal.is_blind or rehearsal.is_out_of_step:
                return None
            facts = self._facts(row, rehearsal)
            steady = facts if steady is None else steady & facts
            if steady <= stored:
                self.checked += 1
                return None
        assert steady is not None
        return Disturbance(row, "score", _describe(row, steady))

    def _tries(self, row: Row, first: Rehearsal) -> Iterator[Rehearsal]:
        began = time.monotonic()
        yield first
        yield self._alone.call(row)
        yield self._alone.call(row, keeps_time=True)  # The app may race two requests, or time one.
        for _ in range(_MOST_TRIES):
            if time.monotonic() - began < _TIME_TO_TRY:
                yield self._alone.call(row)
        time.sleep(max(began + _CLOCK_TICK - time.monotonic(), 0))
        yield self._alone.call(row)

    def _facts(self, row: Row, rehearsal: Rehearsal) -> set[Hashable]:
        if rehearsal.unrecorded:
            return {_ASKS_MORE}
        if (output := rehearsal.answer.output) is None:
            return {_FAILED}
        return self._scores(row._replace(output_json=output, errors=(), redacted=False))


def carries_inputs_forward(rows: Sequence[Row]) -> Row | None:
    """Find a row that sent an earlier row's input, if several did and none sent a later one's.

    Examples that an app looks up come from later cases too. This needs no call, only the traces.
    """
    first = sorted((x for x in rows if x.usage.sent and x.id), key=lambda x: x.id or 0)[:_ROWS_READ]
    foreign, earlier, carried, found = ForeignInputs(first), set[bytes](), set[bytes](), None
    constant = foreign.in_trace(first[0]) if first else set()
    for row in first:
        if (held := foreign.in_trace(row) - constant) - earlier:
            return None
        earlier |= _as_sent(row)
        carried, found = carried | held, found or (row if held else None)
    return found if len(carried) >= _FEWEST_ECHOES else None


def most_telling_first(own: Sequence[Row], every_arm: Sequence[Sequence[Row]]) -> list[Row]:
    """Sort those of an arm's rows that can be called again: errors, then unusual ones."""
    answer_of = attrgetter("case.key", "repeat", "output_json")
    outputs = Counter(map(answer_of, chain.from_iterable(every_arm)))
    times_given = Counter(row.case.inputs_hash for row in own)
    rows = [
        row
        for row in own
        if row.id and row.usage.contact in (None, "live")
        # An app that remembers its answers rightly asks no model for inputs that it has seen.
        if row.usage.sent or row.error or times_given[row.case.inputs_hash] == 1
    ]
    groups: dict[tuple[bool, ...], list[Row]] = {}
    for row in sorted(rows, key=lambda row: row.case.key[::-1]):  # Not the order of sending.
        is_like_others = outputs[answer_of(row)] > 1
        kind = row.usage.crowd == 1, not row.error, bool(row.usage.sent), is_like_others
        groups.setdefault(kind, []).append(row)
    # The kinds take turns, so that many rows of one, such as a filter's, cannot fill the sample.
    turns = [(kind[0], n, kind, x) for kind, rows in groups.items() for n, x in enumerate(rows)]
    return [turn[-1] for turn in sorted(turns)]


def _echoes(previous: Row, row: Row, rehearsal: Rehearsal) -> bool:
    """Tell whether a sealed call sent the input of the one before it, as it had not in the run."""
    if not (text := _longest_text(previous)) or not (trace := row.trace):
        return False
    return _holds(rehearsal.sent, text) and not _holds(trace.exchanges, text)


def _is_swapped(row: Row, rehearsal: Rehearsal, rows: Sequence[Row]) -> bool:
    """Tell whether a request held another row's input in the run, and its own when sent alone."""
    own, trace = _longest_text(row), row.trace
    if rehearsal.is_out_of_step or not (own and trace):
        return False
    for recorded, sent in rehearsal.differing:
        then = [each for each in trace.exchanges if each.key == recorded.key]
        if _holds([sent], own) and not _holds(then, own):
            others = filter(None, map(_longest_text, rows[:_CASES_SOUGHT]))
            if any(_holds(then, text) and not _holds([sent], text) for text in others):
                return True
    return False


def _holds(exchanges: Sequence[Exchange], text: str) -> bool:
    """Tell whether a request to a model has this text, and not just inside a longer word."""
    word = re.compile(rf"(?<!\w){re.escape(text)}(?!\w)")
    bodies = (x.request.decode(errors="replace") for x in exchanges if x.task != TOOL)
    return any(word.search(each) for body in bodies for each in texts_in(body))


def _has_the_output(row: Row, rehearsal: Rehearsal) -> bool:
    if rehearsal.answer.ended_as("stopped"):
        return False
    output = rehearsal.answer.output
    return bool(row.error) if output is None else not row.error and output == row.output_json


def _describe(row: Row, steady: set[Hashable]) -> str:
    if _ASKS_MORE in steady:
        return "it sent a request that it had not sent in the run"
    if _FAILED in steady:
        return "it failed"
    return "it did not fail" if row.error else "it gave an answer that scores otherwise"


def _longest_text(row: Row) -> str:
    texts = (value for value in row.case.inputs.values() if isinstance(value, str))
    return max(texts, key=len, default="").strip()


def _last_turns(row: Row) -> Iterator[str]:
    """Yield the user's last message in each input that is a chat. A short memory keeps that one."""
    for value in row.case.inputs.values():
        for message in reversed(value) if isinstance(value, list | tuple) else ():
            match message:
                case {"role": "user", "content": str(text)}:
                    yield text
                    break


def _as_sent(row: Row) -> set[bytes]:
    """Return the starts of a case's telling texts, in the two ways that JSON may spell them."""
    return {
        json.dumps(text[:_LONGEST_SOUGHT], ensure_ascii=escaped)[1:-1].encode(errors="replace")
        for text in (_longest_text(row), *_last_turns(row))
        for escaped in (True, False)
        if len(text) >= _SHORTEST_SOUGHT
    }
