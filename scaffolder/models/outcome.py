"""Decide whether a call can be scored, or who is at fault, from its requests and exception."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from scaffolder.models.exchange import TIMED_OUT
from scaffolder.models.providers.endings import LASTING_CODES
from scaffolder.models.requests import Request
from scaffolder.models.usage import asks_for, is_served_by, why_unanswered

Kind = Literal["fine", "app", "transient", "refused", "rejected", "wrong_model"]


@dataclass(frozen=True, slots=True)
class Outcome:
    """What to do with a call. Unless it is `fine`, its output must not be scored.

    - `app`: the app's own exception. A result, to be kept.
    - `transient`: a rate limit, an outage or a lost connection. Try again.
    - `refused`: a bad key or no quota. Stop the run.
    - `rejected`: the provider will never take this request. The arm's fault, to be kept.
    - `wrong_model`: the arm's model was asked, and another one answered in its place.
    """

    kind: Kind
    message: str
    retry_after: float | None = None
    rate_limited: bool = False
    """Whether any request met a rate limit, even in a call that the SDK's retries made fine."""
    elsewhere: bool = False
    """Whether a transient failure was a connection's that was not seen to be a provider's."""
    timed_out: bool = False
    """Whether it was the app's own client that stopped waiting."""

    @property
    def is_overload(self) -> bool:
        """Tell whether fewer calls at once might have spared it."""
        return self.rate_limited or self.timed_out


_FINE = Outcome("fine", "the app answered")
_WORST_FIRST: tuple[Kind, ...] = ("refused", "transient", "rejected")
_EXPLANATIONS = {
    "refused": "the provider refused the key, or its quota is used up",
    "transient": "the provider failed",
    "rejected": "the provider rejected the request",
}

_REFUSAL_CODES = frozenset(
    {"insufficient_quota", "exceeded_current_quota_error", "billing_error", "invalid_api_key"}
    | {"billing_hard_limit_reached", "authentication_error"}
)
_RATE_LIMIT_CODES = frozenset(
    {"rate_limit_error", "rate_limit_exceeded", "too_many_requests", "RESOURCE_EXHAUSTED"}
    | {"throttlingException", "ThrottlingException", "ServiceQuotaExceededException"}
)

# The names used by the OpenAI, Anthropic, Google, Amazon and Cohere SDKs, LiteLLM and DSPy.
_RATE_LIMIT_TYPES = frozenset(
    {"RateLimitError", "LMRateLimitError", "ResourceExhausted", "ThrottlingException"}
    | {"TooManyRequestsError"}
)
# Anything may raise these: a download, a database or a tool as well as a model's client.
_CONNECTION_TYPES = frozenset(
    {"APIConnectionError", "LMTransportError", "ConnectionError", "TimeoutError", "gaierror"}
    | {"TransportError", "ConnectError", "ClientConnectionError", "NewConnectionError"}
)
_TYPES: dict[Kind, frozenset[str]] = {
    "refused": frozenset(
        {"AuthenticationError", "PermissionDeniedError", "PaymentRequiredError", "Unauthenticated"}
        | {"LMAuthError", "LMBillingError", "NoCredentialsError"}
    ),
    "transient": _RATE_LIMIT_TYPES
    | _CONNECTION_TYPES
    | {"InternalServerError", "OverloadedError", "ServiceUnavailableError"}
    | {"LMServerError", "LMTimeoutError", "ServiceUnavailable", "DeadlineExceeded"},
    "rejected": frozenset(
        {"BadRequestError", "LMInvalidRequestError", "ContextWindowExceededError"}
    ),
}


def classify(
    model: str | None, requests: Sequence[Request], raised: Sequence[str] | None = None
) -> Outcome:
    """Classify one call. `raised` holds the class names of its exception; None if it returned.

    A provider's fault that no retry made good decides, whatever the app did next: its default
    answer, its fallback model and its `KeyError` all say nothing about the prompt. What an app does
    about a rejected request, or about one step that is too slow for it, is its own behaviour.
    """
    if not requests and raised is None:
        return _FINE
    limited = any(map(_is_rate_limit, requests))
    failures = _unrecovered(requests, raised or ())
    got_an_answer = any(r.succeeded or (r.failed and _kind(r) == "rejected") for r in requests)
    if raised is None:
        failures = [
            each
            for each in failures
            if _kind(each) != "rejected" and not (each.error == TIMED_OUT and got_an_answer)
        ]
    if failures:
        return _blame_request(failures, model, requests, raised is None, limited)
    answered = any(r.succeeded and (model is None or is_served_by(model, r)) for r in requests)
    waiting = [r for r in requests if not r.succeeded and not r.failed]
    if raised is not None:
        return _blame_exception(raised, waiting, answered=answered, limited=limited)
    if waiting and not got_an_answer:
        return Outcome("transient", "the app returned before its model answered", None, limited)
    # A cheap filter, or a search that finds nothing, may rightly end a call before the model is
    # asked. But if it was asked and another one answered, the output is not the arm's.
    if model and not answered and any(r.succeeded and asks_for(model, r) for r in requests):
        return Outcome("wrong_model", why_unanswered(model, requests), None, limited)
    return Outcome("fine", _FINE.message, None, limited)


