"""The providers' APIs, or dialects: how to recognise each one, and what its responses say.

To add a provider:

1. If it copies an API that is here, add its host to `PROVIDER_HOSTS`. That is all.
2. Otherwise write a function that reads one JSON document of a response, which is a whole body or
   one event of a stream, and add a line to `DIALECTS`:

       def _acme(document: Document) -> Facts:
           return {
               "answered": document.get("model"),
               "input_tokens": count(document.get("usage"), "tokens_in"),
               "output_tokens": count(document.get("usage"), "tokens_out"),
               **_ending(document.get("stop_reason")),
           }

       Dialect("generation", r"/v1/answer", _acme),

3. Add a sample of its responses to `test_dialects.py`, and the variable that holds its key to
   `models/ids.py`. Recording and replay need nothing more.

The function returns the fields of the host's `Request` that the document gives, with None for the
others. `closed` says that a stream may end after this document.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

Document = dict[str, Any]
Facts = dict[str, Any]

DONE: Document = {"type": "[DONE]"}
"""Stands for the line `data: [DONE]`, which is not JSON."""


PROVIDER_HOSTS = (
    r"api\.(?:openai\.com|anthropic\.com|cohere\.(?:com|ai)|x\.ai|mistral\.ai|groq\.com"
    r"|deepseek\.com|together\.(?:xyz|ai)|fireworks\.ai|cerebras\.ai|perplexity\.ai|voyageai\.com)"
    r"|openrouter\.ai|(?:generativelanguage|(?:[\w-]+-)?aiplatform)\.googleapis\.com"
    r"|bedrock-(?:agent-)?runtime[\w.-]*\.amazonaws\.com|[\w.-]+\.(?:openai|ai)\.azure\.com"
)
"""A request to one of these counts as a model request even if its path is unknown."""


class Dialect(NamedTuple):
    """One API that models are asked through."""

    task: str
    """What the model is asked for: see `Request.task`."""
    path: str
    """A pattern for the end of the URL's path. Its group, if it has one, is the model."""
    read: Callable[[Document], Facts]


def _openai_chat(document: Document) -> Facts:
    """Read chat and text completions, which most hosts and local servers offer too."""
    facts = _openai_usage(field(document, "usage") or field(document, "x_groq", "usage"))
    facts["answered"] = document.get("model")
    facts["closed"] = document == DONE or document.get("stop") is True  # The second is llama.cpp's.
    for choice in objects(document, "choices"):
        facts.update(_ending(choice.get("finish_reason")))
        if field(choice, "message", "refusal") or field(choice, "delta", "refusal"):
            facts["finish"] = "refusal"
        if choice.get("error"):  # OpenRouter, when the model's host fails after the 200.
            facts.update(read_error(choice["error"]))
    return facts


def _openai_responses(document: Document) -> Facts:
    response = document["response"] if isinstance(document.get("response"), dict) else document
    is_response = response is not document or "type" not in document  # Not a tool's own status.
    items = objects(response, "output")
    facts = {
        **_openai_usage(response.get("usage")),
        **(_status(response.get("status"), response.get("error")) if is_response else {}),
        **_ending(field(response, "incomplete_details", "reason")),
        "answered": response.get("model"),
    }
    if document.get("type") in ("response.completed", "response.done"):
        facts["closed"] = True
    if any(part.get("type") == "refusal" for item in items for part in objects(item, "content")):
        facts["finish"] = "refusal"
    searches = [
        item
        for item in items
        if item.get("type") == "web_search_call"
        and field(item, "action", "type") in (None, "search")
    ]
    return {**facts, "web_searches": len(searches) or facts["web_searches"]}


