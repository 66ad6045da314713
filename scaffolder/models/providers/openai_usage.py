"""The usage object of OpenAI's two APIs, with what the hosts that copy them add to it."""

from typing import Any

from scaffolder.models.providers.counts import extract, extracted_fields, usage_facts
from scaffolder.models.providers.documents import Document, Facts, amount, count, field

_SHARES = (
    "text_tokens image_tokens accepted_prediction_tokens rejected_prediction_tokens "
    "cache_creation_tokens cache_write_tokens_details.ttl_30m_tokens "
    "cache_creation_token_details.ephemeral_5m_input_tokens"
)
"""Shares of a count that cost what the rest of it does, or that another field repeats."""

_CACHE_READS = (
    *("cache_read_input_tokens", "prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens"),
)
_KNOWN = frozenset(
    {"total_tokens", "reasoning_tokens", "input_tokens", "output_tokens", *_CACHE_READS}
    | {"cache_creation_input_tokens", "prompt_cache_miss_tokens", "service_tier=standard"}
    | {"server_tool_use.web_search_requests"}
    | {"cost", "is_byok", "cost_details", "cost_in_usd_ticks", "estimated_cost"}
    | {"queue_time", "prompt_time", "completion_time", "total_time", "latency_checkpoint"}
    | {
        f"{side}_tokens_details.{share}"
        for side in ("prompt", "completion", "input", "output")
        for share in _SHARES.split()
    }
)


def read_usage(usage: Any) -> Facts:
    if not isinstance(usage, dict):
        return {}
    flavor = "chat" if "prompt_tokens" in usage else "responses"
    counts = extract("openai", flavor, usage)
    if counts:
        # xAI and Gemini leave reasoning out of the output count, but bill it and total it.
        outputs, reasoning = counts["output_tokens"], counts.get("output_reasoning_tokens", 0)
        outputs += reasoning if reasoning > outputs else 0
        rest = (count(usage, "total_tokens") or 0) - counts["input_tokens"]
        counts["output_tokens"] = max(outputs, rest)
        elsewhere = {
            "cache_read_tokens": count(usage, *_CACHE_READS),
            "cache_write_tokens": count(usage, "cache_creation_input_tokens"),
            "web_searches": count(usage.get("server_tool_use"), "web_search_requests"),
        }
        counts.update({name: n for name, n in elsewhere.items() if not counts.get(name)})
    facts = usage_facts(counts, usage, _KNOWN | extracted_fields("openai", flavor))
    return {**facts, "reported_cost": reported_cost(usage)}


def reported_cost(usage: Document) -> float | None:
    """Read the dollars that OpenRouter, Perplexity and xAI state."""
    if (ticks := amount(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / 1e10
    stated = usage.get("cost")
    cost = amount(stated.get("total_cost") if isinstance(stated, dict) else stated)
    if cost is not None and usage.get("is_byok"):  # OpenRouter's `cost` is then only its own fee.
        upstream = amount(field(usage, "cost_details", "upstream_inference_cost"))
        return None if upstream is None else cost + upstream
    return cost
