"""One call of a listed function, as an exchange with the host.

The request is `CALL function://module:name/name`, with the arguments as its body. The host has it
run, or answers it with a recorded or a fixed response.
"""

from __future__ import annotations

import inspect
import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import FunctionType
from typing import Any, NoReturn
from urllib.parse import quote

from ..channel import Channel
from ..failures import causes
from ..traffic.asking import Gate
from ..traffic.clients.describing import DOWN
from ..traffic.ownership import inside, owner
from ..traffic.transfer import Outgoing, Transfer, is_passing
from . import values
from .diverting import copy_of, divert, is_async, is_generator
from .sources import fingerprint

RETURNED, RAISED, FAILED = 200, 422, 500
"""A call's status. It `FAILED` if it could not reach something, which may soon work again."""

_LIST_ITS_HOST = "list the host or the inner function that it reads from, or write `live`"


class Tool:
    """A function in `prompts.tools`. `rule` is the plan's word for what becomes of its calls."""

    def __init__(
        self,
        name: str,
        rule: str,
        load_fake: Callable[[], Any] | None,
        gate: Gate,
        channel: Channel,
    ) -> None:
        self.name, self.rule, self.load_fake = name, rule, load_fake
        self.gate, self._channel = gate, channel
        self.module, _, attributes = name.partition(":")
        self.attributes = attributes.split(".")

    def fault(self, message: str, fix: str) -> NoReturn:
        """Stop the run, which no `except` in the app can prevent."""
        self._channel.quit(fault=(message, fix))

    def take_over(self, function: FunctionType, *, receiver: Any = None) -> None:
        """Divert a function. With `receiver`, only its calls on that object or class count."""
        if is_generator(function) and self.rule == "live":
            why = "a generator would have to be read to its end first"
            self.fault(f"`{self.name}: live` cannot be enforced: {why}", "list its host instead")
        diverted = _Diverted(self, copy_of(function), receiver)
        if is_generator(function):
            handler = diverted.items_async if is_async(function) else diverted.items
        else:
            handler = diverted.call_async if is_async(function) else diverted.call
        divert(function, diverted.original, handler)


