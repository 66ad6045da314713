"""How many calls may be in flight, and when to try one again."""

import math
import random
import threading
from collections import defaultdict, deque
from contextlib import suppress
from statistics import median

from scaffolder.models.exchange import Headers
from scaffolder.models.outcome import Outcome

FIRST_CONCURRENCY = 16
MOST_CONCURRENCY = 128
ATTEMPTS = 4
RATE_LIMITED_ATTEMPTS = 8
TIMED_OUT_ATTEMPTS = 2
"""Each may be billed."""
LONGEST_WAIT = 120.0

_EASY_STRAIN, _HIGH_STRAIN, _MOST_STRAIN = 1 / 3, 0.6, 0.9
"""Shares of a timeout: to aim for, to back off from, and never to plan for."""
_SLOWER, _JITTER = 2, 0.1
"""Answers have slowed if they take this many times as long as with few in flight, plus seconds."""
_FEWEST_SAMPLES, _SAMPLES_KEPT, _STRAINS_KEPT = 4, 16, 8
_LOW_ALLOWANCE = 0.1


class Throttle:
    """The limit on calls in flight. It grows while the server keeps up, and shrinks if it does not.

    A local server does not refuse: it queues. So the limit never grows past what would be answered
    in good time even if the server took one request after another. A stated limit is lowered only
    by refusals and timeouts. Any thread may use it.
    """

    def __init__(self, concurrency: int | None) -> None:
        self.cuts = 0
        self._is_stated = concurrency is not None
        self._ceiling = concurrency or MOST_CONCURRENCY
        self._limit = float(concurrency or 2)
        self._has_leapt = False
        self._strains = deque[float](maxlen=_STRAINS_KEPT)
        self._latencies = defaultdict[int, deque[float]](lambda: deque(maxlen=_SAMPLES_KEPT))
        """By the number of binary digits in the crowd that they were sent into."""
        self._lock = threading.RLock()

    @property
    def limit(self) -> int:
        return int(self._limit)

    def answered(
        self, crowd: int, strain: float, latency: float | None, cuts: int, *, asked: bool
    ) -> None:
        """Learn from a call that worked, and was sent as one of `crowd` after this many `cuts`.

        `strain` is the largest share of any timeout that it used, and `latency` the mean seconds
        of its live requests. It `asked` if it sent any request, live or replayed.
        """
        with self._lock:
            step = 1 / math.sqrt(self._limit) if self.cuts else 1
            if self._is_stated:
                self._limit = min(self._limit + step, self._ceiling)
                return
            if latency is not None and self._has_slowed(crowd, latency):
                self.pushed_back(cuts)
                return
            safe = crowd * _EASY_STRAIN / strain if strain else math.inf
            # One more call may find every slot taken, and wait a whole turn.
            self._strains.append(strain)
            if 2 * max(self._strains) < _MOST_STRAIN:
                safe = max(safe, crowd + 1)
            if asked and not (self._has_leapt or self.cuts):
                self._has_leapt, self._limit = True, min(max(self._limit, FIRST_CONCURRENCY), safe)
            elif strain > _HIGH_STRAIN:
                self._limit = min(self._limit + step, safe)
            else:
                self._limit = min(self._limit + step, max(self._limit, safe))
            self._limit = min(max(self._limit, 1), self._ceiling)

    def read_limits(self, headers: Headers, cuts: int) -> None:
        """Slow down if a response says that little is left of a rate limit."""
        limits = {name.lower(): value for name, value in headers if "ratelimit" in name.lower()}
        for name, left in limits.items():
            with suppress(KeyError, ValueError):
                whole = float(limits[name.replace("remaining", "limit")])
                if "remaining" in name and float(left) < whole * _LOW_ALLOWANCE:
                    self.pushed_back(cuts)

    def pushed_back(self, cuts_when_sent: int) -> None:
        """Lower the limit, once for all the calls that were in flight together."""
        with self._lock:
            if cuts_when_sent == self.cuts:
                self.cuts += 1
                self._limit = max(self._limit * 0.6, 1)

    def _has_slowed(self, crowd: int, latency: float) -> bool:
        level = crowd.bit_length()
        (recent := self._latencies[level]).append(latency)
        quiet: list[float] = []
        for lower in range(1, level):
            quiet += self._latencies[lower] if len(quiet) < _FEWEST_SAMPLES else ()
        if min(len(recent), len(quiet)) < _FEWEST_SAMPLES:
            return False
        return median(recent) > _SLOWER * median(quiet) + _JITTER


def retry_delay(outcome: Outcome, attempts: int) -> float | None:
    """Return the seconds to wait before the next attempt, or None to give up for this run."""
    most = RATE_LIMITED_ATTEMPTS if outcome.rate_limited else ATTEMPTS
    if outcome.kind != "transient" or attempts >= (
        TIMED_OUT_ATTEMPTS if outcome.timed_out else most
    ):
        return None
    if outcome.retry_after is None:
        return min(0.5 * 2.0 ** (attempts - 1), 30) * random.uniform(0.5, 1)
    delay = outcome.retry_after * random.uniform(1, 1.2)
    return delay if outcome.retry_after <= LONGEST_WAIT else None
