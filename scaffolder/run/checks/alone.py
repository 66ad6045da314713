"""Did calls disturb each other? Some rows are called again, alone and sealed, and scored again."""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from operator import attrgetter

from scaffolder.models.exchange import TOOL, Exchange
from scaffolder.run.checks.inputs import FEWEST_ECHOES, CaseInputs, inputs_of, is_own, is_telling
from scaffolder.run.exchanges.sealed import Rehearsal, SealedArm
from scaffolder.store.row import Row

Scores = Callable[[Row], set[Hashable]]
"""Gives what a row with an output would be scored by, as facts that can be compared one by one."""

_FEWEST_ROWS, _USUAL_ROWS, _USUAL_SECONDS = 8, 48, 1.0
_SHARE_OF_TIME = 0.05
"""Of the time that the calls took, what the check may use on further rows."""
_MOST_CROWDS, _SMALLEST_CROWD = 3, 16
_TRIES_IN_A_CROWD, _FEWEST_RETURNS, _TRIES_ALONE = 8, 3, 48
"""With these, a row whose prompt is chosen at random has under one chance in a thousand of being
taken for a fallback. At most `_MOST_CROWDS` rows of an arm are tried."""
_FAILED, _ASKS_MORE = "failed", "asks more"


@dataclass(frozen=True)
class Disturbance:
    """A row that came out otherwise alone."""

    row: Row
    what: str
    is_by_score: bool = False
    """Whether only its score shows it. Replay may then be to blame."""


