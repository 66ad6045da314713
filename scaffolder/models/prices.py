"""What requests cost at list prices, and the most that one could cost. Never goes online.

The prices are those of genai-prices, which is slow to import and so is loaded on first use.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from scaffolder.models.ids import bare_name, is_local, provider, same_model
from scaffolder.models.requests import Request

_OUTPUT_LIMITS = {
    r"gpt-4o": 16_384,
    r"gpt-4\.1": 32_768,
    r"gpt-5": 128_000,
    r"\bo[134]\b": 100_000,
    r"claude": 128_000,
    r"gemini-[23]": 65_536,
}
"""The longest answer of a line of models. Any other model might fill its context window."""
_USUAL_WINDOW = 262_144
"""For a model whose context window is not listed."""

_HOST_NAMES = {"azure_ai": "azure", "fireworks_ai": "fireworks"}
_ROUTE = re.compile(r"^(?:converse|invoke|models)/")
_NOT_CONNECTED = re.compile(r"Connect(?!ion)|Connector|NewConnection|Refused|Pool|Proxy|Cert")
_NOT_FOUND = re.compile(r"gaierror|NameResolution")


class _ListedModel(NamedTuple):
    """A model in the price list."""

    provider: str
    name: str
    window: int | None


def cost(requests: Iterable[Request], model: str | None = None) -> float | None:
    """Return dollars, or None if nothing was observed or any request's cost is unknown.

    A request that the provider turned away is free. One that timed out or was abandoned is
    unknown, because the provider goes on and bills it. `model` is the arm's id, whose prefix tells
    which host's prices apply to the requests for it.
    """
    costs = [_cost(request, model) for request in requests]
    known = [amount for amount in costs if amount is not None]
    return sum(known) if costs and len(known) == len(costs) else None


def most_cost(request: Request, model: str | None = None) -> float | None:
    """Return the most that a request could cost, or None if its price or its shape is unknown.

    No token is shorter than a byte, and the whole input may be written to the provider's cache.
    """
    listing = _listing(request.answered or request.requested, request, model)
    if listing is None or request.task == "unknown":
        return None
    window = listing.window or _USUAL_WINDOW
    limits = (limit for line, limit in _OUTPUT_LIMITS.items() if re.search(line, listing.name))
    outputs = request.max_output_tokens or next(limits, window)
    # An image takes far more bytes than tokens. A batch of embeddings may be many windows long.
    size = min(request.request_bytes, window) if request.task == "generation" else None
    inputs = max(size or request.request_bytes, request.input_tokens or 0)
    prices = (
        _price(listing, inputs, outputs, 0, written, written, request.web_searches)
        for written in (0, inputs)
    )
    return max((price for price in prices if price is not None), default=None)


def may_be_billed(request: Request) -> bool:
    """Tell whether a model began to answer, or may have got a request that had no response."""
    if request.status is not None:
        return request.status < 300
    error = request.error or ""
    return not (_NOT_CONNECTED.search(error) or _NOT_FOUND.search(error))


def rates(id: str) -> tuple[float, ...]:
    """Return the dollars for a thousand tokens in, and a thousand out. Empty if unknown."""
    listing = _find(id, id, None, id)
    if listing is None:
        return ()
    return _price(listing, 1000, 0) or 0, _price(listing, 0, 1000) or 0


def _cost(request: Request, model: str | None) -> float | None:
    if request.reported_cost is not None:
        return request.reported_cost
    if not request.billed:
        left_running = request.error is None or "timeout" in request.error.lower()
        return None if left_running and may_be_billed(request) else 0.0
    listing = _listing(request.answered or request.requested, request, model)
    if listing is None or request.input_tokens is None or request.output_tokens is None:
        return None
    return _price(
        listing,
        request.input_tokens,
        request.output_tokens,
        request.cache_read_tokens,
        request.cache_write_tokens,
        request.cache_write_1h_tokens,
        request.web_searches,
    )


@lru_cache(maxsize=1024)
def _price(
    listing: _ListedModel,
    inputs: int,
    outputs: int,
    cache_read: int = 0,
    cache_write: int = 0,
    cache_write_1h: int = 0,
    searches: int = 0,
) -> float | None:
    """Return None if the counts contradict each other, or searches were run that have no price."""
    from genai_prices import Usage, calc_price

    if cache_read + cache_write > inputs:
        return None
    try:
        usage = Usage(
            input_tokens=inputs,
            output_tokens=outputs,
            cache_read_tokens=cache_read,
            cache_write_tokens=cache_write,
            cache_write_1h_tokens=cache_write_1h,
            web_searches=searches,
        )
        found = calc_price(usage, listing.name, provider_id=listing.provider)
    except ValueError:
        return None
    if searches and getattr(found.model_price, "web_searches_kcount", None) is None:
        return None
    return float(found.total_price)


def _listing(name: str | None, request: Request, model: str | None) -> _ListedModel | None:
    return _find(name, request.requested, request.host, model) if name else None


@lru_cache(maxsize=1024)
def _find(
    name: str, requested: str | None, host: str | None, model: str | None
) -> _ListedModel | None:
    """Find a model by the name that answered: a local server may be asked for `gpt-4o`."""
    names = [name, *([requested] if requested and same_model(requested, name) else [])]
    seller = None
    if model and any(same_model(model, each) for each in (name, requested or "")):
        if is_local(model):
            return None
        if bare_name(model) != model:
            seller = provider(model)
            names = [bare_name(each) if each == model else each for each in names]
    from genai_prices import Usage, calc_price

    for each in names:
        each = _ROUTE.sub("", each)
        for where in _sellers(each, host, seller):
            with suppress(LookupError):
                found = calc_price(Usage(), each, **where)  # type: ignore[call-overload]
                # Models that are billed by the search or the second have no price for tokens.
                if getattr(found.model_price, "input_mtok", None) is not None:
                    return _ListedModel(found.provider.id, each.lower(), found.model.context_window)
    return None


def _sellers(name: str, host: str | None, seller: str | None) -> Iterator[dict[str, str]]:
    """Yield whose prices may apply: the address's, then the plan's provider's or the maker's."""
    if host:
        yield {"provider_api_url": f"https://{host}/"}
    if seller:
        yield {"provider_id": _HOST_NAMES.get(seller, seller)}
    elif name.startswith("text-embedding-"):
        yield {"provider_id": "openai"}
    else:
        yield {}
