"""How many calls may be in flight, and when to try one again."""

import math
import random

from scaffolder.providers.outcome import Outcome
from scaffolder.run.options import Options

FIRST_CONCURRENCY = 16
MOST_CONCURRENCY = 128
ATTEMPTS = 4
RATE_LIMITED_ATTEMPTS = 8
LONGEST_WAIT = 120.0


class Throttle:
    """Doubles each round until something pushes back. Then it cuts fast and grows slowly."""

    def __init__(self, options: Options) -> None:
        self._ceiling = options.concurrency or MOST_CONCURRENCY
        self._limit = float(options.concurrency or FIRST_CONCURRENCY)
        self._timeout = options.timeout
        self.cuts = 0

    @property
    def limit(self) -> int:
        return int(self._limit)

    def answered(self, seconds: float) -> None:
        # A local server does not refuse: it queues, until calls would time out.
        if seconds < self._timeout / 4:
            step = 1 / math.sqrt(self._limit) if self.cuts else 1
            self._limit = min(self._limit + step, self._ceiling)

    def pushed_back(self, cuts_when_sent: int) -> None:
        """Calls that were in flight together met one limit, and count once."""
        if cuts_when_sent == self.cuts:
            self.cuts += 1
            self._limit = max(self._limit * 0.6, 1)


def retry_delay(outcome: Outcome, attempts: int) -> float | None:
    """Seconds to wait before the next attempt, or None to leave the call to the next run."""
    most = RATE_LIMITED_ATTEMPTS if outcome.rate_limited else ATTEMPTS
    if outcome.kind != "transient" or attempts >= most:
        return None
    if outcome.retry_after is None:
        return min(0.5 * 2.0 ** (attempts - 1), 30) * random.uniform(0.5, 1)
    delay = outcome.retry_after * random.uniform(1, 1.2)
    return delay if outcome.retry_after <= LONGEST_WAIT else None
