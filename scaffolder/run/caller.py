"""An arm or a judge as the cache sees it: which answers it may reuse, and which it lacks."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from scaffolder.models.ids import is_moving_alias
from scaffolder.run.outside import OutsideState
from scaffolder.store.cache import REMOVED, UNNAMED_KEY, AnswerCache, Generation, Stored
from scaffolder.store.table import RowError

ALIAS_LIFETIME = 24 * 60 * 60
RETRIED = "errors are being tried again"


@dataclass(eq=False, kw_only=True)
class Caller:
    """An arm, or the judge on one question. `name` is that of its worker too."""

    name: str
    model: str
    cache: AnswerCache
    generation: Generation
    outside: OutsideState | None = None
    """None for the judge, which reads nothing of the user's."""
    retry_errors: bool = False
    started: float = field(default_factory=time.time)
    unanswered: dict[str, RowError] = field(default_factory=dict)
    """Failures that are not the app's fault. The next run tries them again."""
    expired: dict[str, str] = field(default_factory=dict)
    """For each stored answer that is not reused, why not."""
    calls: int = 0

    @property
    def is_arm(self) -> bool:
        return self.outside is not None

    @cached_property
    def answers(self) -> dict[str, Stored]:
        """The answers that may be used now, by key."""
        stored = self.cache.answers(self.generation)
        snapshots = self.cache.snapshots(self.model)
        oldest = self.started - ALIAS_LIFETIME if is_moving_alias(self.model) else 0
        # If every stored call failed, the wiring was at fault and not the prompt.
        keep_errors = not self.retry_errors and any(a.error is None for a in stored.values())
        lossy = self.cache.redacted(self.generation, REMOVED + UNNAMED_KEY) if self.is_arm else ()
        for key, answer in list(stored.items()):
            if answer.created >= self.started:
                continue
            if answer.snapshot and snapshots and answer.snapshot not in snapshots:
                self.expired[key] = f"{self.model} now answers as {', '.join(snapshots)}"
            elif answer.created < oldest:
                self.expired[key] = f"{self.model} is a moving alias, and a day has passed"
            elif answer.error is not None and not keep_errors:
                self.expired[key] = RETRIED
            elif answer.id in lossy:
                self.expired[key] = "outputs held a key, which was not stored"
            else:
                continue
            del stored[key]
        return stored

    @property
    def why_expired(self) -> str:
        return "; ".join(dict.fromkeys(self.expired.values()))

    def refresh(self) -> None:
        """Read the cache again when `answers` is next wanted."""
        vars(self).pop("answers", None)

    def missing(self, keys: Iterable[str]) -> list[str]:
        answers = self.answers
        return [key for key in keys if key not in answers and key not in self.unanswered]

    def retries(self, keys: Iterable[str]) -> bool:
        """Whether `--retry-errors` is to replace a stored error under one of these keys."""
        return self.retry_errors and RETRIED in map(self.expired.get, self.missing(keys))

    def reused(self, keys: Iterable[str]) -> list[Stored]:
        """The answers to these keys that an earlier run paid for."""
        found = filter(None, map(self.answers.get, keys))
        return [answer for answer in found if answer.created < self.started]
