"""OpenAI's chat and text completions, which most hosts and local servers offer too."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from scaffolder.models.providers.counts import price_context
from scaffolder.models.providers.documents import (
    Document,
    Facts,
    as_list,
    count,
    field,
    latest,
    new_structures,
    objects,
    parse,
    string,
    to_json,
)
from scaffolder.models.providers.endings import read_endings, read_error
from scaffolder.models.providers.framing import DONE
from scaffolder.models.providers.messages import (
    Message,
    Part,
    ToolCall,
    Unknown,
    call,
    instructions,
    messages,
    plain_part,
    result,
    text_in,
)
from scaffolder.models.providers.openai_usage import read_usage

_MESSAGE_FIELDS = frozenset(
    {"content", "tool_calls", "function_call", "executed_tools", "audio", "images", "annotations"}
    | {"reasoning", "reasoning_details", "reasoning_items", "thinking_blocks", "citations"}
    | {"context", "extra_content", "provider_specific_fields", "provider_metadata", "metadata"}
)
_PIECE_FIELDS = frozenset({"index", "id", "type", "function", "custom", "extra_content"})
_CHUNK_FIELDS = frozenset({"choices", "usage", "x_groq", "prompt_filter_results", "timings"})


def read_facts(request: Document, documents: Sequence[Document]) -> Facts:
    choices = [choice for each in documents for choice in objects(each, "choices")]
    usage = latest(documents, "usage") or latest(documents, "x_groq", "usage")
    facts = {
        **read_usage(usage or latest(choices, "usage")),
        **read_endings([each.get("finish_reason") for each in choices], count(request, "n") or 1),
        "answered": latest(documents, "model"),
        "price_context": price_context(service_tier=latest(documents, "service_tier")),
    }
    if _searches(request) and not facts.get("web_searches"):
        facts["unpriced"] = "web_search"  # Its fee is often most of the bill, and is not stated.
    if DONE in documents[-2:] or field(documents[-1], "stop") is True:  # The second is llama.cpp's.
        facts["is_complete"] = True
    for choice in choices:
        if field(choice.get("delta") or choice.get("message"), "refusal"):
            facts["finish"] = "refusal"
        if choice.get("error"):  # OpenRouter, when the model's host fails after the 200.
            facts.update(read_error(choice["error"]))
    return facts


def _searches(request: Document) -> bool:
    """Tell whether a request asks for a search, or names a model that always makes one."""
    is_search_model = re.search(r"-search-(?:preview|api)", string(request, "model") or "")
    return bool(is_search_model) or request.get("web_search_options") is not None


def read_prompt(request: Document) -> list[Message]:
    items = as_list(request.get("messages") or request.get("prompt"))
    said = [each for item in items for each in read_message(item)]
    return [*instructions(request.get("documents")), *said]


def read_message(item: Any, read_part: Callable[[Any], Part] = plain_part) -> list[Message]:
    """Read one message. Formats that differ from this one only in their parts pass a reader."""
    if not isinstance(item, dict):
        return messages("user", [plain_part(item)])
    content = item.get("content") or item.get("refusal")
    parts = [read_part(part) for part in as_list(content)]
    if item.get("role") in ("tool", "function") and not any(type(x) is Message for x in parts):
        name = string(item, "name", "tool_name")
        return [result(text_in(content), item.get("tool_call_id"), name)]
    return messages(item.get("role"), [*parts, *map(read_call, _calls_in(item))])


def read_call(listed: Document) -> ToolCall | Unknown:
    own = listed.get("function") or listed.get("custom") or listed
    given = (own.get(name) for name in ("arguments", "input", "args", "parameters"))
    return call(own.get("name"), next(filter(None, given), None), listed.get("id"))


def _calls_in(message: Document) -> list[Document]:
    old_style = message.get("function_call")
    return as_list(message.get("tool_calls")) or ([{"function": old_style}] if old_style else [])


def read_reply(documents: Sequence[Document]) -> list[Message]:
    """Read the first answer. If another one calls a tool, which the app took is not known."""
    choices = [choice for each in documents for choice in objects(each, "choices")]
    parts: list[Part] = [] if choices else [Unknown("a reply with no choices")]
    for event in documents:
        if "choices" not in event and event is not DONE:
            parts += _other_event(event)
    streamed = _StreamedCalls()
    for choice in choices:
        piece = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
        if choice.get("index"):
            parts += [Unknown("calls in several answers")] if _calls_in(piece) else []
            continue
        parts += _parts_of(piece)
        for listed in _calls_in(piece):
            if choice.get("delta"):
                streamed.add(listed)
            else:
                parts.append(read_call(listed))
    parts += streamed.calls()
    says_it_calls = any(each.get("finish_reason") == "tool_calls" for each in choices)
    if says_it_calls and not any(isinstance(part, ToolCall) for part in parts):
        parts.append(Unknown("a call that the reply does not hold"))
    return messages("assistant", parts)


def _other_event(event: Document) -> list[Unknown]:
    kind = string(event, "type", "object")
    if kind in (None, "ping", "keepalive", "chat.completion.chunk"):
        return [Unknown(name) for name in new_structures(event, _CHUNK_FIELDS)]
    return [Unknown(str(kind))]


def _parts_of(piece: Document) -> Iterator[Part]:
    yield from map(plain_part, as_list(piece.get("content") or piece.get("refusal")))
    yield string(piece.get("audio"), "transcript") or ""
    for ran in objects(piece, "executed_tools"):  # Groq's own. A stream repeats each with its end.
        if ran.get("output") is not None or "role" in piece:
            name = string(ran, "name", "type")
            yield call(name, ran.get("arguments"), result=ran.get("output"))
    yield from map(Unknown, new_structures(piece, _MESSAGE_FIELDS))


@dataclass
class _OpenCall:
    id: str | None
    name: str | None
    pieces: list[str]
    is_regular: bool = True
    """Whether it came as OpenAI sends it, so that broken arguments are the model's own."""

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def is_whole(self) -> bool:
        try:
            parse(self.text)
        except ValueError:
            return False
        return True