def _openai_usage(usage: Any) -> Facts:
    inputs = count(usage, "prompt_tokens", "input_tokens")
    outputs = count(usage, "completion_tokens", "output_tokens")
    if inputs is not None and outputs is not None:
        # xAI and Gemini leave reasoning out of the output count, but bill it and total it.
        details = field(usage, "completion_tokens_details") or field(usage, "output_tokens_details")
        if (reasoning := count(details, "reasoning_tokens") or 0) > outputs:
            outputs += reasoning
        outputs = max(outputs, (count(usage, "total_tokens") or 0) - inputs)
    details = field(usage, "prompt_tokens_details") or field(usage, "input_tokens_details")
    cost = _dollars(field(usage, "cost"))
    if cost is not None and field(
        usage, "is_byok"
    ):  # OpenRouter's `cost` is then only its own fee.
        cost += _dollars(field(usage, "cost_details", "upstream_inference_cost")) or 0
    return {
        "input_tokens": inputs,
        "output_tokens": outputs,
        "cache_read_tokens": count(details, "cached_tokens")
        or count(usage, "cache_read_input_tokens", "prompt_cache_hit_tokens"),
        "cache_write_tokens": count(details, "cache_write_tokens")
        or count(usage, "cache_creation_input_tokens"),
        "web_searches": count(field(usage, "server_tool_use"), "web_search_requests"),
        "reported_cost": cost,
    }


def _anthropic(document: Document) -> Facts:
    kind = document.get("type")
    message = field(document, "message") if kind == "message_start" else document
    usage = field(message, "usage")
    read = count(usage, "cache_read_input_tokens")
    written = count(usage, "cache_creation_input_tokens")
    return {
        "answered": field(message, "model"),
        "input_tokens": _plus(count(usage, "input_tokens"), read, written),
        # A stream's first event holds a placeholder.
        "output_tokens": None if kind == "message_start" else count(usage, "output_tokens"),
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": count(field(usage, "cache_creation"), "ephemeral_1h_input_tokens"),
        "web_searches": count(field(usage, "server_tool_use"), "web_search_requests"),
        "reported_cost": _dollars(field(usage, "cost")),
        "closed": kind == "message_stop",
        **_ending(document.get("stop_reason") or field(document, "delta", "stop_reason")),
    }


def _gemini(document: Document) -> Facts:
    usage, model = document.get("usageMetadata"), document.get("modelVersion")
    inputs = _plus(count(usage, "promptTokenCount"), count(usage, "toolUsePromptTokenCount"))
    outputs = _plus(count(usage, "candidatesTokenCount"), count(usage, "thoughtsTokenCount"))
    if inputs is not None and (total := count(usage, "totalTokenCount")) is not None:
        outputs = max(total - inputs, outputs or 0)  # Thinking is billed as output.
    facts = {
        "answered": model,
        "input_tokens": inputs,
        "output_tokens": outputs,
        "cache_read_tokens": count(usage, "cachedContentTokenCount"),
    }
    for candidate in objects(document, "candidates"):
        facts.update(_ending(candidate.get("finishReason")))
        if queries := field(candidate, "groundingMetadata", "webSearchQueries"):
            # Before Gemini 3, a grounded prompt is billed once however many queries it takes.
            facts["web_searches"] = 1 if str(model).startswith("gemini-2") else len(queries)
    if field(document, "promptFeedback", "blockReason"):
        facts.update(finish="refusal", closed=True)
    return facts


def _gemini_interactions(document: Document) -> Facts:
    interaction = field(document, "interaction") or document
    usage = field(interaction, "usage")
    searches = [
        x for x in objects(usage, "grounding_tool_count") if x.get("type") == "google_search"
    ]
    return {
        "answered": field(interaction, "model"),
        "input_tokens": _plus(
            count(usage, "total_input_tokens"), count(usage, "total_tool_use_tokens")
        ),
        "output_tokens": _plus(
            count(usage, "total_output_tokens"), count(usage, "total_thought_tokens")
        ),
        "cache_read_tokens": count(usage, "total_cached_tokens"),
        "web_searches": sum(count(each, "count") or 0 for each in searches) or None,
        "closed": document.get("event_type") in ("interaction.completed", "interaction.complete"),
        **_status(field(interaction, "status"), next(iter(objects(interaction, "errors")), None)),
    }


def _cohere(document: Document) -> Facts:
    """Read chat. A stream's last event holds the result in `delta`, or in version 1 `response`."""
    result = {**document, **(field(document, "delta") or field(document, "response") or {})}
    usage = result.get("usage") or result.get("meta")
    tokens = field(usage, "billed_units") or field(usage, "tokens")
    return {
        "input_tokens": count(tokens, "input_tokens"),
        "output_tokens": count(tokens, "output_tokens"),
        "closed": document.get("type") == "message-end",
        **(read_error(result["error"]) if result.get("error") else {}),
        **_ending(result.get("finish_reason")),
    }


