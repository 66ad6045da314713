"""One arm's `prompts.tools`, with its variables looked up: which rule holds for a request."""

import re
import socket
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

from scaffolder.apps.base_urls import model_address
from scaffolder.errors import ScaffoldError, suggest
from scaffolder.models.exchange import FUNCTION, SOCKET, Exchange
from scaffolder.models.providers.reading import PROVIDER_HOSTS, is_housekeeping
from scaffolder.secret_detection import Secrecy, secrecy
from scaffolder.tools import OTHERS, Action, Address, Fake, Returns, kind_of, word_for

_UNWATCHED = ("command", "service")


class Rule(NamedTuple):
    name: str
    """Its key in the plan. Empty for what the plan leaves to the app."""
    action: Action

    @property
    def is_listed(self) -> bool:
        return self.name not in ("", OTHERS, COVERED.name)


UNRULED = Rule("", "live")
COVERED = Rule("a listed function", "live")
"""For what a listed function reaches. It counts as that function's call."""


class ToolRules:
    """`variables` are the arm's, and then those of each dotenv file that it may load."""

    def __init__(
        self, tools: Mapping[str, Action] = {}, variables: Sequence[Mapping[str, str]] = ()
    ) -> None:
        self._tools, self._variables = tools, variables
        self._others = Rule(OTHERS, tools[OTHERS]) if OTHERS in tools else UNRULED
        self._addresses = [
            (address, Rule(name, action))
            for name, action in tools.items()
            for address in self._addresses_of(name)
        ]
        self._models = [
            address
            for each in variables
            for name, value in each.items()
            if model_address(name, value) and (address := Address.parse(value))
        ]

    def without(self, names: Collection[str]) -> "ToolRules":
        kept = {name: action for name, action in self._tools.items() if name not in names}
        return ToolRules(kept, self._variables)

    @property
    def functions(self) -> list[tuple[str, str, str | None]]:
        """List what a worker needs of each function: its name, its rule's word, and its fake."""
        return [
            (name, word_for(action), action.function if isinstance(action, Fake) else None)
            for name, action in self._tools.items()
            if kind_of(name) == "function"
        ]

    @property
    def guards_sockets(self) -> bool:
        return any(x != "live" for name, x in self._tools.items() if kind_of(name) != "function")

    @property
    def http_variables(self) -> dict[str, str]:
        """Return the listed variables whose requests the gateway can take."""
        return {name: value for name, value, address in self._listed_variables() if address.is_http}

    @property
    def unlisted_variables(self) -> list[str]:
        return [name for name, _ in self._addresses_in_variables() if name not in self._tools]

    def blocked_variables(self) -> dict[str, str]:
        """Point blocked addresses that are not HTTP at a closed port. That stops any client."""
        return {
            name: re.sub(r"(://(?:[^/]*@)?)[^/?]*", rf"\g<1>{_closed_port()}", value, count=1)
            for name, value, address in self._listed_variables()
            if self._tools[name] == "block" and address.scheme not in ("", "http", "https", "unix")
        }

    def require_addresses(self, app_kind: str) -> None:
        """Raise unless each listed variable holds an address at which its rule can be kept."""
        for name, action in self._tools.items():
            if kind_of(name) == "variable" and not self._values_of(name):
                known = [n for each in self._variables for n, x in each.items() if "://" in x]
                raise ScaffoldError(
                    f"`prompts.tools` names the variable {name}, which is not set",
                    help="set it to the tool's address, or name the host instead"
                    + (f"; {suggest(name, known, 'addresses that are set')}" if known else ""),
                )
            if kind_of(name) == "variable" and action != "live":
                self._require_enforceable(name, action, app_kind)

    def of(self, exchange: Exchange, *, asks_a_model: bool = False, inside: str = "") -> Rule:
        """Find the rule for a request, a socket or a call. `inside` is as in `Ask`."""
        rule = self._of(exchange, asks_a_model)
        # A listed function's own rule stands for whatever it reaches that has none.
        is_covered = not rule.is_listed or (inside == "replay" and rule.action == "replay")
        return COVERED if inside and is_covered and not exchange.url.startswith(FUNCTION) else rule

    def _of(self, exchange: Exchange, asks_a_model: bool) -> Rule:
        if exchange.url.startswith(FUNCTION):
            name = exchange.url.removeprefix(FUNCTION).partition("/")[0]
            return Rule(name, self._tools[name])
        if not self._tools or (address := address_in(exchange)) is None:
            return self._others
        if exchange.url.startswith(SOCKET):
            return self._of_socket(address)
        listed = [(each, rule) for each, rule in self._addresses if each.covers(address)]
        found = max(listed, key=lambda pair: (pair[0].precision, _rank(pair[1])), default=None)
        if asks_a_model:
            # A tool may share its host with the model. A model's answers are replayed anyway.
            is_the_apps = any(each.covers(address) for each in self._models)
            is_refused = found and found[1].action not in ("live", "replay") and not is_the_apps
            return found[1] if found and is_refused else UNRULED
        if found:
            return found[1]
        is_chore = is_housekeeping(exchange.url) or address.path.endswith("/models")
        is_chore = is_chore and not address.path.endswith("/traces/ingest")  # That is telemetry.
        return UNRULED if is_chore and self.serves_models(address) else self._others

    def serves_models(self, address: Address) -> bool:
        is_own = any(each.has_host_of(address) for each in self._models)
        return is_own or bool(re.fullmatch(PROVIDER_HOSTS, address.host))

    def name_for(self, exchange: Exchange) -> str:
        """Choose the key by which the plan should list what an exchange reaches."""
        rule = self.of(exchange)
        if rule.is_listed or (address := address_in(exchange)) is None:
            return rule.name
        holders = [
            (held.precision, name)
            for name, held in self._addresses_in_variables()
            if (held.covers if address.is_http else held.has_host_of)(address)
        ]
        if holders:
            return max(holders)[1]
        if not address.is_http:
            return exchange.url.removeprefix(SOCKET)
        host = urlsplit(exchange.url).netloc.rpartition("@")[2]
        host = host if kind_of(host) == "host" else f"{address.host}:{address.port}"
        return host + (address.path if self.serves_models(address) else "")

    def _addresses_in_variables(self) -> Iterator[tuple[str, Address]]:
        """Yield each variable that could be listed, since it holds a URL that is no model's."""
        for each in self._variables:
            for name, value in each.items():
                is_free = kind_of(name) == "variable" and not name.lower().endswith("_proxy")
                is_url = "://" in value and not model_address(name, value)
                if is_free and is_url and (address := Address.parse(value)):
                    yield name, address

    def _of_socket(self, address: Address) -> Rule:
        """Find the strictest rule for a host, since nothing shows what a socket is used for."""
        if (blocked := self.blocked_variables()) and address == Address.parse(_closed_port()):
            return Rule(next(iter(blocked)), "block")
        listed = [(each, rule) for each, rule in self._addresses if each.may_take_socket(address)]
        found = max(listed, key=lambda x: (x[0].precision[1:], _rank(x[1])), default=None)
        return found[1] if found else self._others

    def _require_enforceable(self, name: str, action: Action, app_kind: str) -> None:
        for value in self._values_of(name):
            address, word = Address.parse(value), word_for(action)
            is_file = address and address.scheme == "unix" and not value.endswith(".sock")
            is_key = "://" not in value and secrecy(name, value, declared=False) is Secrecy.KEY
            if address is None or is_file or is_key:
                why, fix = "it holds no address of a host", "name the host, or a function"
            elif address.is_http or name in self.blocked_variables():
                continue
            elif app_kind in _UNWATCHED:
                why, fix = "it holds no HTTP address", "use a test account, and write `live`"
            elif address.scheme and word in ("replay", "returns"):
                why, fix = "it holds no HTTP address", "name the function that uses it"
            else:
                continue
            raise ScaffoldError(f"`{name}: {word}` cannot be enforced: {why}", help=fix)

    def _addresses_of(self, name: str) -> list[Address]:
        texts = {"host": [name], "variable": self._values_of(name)}.get(kind_of(name) or "", [])
        return [address for text in texts if (address := Address.parse(text))]

    def _values_of(self, name: str) -> list[str]:
        return [each[name].strip() for each in self._variables if each.get(name, "").strip()]

    def _listed_variables(self) -> Iterator[tuple[str, str, Address]]:
        for name in self._tools:
            for value in self._values_of(name)[:1] if kind_of(name) == "variable" else ():
                if address := Address.parse(value):
                    yield name, value, address


def address_in(exchange: Exchange) -> Address | None:
    """Read where a request or a socket leads."""
    if not exchange.url.startswith(SOCKET):
        return Address.parse(exchange.url)
    target = exchange.url.removeprefix(SOCKET)
    host, _, port = target.rpartition(":")
    if not port.isdecimal():
        return Address(target, scheme="unix")
    return Address.parse(f"[{host}]:{port}" if ":" in host else target)


def _rank(rule: Rule) -> int:
    """Order two rules for one address: the one that lets less through wins."""
    action = "returns" if isinstance(rule.action, Returns) else rule.action
    return ("live", "replay", "returns", "block", "stop").index(action)


@cache
def _unused_socket() -> socket.socket:
    """Hold a port at which nothing listens, so that no other program can."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held


def _closed_port() -> str:
    return f"127.0.0.1:{_unused_socket().getsockname()[1]}"
