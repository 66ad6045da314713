"""A row's recorded requests as steps: what the model saw, what it said and which tools it called.

>>> [step.text or step.tool_calls for step in read_steps(row.trace.exchanges)]
[(ToolCall(name='find_order', arguments={'id': 7}, result='shipped', ...),), 'It has shipped.']
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from itertools import dropwhile
from typing import NamedTuple
from urllib.parse import urlsplit

from scaffolder.models.exchange import FUNCTION, TOOL, Exchange, Response
from scaffolder.models.providers import openai_responses
from scaffolder.models.providers.apis import Reader, find_api
from scaffolder.models.providers.documents import Document, objects, parse, string
from scaffolder.models.providers.framing import read_body
from scaffolder.models.providers.lookups import conversation_of, earlier_response
from scaffolder.models.providers.messages import Message, ToolCall
from scaffolder.models.providers.reading import MALFORMED, is_housekeeping

__all__ = ["Message", "Step", "ToolCall", "acts_on_text", "read_steps"]

_INSTRUCTIONS = ("instructions", "system", "system_instruction")
_TOOL_FIELDS = ("tools", "functions", "toolConfig", "mcp_servers")
_EARLIER_MESSAGES = Message("system", "", unknown="earlier messages that only the provider has")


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
    unknown: str | None = None
    """What keeps its reply from being known, such as a new type of part. None if it failed."""
    offers_tools: bool = False
    """Whether the request lists tools, or names a stored prompt that may."""
    place: int = 0
    """Where its request is among the row's exchanges."""

    @property
    def is_read(self) -> bool:
        return self.unknown is None


def read_steps(exchanges: Sequence[Exchange]) -> list[Step]:
    """Read a row's requests in order, leaving out embeddings and attempts that were sent again."""
    last_sent = {(each.url, each.request): n for n, each in enumerate(exchanges)}
    stored = _StoredByProvider(exchanges)
    steps = []
    for n, each in enumerate(exchanges):
        if each.task == "generation":
            step = _read_step(each, stored)
            has_answer = _answer(each) and not step.error
            if has_answer or last_sent[each.url, each.request] == n:
                steps.append(step._replace(place=n))
    return _with_results(steps)


def acts_on_text(exchanges: Sequence[Exchange], steps: Sequence[Step]) -> bool:
    """Tell whether the app called a service after a reply that had no way to ask for a tool.

    A code agent does: the model writes its calls as text, so the steps cannot show them.
    """
    if any(step.offers_tools or step.tool_calls for step in steps):
        return False
    if any(each.url.startswith(FUNCTION) for each in exchanges):  # The plan has named them.
        return False
    later = dropwhile(lambda each: each.task != "generation", exchanges)
    return any(each.task == TOOL and not is_housekeeping(each.url) for each in later)


def _answer(exchange: Exchange) -> Response | None:
    response = exchange.response
    return response if response and 0 < response.status < 400 else None


class _StoredByProvider:
    """What a provider keeps of a row's requests, so that a later one can refer to it by id."""

    def __init__(self, exchanges: Sequence[Exchange]) -> None:
        self._exchanges = exchanges
        self._histories: dict[str | None, list[Message]] = {}
        self._items: dict[str | None, Document] = {}

    def history(self, request: Document) -> list[Message]:
        if earlier := earlier_response(request):
            return self._histories.get(earlier, [_EARLIER_MESSAGES])
        return self._histories.get(conversation_of(request), [])

    def with_items(self, request: Document) -> Document:
        """Put each stored item in the place of a reference to it."""
        if not self._items or not (given := objects(request, "input")):
            return request
        items = [
            self._items.get(x.get("id"), x) if x.keys() <= {"type", "id"} else x for x in given
        ]
        return {**request, "input": items}

    def add(self, ids: Iterable[str | None], history: list[Message], items: list[Document]) -> None:
        self._histories.update(dict.fromkeys(filter(None, ids), history))
        self._items.update({item["id"]: item for item in items if item.get("id")})

    def last_poll(self, job: str) -> Response | None:
        """Find the last state in which the app saw a job that ran in the background."""
        polls = (x for x in reversed(self._exchanges) if urlsplit(x.url).path.endswith(f"/{job}"))
        return next(filter(None, map(_answer, polls)), None)


def _read_step(exchange: Exchange, stored: _StoredByProvider) -> Step:
    response, error = _answer(exchange), exchange.error
    model = exchange.model or (response.answered if response else None)
    seconds = response.seconds if response else None
    step = Step(model, (), "", (), seconds, exchange.replayed, error)
    reader = find_api(urlsplit(exchange.url).path)[0].reader
    with suppress(*MALFORMED):
        request = parse(exchange.request)
        own = reader.read_prompt(stored.with_items(request))
        # Instructions that are kept apart from the messages hold for this request alone.
        opening = 1 if string(request, *_INSTRUCTIONS) or objects(request, "system") else 0
        sent = [*stored.history(request), *own[opening:]]
        offers_tools = any(map(request.get, _TOOL_FIELDS)) or isinstance(
            request.get("prompt"), dict
        )
        step = step._replace(messages=(*own[:opening], *sent), offers_tools=offers_tools)
        if response is None:
            return step if error else step._replace(unknown="it was not kept")
        return _with_reply(step, reader, request, response, sent, stored)
    return step if error else step._replace(unknown="its format is not known")


def _with_reply(
    step: Step,
    reader: Reader,
    request: Document,
    response: Response,
    sent: list[Message],
    stored: _StoredByProvider,
) -> Step:
    documents, is_stream = read_body(response.content_type, response.body)
    facts = reader.read_facts(request, documents)
    if facts.get("is_pending") and (poll := stored.last_poll(facts["response_id"])):
        documents, is_stream = read_body(poll.content_type, poll.body)
        facts = reader.read_facts(request, documents)
    if facts.get("error") or any(each.get("error") for each in documents):
        return step._replace(error=step.error or facts.get("error") or "error")
    if facts.get("is_pending") or (is_stream and not facts.get("is_complete")):
        return step if step.error else step._replace(unknown="it was not read to its end")
    reply = reader.read_reply(documents)
    items = openai_responses.output_items(documents) if "input" in request else []
    stored.add([facts.get("response_id"), conversation_of(request)], sent + reply, items)
    return step._replace(
        text="\n".join(x.content for x in reply if x.role == "assistant" and x.content),
        tool_calls=tuple(_paired(reply)),
        error=None,
        unknown=next((each.unknown for each in reply if each.unknown), None),
    )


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
        calls[n] = [call for call in calls[n] if not _ends_earlier_call(call, calls, waiting)]
        waiting += [(n, place) for place in range(len(calls[n]))]
        waiting = [(at, place) for at, place in waiting if calls[at][place].result is None]
        issued.update(call.id for call in calls[n] if call.id)
    return [step._replace(tool_calls=tuple(own)) for step, own in zip(steps, calls, strict=True)]


def _ends_earlier_call(
    late: ToolCall, calls: list[list[ToolCall]], waiting: list[tuple[int, int]]
) -> bool:
    """Pass on the result of a provider's own tool that comes late, as after an approval."""
    for at, place in waiting if late.id and late.result is not None else ():
        if (call := calls[at][place]).id == late.id and call.result is None:
            calls[at][place] = call._replace(result=late.result)
            return True
    return not late.name


def _likeness(call: ToolCall) -> tuple[str, str]:
    return call.name, json.dumps(call.arguments, sort_keys=True)
