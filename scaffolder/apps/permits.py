"""Decide which of a worker's model requests go, wait, stop or are replayed, and settle them."""

import json
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

from scaffolder.apps.messages import Answer, Ask, Decision, Failure, Response, Settle
from scaffolder.models.requests import Request

_HELD_TOO_LONG = Failure("stopped", "the app gave up on a request that had been kept waiting")
_process_numbers = count()


class Permits:
    """The requests of one process, by ticket. Each one that is let go is settled exactly once.

    `worker/asking.py` is the other side, and describes the messages.
    """

    def __init__(self) -> None:
        self.waiting: dict[int, Ask] = {}
        """In the order of asking."""
        self._attempt = next(_process_numbers)
        self._out: dict[int, tuple[Settle, Request]] = {}
        self._delayed: set[int] = set()
        """The running calls that have had to wait."""

    def receive(self, asks: Iterable[list[Any]], ended: Iterable[list[Any]]) -> None:
        """Take in a frame's new requests, and settle those that have ended."""
        for ticket, call, occurrence, record, url, body in asks:
            request = Request(**record)
            self.waiting[ticket] = Ask(
                call, self._attempt, occurrence, request, url, a2b_base64(body)
            )
        for ticket, record, response in ended:
            self.waiting.pop(ticket, None)
            if out := self._out.pop(ticket, None):
                settle, _ = out
                settle(record and Request(**record), response and _response_from(*response))

    def decide(self, admit: Callable[[Ask], Decision]) -> bytes:
        """Put every waiting request to `admit`, oldest first, and return the lines to reply."""
        replies = []
        for ticket, ask in list(self.waiting.items()):
            decision = admit(ask)
            if decision == "wait":
                self._delayed.add(ask.call)
                continue
            del self.waiting[ticket]
            if isinstance(decision, Response):
                status, content_type, body = decision
                head = f"[{ticket},[{status},{json.dumps(content_type)},".encode()
                replies.append(b'%b"%b"]]\n' % (head, b2a_base64(body, newline=False)))
            elif callable(decision):
                self._out[ticket] = decision, ask.request
                replies.append(b'[%d,"go"]\n' % ticket)
            else:
                replies.append(b'[%d,"stop"]\n' % ticket)
        return b"".join(replies)

    def checked(self, answer: Answer) -> Answer:
        """Void the answer of a call that has had to wait, if that may have changed it."""
        if answer.id not in self._delayed:
            return answer
        self._delayed.remove(answer.id)
        still_waiting = any(ask.call == answer.id for ask in self.waiting.values())
        return checked_after_waiting(answer, still_waiting=still_waiting)

    def close(self) -> None:
        """Settle the requests that were out when their process ended."""
        self.waiting.clear()
        while self._out:
            settle, request = self._out.popitem()[1]
            settle(request, None)


def checked_after_waiting(answer: Answer, *, still_waiting: bool) -> Answer:
    """Void an answer that waiting may have changed, as when it used up the app's deadline."""
    cancelled = any(not each.succeeded and not each.failed for each in answer.requests)
    timed_out = answer.ended_as("timeout")
    if (still_waiting or cancelled) and not timed_out:
        return answer._replace(output=None, failure=_HELD_TOO_LONG)
    return answer


def _response_from(status: int, content_type: str, body: str) -> Response:
    return Response(status, content_type, a2b_base64(body))
