"""A request that waits for a batch, and which requests can be one."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import orjson

from scaffolder.models.exchange import Exchange, Response
from scaffolder.models.ids import provider
from scaffolder.models.providers.reading import PROVIDER_HOSTS, read_response
from scaffolder.models.requests import Request
from scaffolder.models.usage import asks_for
from scaffolder.run.batches.apis import BatchApi, Document, api_for
from scaffolder.run.batches.results import unstreamed
from scaffolder.run.calls.budget import Charge
from scaffolder.run.exchanges.identity import public_url, telling_headers, unzipped

_LIVE_ONLY = ("background", "conversation", "speed", "fallbacks")
"""Fields that a batch refuses, or with which a request acts on what the provider keeps."""
_USUAL_TIERS = (None, "auto", "default", "standard_only")
_OF_THE_BODY = ("content-type", "content-encoding", "accept")
_AT_BATCH_PRICE = ("processing", "batch")


class Route(NamedTuple):
    """What all the requests of one batch have in common."""

    api: BatchApi
    url: str
    model: str | None
    headers: tuple[tuple[str, str], ...]
    """With the app's credentials, which are never stored."""


@dataclass(eq=False)
class Item:
    key: bytes
    route: Route
    body: Document
    """As the app sent it."""
    request: Request
    model: str
    """The id of its caller's model."""
    charge: Charge | None = None
    """Set once the caps have let it go."""

    def line(self, custom_id: str) -> bytes:
        return self.route.api.line(custom_id, self.route.url, unstreamed(self.body))

    @property
    def as_billed(self) -> Request:
        return at_batch_price(self.request)

    def answered_by(self, response: Response) -> Request:
        """Read a whole response as it is billed."""
        exchange = Exchange(self.route.url, orjson.dumps(unstreamed(self.body)), response=response)
        return at_batch_price(read_response(self.request, exchange))


def item_for(sent: Exchange, key: bytes, request: Request, model: str) -> Item | None:
    """Make an item of a request as its client has it, unless no batch API takes its kind."""
    url = public_url(sent.url).removesuffix("?beta=true")  # Its header says the same.
    api = api_for(url)
    seller = provider(model if asks_for(model, request) else request.requested or "")
    if api is None or api.provider != seller or "?" in url or request.task != "generation":
        return None
    if request.host != api.host and re.fullmatch(PROVIDER_HOSTS, request.host or ""):
        return None
    try:
        body = orjson.loads(unzipped(sent.request))
    except ValueError:
        return None
    is_special = body.get("service_tier") not in _USUAL_TIERS or body.get("max_tokens") == 0
    if is_special or any(map(body.get, _LIVE_ONLY)):
        return None
    headers = sorted(x for x in telling_headers(sent.headers) if x[0] not in _OF_THE_BODY)
    return Item(key, Route(api, url, request.requested, tuple(headers)), body, request, model)


def at_batch_price(request: Request) -> Request:
    return replace(request, price_context=(*request.price_context, _AT_BATCH_PRICE))
