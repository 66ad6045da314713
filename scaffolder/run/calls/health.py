"""When to give up on an arm or a judge whose calls keep failing."""

from collections.abc import Sequence

from scaffolder.errors import ScaffoldError
from scaffolder.models.ids import NAME_EACH_MODEL
from scaffolder.models.outcome import Outcome
from scaffolder.models.requests import Request
from scaffolder.models.usage import model_use, why_unanswered
from scaffolder.store.row import RowError

FIRST_CALLS = 10
OUTAGE = 20
"""Calls in a row that the provider failed, each after all its retries."""

_MOST_MISDIRECTED = 100
_LONGEST_LOG = 2000

_FIXES = {
    "app": "fix the app, or the plan's entry point, inputs or adapter",
    "transient": "check the provider's address and status, and --timeout",
    "connection": "check that this machine can reach the host that the app connects to",
    "refused": "check the key that `credentials.env` names, and the account's quota",
    "rejected": "check the model's id, and the parameters that are sent with it",
    "wrong_model": NAME_EACH_MODEL,
}


class CallsFailedError(ScaffoldError):
    """Calls keep failing. Its message may quote a case; `summary` never does."""

    def __init__(self, summary: str, outcome: Outcome, error: RowError, log: str = "") -> None:
        # No line of the app is to blame for a refused key.
        trace = None if outcome.kind == "refused" else error.detail
        said = "\n".join(filter(None, (error.message, trace, log and f"It logged:\n{log}")))
        fix = _FIXES["connection" if outcome.elsewhere else outcome.kind]
        if error.kind == "user":
            fix = "check the id, the key, the address and the options under `models.user`"
        super().__init__(f"{summary}: {said}".rstrip(), help=fix)
        self.summary = summary
        self.kind = outcome.kind


class Health:
    """Tells when further calls to an arm or a judge would only waste money."""

    def __init__(self, name: str, *, has_worked: bool) -> None:
        self._name = name
        self._has_worked = has_worked
        self._first_failures: list[tuple[Outcome, RowError, str]] = []
        self._streak = 0
        self._misdirected: list[str] | None = None if has_worked else []
        """What each call used in place of the arm's model. None once that model has answered."""
        self.sent = 0
        self.given_up: RowError | None = None
        """Once set, the error that the remaining rows get in place of a call."""

    def record(self, number: int, outcome: Outcome, error: RowError | None, log: str) -> None:
        """Note how a call ended. `number` is its order of sending, as failures come back sooner."""
        self._streak = self._streak + 1 if outcome.kind == "transient" else 0
        if error is None:
            self._has_worked = True
            return
        if not self._has_worked and number < FIRST_CALLS:
            self._first_failures.append((outcome, error, log[-_LONGEST_LOG:].strip()))
        hopeless = not self._has_worked and len(self._first_failures) == FIRST_CALLS
        if self._streak == OUTAGE or hopeless:
            why = f"not called, because too many calls in a row failed: {error.message}"
            self.given_up = RowError("connection" if outcome.elsewhere else "provider", why)

    def record_models(self, model: str, requests: Sequence[Request]) -> None:
        """Note which models a call that worked has asked. Some rows may rightly skip the arm's."""
        if self._misdirected is None or not model:  # A plan that is being tried may name none.
            return
        if model_use(model, requests).answered:
            self._misdirected = None
        elif any(request.task == "generation" for request in requests):
            self._misdirected.append(why_unanswered(model, requests))

    def require_working(self, *, finished: bool) -> None:
        """Raise if none of the first calls worked, or if they all went to another model."""
        wrong = self._misdirected or []
        if len(wrong) >= (FIRST_CALLS if finished else _MOST_MISDIRECTED):
            outcome, error = Outcome("wrong_model", wrong[0]), RowError("provider", wrong[0])
            raise CallsFailedError(f"{self._name} calls another model", outcome, error)
        failures = self._first_failures
        if self._has_worked or not failures or (not finished and len(failures) < FIRST_CALLS):
            return
        which = "the call" if self.sent == 1 else f"each of the first {len(failures)} calls"
        raise CallsFailedError(f"{which} to {self._name} failed", *failures[0])
