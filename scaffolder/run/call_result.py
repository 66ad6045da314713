"""Turning a worker's answer into a row: whose fault a failure is, and what the call used."""

import time

from scaffolder.apps.messages import Answer
from scaffolder.models.outcome import Outcome, classify
from scaffolder.models.prices import cost
from scaffolder.models.usage import finish_reason, model_use, total_tokens
from scaffolder.run.redaction import Secrets
from scaffolder.store.cache import REMOVED, digest
from scaffolder.store.row import ErrorKind, Row, RowError, Usage

_LONGEST_MESSAGE = 2000


def blame(answer: Answer, model: str | None) -> Outcome:
    """Decide whether a call worked, and if not, whose fault that is."""
    failure = answer.failure
    if failure and failure.kind == "crashed":
        return Outcome("app", failure.message)
    outcome = classify(model, answer.requests, failure.types if failure else None)
    if failure and failure.kind == "timeout" and outcome.kind != "refused":
        # A request that failed tells why the call took so long, yet with time it might have ended.
        return Outcome("transient", failure.message if outcome.kind == "app" else outcome.message)
    return outcome


def answered_row(row: Row, answer: Answer, outcome: Outcome, model: str, secrets: Secrets) -> Row:
    """Return a pending row with its output or its error, and with secrets removed."""
    usage = _usage(answer, model, secrets) if answer.requests else Usage(answer.seconds)
    if outcome.kind != "fine":
        errors = (_error(answer, outcome, secrets),)
        return Row(row.case, row.arm, row.repeat, None, usage, errors, None, time.time())
    text = secrets.redact_output(answer.output or "null")
    row = Row(row.case, row.arm, row.repeat, text, usage, (), None, time.time(), REMOVED in text)
    return row._replace(stray=_clean(answer.strays[0].message, secrets)) if answer.strays else row


def _usage(answer: Answer, model: str, secrets: Secrets) -> Usage:
    requests = answer.requests
    use = model_use(model, requests)
    return Usage(
        seconds=answer.seconds,
        tokens=None if answer.may_lack_requests else total_tokens(requests),
        cost=None if answer.may_lack_requests else cost(requests, model),
        version=_clean((model, *use.answered_as)[-1], secrets) if use.answered else None,
        others=_clean("\n".join(use.others), secrets) or None,
        sent=digest(sorted({request.digest for request in requests}))[:16],
        finish=finish_reason(requests),
    )


def _error(answer: Answer, outcome: Outcome, secrets: Secrets) -> RowError:
    kind: ErrorKind = "provider"
    if outcome.kind in ("app", "rejected"):
        kind = "app"
    elif answer.ended_as("timeout"):
        kind = "timeout"
    elif outcome.elsewhere:
        kind = "connection"
    failure, said = answer.failure, [] if outcome.kind == "app" else [outcome.message]
    message = ": ".join(dict.fromkeys([*said, failure.message] if failure else said))
    detail = _clean(failure.detail, secrets) if failure else ""
    return RowError(kind, _clean(message, secrets)[:_LONGEST_MESSAGE], detail=detail)


def _clean(text: str, secrets: Secrets) -> str:
    """Redact text, and escape lone surrogates, which SQLite refuses."""
    return secrets.redact(text).encode(errors="backslashreplace").decode()
