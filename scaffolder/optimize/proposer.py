"""The model that proposes instructions. Each attempt is counted, and a failure ends the search."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from textwrap import shorten
from typing import Any

from scaffolder.errors import ScaffoldError
from scaffolder.experiment.experiment import Search
from scaffolder.judge.lm import build_lm
from scaffolder.optimize.halt import halting
from scaffolder.providers.outcome import classify
from scaffolder.run.calls.throttle import retry_delay
from scaffolder.run.session import Session

_HELP = "check `model`, `options`, `base_url_env` and `key_env` under `prompts.optimize`"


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
        """By its class, because optimisers work on copies of the model that they are given."""
        plain, attempt = type(lm), self._attempt

        def call(copy: Any, *arguments: Any, **options: Any) -> Any:
            with halting():
                return attempt(copy, partial(plain.__call__, copy, *arguments, **options))

        lm.__class__ = type("MeteredLM", (plain,), {"__call__": call})

    def _attempt(self, lm: Any, send: Callable[[], Any]) -> Any:
        attempts = count(1)
        while True:
            if self._budget.room(0) < 1 or not self._budget.claim(1, 1):
                raise self._budget.reached(1)
            self.calls += 1
            try:
                reply = send()
            except Exception as error:
                time.sleep(self._delay(error, next(attempts)))
                continue
            cost = lm.history[-1]["cost"] if lm.history else None
            self._budget.charge(cost, unpriced=cost is None)
            return reply

    def _delay(self, error: Exception, attempts: int) -> float:
        """Raises unless the fault may pass, and the budget has room to try again."""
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
