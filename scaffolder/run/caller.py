"""Something that a run calls: an arm, a judge or the scorers, with the rows that it has cached."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal

from scaffolder.apps.interface import Inbox, RunningApp
from scaffolder.apps.messages import Reads
from scaffolder.cases.case import Case
from scaffolder.models.ids import is_hosted, is_moving_alias
from scaffolder.run.outside import OutsideState
from scaffolder.store.cache import REMOVED, UNNAMED_KEY, Generation, RowCache
from scaffolder.store.row import Row

ALIAS_LIFETIME = 24 * 60 * 60
RETRIED = "errors are being tried again"

Stage = Literal["app", "judge", "scorer"]


@dataclass(eq=False, kw_only=True)
class Caller:
    """Starts one arm, judge or scorer, and looks up and stores its rows."""

    name: str
    model: str
    start: Callable[[Inbox], AbstractContextManager[RunningApp]]
    cache: RowCache
    generation: Generation | None
    """None for scorers, whose results are not cached."""
    outside: OutsideState | None = None
    """For an arm, the state of the variables and files that it reads."""
    retry_errors: bool = False
    started: float = field(default_factory=time.time)
    unanswered: dict[str, Row] = field(default_factory=dict)
    """Rows whose failure is not the app's fault. The next run tries them again."""
    expired: dict[str, str] = field(default_factory=dict)
    """For each cached row that is not reused, why not."""
    calls: int = 0
    """Those that paid for a request, or whose requests could not be seen."""
    has_only_failed: bool = False
    """Whether it has run before, and no call worked."""
    is_observed: bool = False
    """Whether this run has seen a model request of its. A call with none is then free."""
    called: set[str] = field(default_factory=set)
    """The keys of the rows that this run has answered, by replay or not."""
    paid_rows: set[str] = field(default_factory=set)
    """Those of them that it paid for."""
    versions: Sequence[str] = ()
    """The names under which its model last answered, for threads that cannot ask the cache."""

    @property
    def has_worked(self) -> bool:
        """Tell whether any call of this version has ever given an output."""
        return self.generation is not None and self.cache.has_an_output(self.generation)

    @property
    def may_pay_unseen(self) -> bool:
        """Tell whether a call that showed no request may still have cost money."""
        facts = self.generation.facts if self.generation else ()
        return not is_hosted(self.model) or any(kind == "route" for kind, _ in facts)

    @property
    def why_expired(self) -> str:
        return "; ".join(dict.fromkeys(self.expired.values()))

    def rows(self, cases: Sequence[Case], repeats: int = 1) -> list[Row]:
        """Return a row for each case and repeat. Those that need a call are pending."""
        generation, name = self.generation, self.name
        find, why_expired = self.cache.find, self._expiry()
        if generation is None or (generation.id is None and not self.unanswered):
            return [Row(case, name, repeat) for case in cases for repeat in range(repeats)]
        rows = [find(generation, case, name, repeat) for case in cases for repeat in range(repeats)]
        for n, row in enumerate(rows):
            if self.unanswered and row.key in self.unanswered:
                rows[n] = self.unanswered[row.key]._replace(case=row.case)
            elif 0 < row.created < self.started and (why := why_expired(row)):
                self.expired[row.key] = why
                rows[n] = Row(row.case, name, row.repeat)
        return rows

    def keep(self, row: Row) -> Row:
        """Cache a row that has an output, or an error that is the app's own."""
        return row if self.generation is None else self.cache.add(self.generation, row)

    def note_reads(self, reads: Reads) -> None:
        """Store what an arm's process was seen to take from outside, and to do."""
        if not (self.outside and self.generation):
            return
        self.cache.add_reads(self.generation, self.outside.newly_read(reads, self.generation.reads))
        seen = {"route": reads.routes, "opened": reads.opened, "written": reads.written}
        facts = ((kind, name) for kind, names in seen.items() for name in names)
        self.cache.add_facts(self.generation, facts)

    def is_reused(self, row: Row) -> bool:
        """Tell whether the row cost this run nothing."""
        return row.id is not None and row.key not in self.paid_rows

    def is_outdated(self, versions: set[str]) -> bool:
        """Tell whether any of these versions of the model has since been replaced."""
        now = self.cache.model_versions(self.model)
        return bool(now) and not versions.issubset(now)

    def _expiry(self) -> Callable[[Row], str | None]:
        """Return a function that says why a row from an earlier run may not be reused."""
        versions = self.versions = self.cache.model_versions(self.model)
        oldest = self.started - ALIAS_LIFETIME if is_moving_alias(self.model) else 0
        # If every stored call failed, the wiring was at fault and not the prompt.
        has_worked = self.has_worked
        keep_errors = has_worked and not self.retry_errors

        def why_expired(row: Row) -> str | None:
            if row.usage.version and versions and row.usage.version not in versions:
                return f"{self.model} now answers as {', '.join(versions)}"
            if row.created < oldest:
                return f"{self.model} may name a newer model by now: its answers are a day old"
            if row.errors and not keep_errors and row.key not in self.called:
                self.has_only_failed |= not has_worked
                return RETRIED
            lossy = row.redacted and self.outside and REMOVED + UNNAMED_KEY in str(row.output)
            if lossy and row.key not in self.called:
                return "its outputs held a secret, which was not stored"
            return None

        return why_expired
