"""From a worker's answer to what is stored, with the blame placed and the secrets removed."""

import time
from typing import Literal, NamedTuple

from scaffolder.apps.messages import Answer
from scaffolder.models.outcome import Outcome, classify
from scaffolder.models.prices import cost
from scaffolder.models.usage import finish_reason, model_use, total_tokens
from scaffolder.run.redaction import Secrets
from scaffolder.store.cache import Stored, digest

_LONGEST_MESSAGE = 2000


class CallResult(NamedTuple):
    """`output` is None unless the outcome is fine, and then `stored.error` says why."""

    outcome: Outcome
    stored: Stored
    output: str | None
    timed_out: bool

    @property
    def fault(self) -> Literal["timeout", "connection", "provider"]:
        """The kind of error that a row gets if this call left it unanswered."""
        if self.timed_out:
            return "timeout"
        return "connection" if self.outcome.elsewhere else "provider"


def call_result(answer: Answer, model: str, secrets: Secrets) -> CallResult:
    failure, requests = answer.failure, answer.requests
    timed_out = failure is not None and failure.kind == "timeout"
    outcome = _blame(answer, model)
    output = error = detail = None
    if outcome.kind == "fine":
        output = secrets.redact_output(answer.output or "null")
    else:
        said = [] if outcome.kind == "app" else [outcome.message]
        error = _clean(
            ": ".join(dict.fromkeys([*said, failure.message] if failure else said)), secrets
        )
        error, detail = error[:_LONGEST_MESSAGE], _clean(failure.detail, secrets) if failure else ""
    stored = Stored(None, time.time(), answer.seconds, error=error, detail=detail)
    if requests:
        use = model_use(model, requests)
        stored = stored._replace(
            finish=finish_reason(requests),
            tokens=total_tokens(requests),
            cost=cost(requests, model),
            snapshot=_clean((model, *use.answered_as)[-1], secrets) if use.answered else None,
            others=_clean("\n".join(use.others), secrets) or None,
            sent=digest(sorted({request.digest for request in requests}))[:16],
        )
    return CallResult(outcome, stored, output, timed_out)


def _blame(answer: Answer, model: str) -> Outcome:
    failure = answer.failure
    if failure and failure.kind == "crashed":
        return Outcome("app", failure.message)
    outcome = classify(model, answer.requests, failure.types if failure else None)
    if failure and failure.kind == "timeout" and outcome.kind != "refused":
        # A request that failed tells why the call took so long, yet with time it might have ended.
        return Outcome("transient", failure.message if outcome.kind == "app" else outcome.message)
    return outcome


def _clean(text: str, secrets: Secrets) -> str:
    """SQLite takes no lone surrogate, and an exception's text may hold one."""
    return secrets.redact(text).encode(errors="backslashreplace").decode()
