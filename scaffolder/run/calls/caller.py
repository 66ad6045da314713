"""Something that a run calls: an arm, a judge or the scorers, with the rows that it has cached."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from scaffolder.apps.interface import Host, RunningApp
from scaffolder.apps.messages import BYPASSED, UNWATCHED, Reads
from scaffolder.apps.tool_rules import ToolRules
from scaffolder.cases.case import Case
from scaffolder.models.exchange import Exchange
from scaffolder.models.ids import is_hosted, is_moving_alias
from scaffolder.run.exchanges.tape import Tape
from scaffolder.run.outside import OutsideState
from scaffolder.store.cache import READS_KNOWN, REMOVED, UNNAMED_KEY, Generation, RowCache
from scaffolder.store.row import Row

ALIAS_LIFETIME = 24 * 60 * 60
RETRIED = "errors are being tried again"
NEW_DAY = "it last ran on another day, and may read the date"
QUEUE = "queue"
"""The route of a thread that serves many calls. Only a lone call can claim its requests."""
START_UP = "start-up"
"""The route of an app whose own code runs a program as it starts, as to seed a database."""
FILE_ROUTES = frozenset({"file", "database"})

_OPEN_ROUTES = frozenset({"socket", "helper", "database"})
"""Once an arm has one of these ways out, any of its calls may use it unseen."""
_UNSEEN_ROUTES = _OPEN_ROUTES | {UNWATCHED, BYPASSED}
_NEVER_TO_A_MODEL = FILE_ROUTES | {START_UP}
_ALWAYS_LIVE = _OPEN_ROUTES | {UNWATCHED, "between calls"}


@dataclass(eq=False, kw_only=True)
class Caller:
    """Starts one arm, judge or scorer, and looks up and stores its rows."""

    name: str
    model: str
    start: Callable[[Host], AbstractContextManager[RunningApp]]
    cache: RowCache
    generation: Generation | None
    """None for scorers, whose results are not cached."""
    outside: OutsideState | None = None
    """For an arm, the state of the variables and files that it reads."""
    parts: dict[str, Any] | None = None
    """For an arm, its identity now. Its generation may have begun with files that it never read."""
    tools: ToolRules = field(default_factory=ToolRules)
    retry_errors: bool = False
    started: float = field(default_factory=time.time)
    unanswered: dict[str, Row] = field(default_factory=dict)
    """Rows whose failure is not the app's fault. The next run tries them again."""
    expired: dict[str, str] = field(default_factory=dict)
    """For each cached row that is not reused, why not."""
    calls: int = 0
    """Those that paid for a request, or whose requests could not be seen."""
    why_asked_again: str | None = None
    """Why rows that have not expired are called again, under replay, if any are."""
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
    setup: Sequence[Exchange] = ()
    """What its import and its set-up sent in this run, for a sealed process to be answered with."""
    routes: set[str] = field(init=False)
    """The ways in which it has been seen to reach outside, other than by a request to a model."""

    def __post_init__(self) -> None:
        facts = self.generation.facts if self.generation else ()
        self.routes = {name for kind, name in facts if kind == "route"}

    @property
    def written_files(self) -> list[str]:
        return self.generation.written_files if self.generation else []

    @property
    def has_open_route(self) -> bool:
        return not self.routes.isdisjoint(_OPEN_ROUTES)

    @property
    def may_act_unseen(self) -> bool:
        """Tell whether a call may have acted although its tape shows no act."""
        return not self.routes.isdisjoint(_UNSEEN_ROUTES)

    @property
    def is_repeatable(self) -> bool:
        """Tell whether a call that was not seen to act can be stopped, and made again."""
        return not (self.may_act_unseen or QUEUE in self.routes)

    @property
    def can_be_sealed(self) -> bool:
        """Tell whether a check can start it once more, and replay its calls there."""
        return self.is_repeatable and START_UP not in self.routes

    def may_stop(self, tape: Tape) -> bool:
        """Tell whether a call can be stopped half way, and made again without acting twice."""
        return self.is_repeatable and not tape.has_acted

    def may_retry(self, tape: Tape) -> bool:
        """Tell whether a call that has failed can be made again. One that uses a queue can."""
        return not (self.may_act_unseen or tape.has_acted)

    @property
    def is_always_live(self) -> bool:
        """Tell whether any of its rows may depend on a service, whatever it was seen to do."""
        own = self.generation and self.generation.own_doing & self.generation.reads.keys()
        return bool(own or self.written_files) or not self.routes.isdisjoint(_ALWAYS_LIVE)

    def is_free_to_call(self, *, is_observed: bool) -> bool:
        """Tell whether calling a row again would pay only for new requests."""
        return not is_hosted(self.model) or (is_observed and BYPASSED not in self.routes)

    @property
    def has_worked(self) -> bool:
        """Tell whether any call of this version has ever given an output."""
        return self.generation is not None and self.cache.has_an_output(self.generation)

    @property
    def may_pay_unseen(self) -> bool:
        """Tell whether a call that showed no request may still have cost money."""
        return not is_hosted(self.model) or not self.routes <= _NEVER_TO_A_MODEL

    @property
    def shows_every_request(self) -> bool:
        """Tell whether its model is hosted, and all that it sends anywhere is seen."""
        unseen = self.routes - _NEVER_TO_A_MODEL - {"service", "between calls"}
        return is_hosted(self.model) and not unseen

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

    def begin(self) -> None:
        """Note that a process is about to start."""
        if self.parts and self.generation and self.generation.id is not None:
            self.cache.begin_reading(self.generation, self.parts)

    def end(self, files_read: tuple[Sequence[str], bool] | None) -> None:
        """Note that its processes have ended, and what else of its own files they had read."""
        if not (self.outside and self.generation and self.generation.id):
            return
        # A file that it has left as it was is an input like any other.
        reads, own = self.generation.reads, self.generation.own_doing
        changed = {x for x in own & reads.keys() if any(self.outside.changes({x: reads[x]}))}
        self.cache.drop_facts(self.generation, product(("changed", "handed"), own - changed))
        if not files_read:
            return
        paths, audited = files_read
        self.note_reads(Reads(own_files=paths))
        # Nobody sees which files a child process looks for.
        is_audited = audited and self.routes.isdisjoint({"child", "helper"})
        self.cache.add_reads(self.generation, self.outside.names(only_modules=is_audited))
        self.cache.add_facts(self.generation, [READS_KNOWN])

    def note_reads(self, reads: Reads) -> None:
        """Store what an arm's process was seen to take from outside, and to do."""
        self.routes.update(reads.routes)
        if not (self.outside and self.generation and self.generation.id):
            return
        self.cache.add_reads(self.generation, self.outside.newly_read(reads, self.generation.reads))
        seen = {"route": reads.routes, "opened": reads.opened, "written": reads.written}
        seen["handed"] = list(map(self.outside.read_of_file, reads.handed))
        seen["changed"] = [
            x for path in reads.changed for x in self.outside.reads_changed_with(path)
        ]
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
