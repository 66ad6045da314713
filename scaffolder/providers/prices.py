"""What requests cost at list prices, from the table that ships with DSPy. Never goes online."""

import gzip
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from scaffolder.providers.models import bare_name, provider, same_model
from scaffolder.providers.requests import Request


class Rates(NamedTuple):
    """Dollars a token, for a request with more than `above` input tokens."""

    above: int
    input: float
    cache_read: float
    cache_write: float
    output: float


def cost(requests: Iterable[Request], model: str | None = None) -> float | None:
    """Dollars, or None if nothing was observed or any answer's price or usage is unknown.

    A request that failed before it was answered is free. `model` is the arm's id, whose prefix
    tells which host's prices apply to the requests for it.
    """
    costs = [_cost(request, model) for request in requests]
    known = [amount for amount in costs if amount is not None]
    return sum(known) if costs and len(known) == len(costs) else None


def _cost(request: Request, model: str | None) -> float | None:
    if not request.billed:
        return 0.0
    tiers = _tiers_for(request.answered or request.requested, request.requested, model)
    if not tiers or request.input_tokens is None or request.output_tokens is None:
        return None
    tier = next((tier for tier in tiers if request.input_tokens > tier.above), tiers[-1])
    uncached = request.input_tokens - request.cache_read_tokens - request.cache_write_tokens
    if uncached < 0:
        return None
    return (
        uncached * tier.input
        + request.cache_read_tokens * tier.cache_read
        + request.cache_write_tokens * tier.cache_write
        + request.output_tokens * tier.output
    )


@lru_cache(maxsize=1024)
def _tiers_for(answered: str | None, requested: str | None, model: str | None) -> tuple[Rates, ...]:
    """A local server may be asked for `gpt-4o`, so the name that answered sets the price."""
    if answered is None:
        return ()
    names = [answered, *([requested] if requested and same_model(requested, answered) else [])]
    host = provider(model) if model and bare_name(model) != model else None
    if model and host and any(same_model(model, name) for name in (answered, requested or "")):
        names = [f"{host}/{name}" for name in names]
    return next(filter(None, map(rates, names)), ())


@lru_cache(maxsize=1024)
def rates(id: str) -> tuple[Rates, ...]:
    """A model's prices, those for the longest inputs first. Empty if they are unknown."""
    entry = _entry(id)
    if "input_cost_per_token" not in entry or "tiered_pricing" in entry:
        return ()
    steps = re.findall(r"\binput_cost_per_token_above_(\d+)k_tokens\b", " ".join(entry))
    return tuple(_tier(entry, step) for step in sorted({0, *map(int, steps)}, reverse=True))


def _entry(id: str) -> dict[str, Any]:
    """The table lists some providers' models with their prefix and some without."""
    table, host, name = _table(), provider(id), bare_name(id)
    entry = table.get(id) or table.get(f"{host}/{name}") or {}
    if not entry and host and table.get(name, {}).get("litellm_provider", "").startswith(host):
        entry = table[name]
    return table.get(entry.get("alias_of"), entry)


def _tier(entry: dict[str, Any], thousands: int) -> Rates:
    def rate(name: str, otherwise: float) -> float:
        return float(entry.get(f"{name}_above_{thousands}k_tokens", entry.get(name, otherwise)))

    input = rate("input_cost_per_token", 0)
    return Rates(
        above=thousands * 1000,
        input=input,
        cache_read=rate("cache_read_input_token_cost", input),
        cache_write=rate("cache_creation_input_token_cost", input),
        output=rate("output_cost_per_token", 0),
    )


@cache
def _table() -> dict[Any, dict[str, Any]]:
    """Read as a file: importing DSPy is slow, and its own loader fetches a newer table."""
    spec = find_spec("dspy")
    if spec is None or spec.origin is None:
        return {}
    file = Path(spec.origin).parent / "clients" / "model_metadata" / "snapshot.json.gz"
    return orjson.loads(gzip.decompress(file.read_bytes())) if file.exists() else {}
