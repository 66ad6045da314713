"""A row's recorded requests as steps: what the model saw, what it said and which tools it called.

>>> [step.text or step.tool_calls for step in read_steps(row.trace.exchanges)]
[(ToolCall(name='find_order', arguments={'id': 7}, result='shipped', ...),), 'It has shipped.']
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from scaffolder.models.conversation import (
    Message,
    ToolCall,
    instructions_in,
    items_in,
    read_messages,
    reply_items,
)
from scaffolder.models.providers.dialects import Document, field
from scaffolder.models.providers.framing import framing_for

__all__ = ["Message", "Step", "ToolCall", "read_steps"]

_MALFORMED = (ValueError, TypeError, AttributeError, KeyError, RecursionError)


class _Response(Protocol):
    @property
    def status(self) -> int: ...
    @property
    def seconds(self) -> float: ...
    @property
    def answered(self) -> str | None: ...
    @property
    def content_type(self) -> str: ...
    @property
    def body(self) -> bytes: ...


class _Exchange(Protocol):
    """What is read of `store.traces.TracedExchange`, which is in a higher layer."""

    @property
    def url(self) -> str: ...
    @property
    def request(self) -> bytes: ...
    @property
    def model(self) -> str | None: ...
    @property
    def task(self) -> str: ...
    @property
    def response(self) -> _Response | None: ...
    @property
    def replayed(self) -> bool: ...
    @property
    def error(self) -> str | None: ...


class Step(NamedTuple):
    """One request to a model, and its reply."""

    model: str | None
    messages: tuple[Message, ...]
    """What the model saw, including what its provider kept from earlier steps."""
    text: str
    tool_calls: tuple[ToolCall, ...]
    """The calls in the reply, each with the result that a later step sent back."""
    seconds: float | None
    replayed: bool
    error: str | None
    is_read: bool = True
    """False if it did not fail, yet its reply was not kept or a format is unknown."""


def read_steps(exchanges: Sequence[_Exchange]) -> list[Step]:
    """Read a row's requests in order, leaving out embeddings and attempts that were sent again."""
    last_sent = {(each.url, each.request): n for n, each in enumerate(exchanges)}
    stored = _StoredByProvider()
    steps = [
        _read_step(each, stored)
        for n, each in enumerate(exchanges)
        if each.task == "generation" and (_answer(each) or last_sent[each.url, each.request] == n)
    ]
    return _with_results(steps)


def _answer(exchange: _Exchange) -> _Response | None:
    response = exchange.response
    return response if response and 0 < response.status < 400 else None


class _StoredByProvider:
    """What OpenAI's Responses keeps, so that a later request can refer to it by id."""

    def __init__(self) -> None:
        self._histories: dict[str | None, list[Message]] = {}
        self._items: dict[str | None, Document] = {}

    def messages_of(self, request: Document) -> list[Message]:
        earlier = request.get("previous_response_id") or _conversation(request)
        items = [
            self._items.get(item.get("id"), item) if item.keys() <= {"type", "id"} else item
            for item in items_in(request)
        ]
        return [*self._histories.get(earlier, ()), *read_messages(items)]

    def add(self, ids: Iterable[str | None], history: list[Message], reply: list[Document]) -> None:
        self._histories.update(dict.fromkeys(filter(None, ids), history))
        self._items.update({item["id"]: item for item in reply if item.get("id")})


def _conversation(request: Document) -> str | None:
    id: str | None = field(request, "conversation", "id") or request.get("conversation")
    return id


def _read_step(exchange: _Exchange, stored: _StoredByProvider) -> Step:
    response, error = _answer(exchange), exchange.error
    model = exchange.model or (response.answered if response else None)
    seconds = response.seconds if response else None
    step = Step(model, (), "", (), seconds, exchange.replayed, error, is_read=bool(error))
    with suppress(*_MALFORMED):
        request = json.loads(exchange.request)
        sent = stored.messages_of(request)
        step = step._replace(messages=(*instructions_in(request), *sent))
        if response is None:
            return step
        framing = framing_for(response.content_type)
        documents = [*framing.feed(response.body), *framing.end()]
        if (items := reply_items(documents)) is not None:
            reply = list(read_messages(items))
            ids = {field(each, "response", "id") or each.get("id") for each in documents}
            stored.add([*ids, _conversation(request)], sent + reply, items)
            text = "\n".join(x.content for x in reply if x.role != "tool" and x.content)
            calls = tuple(call for call in _paired(reply) if call.name)
            return step._replace(text=text, tool_calls=calls, is_read=bool(step.messages))
    return step


def _paired(messages: Iterable[Message]) -> list[ToolCall]:
    """List a conversation's calls with their results. A result with no call has no arguments."""
    calls: list[ToolCall] = []
    waiting: list[int] = []
    for message in messages:
        if message.role == "user":
            waiting = [n for n in waiting if calls[n].id]
        for call in message.tool_calls:
            waiting += [len(calls)] if call.result is None else []
            calls.append(call)
        if message.role == "tool":
            id, name = message.call_id, message.name
            same_id = (n for n in waiting if id and calls[n].id == id)
            same_name = (
                n for n in waiting if not (id and calls[n].id) and name in (None, calls[n].name)
            )
            if (n := next(same_id, next(same_name, None))) is None:
                calls.append(ToolCall(name or "", None, message.content, id))
            else:
                waiting.remove(n)
                calls[n] = calls[n]._replace(result=message.content)
    return calls


def _with_results(steps: Sequence[Step]) -> list[Step]:
    """Give each call the result that the first later request holds for it.

    Calls are told apart by their ids. Where a format has none, or a framework makes up its own,
    they go by name and arguments. The newest call gets the newest result, as ids can repeat too.
    """
    calls = [list(step.tool_calls) for step in steps]
    waiting: list[tuple[int, int]] = []
    issued: set[str | None] = set()
    for n, step in enumerate(steps):
        results: defaultdict[Hashable, list[str]] = defaultdict(list)
        for sent in _paired(step.messages) if waiting else ():
            if sent.result is not None:
                results[sent.id if sent.id in issued else _likeness(sent)].append(sent.result)
        for at, place in reversed(waiting):
            call = calls[at][place]
            keys = (call.id, _likeness(call), (call.name, "null"), ("", "null"))
            if found := next(filter(None, map(results.get, keys)), None):
                calls[at][place] = call._replace(result=found.pop())
        waiting += [(n, place) for place in range(len(calls[n]))]
        waiting = [(at, place) for at, place in waiting if calls[at][place].result is None]
        issued.update(call.id for call in calls[n] if call.id)
    return [step._replace(tool_calls=tuple(own)) for step, own in zip(steps, calls, strict=True)]


def _likeness(call: ToolCall) -> tuple[str, str]:
    return call.name, json.dumps(call.arguments, sort_keys=True)