def _unrecovered(requests: Sequence[Request], raised: Sequence[str]) -> list[Request]:
    """List the failures that no later request recovered from, the last first.

    A retry sends the same bytes, so another request's success does not count. A rejected request
    can only be mended by changing it, so there any later answer of that model does. Nothing
    has mended a failure whose exception the call then `raised`.
    """
    sent: set[tuple[str | None, str]] = set()
    models: set[str | None] = set()
    failures = []
    for request in reversed(requests):
        if request.succeeded:
            sent.add((request.requested, request.digest))
            models.add(request.requested)
        elif request.error in raised:
            failures.append(request)
        elif request.failed and (request.requested, request.digest) not in sent:
            if _kind(request) == "rejected" and request.requested in models:
                sent.add((request.requested, request.digest))  # Its earlier attempts are over too.
            else:
                failures.append(request)
    # Of the attempts at one request, the last says why it failed for good.
    last = {(request.requested, request.digest): request for request in reversed(failures)}
    return list(reversed(last.values()))


def _kind(request: Request) -> Kind:
    status = _status(request)
    if _is_rate_limit(request):
        return "transient"
    if request.error in _REFUSAL_CODES:
        return "refused"
    if status in (401, 402, 403, 498):  # The last is Cohere's, for a bad token.
        return "rejected" if request.error == "content_filter" else "refused"
    if status in (408, 409, 424, 499) or status >= 500:
        return "transient"
    return "rejected" if status >= 400 or request.error in LASTING_CODES else "transient"


def _status(request: Request) -> int:
    """Find the status of a failure. One that comes after the 200 may give it as its code."""
    code = request.error or ""
    return int(code) if request.billed and re.fullmatch(r"[45]\d\d", code) else request.status or 0


def _is_rate_limit(request: Request) -> bool:
    """Tell whether waiting will help.

    OpenAI answers 429 to an exhausted quota too. OpenRouter answers 402 with a wait when the
    requests in flight have reserved all the credit.
    """
    if request.status == 402 and request.retry_after is not None:
        return True
    limited = _status(request) == 429 or request.error in _RATE_LIMIT_CODES
    return limited and request.error not in _REFUSAL_CODES


def _blame_request(
    failures: Sequence[Request],
    model: str | None,
    requests: Sequence[Request],
    returned: bool,
    limited: bool,
) -> Outcome:
    """Classify a call by its worst failed request."""
    worst = min(failures, key=lambda request: _WORST_FIRST.index(_kind(request)))
    kind = _kind(worst)
    what = "the provider's rate limit was reached" if _is_rate_limit(worst) else _EXPLANATIONS[kind]
    message = (
        f"{what} ({_describe(worst)}){_describe_fallback(model, requests) if returned else ''}"
    )
    delays = [request.retry_after for request in failures if request.retry_after is not None]
    timed_out = worst.error == TIMED_OUT
    return Outcome(kind, message, max(delays, default=None), limited, timed_out=timed_out)


def _describe(request: Request) -> str:
    status = "no response" if request.status is None else f"HTTP {request.status}"
    if request.billed:
        status = "the answer broke off"
    facts = ", ".join(dict.fromkeys(filter(None, (status, request.error))))
    model = f"`{request.requested}`" if request.requested else None
    where = " at ".join(filter(None, (model, request.host)))
    return f"{where}: {facts}" if where else facts


def _describe_fallback(model: str | None, requests: Sequence[Request]) -> str:
    answers = [request for request in requests if request.succeeded]
    if not answers:
        return "; the app returned an answer although every request failed"
    if model and not any(is_served_by(model, request) for request in answers):
        stand_in = answers[-1].answered or answers[-1].requested
        return f"; `{model}` never answered, but `{stand_in}` did"
    return "; the app hid the failure and returned an answer"


def _blame_exception(
    raised: Sequence[str], waiting: Sequence[Request], *, answered: bool, limited: bool
) -> Outcome:
    """Classify a call that raised. The type counts only if a request may have failed unseen."""
    for kind in _WORST_FIRST if waiting or not answered else ():
        if name := next((name for name in raised if name in _TYPES[kind]), None):
            limited = limited or not _RATE_LIMIT_TYPES.isdisjoint(raised)
            if not waiting and _TYPES[kind].intersection(raised) <= _CONNECTION_TYPES:
                return Outcome(kind, "a connection failed", None, limited, elsewhere=True)
            cause = f"{_describe(waiting[-1])}, {name}" if waiting else name
            return Outcome(kind, f"{_EXPLANATIONS[kind]} ({cause})", None, limited)
    return Outcome("app", f"the app raised {raised[0] if raised else 'an error'}", None, limited)