def _ollama(document: Document) -> Facts:
    return {
        "answered": document.get("model"),
        "input_tokens": count(document, "prompt_eval_count"),
        "output_tokens": count(document, "eval_count"),
        "closed": document.get("done") is True,
        **_ending(document.get("done_reason")),
    }


def _bedrock_converse(document: Document) -> Facts:
    usage = field(document, "usage") or field(document, "metadata", "usage")
    read, written = count(usage, "cacheReadInputTokens"), count(usage, "cacheWriteInputTokens")
    hourly = [each for each in objects(usage, "cacheDetails") if each.get("ttl") == "1h"]
    return {
        "input_tokens": _plus(count(usage, "inputTokens"), read, written),
        "output_tokens": count(usage, "outputTokens"),
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": sum(count(each, "inputTokens") or 0 for each in hourly) or None,
        **_ending(document.get("stopReason") or field(document, "messageStop", "stopReason")),
    }


def _passed_through(document: Document) -> Facts:
    """Read what Bedrock and Vertex AI pass on in the format of whoever made the model."""
    if "choices" in document or document == DONE:
        facts = _openai_chat(document)
    elif "type" in document:
        facts = _anthropic(document)
    else:  # Amazon Nova, Llama, Mistral and Titan.
        result = next(iter(objects(document, "outputs") or objects(document, "results")), document)
        reason = result.get("stop_reason") or result.get("completionReason")
        facts = {**_bedrock_converse(document), **_ending(reason)}
    if metrics := document.get("amazon-bedrock-invocationMetrics"):
        cached = (count(metrics, f"cache{way}InputTokenCount") for way in ("Read", "Write"))
        facts["input_tokens"] = _plus(count(metrics, "inputTokenCount"), *cached)
        facts.update(output_tokens=count(metrics, "outputTokenCount"), closed=True)
    return facts


def _input_only(document: Document) -> Facts:
    """Read embeddings or a ranking. Some give no count: Cohere bills by the search."""
    counts = [
        count(document.get("usage"), "prompt_tokens", "input_tokens", "total_tokens"),
        count(document.get("usageMetadata"), "promptTokenCount"),
        count(field(document, "meta", "billed_units"), "input_tokens"),
        count(document, "prompt_eval_count", "inputTextTokenCount"),
    ]
    if predictions := objects(document, "predictions"):
        each = (count(field(x, "embeddings", "statistics"), "token_count") for x in predictions)
        counts.append(_plus(*each))
    return {
        "answered": document.get("model"),
        "input_tokens": next((n for n in counts if n is not None), None),
        "output_tokens": 0,
        "reported_cost": _dollars(field(document, "usage", "cost")),
    }


DIALECTS = (
    Dialect("generation", r"(?:/deployments/([^/]+))?(?:/chat)?/completions", _openai_chat),
    Dialect("generation", r"/responses", _openai_responses),
    Dialect("embedding", r"(?:/deployments/([^/]+))?/embeddings", _input_only),
    Dialect("generation", r"/messages", _anthropic),
    Dialect("generation", r"/models/([^/]+):(?:streamG|g)enerateContent", _gemini),
    Dialect("generation", r"/interactions", _gemini_interactions),
    Dialect("embedding", r"/models/([^/]+):(?:embedContent|batchEmbedContents)", _input_only),
    Dialect("embedding", r"/models/([^/]*embedding[^/]*):predict", _input_only),
    Dialect("generation", r"/models/([^/]+):(?:streamR|r)awPredict", _passed_through),
    Dialect("generation", r"/v[12]/chat", _cohere),
    Dialect("embedding", r"/(?:v[12]|api)/embed", _input_only),
    Dialect("rerank", r"/rerank", _input_only),
    Dialect("generation", r"/api/(?:chat|generate)", _ollama),
    Dialect("generation", r"/model/(.+)/converse(?:-stream)?", _bedrock_converse),
    Dialect("embedding", r"/model/(.*embed.*)/invoke", _input_only),
    Dialect("rerank", r"/model/(.*rerank.*)/invoke", _input_only),
    Dialect("generation", r"/model/(.+)/invoke(?:-with-response-stream)?", _passed_through),
)
"""The first whose path matches is the request's."""

