"""Keeps a service's call open after its reply, or its later requests would count with the next.

Nothing in a request says whose it is, so a call is over once it has been quiet for long enough.
"""

import asyncio
import time

from scaffolder.apps.gateway import GatewayCall
from scaffolder.models.exchange import SAFE_METHODS, Exchange
from scaffolder.models.providers.reading import read_request

_FIRST_WAIT, _LEAST_WAIT, _LONGEST_WAIT = 0.5, 0.02, 5.0


class LateRequests:
    """Learns from one arm's calls how long to wait. The first shows most of its habits."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._wait: float | None = None

    def note_missed(self, exchange: Exchange) -> None:
        """Learn of a request that came between two calls."""
        if exchange.method not in SAFE_METHODS:
            self._allow_for(self._wait or 0)

    async def wait_for(self, call: GatewayCall) -> None:
        wait, quiet_since = self._wait or _FIRST_WAIT, time.monotonic()

        def note(exchange: Exchange) -> None:
            nonlocal quiet_since
            if exchange.method not in SAFE_METHODS:
                self._allow_for(time.monotonic() - quiet_since)
            if read_request(exchange):  # Not for any other, since a heartbeat would never end.
                quiet_since = time.monotonic()

        call.on_request = note
        while not call.cut_short.done() and call.clock.seconds < self._timeout:
            if asking := [task for task, each in call.open.items() if read_request(each)]:
                self._allow_for(0)
                await asyncio.wait(asking, timeout=0.1)
                quiet_since = time.monotonic()
            elif (left := quiet_since + wait - time.monotonic()) > 0:
                await asyncio.sleep(min(left, 0.05))
            else:
                break
            wait = max(wait, self._wait or 0)
        call.on_request = lambda exchange: None
        self._wait = self._wait or _LEAST_WAIT

    def _allow_for(self, pause: float) -> None:
        self._wait = max(self._wait or 0, min(_FIRST_WAIT + 2 * pause, _LONGEST_WAIT))
