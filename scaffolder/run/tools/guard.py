"""Refuses what `prompts.tools` does not let through, and notes what the app reached for."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from scaffolder.apps.permits import Ask
from scaffolder.apps.tool_rules import Rule, ToolRules
from scaffolder.errors import ScaffoldError
from scaffolder.models.exchange import FUNCTION, RAISED, SAFE_METHODS, SOCKET, Exchange, Response
from scaffolder.phrases import counted
from scaffolder.tools import WORDS, Returns, word_for
from scaffolder.yaml_text import to_yaml

_CHOICES = (
    "`replay` calls a tool once for each case, and `live` once for each row.\n"
    "`block` acts as if it were down, and `{returns: VALUE}` answers in its place."
)


class UnlistedToolError(ScaffoldError):
    """The app reached for something that the plan's `tools` do not let it have."""


class ToolGuard:
    """One for each command. Any thread may use it."""

    def __init__(self) -> None:
        self.explores = False
        """Whether a call goes on as if an unlisted host were down, to show what else it wants."""
        self.seen = Counter[tuple[str, str]]()
        """By its name and its rule's word, how many calls each listed tool has had."""
        self.hints: list[str] = []
        """Variables with addresses that the app read, and may have used if it had got further."""
        self._unlisted: dict[str, set[str]] = {}
        """For each name to list, the methods that were used with it."""
        self._unkept: dict[str, Rule] = {}

    @property
    def has_refused(self) -> bool:
        return bool(self._unlisted or self._unkept)

    @property
    def stubbed(self) -> dict[str, int]:
        """Count the calls to each tool that a result or a fake stood in for."""
        return {name: count for (name, word), count in self.seen.items() if word not in WORDS}

    def count(self, rule: Rule) -> None:
        if rule.is_listed:
            self.seen[rule.name, word_for(rule.action)] += 1

    def refusal(self, tools: ToolRules, rule: Rule, ask: Ask) -> Literal["stop", "down"] | None:
        """Say what becomes of a request or a socket that may not leave. None lets it be."""
        exchange = ask.exchange
        if rule.action == "block" and not exchange.url.startswith(FUNCTION):
            return "down"
        if rule.action == "stop":
            name = tools.name_for(exchange)
            self._unlisted[name] = {*self._unlisted.get(name, ()), exchange.method}
        elif exchange.url.startswith(SOCKET) and rule.action != "live":
            self._unkept[tools.name_for(exchange)] = rule
        else:
            return None
        return "down" if self.explores else "stop"

    def require_none_refused(self) -> None:
        """Raise if anything was refused that the plan has no rule for."""
        for name, rule in list(self._unkept.items()):
            raise UnlistedToolError(
                f"the app opened a socket to {name}, where `{word_for(rule.action)}` needs an HTTP "
                "request that can be read. It was not reached",
                help="under `prompts.tools`, list the function that uses it, or write "
                f"`{to_yaml(name)}: live` or `block`",
            )
        if unlisted := dict(self._unlisted):
            raise UnlistedToolError(
                f"the app reached for {counted(len(unlisted), 'tool')} that the plan does not "
                f"list: {', '.join(unlisted)}. Nothing was sent there",
                help="\n".join(["add under `prompts.tools`:", *self._lines(unlisted), _CHOICES]),
            )

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Report a refusal in place of the error that it led to, such as an import that failed."""
        try:
            yield
        except ScaffoldError as error:
            if not isinstance(error, UnlistedToolError):
                self.require_none_refused()
            raise

    def _lines(self, unlisted: dict[str, set[str]]) -> Iterator[str]:
        """Write lines that are safe to paste: only what merely reads is let through."""
        for name, methods in unlisted.items():
            action = "replay" if methods <= set(SAFE_METHODS) else "block"
            used = ", ".join(sorted(methods)).replace("CONNECT", "a socket")
            yield f"    {to_yaml(name)}: {action}   # {used}"
        for name in (name for name in dict.fromkeys(self.hints) if name not in unlisted):
            yield f"    # {name}: block   # the app read this address too"


def fixed_response(rule: Rule, exchange: Exchange) -> Response | None:
    """Make the answer that the plan gives in a tool's place, if it gives one."""
    if isinstance(rule.action, Returns):
        status, value = 200, rule.action.value
        body = {"result": value} if exchange.url.startswith(FUNCTION) else value
    elif rule.action == "block":
        status, body = RAISED, {"raised": "ConnectionError: connection refused"}
    else:
        return None
    kind = "text/plain; charset=utf-8" if isinstance(body, str) else "application/json"
    data = (body if isinstance(body, str) else json.dumps(body)).encode(errors="replace")
    headers = [("Content-Type", kind), ("Content-Length", str(len(data)))]
    return Response(status, headers, data * (exchange.method != "HEAD"), created=time.time())
