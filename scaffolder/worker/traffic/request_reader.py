"""Recognise a request to a model from its URL and body, and start its record.

The record is a dict with the fields of the host's `Request`. `response_reader.py` completes it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Container
from contextlib import suppress
from typing import Any

from .dialects import DIALECTS, PROVIDER_HOSTS, UNKNOWN, Dialect, Document, count, field, objects
from .recording import public_url, stable_body
from .response_reader import ResponseReader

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


def read_request(url: str, body: Any, model_hosts: Container[str] = ()) -> ResponseReader | None:
    """Start the record of a POST, or return None if it asks nothing of a model.

    `model_hosts` are hosts known to serve models, beside the providers' own.
    """
    from urllib.parse import unquote, urlsplit

    address = urlsplit(url)
    host = re.sub(r"^.*@|:(?:80|443)$", "", address.netloc.lower())
    path = address.path.rstrip("/")
    raw, fields = _read_body(body)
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
    from hashlib import sha256

    for name in _SETTINGS:
        if isinstance(fields.get(name), dict):
            fields = {**fields, **fields[name]}
    answers, cap = count(fields, "n", "candidateCount") or 1, count(fields, *_OUTPUT_CAPS)
    target = path if dialect is UNKNOWN else unquote(in_path or "")
    record = {
        "task": dialect.task,
        "requested": model,
        "digest": sha256(raw + target.encode()).hexdigest()[:16],
        "host": host or None,
        "request_bytes": len(raw),
        "max_output_tokens": cap * answers if cap else None,
        "provider_lookup": _may_keep_state(dialect, path) or _looks_up(model or "", fields),
        **dict.fromkeys(("answered", "status", "error", "input_tokens", "output_tokens")),
    }
    return ResponseReader(dialect, record, answers, public_url(url), raw)


def is_media_path(path: str) -> bool:
    """Tell whether a path asks a model for speech, a transcript or an image."""
    return bool(re.search(_MEDIA_PATH, path))


def _may_keep_state(dialect: Dialect, path: str) -> bool:
    """Assume that an unknown API keeps state at the provider, as assistants and batches do."""
    return dialect is UNKNOWN and not is_media_path(path)


def _read_body(body: Any) -> tuple[bytes, Document]:
    """Give a body's bytes and its JSON fields. A file or a form has none that can be read."""
    raw, fields = b"", None
    with suppress(TypeError, ValueError):
        body = json.dumps(body) if isinstance(body, dict) else body
        raw = body.encode() if isinstance(body, str) else bytes(memoryview(body))
        raw = stable_body(raw)
        fields = json.loads(raw)
    return raw, fields if isinstance(fields, dict) else {}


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
