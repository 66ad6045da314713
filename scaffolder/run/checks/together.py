"""May an arm's calls overlap? Its first rows are called again, together and sealed.

A call that is disturbed while it is live may refund another case's order, and no later check undoes
that. So an arm is tried first. A false alarm costs only time.
"""

import re
from collections import Counter
from collections.abc import Sequence

from scaffolder.models.exchange import Exchange, Headers
from scaffolder.run.checks.inputs import CaseInputs
from scaffolder.run.exchanges.sealed import Rehearsal, SealedArm
from scaffolder.store.row import Row

_WORD = re.compile(rb"\w+")

_Words = Counter[tuple[str, bytes]]
"""All that a call sent and answered: each word, with where it went."""


def first_disturbed(sealed: SealedArm, rows: Sequence[Row]) -> Row | None:
    """Find a row that does otherwise beside the others than it did alone, if any does."""
    rows, inputs = rows[::-1], CaseInputs(rows)  # In this order, a memory of earlier calls shows.
    rehearsals = sealed.call_together(rows)
    # Node stops calls whose requests share a queue, and from then on gives each a process.
    if any(x.is_blind or (x.answer.ended_as("stopped") and not x.unrecorded) for x in rehearsals):
        return None
    if _only_shared_a_queue(rows, rehearsals):
        return None
    for row, together in zip(rows, rehearsals, strict=True):
        if inputs.foreign(row, together.sent) - inputs.foreign(row):
            return row
        if _loses_words(sealed, row, together):
            return row
    return None


def can_be_checked(sealed: SealedArm, rows: Sequence[Row]) -> bool:
    """Tell whether rows work from their recordings. One that looks for its new id there fails."""
    return all(each.is_blind or each.answer.output is not None for each in map(sealed.call, rows))


def _only_shared_a_queue(rows: Sequence[Row], rehearsals: Sequence[Rehearsal]) -> bool:
    """Tell whether one call sent another's requests for it, and all else was as recorded."""
    recorded = Counter(each.identity for row in rows for each in row.exchanges)
    sent = Counter(each.identity for rehearsal in rehearsals for each in rehearsal.sent)
    same_outputs = [x.answer.output for x in rehearsals] == [row.output_text for row in rows]
    return not all(each.sent for each in rehearsals) and sent == recorded and same_outputs


def _loses_words(sealed: SealedArm, row: Row, together: Rehearsal) -> bool:
    """Tell whether a call, beside others, left out a word that it sends or answers when alone.

    Only words that come in every try alone count, so ids and clocks raise no alarm.
    """
    first = sealed.call(row)
    recorded = _words(row.exchanges, first.headers, row.output_text)
    steady, found, tries = recorded & _words_of(first), _words_of(together), sealed.tries(row)
    while steady - found:
        if (alone := next(tries, None)) is None:
            return True
        steady &= _words_of(alone)
    return False


def _words_of(rehearsal: Rehearsal) -> _Words:
    return _words(rehearsal.sent, rehearsal.headers, rehearsal.answer.output)


def _words(exchanges: Sequence[Exchange], headers: Headers, output: str | None) -> _Words:
    texts = [(each.method, b"%b %b" % (each.url.encode(), each.request)) for each in exchanges]
    texts += [(f"header {name}", value.encode(errors="replace")) for name, value in headers]
    texts.append(("output", b"failed" if output is None else f"answered {output}".encode()))
    return Counter((place, word) for place, text in texts for word in _WORD.findall(text))
