"""Reads a request before anything is decided about it."""

import re
from dataclasses import replace

from scaffolder.apps.permits import Ask
from scaffolder.apps.tool_rules import UNRULED
from scaffolder.models.exchange import FUNCTION
from scaffolder.models.providers.reading import PROVIDER_HOSTS, read_request
from scaffolder.models.requests import Request
from scaffolder.run.calls.caller import Caller
from scaffolder.run.exchanges.identity import Identities, public_url, stable_body
from scaffolder.run.exchanges.tape import Entry, Tape


class RequestReader:
    """It learns which hosts serve models from the requests that it reads."""

    def __init__(self, identities: Identities) -> None:
        self._identities = identities
        self._model_hosts: set[str] = set()

    def serves_models(self, target: str) -> bool:
        """Tell whether a socket to `host:port` leads to a model's provider."""
        host = re.sub(r":(?:80|443)$", "", target)
        return host in self._model_hosts or bool(re.fullmatch(PROVIDER_HOSTS, host))

    def read(self, ask: Ask, caller: Caller, tape: Tape | None = None) -> Entry:
        """Work out what a request asks for, and what makes it the same as another."""
        given = ask.exchange._replace(request=stable_body(ask.exchange.request))
        is_function = given.url.startswith(FUNCTION)
        exchange = given if is_function else given._replace(url=public_url(given.url))
        request = read_request(exchange, self._model_hosts)
        if request is None and ask.sender == "user":
            request = Request(task="unknown")
        rule = caller.tools.of(exchange, asks_a_model=request is not None, inside=ask.inside)
        rule = UNRULED if ask.sender == "user" else rule  # The rules are for the app.
        identity = self._identities.of(given, asks_a_model=request is not None)
        exchange = exchange._replace(identity=identity, headers=())
        if request is None:
            # Fetching or deleting a stored response is part of that response.
            origin = tape and tape.origin_of(exchange._replace(request=b""))
            if origin and origin.is_shared and not rule.is_listed:
                return Entry(exchange, None, ask.timeout, ask.is_readable, is_shared=True)
            is_shared = rule.action == "replay" and ask.is_readable
            return Entry(exchange, None, ask.timeout, ask.is_readable, is_shared, rule)
        self._model_hosts.add(request.host or "")
        exchange = exchange._replace(model=request.requested, task=request.task)
        # An API that is not understood may keep state, as assistants and batches do.
        keeps_state = request.task == "unknown" and request.provider_lookup and ask.sender != "user"
        request = replace(request, digest=identity)
        return Entry(
            exchange,
            request,
            ask.timeout,
            ask.is_readable,
            not keeps_state,
            rule,
            sender=ask.sender,
        )
