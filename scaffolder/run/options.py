"""How a run may spend, and how it tells of its progress."""

from dataclasses import dataclass, replace

from scaffolder.experiment import App

DEFAULT_TIMEOUT = 120


@dataclass(frozen=True, kw_only=True)
class Options:
    concurrency: int | None = None
    """The most calls in flight. None follows `App.concurrency`, or else the server's pace."""
    timeout: float | None = None
    """Seconds for one call. None follows `App.timeout`, or else `DEFAULT_TIMEOUT`."""
    max_calls: int | None = None
    max_cost: float | None = None
    fresh: bool = False
    retry_errors: bool = False
    """Call again where the app raised. The provider's faults are always tried again."""
    stop_early: bool | None = None
    """End a dev run once its decision is all but certain. None follows `Measure.stop_early`."""
    batch: bool = False
    """Send new requests to models through the provider's batch API."""
    patient: bool = True
    """Whether a call that met a passing fault is retried within this run."""


@dataclass(frozen=True, kw_only=True)
class ResolvedOptions(Options):
    """A session's options: those that were given, over the plan's defaults."""

    timeout: float = DEFAULT_TIMEOUT

    @classmethod
    def of(cls, given: Options, app: App) -> "ResolvedOptions":
        return replace(
            cls(**vars(given)),
            concurrency=given.concurrency or app.concurrency,
            timeout=given.timeout or app.timeout or DEFAULT_TIMEOUT,
        )


@dataclass
class Progress:
    """One stage of a run: the app's calls, or the judge's."""

    stage: str
    total: int
    done: int = 0
    errors: int = 0
    cost: float | None = None
    replayed: int = 0
    """The calls that replay answered in full."""


class Listener:
    """Receives a run's notes and progress. This base class ignores them."""

    def note(self, text: str) -> None:
        """Receive something that the user should know now."""

    def waiting(self) -> None:
        self.note("Another run of this eval is under way. Waiting for it, to reuse its answers.")

    def progress(self, progress: Progress) -> None:
        """Receive a stage's counts as it starts, as answers arrive, and at its end."""
