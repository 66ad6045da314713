"""Read an exchange as a `Request`: which model was asked, how it ended and what it used.

The same bytes always give the same record, whether they came live or were replayed.
"""

import re
import time
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from scaffolder.models.exchange import Exchange, Response, header
from scaffolder.models.providers.apis import PROVIDER_HOSTS, UNKNOWN, Reader, find_api
from scaffolder.models.providers.counts import price_context
from scaffolder.models.providers.documents import Document, Facts, count, field, parse, string
from scaffolder.models.providers.endings import read_error
from scaffolder.models.providers.framing import DONE, read_body
from scaffolder.models.providers.lookups import looks_up
from scaffolder.models.providers.vercel import MODEL_HEADERS
from scaffolder.models.requests import Request

__all__ = [
    "MALFORMED",
    "PROVIDER_HOSTS",
    "is_housekeeping",
    "is_media_path",
    "read_poll",
    "read_request",
    "read_response",
    "stated_reason",
]

MALFORMED = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, RecursionError)
"""What a reader raises on a document of the wrong shape."""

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
    api, in_path = find_api(path)
    in_header = next(filter(None, (header(exchange.headers, x) for x in MODEL_HEADERS)), None)
    named = unquote(in_path) if in_path else in_header
    model = named or string(fields, "model", "agent")
    has_content = not _CONTENT_FIELDS.isdisjoint(fields)
    # Plenty of other services have a `/messages`. A server with one model needs no name.
    recognised = named or (has_content and (model or path.endswith("/completions")))
    if api is UNKNOWN or not recognised:
        if re.search(_FREE_PATH, path) or not (
            re.fullmatch(PROVIDER_HOSTS, host)
            or is_media_path(path)
            or (host in model_hosts and (model or "/models/" in path or "/model/" in path))
            or (model and re.search(r"/v\d", path) and re.search(_MODEL_NAME, model))
        ):
            return None
        api = api if model else UNKNOWN
    cap, answers = count(fields, *_OUTPUT_CAPS), count(fields, "n", "candidateCount") or 1
    # An unknown API may keep state at the provider, as assistants and batches do.
    may_keep_state = api is UNKNOWN and not is_media_path(path)
    tiers = {
        "service_tier": string(fields, "service_tier", "serviceTier")
        or field(fields, "serviceTier", "type"),
        **{name: string(fields, name) for name in ("speed", "inference_geo")},
    }
    return Request(
        requested=model,
        task=api.task,
        host=host or None,
        request_bytes=len(exchange.request),
        max_output_tokens=cap * answers if cap else None,
        provider_lookup=may_keep_state or looks_up(model or "", fields),
        price_context=price_context(**tiers) or (),
    )


def is_media_path(path: str) -> bool:
    """Tell whether a path asks a model for speech, a transcript or an image."""
    return bool(re.search(_MEDIA_PATH, path))


def is_housekeeping(url: str) -> bool:
    """Tell whether an address is a provider's for counting tokens, or for what it has stored."""
    path = urlsplit(url).path
    is_stored = re.search(r"/(?:responses|interactions|conversations)/[^/]+$", path)
    return bool(is_stored or re.search(_FREE_PATH, path))


def _fields(body: bytes) -> Document:
    """Give a body's JSON fields, its settings among them. A file or a form has none."""
    with suppress(ValueError):
        if isinstance(fields := parse(body), dict):
            for name in _SETTINGS:
                if isinstance(fields.get(name), dict):
                    fields.update(fields[name])
            return fields
    return {}


def read_response(request: Request, exchange: Exchange) -> Request:
    """Complete a request's record from its response. What cannot be read is left unknown."""
    response = exchange.response
    if response is None or not response.status:
        return replace(request, error=exchange.error)
    facts: Facts = {"status": response.status, "is_complete": response.is_whole}
    with suppress(*MALFORMED):
        if response.status >= 400:
            facts.update(_read_failure(response))
        elif request.task != "unknown" and _is_readable(response):
            facts.update(_read_answer(exchange, response))
    # A connection that breaks after the answer's last event still fails the client that reads on.
    facts["error"] = facts.get("error") or exchange.error
    return replace(request, **{name: value for name, value in facts.items() if value is not None})


