"""Where each provider's API puts the model, the token counts and the reason for a failure."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_MODEL_IN_PATH = re.compile(
    r"/deployments/([^/]+)/(?:chat/completions|completions|embeddings)$"
    r"|/models/([^/]+):(?:(?:streamG|g)enerateContent|embedContent|batchEmbedContents"
    r"|(?:streamR|r)awPredict)$"
    r"|/model/([^/]+)/(?:converse|converse-stream|invoke|invoke-with-response-stream)$"
)
_ENDPOINTS = (
    *("/completions", "/responses", "/messages", "/embeddings"),
    *("/api/chat", "/api/generate", "/api/embed"),
)
_CONTENT_FIELDS = frozenset({"messages", "input", "prompt"})

_CODE = re.compile(r"[A-Za-z_]{1,60}|\d{3,4}")
_REASONS = {
    "insufficient_quota": "credit balance is too low|reached your specified .{0,20}usage limits",
    "invalid_api_key": "api key not valid|api key expired|incorrect api key",
    "context_length_exceeded": "prompt is too long|context (?:length|window|size)",
    "content_filter": "requires moderation",
}
"""Causes that some providers give in prose only, under a code that says nothing."""


def read_request(url: str, body: Any) -> dict[str, Any] | None:
    """Describe a request by the fields of its record. None if it is no request to a model."""
    from urllib.parse import unquote, urlsplit

    address = urlsplit(url)
    path = address.path.rstrip("/")
    in_path = _MODEL_IN_PATH.search(path)
    if not in_path and not path.endswith(_ENDPOINTS):
        return None
    if isinstance(body, dict):
        body = json.dumps(body)
    raw = body.encode() if isinstance(body, str) else bytes(memoryview(body))
    fields = json.loads(raw)
    model, size = fields.get("model"), len(raw)
    if in_path:
        model = unquote(in_path[in_path.lastindex or 0])
        raw += model.encode()
    elif _CONTENT_FIELDS.isdisjoint(fields) or not (model or path.endswith("/completions")):
        return None  # Plenty of other services have a `/messages`.
    from hashlib import sha256

    return {
        "requested": model if isinstance(model, str) else None,
        "digest": sha256(raw).hexdigest()[:16],
        "host": re.sub(r"^.*@|:(?:80|443)$", "", address.netloc.lower()) or None,
        "request_bytes": size,
        "max_output_tokens": _output_cap(fields),
    }


def _output_cap(fields: dict[str, Any]) -> int | None:
    for name in ("generationConfig", "generation_config", "inferenceConfig", "options"):
        if isinstance(fields.get(name), dict):
            fields = {**fields, **fields[name]}
    names = ("max_completion_tokens", "max_tokens", "max_output_tokens", "maxOutputTokens")
    cap = _first(fields, *names, "maxTokens", "num_predict")
    return cap * (_first(fields, "n", "candidateCount") or 1) if cap and cap > 0 else None


def read_response(document: dict[str, Any], record: dict[str, Any]) -> None:
    """Update the record from a whole response, or from one event of a stream."""
    kind = document.get("type")
    inner = document.get("message" if kind == "message_start" else "response")
    if isinstance(inner, dict):
        document = inner
    if error := document.get("error"):
        record["error"] = _reason(error)
    elif kind == "error" or record["status"] >= 400:
        record["error"] = _reason(document)
    model = document.get("model") or document.get("modelVersion")
    if isinstance(model, str) and record["status"] < 400:
        record["answered"] = model
    counts = _token_counts(document)
    if kind == "message_start":
        counts.pop("output_tokens", None)  # A placeholder until the stream's last event.
    elif kind == "message_delta" and "input_tokens" in counts:
        # A delta may repeat the input count and leave out the cache's share.
        counts["input_tokens"] = max(counts["input_tokens"], record["input_tokens"] or 0)
    record.update(counts)


def _token_counts(document: dict[str, Any]) -> dict[str, Any]:
    usage = document.get("usage") or document.get("usageMetadata") or document
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    # Anthropic and Bedrock count cached tokens beside the input; the others count them in it.
    read = _first(usage, "cache_read_input_tokens", "cacheReadInputTokens")
    written = _first(usage, "cache_creation_input_tokens", "cacheWriteInputTokens")
    inputs = _first(usage, "prompt_tokens", "promptTokenCount", "prompt_eval_count")
    if inputs is None and (inputs := _first(usage, "input_tokens", "inputTokens")) is not None:
        inputs += 0 if details else (read or 0) + (written or 0)
    outputs = _first(usage, "completion_tokens", "output_tokens", "outputTokens", "eval_count")
    if "promptTokenCount" in usage:
        # Gemini's total includes thinking, which is billed as output.
        total = _first(usage, "totalTokenCount")
        inputs = (inputs or 0) + (_first(usage, "toolUsePromptTokenCount") or 0)
        outputs = None if total is None else total - (inputs or 0)
    elif outputs is None and inputs is not None and not {"data", "embeddings"}.isdisjoint(document):
        outputs = 0
    counts = {
        "input_tokens": inputs,
        "output_tokens": outputs,
        "cache_read_tokens": read
        or _first(details, "cached_tokens")
        or _first(usage, "cachedContentTokenCount"),
        "cache_write_tokens": written or _first(details, "cache_write_tokens"),
        "cache_write_1h_tokens": _first(
            usage.get("cache_creation") or {}, "ephemeral_1h_input_tokens"
        ),
        "web_searches": _first(usage.get("server_tool_use") or {}, "web_search_requests"),
        "reported_cost": usage["cost"] if type(usage.get("cost")) in (int, float) else None,
    }
    return {name: count for name, count in counts.items() if count is not None}


def _first(counts: dict[str, Any], *names: str) -> int | None:
    for name in names:
        if type(count := counts.get(name)) is int:
            return count
    return None


def _reason(error: Any) -> str:
    """The provider's code for a failure. Never its message, which may quote the key or prompt."""
    fields = error if isinstance(error, dict) else {"message": error}
    message = str(fields.get("message"))[:500].lower()
    for code, wording in _REASONS.items():
        if re.search(wording, message):
            return code
    codes = [str(fields[name]) for name in ("code", "type", "status") if fields.get(name)]
    return min(filter(_CODE.fullmatch, codes), key=str.isdigit, default="error")


def retry_delay(header: Callable[[str], str | None]) -> float | None:
    """Seconds to wait, from `retry-after-ms`, or from `Retry-After` as seconds or as a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if 0 <= (seconds := float(header(name) or "") / per_second) < float("inf"):
                return seconds
    if text := header("retry-after"):
        from email.utils import mktime_tz, parsedate_tz

        if date := parsedate_tz(text):
            return max(0.0, mktime_tz(date) - time.time())
    return None
