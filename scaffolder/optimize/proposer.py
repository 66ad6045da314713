"""The model that proposes instructions, and how a search is stopped from inside an optimiser."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from textwrap import shorten
from typing import Any, Self

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Search
from scaffolder.models.ids import bare_name
from scaffolder.models.lm import build_lm
from scaffolder.models.outcome import classify
from scaffolder.models.requests import Request
from scaffolder.run.calls.budget import CapReachedError, Charge
from scaffolder.run.calls.pacing import retry_delay
from scaffolder.run.session import Session
from scaffolder.worker.failures import causes

_HELP = "check `model`, `options`, `base_url_env` and `key_env` under `prompts.optimize`"


class Halt(BaseException):
    """Not an `Exception`: DSPy and GEPA catch those, and go on with a score of 0 or no proposal."""

    def __init__(self, reason: str, failure: ScaffoldError | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.failure = failure

    @classmethod
    def of(cls, error: Exception) -> Self:
        """Turn an error into a halt. Reaching a cap ends the search, and is no failure."""
        if isinstance(error, CapReachedError):
            return cls(error.message)
        if not isinstance(error, ScaffoldError):
            error = ScaffoldError(
                f"the search failed with {type(error).__name__}: {shorten(str(error), 500)}",
                help="if the proposing model's reply could not be read, name a stronger one in "
                "`prompts.optimize.model`",
            )
        return cls("an error cut it short", error)


@contextmanager
def halting() -> Iterator[None]:
    """Whatever goes wrong in the block gets past the optimiser that called it."""
    try:
        yield
    except Exception as error:
        raise Halt.of(error) from error


class Proposer:
    def __init__(self, session: Session, search: Search, model: str) -> None:
        self.model = model
        self.calls = 0
        self._budget = session.budget
        self.lm = build_lm(
            self.model,
            {"timeout": session.options.timeout, **search.options},
            search.base_url_env,
            search.key_env,
            environment={**session.secrets.environment, **session.experiment.app.env},
        )
        self._meter(self.lm)

    def ask(self, prompt: str) -> str:
        [reply, *_] = self.lm(prompt)
        text = reply.get("text") if isinstance(reply, dict) else reply
        with halting():
            if not (text and text.strip()):
                raise ScaffoldError(
                    f"the proposing model `{self.model}` gave an empty reply",
                    help="raise `max_tokens` in `prompts.optimize.options`, or name another model",
                )
        return str(text)

    def _meter(self, lm: Any) -> None:
        """Count a model's calls. Its class is changed, since optimisers work on copies of it."""
        plain, attempt, describe = type(lm), self._attempt, self._describe

        def call(copy: Any, *arguments: Any, **options: Any) -> Any:
            with halting():
                send = partial(plain.__call__, copy, *arguments, **options)
                return attempt(copy, send, describe(copy, arguments, options))

        lm.__class__ = type("MeteredLM", (plain,), {"__call__": call})

    def _describe(self, lm: Any, arguments: object, options: dict[str, Any]) -> Request:
        """Say what the budget must know of a request. No worker observes those made here."""
        settings = {**lm.kwargs, **options}
        cap = settings.get("max_tokens") or settings.get("max_completion_tokens")
        return Request(
            bare_name(self.model),
            request_bytes=len(repr((arguments, options)).encode()),
            max_output_tokens=cap and cap * settings.get("n", 1),
        )

    def _attempt(self, lm: Any, send: Callable[[], Any], request: Request) -> Any:
        attempts = count(1)
        while True:
            settle, seen = self._admitted(request), request
            self.calls += 1
            try:
                reply = send()
                seen = _answered(request, lm.history[-1]["usage"] if lm.history else {})
                return reply
            except Exception as error:
                failure = error
                seen = _failed(request, error)
            finally:
                settle(seen)
            time.sleep(self._delay(failure, next(attempts)))

    def _admitted(self, request: Request) -> Charge:
        """Wait until the budget lets a request go, or raise that a cap is reached."""
        budget = self._budget
        while (decision := budget.admit(request, self.model)) == "wait":
            time.sleep(0.01)
        if callable(decision):
            if budget.claim(1):
                return decision
            decision(None)
        raise budget.reached(1)

    def _delay(self, error: Exception, attempts: int) -> float:
        """Return the wait before a retry. Raise if the fault will last or the budget is spent."""
        outcome = classify(self.model, (), [kind.__name__ for kind in type(error).__mro__])
        outcome = replace(outcome, retry_after=getattr(error, "retry_after", None))
        delay = retry_delay(outcome, attempts)
        if delay is None or self._budget.room(0) < 1:
            raise ScaffoldError(
                f"the proposing model `{self.model}` failed: {type(error).__name__}: "
                f"{shorten(str(error), 500)}",
                help=_HELP,
            ) from error
        return delay


def _answered(request: Request, usage: dict[str, Any]) -> Request:
    """Fill in the usage that DSPy reports, in OpenAI's words whatever the provider."""
    details = usage.get("prompt_tokens_details") or {}
    return replace(
        request,
        status=200,
        input_tokens=usage.get("prompt_tokens"),
        output_tokens=usage.get("completion_tokens"),
        cache_read_tokens=details.get("cached_tokens") or 0,
        cache_write_tokens=details.get("cache_creation_tokens") or 0,
    )


def _failed(request: Request, error: Exception) -> Request:
    """Name the first cause, which tells a request that never connected from one that timed out."""
    status = getattr(error, "status", None)
    return replace(request, status=status, error=type(causes(error)[-1]).__name__)