def read_poll(job: Request, poll: Exchange) -> Request:
    """Bring the record of a background job up to date from a later request for its state."""
    path = urlsplit(poll.url).path
    start, id, rest = path.rpartition(f"/{job.response_id}")
    is_answered = poll.response and 0 < poll.response.status < 300
    if not id or rest or not is_answered:
        return job
    state = read_response(job, poll._replace(url=start, request=b""))
    return state if state.is_complete else job


def _is_readable(response: Response) -> bool:
    is_compressed = header(response.headers, "content-encoding") and not response.body[:4].isascii()
    return not is_compressed and not response.content_type.startswith(("image/", "audio/"))


def _read_failure(response: Response) -> Facts:
    amazons = (header(response.headers, "x-amzn-errortype") or "").partition(":")[0]
    code = amazons if amazons.isalpha() else f"HTTP {response.status}"
    waits = [_retry_delay(response)]
    for document in read_body("", response.body).documents:
        stated = read_error(document.get("error") or document)
        waits.append(stated["retry_after"])
        if stated["error"] != "error" or not amazons:  # Amazon's header says more than its body.
            code = stated["error"]
    return {"error": code, "retry_after": max((x for x in waits if x is not None), default=None)}


def stated_reason(response: Response) -> str:
    """Return a failed response's own words, which may quote the key or the prompt."""
    with suppress(*MALFORMED):
        for document in read_body("", response.body).documents:
            said = string(document.get("error"), "message")
            return said or string(document, "error", "message", "detail") or ""
    return ""


def _read_answer(exchange: Exchange, response: Response) -> Facts:
    reader = find_api(urlsplit(exchange.url).path)[0].reader
    documents, is_stream = read_body(response.content_type, response.body)
    try:
        facts = reader.read_facts(_fields(exchange.request), documents) if documents else {}
    except MALFORMED:
        facts = {"is_complete": response.is_whole}
    for document in documents:  # Every API reports a failure in one of the same few ways.
        if document.get("error") or document.get("type") == "error":
            facts.update(read_error(document.get("error") or document))
    facts["answered"] = string(facts, "answered")
    facts["is_complete"] = bool(facts.get("is_complete")) or not is_stream
    facts["is_pending"] = bool(facts.get("is_pending")) and not is_stream
    _add_bedrocks_headers(facts, response)
    if not facts["is_complete"]:
        facts["output_tokens"] = None  # The provider writes on, past any count so far.
        if not facts.get("error") and (response.is_whole or DONE in documents[-1:]):
            facts["error"] = "ended early"
    if _is_placeholder(facts, reader, documents):
        facts.update(input_tokens=None, output_tokens=None)
        facts["reported_cost"] = facts.get("reported_cost") or None
    return facts


def _add_bedrocks_headers(facts: Facts, response: Response) -> None:
    """Read what some of Bedrock's models state nowhere else."""
    for way in ("input", "output"):
        tokens = header(response.headers, f"x-amzn-bedrock-{way}-token-count") or ""
        if tokens.isdecimal() and facts.get(f"{way}_tokens") is None:
            facts[f"{way}_tokens"] = int(tokens)
    if tiers := price_context(
        service_tier=header(response.headers, "x-amzn-bedrock-service-tier"),
        latency=header(response.headers, "x-amzn-bedrock-performanceconfig-latency"),
    ):
        facts["price_context"] = tiers


def _is_placeholder(facts: Facts, reader: Reader, documents: Sequence[Document]) -> bool:
    """Tell whether a host that counts nothing gave zero for a prompt, or for an answer."""
    if facts.get("extra_passes") or facts.get("finish") == "refusal":
        return False
    if facts.get("input_tokens") == 0:
        return True
    if facts.get("output_tokens") != 0:
        return False
    with suppress(*MALFORMED):
        return any(each.content or each.tool_calls for each in reader.read_reply(documents))
    return True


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
