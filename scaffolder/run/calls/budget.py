"""What a run has spent, against `--max-calls` and `--max-cost`.

Every model request asks `admit` before it leaves. Under a cap on cost, the most that it could cost
is reserved until it ends, and it leaves only while the spend and the reservations are below the
cap. So the cap is passed by one request at the very most.
"""

import math
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Literal

from scaffolder.errors import ScaffoldError
from scaffolder.models.prices import cost, may_be_billed, most_cost, why_unpriced
from scaffolder.models.requests import Request
from scaffolder.phrases import counted
from scaffolder.run.options import Options

Charge = Callable[[Request | None], None]
"""Takes a request that has ended, or None if it never left."""

_UNSEEN = "the app reaches its model in a way that is not seen"
_MOST_SILENT_CALLS = 3


class CapReachedError(ScaffoldError):
    """The run stopped short, and keeps what it has paid for."""

    outside: Mapping[str, int] = MappingProxyType({})
    """How often the app had reached each host, program or file."""


class Budget:
    """Counts every attempt, the app's and the judge's alike. Any thread may use it.

    Given the `requests` that a call of the app is expected to make, it counts those instead.
    `width` is then how many to set aside for each call: the most that one has been seen to make.
    """

    def __init__(self, options: Options, requests: int | None = None) -> None:
        self._options = options
        self._counts_requests = requests is not None
        self.width = requests or 1
        self.calls = 0
        self.requests = 0
        """Model requests that were let go."""
        self.replayed = 0
        """Model requests that were answered from the store."""
        self.batched = 0
        """Model requests that were let go, and answered in a batch."""
        self.exhausted = False
        """Whether a request has been stopped, so that no more calls should start."""
        self._spent = 0.0
        self._written_off = 0.0
        """The most that requests could have cost which ended without saying what they used."""
        self._unpriced: str | None = None
        """Why the cost of some request is unknown and has no bound."""
        self._silent_calls = Counter[str]()
        """By caller, the calls that used a service while no request to a model had been seen."""
        self._reserved: list[float] = []
        self._last_reserved = 0.0
        self._dearest_request: dict[str | None, float] = {}
        self._priced_calls: dict[str, tuple[int, float]] = {}
        """For each stage, how many calls had a known cost, and its sum."""
        self._lock = threading.Lock()

    @property
    def has_cap(self) -> bool:
        return self._options.max_calls is not None or self._options.max_cost is not None

    @property
    def cost(self) -> float | None:
        """Return the exact spend, or None unless the cost of every request is known."""
        return None if self._written_off else self.cost_at_most

    @property
    def cost_at_most(self) -> float | None:
        """Return the spend, with requests that broke off or timed out at their highest cost."""
        total = self._spent + self._written_off
        return None if self._unpriced or self._silent_calls or (self.calls and not total) else total

    def admit(
        self, request: Request, model: str, *, can_wait: bool = True
    ) -> Charge | Literal["wait", "stop"]:
        """Decide whether a request may leave now. `model` is the id of the caller's model."""
        cap = self._options.max_cost
        most = 0.0 if cap is None else most_cost(request, model)
        with self._lock:
            expected = self._dearest_request.get(request.requested, 0.0)
            left = self._left
            if self._out_of_requests or left <= 0 or expected > left:
                self.exhausted = True
                return "stop"
            is_tight = cap is not None and sum(self._reserved) + expected >= left
            if self._reserved and is_tight and can_wait:
                return "wait"
            # A request with no price goes alone. Its response may yet say what it cost.
            reserved = math.inf if most is None else max(most, expected)
            self._reserved.append(reserved)
            self._last_reserved = reserved
            self.requests += 1
        return partial(self._settle, model, reserved)

    def _settle(self, model: str, reserved: float, request: Request | None) -> None:
        """Replace a reservation by what the request cost, or else by the most that it could."""
        if request is None:
            with self._lock:
                self._reserved.remove(reserved)
                self.requests -= 1
            return
        paid, doubt = cost([request], model), None
        if not may_be_billed(request):
            paid = 0.0
        elif not paid and (request.is_pending or not (request.succeeded and request.is_complete)):
            paid, doubt = None, most_cost(request, model)
        with self._lock:
            self._reserved.remove(reserved)
            dearest = self._dearest_request.get(request.requested, 0.0)
            if paid is not None:
                self._spent += paid
                self._dearest_request[request.requested] = max(dearest, paid)
            elif doubt is not None:
                self._written_off += max(doubt, dearest)
            else:
                self._unpriced = self._unpriced or why_unpriced(request, model)

    def note_call(self, stage: str, cost: float | None) -> None:
        """Learn what a whole call costs."""
        if cost is not None:
            count, total = self._priced_calls.get(stage, (0, 0.0))
            self._priced_calls[stage] = count + 1, total + cost

    def note_unseen_call(self, caller: str, *, may_be_free: bool) -> None:
        """Learn of a call that answered before any request to a model had been seen.

        It `may_be_free` if all its requests were seen. A filter has then spared the model, unless
        one of those services is a model's with an unknown API. The next few calls tell which.
        """
        if may_be_free:
            self._silent_calls[caller] += 1
        else:
            self._unpriced = self._unpriced or _UNSEEN

    def note_model_seen(self, caller: str) -> None:
        """Learn that a caller's requests to its model are seen, so its silent calls were free."""
        self._silent_calls.pop(caller, None)

    def spent_on(self, stage: str) -> float | None:
        """Return what the finished calls of a stage have cost, unless some cost is unknown."""
        is_unknown = self._unpriced or self._silent_calls
        return None if is_unknown else self._priced_calls.get(stage, (0, 0.0))[1]

    def claim(self, width: int) -> bool:
        """Count one call if the cap on calls allows it, and say whether it does."""
        with self._lock:
            cap = self._options.max_calls
            if has_room := cap is None or self.calls + width <= cap:
                self.calls += width
        return has_room

    def correct(self, claimed: int, paid: Sequence[Request]) -> None:
        """Replace what a call claimed by what it paid for. One that paid for nothing is free."""
        with self._lock:
            if self._counts_requests:
                self.calls += len(paid) - claimed
                self.width = max(self.width, sum(request.billed for request in paid))
            elif not paid:
                self.calls -= claimed

    def room(self, in_flight: int, width: int = 1, stage: str | None = None) -> float:
        """Say how many more calls are worth starting now.

        `admit` keeps the cap. This only avoids calls that would wait, or be stopped half paid for.
        """
        calls, left = self._options.max_calls, self._left
        room = math.inf if calls is None else (calls - self.calls) // width
        if self.exhausted or left <= 0:
            return 0
        if left == math.inf:
            return room
        count, total = self._priced_calls.get(stage or "", (0, 0.0))
        if not total:
            return min(room, 1 - in_flight)
        usual = total / count
        can_finish, can_reserve = left // usual, left // max(self._last_reserved, usual) + 1
        return min(room, min(can_finish, can_reserve) - in_flight)

    @property
    def _left(self) -> float:
        cap = self._options.max_cost
        if cap is None:
            return math.inf
        return 0 if self._why_unknown else cap - self._spent - self._written_off

    @property
    def _why_unknown(self) -> str | None:
        is_unseen = max(self._silent_calls.values(), default=0) >= _MOST_SILENT_CALLS
        return self._unpriced or (_UNSEEN if is_unseen else None)

    @property
    def _out_of_requests(self) -> bool:
        cap = self._options.max_calls
        return self._counts_requests and cap is not None and self.requests >= cap

    @property
    def is_out_of_calls(self) -> bool:
        cap = self._options.max_calls
        return self._out_of_requests or (cap is not None and self.calls + self.width > cap)

    def reached(self, left: int) -> CapReachedError:
        options = self._options
        help = "the answers so far are kept: run again to go on from here"
        if self.is_out_of_calls or options.max_cost is None:
            why = f"the cap of {options.max_calls:,} calls is reached"
            if self.requests and self.requests != self.calls:
                why += f" ({counted(self.requests, 'model request')})"
        elif unknown := self._why_unknown:
            why = f"a call's cost is unknown, so a cap on cost cannot be kept ({unknown})"
            help = f"use --max-calls in its place; {help}"
        else:
            why = f"another call could pass the cap of ${options.max_cost:g}"
            if self._written_off:
                why += f" (up to ${self._written_off:.2g} went on requests that were cut short)"
        return CapReachedError(f"{why}, with {left:,} still to make", help=help)
