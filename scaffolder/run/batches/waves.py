"""Submits held requests, follows their batches, stores the results and deletes the rest.

Each step is noted before it is taken, and can be taken again. So a resumed run, and one whose
network has failed, go on in the same way: by looking at what is noted.
"""

import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from scaffolder.errors import ScaffoldError
from scaffolder.models.exchange import Response
from scaffolder.models.prices import cost
from scaffolder.phrases import counted
from scaffolder.run.batches.apis import Failure, Result
from scaffolder.run.batches.client import Client, RefusedError, UnavailableError
from scaffolder.run.batches.items import Item, Route
from scaffolder.run.batches.results import as_response
from scaffolder.run.exchanges.scripts import with_text_changed
from scaffolder.run.session import Session
from scaffolder.store.batches import Batches, Submission

MOST_TRIES = 3
"""A request that has failed in this many batches is sent live."""
_LONGEST_PAUSE, _SHARE_OF_WAIT = 60, 0.1
_SETTLING = 5
"""Seconds that a provider is given to list a batch whose creation was not answered."""
_MOST_LOST = 5
"""Submissions in a row that may fail to arrive."""


class Waves:
    """One stage's batches. A wave is those that are submitted together."""

    def __init__(self, session: Session, stage: str) -> None:
        self.store = Batches(session.store)
        self.failures = Counter[bytes]()
        self.most_requests = math.inf
        """In one wave. It is lowered if the provider's queue cannot take that many."""
        self.routes: dict[str, Route] = {}
        """By address, a way to reach the batches that no row waits for any more."""
        self._session, self._stage = session, stage
        self._noted = self.store.submissions()
        under_way = [each for each in self._noted if not each.is_collected]
        self.began = min([session.began, *(each.began for each in under_way)])
        self._earlier = {bytes.fromhex(key): each for each in under_way for key in each.keys}
        self._awaited: dict[Submission, dict[bytes, Item]] = {}
        self._of_others: set[tuple[str, str]] = set()
        """Tokens, each with a batch that has turned out not to be it."""
        self._wave_began = self._next_look = 0.0
        self._lost, self._is_offline = 0, False

    @property
    def is_under_way(self) -> bool:
        return bool(self._awaited)

    def was_submitted(self, key: bytes) -> bool:
        """Tell whether a request is in a batch of an earlier run."""
        return key in self._earlier

    def begin(self, items: Sequence[Item]) -> None:
        """Submit these requests, but pick up the batch of each that has one."""
        new: defaultdict[Route, list[Item]] = defaultdict(list)
        for item in items:
            if earlier := self._earlier.get(item.key):
                self._awaited.setdefault(earlier, {})[item.key] = item
            else:
                new[item.route].append(item)
        for submission in self._awaited:
            self._say(f"picking up a batch of {counted(len(submission.keys), 'request')}.")
        for route, own in new.items():
            for token, part, lines in within_limits(own):
                self._submit(route, token, part, lines)
        self._wave_began = self._next_look = time.monotonic()

    def look(self) -> None:
        """If it is time to ask, take in each awaited batch that has ended."""
        if time.monotonic() < self._next_look:
            return
        try:
            for submission, items in list(self._awaited.items()):
                self._follow(submission, next(iter(items.values())).route)
            self._is_offline = False
        except UnavailableError as error:
            if not self._is_offline:
                self._say(f"the provider cannot be reached ({error}). Still trying.")
            self._is_offline = True
        now = time.monotonic()
        self._next_look = now + min((now - self._wave_began) * _SHARE_OF_WAIT, _LONGEST_PAUSE)

    def tidy(self) -> None:
        """Collect and delete, where that can be done now, the batches that are not awaited."""
        for submission in list(self._noted):
            if submission not in self._awaited and (route := self.routes.get(submission.url)):
                with suppress(UnavailableError, ScaffoldError):
                    self._follow(submission, route)

    def _submit(self, route: Route, token: str, items: list[Item], lines: list[bytes]) -> None:
        keys = [item.key.hex() for item in items]
        is_fresh = self._session.options.fresh
        submission = Submission(token, route.url, keys, time.time(), self.began, is_fresh)
        self._noted.append(submission)
        self.store.save(submission)
        self._awaited[submission] = {item.key: item for item in items}
        client = self._client(route)
        try:
            submission.id = route.api.create(client, submission, lines)
        except UnavailableError:
            return  # It may have arrived, so it is looked for like one of a killed run.
        except RefusedError:
            self._end(submission, route)
            raise
        self.store.save(submission)
        self._lost = 0
        self._say(
            f"submitted {counted(len(items), 'request')} to {client.host} as `{submission.id}`. "
            "A batch can take a day. If you stop this run, the same command picks it up."
        )

    def _follow(self, submission: Submission, route: Route) -> None:
        if submission.is_collected:
            return self._end(submission, route)
        api, client = route.api, self._client(route)
        if (id := submission.id or self._find(submission, route)) is None:
            return self._give_up_on(submission, route)
        try:
            batch = api.state(client, id)
        except RefusedError as error:
            if error.status != 404 or submission not in self._awaited:
                raise
            raise self._gone(submission, client) from None
        if not api.has_ended(batch):
            return None
        failure = api.failure(batch)
        results = [] if failure else list(api.results(client, batch))
        if not all(each.custom_id.startswith(f"{submission.token}-") for each in results):
            self._of_others.add((submission.token, id))
            return None
        submission.id, is_awaited = id, submission in self._awaited
        if not failure:
            self._collect(submission, results)
        self._end(submission, route)
        return self._learn_from(failure, submission) if failure and is_awaited else None

    def _find(self, submission: Submission, route: Route) -> str | None:
        found = route.api.candidates(self._client(route), submission)
        taken = {each.id for each in self._noted}
        own = (x for x in found if x not in taken and (submission.token, x) not in self._of_others)
        return next(own, None)

    def _give_up_on(self, submission: Submission, route: Route) -> None:
        """Forget a batch that never reached the provider. Its rows will ask again."""
        if 0 <= time.time() - submission.sent < _SETTLING:
            return
        self._end(submission, route)
        self._lost += 1
        if self._lost >= _MOST_LOST:
            raise ScaffoldError(
                f"{self._client(route).host} has not taken a batch in {_MOST_LOST} tries",
                help="run this again later, or without --batch",
            )

    def _gone(self, submission: Submission, client: Client) -> ScaffoldError:
        return ScaffoldError(
            f"{client.host} does not know the batch `{submission.id}`",
            help="use the key that submitted it; if the batch has been deleted, delete "
            f"{self.store.path} to submit its requests again",
        )

    def _collect(self, submission: Submission, results: Sequence[Result]) -> None:
        """Store and bill what succeeded, and count a failure for the rest."""
        by_id, items = {x.custom_id: x for x in results}, self._awaited.get(submission, {})
        failed = 0
        for number, key in enumerate(map(bytes.fromhex, submission.keys)):
            result = by_id.get(_custom_id(submission.token, number))
            if result and result.body:
                self._keep(key, as_response(result.body), items.get(key))
            else:
                self.failures[key] += MOST_TRIES if result and result.is_rejected else 1
                failed += key in items
        if failed:
            self._say(f"{counted(failed, 'request')} failed or expired, and will be sent again.")

    def _keep(self, key: bytes, response: Response, item: Item | None) -> None:
        budget = self._session.budget
        if item and item.charge:
            charge, item.charge, request = item.charge, None, item.answered_by(response)
            charge(request)
            budget.batched += 1
            budget.note_call(self._stage, cost([request], item.model))
        self.store.add(key, "", with_text_changed(response, self._session.secrets.redact_output))

    def _learn_from(self, failure: Failure, submission: Submission) -> None:
        if not (failure.is_too_large and len(submission.keys) > 1):
            raise ScaffoldError(
                f"the batch `{submission.id}` failed: {failure.message}",
                help="mend that and run this again, or run without --batch",
            )
        self.most_requests = min(self.most_requests, len(submission.keys) // 2)
        self._say(f"the provider's queue is too small. Trying {self.most_requests:,} at a time.")

    def _end(self, submission: Submission, route: Route) -> None:
        """Stop waiting for a batch, and delete it. If that fails, it stays noted."""
        submission.is_collected = True
        self.store.save(submission)
        for key in submission.keys:
            self._earlier.pop(bytes.fromhex(key), None)
        for item in self._awaited.pop(submission, {}).values():
            if item.charge:
                item.charge(None)
                item.charge = None
        try:
            route.api.delete(self._client(route), submission)
        except (UnavailableError, RefusedError) as error:
            if submission.id:
                self._say(f"the files of `{submission.id}` are not yet deleted: {error}")
            if submission.id or isinstance(error, UnavailableError):
                return
        self._noted.remove(submission)
        self.store.forget(submission)

    def _client(self, route: Route) -> Client:
        base = route.api.base_of(route.url)
        return Client(base, route.headers, self._session.secrets.environment)

    def _say(self, text: str) -> None:
        self._session.listener.note(self._session.secrets.redact(f"{self._stage}: {text}"))


def within_limits(items: Sequence[Item]) -> Iterator[tuple[str, list[Item], list[bytes]]]:
    """Split the requests of one route into batches: each one's token, items and lines."""
    api, start = items[0].route.api, 0
    while start < len(items):
        token, size = os.urandom(12).hex(), 0
        lines: list[bytes] = []
        for item in items[start : start + api.most_requests]:
            line = item.line(_custom_id(token, len(lines)))
            size += len(line) + 1
            if lines and size > api.most_bytes:
                break
            lines.append(line)
        yield token, list(items[start : start + len(lines)]), lines
        start += len(lines)


def _custom_id(token: str, number: int) -> str:
    return f"{token}-{number}"