class _StreamedCalls:
    """Joins the pieces of calls. Hosts differ in which of the index, id and name they repeat."""

    def __init__(self) -> None:
        self._calls: list[_OpenCall] = []
        self._by_index: dict[Any, _OpenCall] = {}
        self._by_id: dict[str | None, _OpenCall] = {}
        self._is_ambiguous = False

    def add(self, piece: Document) -> None:
        own = piece.get("function") or piece.get("custom") or {}
        self._is_ambiguous |= not own and not piece.keys() <= _PIECE_FIELDS
        id, name = string(piece, "id"), string(own, "name")
        given = own.get("arguments") or own.get("input") or ""
        text = given if isinstance(given, str) else to_json(given)
        expected = self._by_index.get(piece.get("index"))
        found = self._continued(expected, id, name)
        if found is None or (name and found.name and self._starts_another(found, id, name, text)):
            if text and self._calls and self._calls[-1].text:
                self._calls[-1].is_regular = False  # Unless it is whole, this may be its rest.
            found = _OpenCall(id, name, [])
            self._calls.append(found)
        elif name or found is not expected:
            found.is_regular = False
        found.id, found.name = found.id or id, found.name or name
        found.pieces.append(text)
        self._by_index[piece.get("index")] = self._by_id[found.id] = found

    def _continued(
        self, expected: _OpenCall | None, id: str | None, name: str | None
    ) -> _OpenCall | None:
        """Find the call that a piece may go on with, given the one at its index."""
        if expected is None:
            if name or not self._calls:
                return None
            return self._by_id.get(id) if id else self._calls[-1]
        if not id or expected.id in (None, id):
            return expected
        return self._by_id.get(id) or (None if name or expected.is_whole else expected)

    def _starts_another(self, last: _OpenCall, id: str | None, name: str, text: str) -> bool:
        if name == last.name and not text.lstrip().startswith("{"):
            return False
        if last.is_whole:
            # The same call again is either a second call or a summary of the first.
            self._is_ambiguous |= bool(id) and (name, text) == (last.name, last.text)
            return True
        self._is_ambiguous |= name != last.name
        return False

    def calls(self) -> list[Part]:
        if self._is_ambiguous or not all(x.is_regular or x.is_whole for x in self._calls):
            return [Unknown("calls whose pieces do not fit together")]
        return [call(each.name, each.text, each.id) for each in self._calls]
