"""What `prompts.tools` can say: the kinds of name, what is done with each, and addresses."""

import re
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote, urlsplit


@dataclass(frozen=True)
class Returns:
    """The tool is not reached, and the app gets this JSON data."""

    value: Any


@dataclass(frozen=True)
class Fake:
    """A function beside the plan, as `module:name`, runs in the tool's place."""

    function: str


Action = Literal["live", "replay", "block", "stop"] | Returns | Fake

WORDS = ("live", "replay", "block", "stop")
OTHERS = "others"
"""The name that stands for every host which has no rule."""

_NAME = r"[^\W\d]\w*"
_FUNCTION = re.compile(rf"{_NAME}(\.{_NAME})*:{_NAME}(\.{_NAME})*")
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*|[A-Za-z0-9]*_[A-Za-z0-9_]*")
_HOST = re.compile(r"(\*\.)?[\w-]+(\.[\w-]+)*|[0-9a-f:]+")
_DOTTED_FUNCTION = re.compile(r"[a-z][\w.]*\.(\w*_\w*|[A-Z][a-z]\w*\.\w+)")
"""No host is written like `shop.issue_refund` or `stripe.Refund.create`."""
_THIS_MACHINE = ("127.0.0.1", "::1", "0.0.0.0")
_USUAL_PORTS = {"http": 80, "https": 443}


class Address(NamedTuple):
    """Where a tool is. What is left out matches anything."""

    host: str
    """A name, `*.` and a domain, or the path of a socket's file."""
    port: int | None = None
    path: str = ""
    scheme: str = ""

    @classmethod
    def parse(cls, text: str) -> "Address | None":
        """Read a URL, `host`, `host:port` or `host/path`. Return None if it names no host."""
        text = text.strip()
        if text.removeprefix("unix://").startswith(("/", "@")):
            return cls(text.removeprefix("unix://"), scheme="unix")
        try:
            parts = urlsplit(text if "://" in text else f"//{text}")
            host, port = (parts.hostname or "").removesuffix("."), parts.port
        except ValueError:
            return None
        host = "localhost" if host in _THIS_MACHINE else host
        # A variable may hold a template, such as `/orders/{id}`.
        path = re.sub(r"/[^/]*(\{|%s).*", "", parts.path).rstrip("/")
        path = unquote(path) if parts.scheme in ("", *_USUAL_PORTS) else ""
        port = port or _USUAL_PORTS.get(parts.scheme)
        return cls(host, port, path, parts.scheme) if host else None

    @property
    def is_http(self) -> bool:
        return self.scheme in _USUAL_PORTS

    @property
    def precision(self) -> tuple[int, bool, int, bool]:
        """Rank it among addresses that cover one request. The most precise one's rule holds."""
        return len(self.path), "*" not in self.host, len(self.host), self.port is not None

    def has_host_of(self, other: "Address") -> bool:
        is_below = self.host.startswith("*.") and other.host.endswith(self.host[1:])
        return (is_below or self.host == other.host) and self.port in (None, other.port)

    def may_take_socket(self, other: "Address") -> bool:
        """Tell whether a raw socket may lead here. Only HTTP has paths."""
        is_other_protocol = self.path and not self.port and other.port not in _USUAL_PORTS.values()
        return self.has_host_of(other) and not is_other_protocol

    def covers(self, other: "Address") -> bool:
        return self.has_host_of(other) and f"{other.path}/".startswith(f"{self.path}/")


def kind_of(name: str) -> Literal["function", "variable", "host", "others"] | None:
    """Tell what a key of `prompts.tools` names, or return None if it can be none of these."""
    if name == OTHERS:
        return "others"
    if _FUNCTION.fullmatch(name):
        return "function"
    if _VARIABLE.fullmatch(name):
        return "variable"
    address = Address.parse(name)
    if address is None or _DOTTED_FUNCTION.fullmatch(name) or re.search(r"[\s?#]|.[@*]", name):
        return None
    return "host" if address.scheme == "unix" or _HOST.fullmatch(address.host) else None


def word_for(action: Action) -> str:
    """Name an action as the plan does."""
    if isinstance(action, str):
        return action
    return "returns" if isinstance(action, Returns) else "function"


def why_unenforceable(name: str, action: Action, app_kind: str) -> tuple[str, str] | None:
    """Say why a rule cannot hold for this kind of app, and what to write instead."""
    kind, is_watched = kind_of(name), app_kind in ("python", "javascript")
    if kind is None:
        return "it is no function, variable or host", "write `module:name`, `NAME` or a host"
    if not isinstance(action, Returns | Fake) and action not in WORDS:
        return "there is no such rule", "write `live`, `replay`, `block`, `Returns` or `Fake`"
    if isinstance(action, Fake) and kind != "function":
        return "only a function can be replaced by a function", "use `returns`, or name a function"
    if action == "stop" and kind != "others":
        return "`stop` is only for `others`", "write `block`, or `others: stop` for all the rest"
    if app_kind == "chat":
        return None if kind == "others" else ("`chat` runs no tools", "remove the line")
    if kind == "function" and app_kind != "python":
        instead = "its host" if is_watched else "the variable that holds its address"
        return "only a Python app's functions can be named", f"name {instead}"
    if kind in ("host", "others") and action != "live" and not is_watched:
        return (
            f"nothing can keep a {app_kind} from reaching a host",
            "have the app read each address from a variable, and name those variables",
        )
    return None
