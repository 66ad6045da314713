"""Read an exchange as a `Request`: which model was asked, how it ended and what it used.

The same bytes always give the same record, whether they came live or were replayed.
"""

import re
import time
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import unquote, urlsplit

import orjson

from scaffolder.models.exchange import Exchange, Response, header
from scaffolder.models.providers.dialects import (
    DIALECTS,
    DONE,
    PROVIDER_HOSTS,
    UNKNOWN,
    Dialect,
    Document,
    Facts,
    count,
    field,
    objects,
    read_error,
)
from scaffolder.models.providers.framing import Whole, framing_for
from scaffolder.models.requests import Request

__all__ = ["PROVIDER_HOSTS", "is_media_path", "read_request", "read_response"]

_MEDIA_PATH = r"/(?:audio/(?:speech|transcriptions|translations)|images/(?:generations|edits))$"
_FREE_PATH = (
    r"(?i)(?:count[-_]?tokens|computeTokens|input_tokens|tokenize|/moderations|/cancel|/api/show"
    r"|/files|/uploads|/traces/ingest|/conversations|/items)$"
)
_MODEL_NAME = r"(?i)gpt-|claude-|gemini-|grok-|command-|llama-?\d|mistral-|qwen|embed|rerank"
_CONTENT_FIELDS = frozenset({"messages", "message", "input", "prompt", "texts", "documents"})
_SETTINGS = ("generationConfig", "generation_config", "inferenceConfig", "options")
_OUTPUT_CAPS = (
    *("max_completion_tokens", "max_tokens", "max_output_tokens"),
    *("maxOutputTokens", "maxTokens", "max_gen_len", "num_predict"),
)

_SEARCH_MODEL = r"(?i)search|sonar|:online$|(?:^|/)compound"
_LOOKUP_FIELDS = (
    "web_search_options search_parameters enable_search data_sources connectors plugins "
    "mcp_servers container conversation conversation_id cachedContent cached_content "
    "background agent agent_id promptVariables"
)
_HOSTED_TOOL = (
    r"(?i)web_?search|web_fetch|file_?search|x_search|google_?search|google_?maps|url_?context"
    r"|retrieval|^mcp|browser_search|document_library|systemTool|^openrouter:"
)
_STORED_FILE = frozenset({"file_id", "file_ids", "fileUri", "file_uri", "s3Location"})
_LINK = frozenset({"url", "uri", "image_url", "file_url", "document_url", "video_url"})
_OWN_DATA = frozenset(
    {"tools", "functions", "toolConfig", "response_format", "text", "metadata", "args", "json"}
    | {"response", "citations", "annotations"}
)
"""Fields whose names and values the app or the model chose, so that a link there is mere text."""


def read_request(exchange: Exchange, model_hosts: Container[str] = ()) -> Request | None:
    """Start the record of a request, or return None if it asks nothing of a model.

    `model_hosts` are hosts known to serve models, beside the providers' own.
    """
    if exchange.method.upper() != "POST":
        return None
    address = urlsplit(exchange.url)
    host = re.sub(r"^.*@|:(?:80|443)$", "", address.netloc.lower())
    path = address.path.rstrip("/")
    fields = _fields(exchange.request)
    dialect, in_path = _find_dialect(path)
    named = unquote(in_path) if in_path else fields.get("model") or fields.get("agent")
    model = named if isinstance(named, str) else None
    has_content = not _CONTENT_FIELDS.isdisjoint(fields)
    # Plenty of other services have a `/messages`. A server with one model needs no name.
    recognised = in_path or (has_content and (model or path.endswith("/completions")))
    if dialect is UNKNOWN or not recognised:
        if re.search(_FREE_PATH, path) or not (
            re.fullmatch(PROVIDER_HOSTS, host)
            or is_media_path(path)
            or (host in model_hosts and (model or "/models/" in path or "/model/" in path))
            or (model and re.search(r"/v\d", path) and re.search(_MODEL_NAME, model))
        ):
            return None
        dialect = dialect if model else UNKNOWN
    cap = count(fields, *_OUTPUT_CAPS)
    keeps_state = dialect is UNKNOWN and not is_media_path(path)
    return Request(
        requested=model,
        task=dialect.task,  # type: ignore[arg-type]
        host=host or None,
        request_bytes=len(exchange.request),
        max_output_tokens=cap * _answers(fields) if cap else None,
        provider_lookup=keeps_state or _looks_up(model or "", fields),
    )


def read_response(request: Request, exchange: Exchange) -> Request:
    """Complete a request's record from its response. What cannot be read is left unknown."""
    response = exchange.response
    if response is None or not response.status:
        return replace(request, error=exchange.error)
    record: Facts = {"status": response.status, "is_complete": response.is_whole}
    with suppress(Exception):
        if response.status >= 400:
            _read_failure(record, response)
        elif request.task != "unknown" and not response.content_type.startswith(_MEDIA):
            _read_answer(record, exchange, response)
    if not record["is_complete"]:
        record["error"] = record.get("error") or exchange.error
    return replace(request, **record)


_MEDIA = ("image/", "audio/")


