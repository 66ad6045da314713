"""Turning an answer and its tape into a row: whose fault a failure is, and what the call used."""

import time
from collections.abc import Sequence
from dataclasses import replace

from scaffolder.apps.messages import BYPASSED, Answer
from scaffolder.models.exchange import TIMED_OUT
from scaffolder.models.outcome import Outcome, classify
from scaffolder.models.prices import cost_without_cache
from scaffolder.models.requests import Request
from scaffolder.models.usage import finish_reason, model_use, total_tokens
from scaffolder.run.calls.caller import Caller
from scaffolder.run.exchanges.tape import Entry, Tape
from scaffolder.run.redaction import Secrets
from scaffolder.store.cache import REMOVED, digest
from scaffolder.store.row import ErrorKind, Row, RowError, Usage

_LONGEST_MESSAGE = 2000
_SHORT_DIGEST = 10
_SAME_START = 20
_PARTING = 0.1
"""Seconds between a request that is left to run on and the arrival of its call's answer."""


def was_disturbed_by_waiting(answer: Answer, tape: Tape) -> bool:
    """Tell whether holding a request back may have changed the answer, as under a deadline."""
    if not tape.was_held or answer.ended_as("timeout"):
        return False
    unanswered = [x for x in tape.entries if not (x.exchange.response or x.exchange.error)]
    return bool(tape.waiting) or not all(map(_is_parting_report, unanswered))


def _is_parting_report(entry: Entry) -> bool:
    """Tell whether a request went to a service as its call returned, so that nothing awaited it."""
    return entry.is_open and not entry.request and time.monotonic() - entry.began < _PARTING


def blame(answer: Answer, tape: Tape, model: str | None) -> Outcome:
    """Decide whether a call worked, and if not, whose fault that is."""
    # A retry has the key of the request that failed. One of several alike, such as a vote, has not.
    requests = [replace(x.request, digest=x.exchange.key.hex()) for x in tape.entries if x.request]
    failure = answer.failure
    if failure and failure.kind == "crashed":
        return Outcome("app", failure.message)
    if failure and failure.kind == "user":
        return _blame_user(tape.requests_of("user"), failure.types)
    if failure and any(each.failed for each in tape.requests_of("adapter")):
        requests = [*requests, *tape.requests_of("adapter")]
    if answer.ended_as("timeout"):
        requests = [x if x.status or x.error else replace(x, error=TIMED_OUT) for x in requests]
    outcome = classify(model, requests, failure.types if failure else None)
    if outcome.elsewhere and tape.met_a_block and failure:  # Trying again would change nothing.
        return Outcome("app", failure.message)
    if failure and failure.kind == "timeout" and outcome.kind != "refused":
        # A request that failed tells why the call took so long, yet with time it might have ended.
        return Outcome("transient", failure.message if outcome.kind == "app" else outcome.message)
    return outcome


def _blame_user(requests: Sequence[Request], raised: Sequence[str]) -> Outcome:
    """Classify a failure of the simulated user. With no exception, it crashed or timed out."""
    said, outcome = "the simulated user failed", classify(None, requests, raised)
    if outcome.kind == "app":
        return Outcome("rejected" if raised else "transient", said)
    return replace(outcome, message=f"{said}: {outcome.message}")


def answered_row(
    row: Row, answer: Answer, outcome: Outcome, tape: Tape, caller: Caller, secrets: Secrets
) -> Row:
    """Return a pending row with its output or its error, and with secrets removed."""
    usage = (
        _usage(answer, tape, caller, secrets)
        if tape.entries or tape.asides
        else Usage(answer.seconds)
    )
    if outcome.kind != "fine":
        errors = (_error(answer, outcome, tape, secrets),)
        return Row(row.case, row.arm, row.repeat, None, usage, errors, None, time.time())
    text = secrets.redact_output(answer.output or "null")
    row = Row(row.case, row.arm, row.repeat, text, usage, (), None, time.time(), REMOVED in text)
    return row._replace(stray=clean(answer.strays[0].message, secrets)) if answer.strays else row


def _usage(answer: Answer, tape: Tape, caller: Caller, secrets: Secrets) -> Usage:
    requests, model, counted = tape.requests, caller.model, tape.last_tries
    tools = sorted(entry.exchange.identity for entry in counted if entry.request is None)
    # The attempts that we repeated unseen are no part of the app's time. Nor are the adapter's.
    hidden = [x for x in tape.entries if x.is_hidden]
    hidden += [x for x in tape.asides if x.sender == "adapter"]
    seconds = max(answer.seconds - sum(x.seconds for x in hidden), 0)
    usage = Usage(seconds, tools=short_digest(tools) if tools else None)
    if any(entry.was_batched for entry in tape.entries):
        usage = usage._replace(seconds=None)
    if not requests:
        return usage
    use, is_whole = model_use(model, requests), BYPASSED not in caller.routes
    return usage._replace(
        tokens=total_tokens(requests) if is_whole else None,
        cost=cost_without_cache(requests, model) if is_whole else None,
        version=clean((model, *use.answered_as)[-1], secrets) if use.answered else None,
        others=clean("\n".join(use.others), secrets) or None,
        sent=" ".join(sorted(x.request.digest[:_SHORT_DIGEST] for x in counted if x.request)),
        finish=finish_reason(requests),
        answered=sum(request.succeeded for request in requests),
    )


def short_digest(value: object) -> str:
    return digest(value)[:_SHORT_DIGEST]


def _error(answer: Answer, outcome: Outcome, tape: Tape, secrets: Secrets) -> RowError:
    kind: ErrorKind = "provider"
    if answer.ended_as("user"):
        kind = "user"
    elif outcome.kind in ("app", "rejected"):
        kind = "app"
    elif answer.ended_as("timeout"):
        kind = "timeout"
    elif outcome.elsewhere:
        kind = "connection"
    failure, said = answer.failure, [] if outcome.kind == "app" else [outcome.message]
    if failure:
        is_futile = failure.kind == "stopped"
        said.append(
            "the app kept sending it, so the call was ended" if is_futile else failure.message
        )
    # An SDK quotes the provider in its exception. A bare HTTP client gives only the status.
    reason = next((x.reason for x in reversed(tape.last_tries) if x.reason), "")
    if reason and outcome.kind != "app" and reason[:_SAME_START] not in said[-1]:
        said.append(" ".join(reason.split()))
    message = ": ".join(dict.fromkeys(said))
    detail = clean(failure.detail, secrets) if failure else ""
    return RowError(kind, clean(message, secrets)[:_LONGEST_MESSAGE], detail=detail)


def clean(text: str, secrets: Secrets) -> str:
    """Redact text, and escape lone surrogates, which SQLite refuses."""
    return secrets.redact(text).encode(errors="backslashreplace").decode()
