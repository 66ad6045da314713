"""Comparing the texts of two calls, and saying where they first differ."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from scaffolder.phrases import excerpt
from scaffolder.store.traces import Trace

_CHANGES_BY_ITSELF = re.compile(
    r"""(?=[0-9a-f])  # Ruling most places out at once makes this several times as fast.
    (?: [0-9a-f]{8}-?(?:[0-9a-f]{4}-?){3}[0-9a-f]{12}  # A UUID.
    | 20\d\d-\d\d-\d\d
    | \d?\d:\d\d(?::\d\d(?:[.,]\d+)?)?
    | (?<!\d)1\d{9}(?:\d{3}){0,3}(?:\.\d+)?(?!\d)  # Seconds since 1970, or smaller units.
    | (?<=/)[0-9a-f]{12}-\d+(?=/)  # The folder of a snapshot.
    )""",
    re.VERBOSE,
)
_BEFORE, _AFTER = 30, 70


def without_clock(text: str) -> str:
    """Blank out dates, times, random ids and the snapshot's path, which differ by themselves."""
    return _CHANGES_BY_ITSELF.sub("#", text)


def answered_requests(trace: Trace | None) -> list[bytes]:
    """List a trace's requests, less the failed attempts that were sent again."""
    exchanges = trace.exchanges if trace else ()
    answered = {each.key for each in exchanges if each.response}
    return [each.request for each in exchanges if each.response or each.key not in answered]


def comparable(requests: Iterable[bytes]) -> list[str]:
    """Return requests as texts that are equal if only the clock or their order differs."""
    return sorted(without_clock(body.decode(errors="replace")) for body in requests)


def first_difference(then: Sequence[str], now: Sequence[str]) -> str:
    """Quote two lists of texts where they part, as in "`a b` became `a c`"."""
    old, new = (
        [text for text in one if text not in other] for one, other in [(then, now), (now, then)]
    )
    if not (old and new):
        return f"it made {len(now):,} requests in place of {len(then):,}"
    pairs = enumerate(zip_longest(old[0], new[0]))
    start = next(place for place, (one, other) in pairs if one != other)
    span = slice(max(start - _BEFORE, 0), start + _AFTER)
    return f"`{excerpt(old[0][span])}` became `{excerpt(new[0][span])}`"
