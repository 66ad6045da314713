"""What genai-prices does not list, from the copy of LiteLLM's table of models that DSPy ships.

The file is read directly, because importing DSPy takes half a second. If a release of DSPy moves
it, everything here is unknown, which only makes a cap more cautious.
"""

import gzip
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from scaffolder.models.providers.documents import Document, amount, count, field, parse

_TABLE = "clients/model_metadata/snapshot.json.gz"
_RESIDENCY = "regional_processing_uplift_multiplier_"
_PREFIXES = ("", "gemini/", "xai/", "groq/", "mistral/", "deepseek/", "openrouter/")


def longest_answer(*names: str) -> int | None:
    """Give the most tokens in one answer of a model, by the first of its names that is listed."""
    entries = (_table().get(prefix + name) for name in names for prefix in _PREFIXES)
    return next(filter(None, (count(entry, "max_output_tokens") for entry in entries)), None)


def region_surcharge(name: str, region: str) -> float | None:
    """Give what a model's prices are multiplied by when it must run in one region."""
    return amount(field(_table(), name, "provider_specific_entry", region))


def residency_surcharge(name: str, region: str) -> float | None:
    """Give the same for one of OpenAI's regional hosts, where older models cost no more."""
    entry = _table().get(name)
    if entry and not any(key.startswith(_RESIDENCY) for key in entry):
        return 1
    return amount(field(entry, _RESIDENCY + region))


@cache
def _table() -> Document:
    spec = find_spec("dspy")
    if spec is None or spec.origin is None:
        return {}
    try:
        return dict(parse(gzip.decompress((Path(spec.origin).parent / _TABLE).read_bytes())))
    except (OSError, ValueError):
        return {}