class _Diverted:
    """Takes one function's calls. A generator's result is the list of its items."""

    def __init__(self, tool: Tool, original: FunctionType, receiver: Any) -> None:
        self.original = original
        self._tool, self._receiver = tool, receiver
        self._body = fingerprint(original) if tool.rule == "replay" else ""
        self._signature = inspect.signature(original)

    def call(self, /, *args: Any, **keywords: Any) -> Any:
        if not self._is_meant(args):
            return self.original(*args, **keywords)
        arguments = self._arguments(args, keywords)
        transfer = self._tool.gate.ask(self._request(arguments, args))
        if playback := transfer.playback:
            with transfer:
                body = b"".join(playback.play(playback.head() + playback.body(), TimeoutError))
            return self._replayed(transfer, playback.status, body)
        with self._running(transfer):
            result = self._function()(*args, **keywords)
            if self._tool.load_fake and inspect.isawaitable(result):
                why = f"the fake for `{self._tool.name}` is async, and that function is not"
                self._tool.fault(why, "remove `async` from the fake")
            result = list(result) if is_generator(self.original) else result
        return self._returned(transfer, arguments, result)

    async def call_async(self, /, *args: Any, **keywords: Any) -> Any:
        if not self._is_meant(args):
            return await self.original(*args, **keywords)
        arguments = self._arguments(args, keywords)
        transfer = await self._tool.gate.ask_async(self._request(arguments, args))
        if playback := transfer.playback:
            with transfer:
                pieces = playback.play_async(playback.head() + playback.body(), TimeoutError)
                body = b"".join([piece async for piece in pieces])
            return self._replayed(transfer, playback.status, body)
        with self._running(transfer):
            result = self._function()(*args, **keywords)
            if inspect.isasyncgen(result):
                result = [item async for item in result]
            elif inspect.isawaitable(result):
                result = await result
        return self._returned(transfer, arguments, result)

    def items(self, /, *args: Any, **keywords: Any) -> Any:
        if not self._is_meant(args):
            return self.original(*args, **keywords)
        return _as_items(self.call(*args, **keywords))

    async def items_async(self, /, *args: Any, **keywords: Any) -> AsyncIterator[Any]:
        if not self._is_meant(args):
            async for item in self.original(*args, **keywords):
                yield item
            return
        for item in _as_items(await self.call_async(*args, **keywords)):
            yield item

    def _is_meant(self, args: tuple[Any, ...]) -> bool:
        tool, receiver = self._tool, self._receiver
        if receiver is not None:
            first = args[0] if args else None
            lineage = (first if isinstance(first, type) else type(first)).__mro__
            if first is not receiver and not any(each is receiver for each in lineage):
                return False
        if not tool.gate.is_reachable and tool.rule != "live":
            tool.fault(
                f"the rule for `{tool.name}` cannot be enforced in a forked process",
                "list the function that starts that process",
            )
        return tool.gate.is_reachable

    def _arguments(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> values.Arguments:
        try:
            bound = self._signature.bind(*args, **keywords)
        except TypeError:  # A wrapper may supply arguments of its own.
            bound = inspect.signature(self.original, follow_wrapped=False).bind(*args, **keywords)
        return values.Arguments(bound)

    def _function(self) -> Any:
        return self._tool.load_fake() if self._tool.load_fake else self.original

    def _request(self, arguments: values.Arguments, args: tuple[Any, ...]) -> Outgoing:
        tool, name = self._tool, self._tool.attributes[-1]
        if tool.rule == "replay" and not arguments.are_readable:
            why = "it is given a stream or a table, so two calls cannot be told apart"
            tool.fault(f"`{tool.name}` cannot be replayed: {why}", _LIST_ITS_HOST)
        if self.original.__name__ in ("_run", "_arun", "forward") and args:
            name = str(getattr(args[0], "name", name))  # As the model knows a tool's class.
        headers = [("function-body", self._body), ("function-settings", arguments.settings)]
        url = f"function://{tool.name}/{quote(name, safe='')}"
        return Outgoing("CALL", url, headers, arguments.text.encode(), None)

    @contextmanager
    def _running(self, transfer: Transfer) -> Iterator[None]:
        tool = self._tool
        if transfer.reply != "go":
            raise ConnectionRefusedError(111, DOWN)
        try:
            # What a fake reaches is subject to the rules, like the rest of the app.
            with nullcontext() if tool.load_fake else inside(tool.rule):
                yield
        except Exception as error:
            body = values.described(error, is_kept=tool.rule == "replay")
            is_lasting = "pickle" in body and not any(map(_is_an_outage, causes(error)))
            _end(transfer, RAISED if is_lasting else FAILED, json.dumps(body).encode())
            raise
        except BaseException:
            transfer.end("left")
            raise

    def _returned(self, transfer: Transfer, arguments: values.Arguments, result: Any) -> Any:
        tool, cannot = self._tool, f"`{self._tool.name}` cannot be replayed"
        if tool.rule != "replay":
            body = values.shown(result)
        elif arguments.have_changed:
            tool.fault(f"{cannot}: it changes its arguments", _LIST_ITS_HOST)
        else:
            try:
                body = values.kept(result)
            except Exception as error:
                tool.fault(f"{cannot}: its result cannot be stored ({error})", _LIST_ITS_HOST)
        _end(transfer, RETURNED, json.dumps(body).encode())
        return result

    def _replayed(self, transfer: Transfer, status: int, body: bytes) -> Any:
        _end(transfer, status, body)
        try:
            result, error = values.restored(json.loads(body))
        except Exception as cause:
            self._tool.fault(
                f"the recorded result of `{self._tool.name}` cannot be read here ({cause!r})",
                "run with --fresh; if the arms' classes differ, list the function's host instead",
            )
        if error:
            raise error
        return values.as_declared(result, self.original) if self._tool.rule == "returns" else result


def _end(transfer: Transfer, status: int, body: bytes) -> None:
    if (call := owner()) and call.is_stopped:  # What the function made of that is no result.
        transfer.end("left")
    transfer.head(status, [("Content-Type", "application/json")], decodes=True)
    transfer.feed(body)
    transfer.end("whole")


def _as_items(result: Any) -> list[Any]:
    return result if isinstance(result, list) else [result]


def _is_an_outage(error: BaseException) -> bool:
    """Tell an error that says how a service was, from one that answers the question."""
    status = getattr(error, "status_code", None) or getattr(error, "status", None)
    status = status or getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(status, int):
        return is_passing(status)
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    return any(word in names for word in ("Connect", "Timeout", "URLError", "OperationalError"))