def _read_failure(record: Facts, response: Response) -> None:
    amazons = (header(response.headers, "x-amzn-errortype") or "").partition(":")[0]
    record["error"] = amazons if amazons.isalpha() else f"HTTP {response.status}"
    record["retry_after"] = _retry_delay(response)
    framing = Whole()
    for document in [*framing.feed(response.body), *framing.end()]:
        _update(record, read_error(document.get("error") or document))


def _read_answer(record: Facts, exchange: Exchange, response: Response) -> None:  # noqa: C901
    dialect, _ = _find_dialect(urlsplit(exchange.url).path.rstrip("/"))
    for way in ("input", "output"):  # Some of Bedrock's models count nowhere else.
        tokens = header(response.headers, f"x-amzn-bedrock-{way}-token-count") or ""
        if tokens.isdecimal():
            record[f"{way}_tokens"] = int(tokens)
    if header(response.headers, "content-encoding") and not response.body[:4].isascii():
        return
    framing = framing_for(response.content_type)
    documents = [*framing.feed(response.body), *framing.end()]
    unfinished = _answers(_fields(exchange.request)) if framing.streamed else 1
    for document in documents:
        is_error = document.get("type") == "error"
        facts = (
            read_error(document.get("error") or document) if is_error else dialect.read(document)
        )
        if document.get("error"):
            facts.update(read_error(document["error"]))
        closed = facts.pop("closed", False)
        if not framing.streamed or (closed and document is DONE):
            unfinished = 0
        elif closed:
            unfinished -= 1
        if dialect.path in ("/responses", "/interactions"):
            ids = (field(document, "response", "id"), field(document, "interaction", "id"))
            id = ids[0] or ids[1] or document.get("id")
            facts["response_id"] = record.get("response_id") or (
                id if isinstance(id, str) else None
            )
        _update(record, facts)
    record["is_complete"] = unfinished <= 0
    if unfinished > 0:
        record["output_tokens"] = None
        if not record.get("error") and (response.is_whole or DONE in documents[-1:]):
            record["error"] = "ended early"


def _update(record: Facts, facts: Facts) -> None:
    if not isinstance(facts.get("answered"), str) or not facts["answered"]:
        facts["answered"] = None
    if facts.get("input_tokens") is not None:
        # A later event may repeat the input count and leave out the cache's share.
        facts["input_tokens"] = max(facts["input_tokens"], record.get("input_tokens") or 0)
    if facts.get("error") == "error" and str(record.get("error")).endswith("Exception"):
        facts["error"] = None  # Amazon's header says more than its body.
    if record.get("retry_after") is not None:
        facts["retry_after"] = max(facts.get("retry_after") or 0, record["retry_after"])
    record.update({name: value for name, value in facts.items() if value is not None})


def is_media_path(path: str) -> bool:
    """Tell whether a path asks a model for speech, a transcript or an image."""
    return bool(re.search(_MEDIA_PATH, path))


def _fields(body: bytes) -> Document:
    """Give a body's JSON fields, its settings among them. A file or a form has none."""
    with suppress(ValueError):
        if isinstance(fields := orjson.loads(body), dict):
            for name in _SETTINGS:
                if isinstance(fields.get(name), dict):
                    fields = {**fields, **fields[name]}
            return dict(fields)
    return {}


def _answers(fields: Document) -> int:
    return count(fields, "n", "candidateCount") or 1


def _find_dialect(path: str) -> tuple[Dialect, str | None]:
    for dialect in DIALECTS:
        if match := re.search(f"{dialect.path}$", path):
            return dialect, match[1] if match.lastindex else None
    return UNKNOWN, None


def _looks_up(model: str, request: Document) -> bool:
    """Tell whether the provider will consult something that can change while the request does not.

    `previous_response_id` does not count, because a stored response never changes.
    """
    if re.search(_SEARCH_MODEL, model) or any(map(request.get, _LOOKUP_FIELDS.split())):
        return True
    if request.get("web_search_options") == {}:  # Empty options ask for the default search.
        return True
    if field(request, "prompt", "id") or ":prompt/" in model:  # A prompt stored at the provider.
        return True
    for tool in (*objects(request, "tools"), *objects(request.get("toolConfig"), "tools")):
        # Gemini and Bedrock name a tool's kind with a key.
        kinds = [tool["type"]] if "type" in tool else list(tool)
        if any(re.search(_HOSTED_TOOL, str(kind)) for kind in kinds):
            return True
        if field(tool, "container", "file_ids") or isinstance(tool.get("container"), str):
            return True
    return _refers_to_file(request)


def _refers_to_file(request: Document) -> bool:
    pending: list[Any] = [request]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict) and value.get("type") != "tool_use":
            for name, inner in value.items():
                if name in _STORED_FILE and inner:
                    return True
                if name in _LINK and isinstance(inner, str) and "://" in inner[:12]:
                    return True
                if name not in _OWN_DATA and not isinstance(inner, str):
                    pending.append(inner)
    return False


def _retry_delay(response: Response) -> float | None:
    """Read the wait from `retry-after-ms`, or from `Retry-After`, which may be a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if (
                0
                <= (seconds := float(header(response.headers, name) or "") / per_second)
                < float("inf")
            ):
                return seconds
    if text := header(response.headers, "retry-after"):
        from email.utils import mktime_tz, parsedate_tz

        if date := parsedate_tz(text):
            return max(0.0, mktime_tz(date) - time.time())
    return None
