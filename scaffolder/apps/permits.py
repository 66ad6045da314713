"""The host's side of a worker's questions: which requests wait to leave, and which are out."""

from collections.abc import Callable, Iterable
from typing import Any

from scaffolder.apps.messages import Answer, Decision, Failure, Settle
from scaffolder.models.requests import Request

_HELD_TOO_LONG = Failure("stopped", "the app gave up on a request that had been kept waiting")


class Permits:
    """The requests of one process, by ticket. Each one that is let go is settled exactly once."""

    def __init__(self) -> None:
        self.waiting: dict[int, tuple[int, Request]] = {}
        """With the id of the call that asks, in the order of asking."""
        self._out: dict[int, tuple[Settle, Request]] = {}
        self._delayed: set[int] = set()
        """The running calls that have had to wait."""

    def receive(self, asks: Iterable[list[Any]], ended: Iterable[list[Any]]) -> None:
        for ticket, call, record in asks:
            self.waiting[ticket] = call, Request(**record)
        for ticket, record in ended:
            self.waiting.pop(ticket, None)
            if out := self._out.pop(ticket, None):
                out[0](record and Request(**record))

    def decide(self, admit: Callable[[Request], Decision]) -> bytes:
        """Put the waiting requests to `admit`, oldest first, and return the lines to reply with."""
        replies = []
        for ticket, (_, request) in list(self.waiting.items()):
            decision = admit(request)
            if decision == "wait":
                self._delayed.update(call for call, _ in self.waiting.values())
                break
            del self.waiting[ticket]
            if callable(decision):
                self._out[ticket] = decision, request
            replies.append(f'[{ticket},"{"go" if callable(decision) else "stop"}"]\n')
        return "".join(replies).encode()

    def checked(self, answer: Answer) -> Answer:
        """Void an answer that waiting may have changed, as when it used up the app's deadline."""
        if answer.id not in self._delayed:
            return answer
        self._delayed.remove(answer.id)
        still_waiting = any(call == answer.id for call, _ in self.waiting.values())
        cancelled = any(not each.succeeded and not each.failed for each in answer.requests)
        timed_out = answer.failure is not None and answer.failure.kind == "timeout"
        if (still_waiting or cancelled) and not timed_out:
            return answer._replace(output=None, failure=_HELD_TOO_LONG)
        return answer

    def close(self) -> None:
        """Settle the requests that were out when their process ended."""
        self.waiting.clear()
        while self._out:
            settle, request = self._out.popitem()[1]
            settle(request)