UNKNOWN = Dialect("unknown", "", lambda document: {})
"""For any other request to a model's host. Its failures are read, and its usage stays unknown."""


_LENGTH = (
    "length model_length max_tokens max_output_tokens model_context_window_exceeded error_limit"
)
_REFUSAL = (
    "refusal content_filter content_filtered guardrail_intervened error_toxic safety recitation "
    "blocklist prohibited_content spii image_safety image_prohibited_content model_armor"
)
_BROKEN = "error timeout abort network_error insufficient_system_resource"
_ENDINGS: dict[str, Facts] = {
    **{reason: {"finish": "length"} for reason in _LENGTH.split()},
    **{reason: {"finish": "refusal"} for reason in _REFUSAL.split()},
    **{reason: {"error": f"finish_reason {reason}"} for reason in _BROKEN.split()},
}
"""The providers' reasons for ending an answer, in lower case. Any other is an ordinary end."""


def _ending(reason: Any) -> Facts:
    """Read a provider's reason for ending an answer."""
    if not isinstance(reason, str) or reason in ("", "FINISH_REASON_UNSPECIFIED"):
        return {}
    return {"closed": True, **_ENDINGS.get(reason.lower(), {})}


def _status(status: Any, error: Any) -> Facts:
    """Read the state of an API that treats an answer as a job."""
    if status in ("failed", "cancelled") or (error and status != "completed"):
        return {"closed": True, **(read_error(error) if error else {"error": status})}
    if status in ("incomplete", "budget_exceeded"):
        return {"closed": True, "finish": "length"}
    return {} if status in (None, "queued", "in_progress") else {"closed": True}


_CODE = re.compile(r"[A-Za-z_]{1,60}|\d{3,4}")
_CAUSES = {
    "insufficient_quota": "credit balance is too low|reached your specified .{0,20}usage limits",
    "invalid_api_key": "api key not valid|api key expired|incorrect api key",
    "context_length_exceeded": "prompt is too long|context (?:length|window|size)",
    "content_filter": "requires moderation",
    "previous_response_not_found": "previous response with id .{0,100} not found",
}
"""Causes that some providers give in prose only, under a code that says nothing."""


def read_error(error: Any) -> Facts:
    """Find a failure's code and the wait it asks for. Its message may quote the key or prompt."""
    fields = error if isinstance(error, dict) else {"message": error}
    message = str(fields.get("message"))[:1000].lower()
    causes = (code for code, wording in _CAUSES.items() if re.search(wording, message))
    codes = [str(fields[name]) for name in ("code", "type", "status") if fields.get(name)]
    code = min(filter(_CODE.fullmatch, codes), key=str.isdigit, default="error")
    # Google sends no `Retry-After`. It gives the wait in a `RetryInfo`, or only in the message.
    waits = [f"retry in {each.get('retryDelay')}" for each in objects(fields, "details")]
    wait = re.search(r"retry in (\d{1,9}(?:\.\d+)?)s", " ".join([*waits, message]))
    return {"error": next(causes, code), "retry_after": float(wait[1]) if wait else None}


def count(fields: Any, *names: str) -> int | None:
    """Find the first of these fields that holds a count. Cohere writes its counts as floats."""
    for name in names:
        if type(value := field(fields, name)) in (int, float) and 0 <= value < 2**53:
            return int(value)
    return None


def _dollars(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 2**53 else None


def _plus(main: int | None, *extras: int | None) -> int | None:
    """Add optional counts to a main one. The sum is unknown if the main one is."""
    return None if main is None else main + sum(filter(None, extras))


def field(value: Any, *path: str) -> Any:
    """Get a nested field, or None if any step is missing or is no object."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def objects(value: Any, name: str) -> list[Document]:
    """Get the objects in a field that should hold a list."""
    items = field(value, name)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
