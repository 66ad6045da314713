"""What requests cost at list prices, and the most that one could cost. Never goes online.

The prices are those of genai-prices, which is slow to import and so is loaded on first use.
"""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from scaffolder.models.ids import bare_name, is_local, provider, same_model
from scaffolder.models.limits import longest_answer, region_surcharge, residency_surcharge
from scaffolder.models.requests import MAIN_COUNTS, PriceContext, Request

_USUAL_WINDOW = 262_144
"""For a model whose context window is not listed."""

_HOST_NAMES = {"azure_ai": "azure", "fireworks_ai": "fireworks"}
_ROUTE = re.compile(r"^(?:converse|invoke|models)/")
_NOT_CONNECTED = re.compile(r"Connect(?!ion)|Connector|NewConnection|Refused|Pool|Proxy|Cert")
_NOT_FOUND = re.compile(r"gaierror|NameResolution")
_REGIONAL_HOST = re.compile(r"(?:mtls-)?([a-z]{2})\.api\.openai\.com")
_FEES = ("web_searches", "storage_searches")
"""Units that are no tokens, and so have no general price to fall back on."""

_Counts = tuple[tuple[str, float], ...]


class _ListedModel(NamedTuple):
    """A model in the price list."""

    provider: str
    name: str
    id: str
    window: int | None


def cost(requests: Iterable[Request], model: str | None = None) -> float | None:
    """Return the dollars billed, or None if nothing was observed or any request's cost is unknown.

    A request that the provider turned away is free. One that timed out or was abandoned is
    unknown, because the provider goes on and bills it. `model` is the arm's id, whose prefix tells
    which host's prices apply to the requests for it.
    """
    return _total([_cost(request, model) for request in requests])


def cost_without_cache(requests: Iterable[Request], model: str | None = None) -> float | None:
    """Return what the requests would cost if the provider had no prompt cache.

    This is what arms are compared on, since the cache favours whichever arm asks second.
    """
    return _total([_cost_without_cache(request, model) for request in requests])


def why_unpriced(request: Request, model: str | None = None) -> str:
    """Say why the cost of a request is unknown."""
    name = request.answered or request.requested
    if request.task == "unknown":
        return f"a request to {request.host or 'a model'} is of a kind that is not read"
    if part := next(filter(None, (x.unpriced for x in (request, *request.extra_passes))), None):
        return f"a response was billed for `{part}`, whose price is not known"
    if _listing(name, request, model) is None:
        return f"`{name or model}` has no list price"
    if request.input_tokens is None or request.output_tokens is None:
        return "a response did not say how many tokens it used"
    if request.price_context and _list_price(replace(request, price_context=()), model) is not None:
        tiers = ", ".join(f"{key}: {value}" for key, value in request.price_context)
        return f"`{name}` has no list price with `{tiers}`"
    if _list_price(replace(request, host=None), model) is not None:
        return f"`{name}` has no list price at {request.host}"
    return f"`{name}` has no list price for what it used"


def most_cost(request: Request, model: str | None = None) -> float | None:
    """Return the most that a request could cost, or None if its price or its shape is unknown.

    No token is shorter than a byte, and the whole input may be written to the provider's cache.
    """
    listing = _listing(request.answered or request.requested, request, model)
    if listing is None or request.task == "unknown" or request.unpriced:
        return None
    window = listing.window or _USUAL_WINDOW
    outputs = request.max_output_tokens or longest_answer(listing.name, listing.id) or window
    # An image takes far more bytes than tokens. A batch of embeddings may be many windows long.
    size = min(request.request_bytes, window) if request.task == "generation" else None
    inputs = max(size or request.request_bytes, request.input_tokens or 0)
    longest = replace(_without_cache(request), input_tokens=inputs, output_tokens=outputs)
    written = replace(longest, cache_write_tokens=inputs, cache_write_1h_tokens=inputs)
    prices = (_list_price(each, model) for each in (longest, written))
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
    return tuple(_price(listing, ((unit, 1000),)) or 0 for unit in MAIN_COUNTS[:2])


def _total(costs: list[float | None]) -> float | None:
    known = [amount for amount in costs if amount is not None]
    return sum(known) if costs and len(known) == len(costs) else None


def _cost(request: Request, model: str | None) -> float | None:
    if request.reported_cost is not None:
        return request.reported_cost
    if not request.billed:
        left_running = request.error is None or "timeout" in request.error.lower()
        return None if left_running and may_be_billed(request) else 0.0
    return _list_price(request, model)


def _cost_without_cache(request: Request, model: str | None) -> float | None:
    passes = (request, *request.extra_passes)
    if not any(each.cache_read_tokens or each.cache_write_tokens for each in passes):
        return _cost(request, model)
    # A stated cost does not say what the cache saved. That is known only if it is the list price.
    stated = request.reported_cost
    if stated is not None:
        listed = _list_price(request, model)
        if listed is None or not math.isclose(stated, listed, rel_tol=0.001):
            return None
    return _list_price(_without_cache(request), model)


def _without_cache(request: Request) -> Request:
    return replace(
        request,
        cache_read_tokens=0,
        cache_write_tokens=0,
        cache_write_1h_tokens=0,
        other_counts=tuple(x for x in request.other_counts if not x[0].startswith("cache_")),
        extra_passes=tuple(map(_without_cache, request.extra_passes)),
    )


def _list_price(request: Request, model: str | None) -> float | None:
    """Price each pass on its own, since a long input costs more for each token."""
    prices = []
    for each in (request, *request.extra_passes):
        listing = _listing(each.answered or request.answered or request.requested, request, model)
        if listing is None or each.unpriced or None in (each.input_tokens, each.output_tokens):
            return None
        if each.cache_read_tokens + each.cache_write_tokens > (each.input_tokens or 0):
            return None
        counts = (*((name, getattr(each, name)) for name in MAIN_COUNTS), *each.other_counts)
        price = _price(listing, counts, request.price_context)
        regional = _REGIONAL_HOST.fullmatch(request.host or "")
        surcharge = residency_surcharge(listing.id, regional[1]) if regional else 1
        prices.append(None if price is None or surcharge is None else price * surcharge)
    return _total(prices)


@lru_cache(maxsize=1024)
def _price(listing: _ListedModel, counts: _Counts, context: PriceContext = ()) -> float | None:
    """Return None if the counts contradict each other, or a tier or a fee has no price."""
    from genai_prices import Usage, calc_price

    tiers, used = dict(context), dict(counts)
    region = tiers.pop("inference_geo", None)
    surcharge = region_surcharge(listing.id, region) if region else 1
    if surcharge is None or not all(_has_tier(listing, *pair) for pair in tiers.items()):
        return None
    try:
        found = calc_price(
            Usage(**used), listing.name, provider_id=listing.provider, price_context=tiers
        )
    except ValueError:
        return None
    if any(used.get(x) and getattr(found.model_price, f"{x}_kcount") is None for x in _FEES):
        return None
    return float(found.total_price) * surcharge


@lru_cache(maxsize=256)
def _has_tier(listing: _ListedModel, key: str, value: str) -> bool:
    """Tell whether a tier is listed. For any other, genai-prices gives the standard price."""
    from genai_prices import Usage, calc_price

    standard, special = (
        calc_price(Usage(), listing.name, provider_id=listing.provider, price_context=each)
        for each in ({}, {key: value})
    )
    return standard.model_price != special.model_price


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
                    window = found.model.context_window
                    return _ListedModel(found.provider.id, each.lower(), found.model.id, window)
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
