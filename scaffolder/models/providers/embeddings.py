"""Embeddings and rankings, from any provider. They have input only, and no conversation."""

from collections.abc import Sequence

from scaffolder.models.providers import openai_usage, vercel
from scaffolder.models.providers.counts import plus, usage_facts
from scaffolder.models.providers.documents import Document, Facts, count, field, objects
from scaffolder.models.providers.messages import Message

_INPUTS = ("prompt_tokens", "input_tokens", "total_tokens", "tokens", "promptTokenCount")
_KNOWN_USAGE = frozenset(
    {*_INPUTS, "totalTokenCount", "prompt_tokens_details.text_tokens", "text_tokens"}
    | {"promptTokensDetails.tokenCount", "promptTokensDetails.modality=TEXT"}
    | {"cost", "is_byok", "cost_details", "request_count", "service_tier=standard"}
)


def read_facts(request: Document, documents: Sequence[Document]) -> Facts:
    """Read the count. Some give none: Cohere bills a ranking by the search."""
    body = documents[0]
    usage = body.get("usage") or body.get("usageMetadata") or field(body, "meta", "billed_units")
    inputs = count(usage, *_INPUTS) or count(body, "prompt_eval_count", "inputTextTokenCount")
    if predictions := objects(body, "predictions"):
        each = (count(field(x, "embeddings", "statistics"), "token_count") for x in predictions)
        inputs = plus(*each)
    stated = openai_usage.reported_cost(usage) if isinstance(usage, dict) else None
    return {
        **usage_facts({"input_tokens": inputs}, usage, _KNOWN_USAGE),
        "output_tokens": 0,
        "answered": body.get("model"),
        "reported_cost": vercel.reported_cost(body) if stated is None else stated,
    }


def read_prompt(request: Document) -> list[Message]:
    return []


def read_reply(documents: Sequence[Document]) -> list[Message]:
    return []