class AloneCheck:
    """The check of one arm. `rows` are those that can be called again, the most telling first."""

    def __init__(
        self, alone: SealedArm, rows: Sequence[Row], inputs: CaseInputs, scores: Scores
    ) -> None:
        self.checked = 0
        """How many rows came out the same."""
        self.variation: tuple[Row, Exchange, Exchange] | None = None
        """A row, a request of its to a model, and the same step as it was sent alone."""
        self.is_exact = True
        """Whether each gave the very same output. Equal scores may be luck."""
        self._alone, self._rows, self._inputs, self._scores = alone, rows, inputs, scores
        self._previous: Row | None = None
        self._echoes = self._crowds_tried = 0

    def run(self, seconds: float) -> Disturbance | None:
        """Check as many rows as suits calls that took `seconds`, and return the first finding."""
        began = time.monotonic()
        for number, row in enumerate(self._rows):
            spent = time.monotonic() - began
            is_usual = number < _USUAL_ROWS and spent < _USUAL_SECONDS
            if number >= _FEWEST_ROWS and not is_usual and spent > seconds * _SHARE_OF_TIME:
                break
            if found := self._check(row):
                if found.is_by_score and self._fails_its_control():
                    self.checked = 0
                    return None
                return found
        return None

    def _fails_its_control(self) -> bool:
        """Tell whether a row that ran alone comes out otherwise too, so that replay is to blame."""
        controls = (row for row in self._rows if row.usage.crowd == 1 and row.usage.sent)
        for row in islice(controls, _FEWEST_ROWS):
            rehearsal = self._alone.call(row)
            is_new = rehearsal.differing or rehearsal.unrecorded
            is_suspect = is_new and not _has_the_output(row, rehearsal)
            if is_suspect and self._compare_scores(row, rehearsal):
                return True
        return False

    def _check(self, row: Row) -> Disturbance | None:
        first, previous, self._previous = self._alone.call(row), self._previous, row
        if not (first.is_as_recorded or first.is_blind or first.answer.ended_as("stopped")):
            if self._shows_another_case(row, first, previous):
                return Disturbance(row, "its requests held another case's input")
            if steps := [pair for pair in first.differing if pair[0].task != TOOL]:
                if self._asks_so_only_in_a_crowd(row, *steps[0]):
                    return Disturbance(row, "it asked its model something else")
                self.variation = self.variation or (row, *steps[0])
        if row.usage.crowd > 1 and not _has_the_output(row, first):
            self.is_exact = False
            return self._compare_scores(row, first)
        self.checked += not first.is_blind
        return None

    def _asks_so_only_in_a_crowd(self, row: Row, recorded: Exchange, instead: Exchange) -> bool:
        """Tell whether a request that a row does not send alone comes back beside other calls.

        That is a fallback, as when a pool is empty. A request with a clock in it never comes back.
        """

        def sends(request: Exchange, rehearsal: Rehearsal) -> bool:
            return any(each.identity == request.identity for each in rehearsal.sent)

        if row.usage.crowd == 1 or self._crowds_tried == _MOST_CROWDS:
            return False
        self._crowds_tried += 1
        if not sends(instead, self._alone.call(row)):  # It varies by itself.
            return False
        others = [each for each in self._rows if each is not row]
        others, returns = others[: max(row.usage.crowd, _SMALLEST_CROWD) - 1], 0
        for tried in range(1, _TRIES_IN_A_CROWD + 1):
            # The last call starts last, but is the first to get each answer.
            place = len(others) - tried % 2
            crowd = self._alone.call_together([*others[:place], row, *others[place:]])
            returns += sends(recorded, crowd[place])
            if returns == _FEWEST_RETURNS:
                return not any(sends(recorded, self._alone.call(row)) for _ in range(_TRIES_ALONE))
            if not returns and tried == _FEWEST_RETURNS:
                break
        return False

    def _shows_another_case(self, row: Row, alone: Rehearsal, previous: Row | None) -> bool:
        """Tell whether the inputs in a row's requests depend on which other calls were made."""
        then = self._inputs.held_by(row.exchanges)
        now = self._inputs.held_by(alone.sent)
        foreign = [text for text in then - now if not is_own(row, text)]
        if any(is_telling(text) and text not in now for text in foreign):
            return True
        # A short input may be there by chance, unless it took the place of the row's own.
        if foreign and not alone.is_out_of_step and not inputs_of(row).isdisjoint(now - then):
            return True
        self._echoes += bool(previous and inputs_of(previous) & (now.keys() - then.keys()))
        return self._echoes >= FEWEST_ECHOES

    def _compare_scores(self, row: Row, first: Rehearsal) -> Disturbance | None:
        """Look for something that is the same each time alone, and was otherwise in the run.

        What varies from one try to the next, such as a random reference, proves nothing.
        """
        stored, steady = {_FAILED} if row.error else self._scores(row), None
        for rehearsal in chain([first], self._alone.tries(row)):
            if rehearsal.is_blind or rehearsal.is_out_of_step:
                return None
            facts = self._facts(row, rehearsal)
            # An app may rightly refuse a tool's answer that was given to another id.
            if facts == {_FAILED} != stored and any(x.task == TOOL for x, _ in rehearsal.differing):
                return None
            steady = facts if steady is None else steady & facts
            if steady <= stored:
                self.checked += 1
                return None
        assert steady is not None
        return Disturbance(row, _describe(row, steady), is_by_score=True)

    def _facts(self, row: Row, rehearsal: Rehearsal) -> set[Hashable]:
        if rehearsal.unrecorded:
            return {_ASKS_MORE}
        if (output := rehearsal.answer.output) is None:
            return {_FAILED}
        return self._scores(row._replace(output_json=output, errors=(), redacted=False))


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


def _has_the_output(row: Row, rehearsal: Rehearsal) -> bool:
    if rehearsal.answer.ended_as("stopped"):
        return False
    output = rehearsal.answer.output
    return bool(row.error) if output is None else not row.error and output == row.output_text


def _describe(row: Row, steady: set[Hashable]) -> str:
    if _ASKS_MORE in steady:
        return "it sent a request that it had not sent in the run"
    if _FAILED in steady:
        return "it failed"
    return "it did not fail" if row.error else "it gave an answer that scores otherwise"
