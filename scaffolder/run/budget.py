"""What a run has spent, against `--max-calls` and `--max-cost`."""

import math
import threading
from collections.abc import Sequence

from scaffolder.errors import ScaffoldError
from scaffolder.providers.requests import Request
from scaffolder.run.options import Options


class CapReachedError(ScaffoldError):
    """The run stopped short, and keeps what it has paid for."""


class Budget:
    """Counts every attempt, the app's and the judge's alike.

    Given the `requests` that a call of the app is expected to make, it counts those instead.
    `width` is then how many to set aside for each call: the most that one has been seen to make.
    """

    def __init__(self, options: Options, requests: int | None = None) -> None:
        self._options = options
        self._counts_requests = requests is not None
        self.width = requests or 1
        self.calls = 0
        self._spent = 0.0
        self._dearest = 0.0
        self._interrupted = 0
        """Calls whose process ended under them. `_lost` is what they were seen to spend."""
        self._lost = 0.0
        self._unpriced = False
        self._lock = threading.Lock()

    @property
    def cost(self) -> float | None:
        """None unless every answer had a price."""
        total = self._spent + self._lost
        return None if self._unpriced or (self.calls and not total) else total

    def charge(self, cost: float | None, *, unpriced: bool) -> None:
        self._unpriced |= unpriced
        if cost:
            self._spent += cost
            self._dearest = max(cost, self._dearest)

    def charge_lost(self, cost: float | None) -> None:
        """For the requests of interrupted calls."""
        self._unpriced |= cost is None
        self._lost += cost or 0

    def claim(self, wanted: int, width: int) -> int:
        """Count as many of these calls as the cap allows, and say how many. For any thread."""
        with self._lock:
            cap = self._options.max_calls
            granted = wanted if cap is None else max(min(wanted, (cap - self.calls) // width), 0)
            self.calls += granted * width
        return granted

    def claim_again(self, interrupted: int, in_flight: int, width: int) -> int:
        """How many of these calls, which `in_flight` includes, may be repeated. For any thread."""
        with self._lock:
            self._interrupted += interrupted
            room = self.room(in_flight - interrupted, width)
        return self.claim(int(min(interrupted, max(room, 0))), width)

    def correct(self, claimed: int, requests: Sequence[Request]) -> None:
        """Replace what a call of the app claimed by what it made. Unobserved, the claim stands."""
        if self._counts_requests and requests:
            with self._lock:
                self.calls += len(requests) - claimed
            self.width = max(self.width, sum(request.billed for request in requests))

    def room(self, in_flight: int, width: int = 1) -> float:
        """How many more calls may start now. Each is assumed to cost as much as the dearest."""
        calls, cost = self._options.max_calls, self._options.max_cost
        room = math.inf if calls is None else (calls - self.calls) // width
        if cost is None:
            return room
        if self._unpriced or cost <= 0:
            return 0
        # An interrupted call may have been billed for a request that was never reported.
        left = cost - self._spent - max(self._lost, self._interrupted * self._dearest)
        affordable = left // self._dearest if self._dearest else 1
        return min(room, affordable - in_flight)

    def reached(self, left: int) -> CapReachedError:
        options = self._options
        help = "the answers so far are kept: run again to go on from here"
        if options.max_calls is not None and self.calls + self.width > options.max_calls:
            why = f"the cap of {options.max_calls:,} calls is reached"
        elif self._unpriced:
            why = "a call's cost is unknown, so a cap on cost cannot be kept"
            help = f"use --max-calls in its place; {help}"
        else:
            why = f"another call could pass the cap of ${options.max_cost:g}"
        return CapReachedError(f"{why}, with {left:,} still to make", help=help)
