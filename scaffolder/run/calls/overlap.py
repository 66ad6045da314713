"""Whether an arm's calls may overlap, from what its first ones show."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from scaffolder.apps.messages import UNWATCHED
from scaffolder.models.steps import read_steps
from scaffolder.run.calls.caller import QUEUE, Caller
from scaffolder.store.row import Row

FIRST_ROWS = 3
"""The most that an arm runs alone before its calls overlap."""


class Overlap:
    """An arm's calls go alone until they show what it is like.

    One call does, if its model answered and nothing suggests that it acts on the world. An arm that
    may act is `due` to be tried, once it has its first rows.
    """

    def __init__(self) -> None:
        self.one_at_a_time: set[Caller] = set()
        """The arms whose calls disturb each other."""
        self.cleared: set[Caller] = set()
        """The arms that need show no more."""
        self.due: dict[Caller, list[Row]] = {}
        self.try_out: Callable[[Caller, Sequence[Row]], None] = lambda caller, rows: None
        """Tries an arm on its first rows. It may add to any of these sets."""
        self.fail_sealed: set[Caller] = set()
        """The arms whose calls fail on their own recordings, and so cannot be checked."""
        self.guards_unchecked = True
        """Whether an arm whose rows cannot be checked for disturbing each other never overlaps."""
        self.ran_unchecked: set[Caller] = set()
        """The arms that were held to one call at a time for that reason."""
        self._first_rows = defaultdict[Caller, list[Row]](list)
        self._may_act: set[Caller] = set()
        self._rows, self._unrecorded = Counter[Caller](), Counter[Caller]()

    def allows(self, caller: Caller) -> bool:
        if UNWATCHED in caller.routes:  # Each of its calls has a process to itself.
            return True
        if QUEUE in caller.routes:
            return False
        if self._is_unchecked(caller) and self.guards_unchecked:
            self.ran_unchecked.add(caller)
            return False
        return caller in self.cleared and caller not in self.one_at_a_time

    def needs_the_run_to_itself(self, caller: Caller) -> bool:
        """Tell whether another arm's call could meet one of this arm's at a file that it writes."""
        return self.guards_unchecked and self._is_unchecked(caller) and bool(caller.written_files)

    def has_acted_unrecorded(self, caller: Caller) -> bool:
        return bool(self._unrecorded[caller])

    def wants_more_rows(self, caller: Caller) -> bool:
        return not (caller in self.cleared or caller in self.due or caller in self.one_at_a_time)

    def note(self, caller: Caller, row: Row, *, is_typical: bool) -> None:
        """Learn from a finished row. It `is_typical` if a model answered its every request."""
        self._rows[caller] += 1
        self._unrecorded[caller] += row.usage.contact == "unrecorded"
        if not self.wants_more_rows(caller):
            return
        (first := self._first_rows[caller]).append(row)
        if row.usage.is_live or _offers_tools(row):
            self._may_act.add(caller)
        may_act = caller in self._may_act
        if len(first) < FIRST_ROWS and (may_act or not is_typical):
            return
        usable = [x for x in first if not x.errors and x.usage.contact != "unrecorded"]
        if may_act and len(usable) > 1 and not self._is_unchecked(caller):
            self.due[caller] = usable
        else:
            self.cleared.add(caller)

    def try_out_those_due(self) -> None:
        while self.due:
            caller, rows = self.due.popitem()
            if caller not in self.cleared and caller not in self.one_at_a_time:
                self.try_out(caller, rows)
                self.cleared.add(caller)

    def _is_unchecked(self, caller: Caller) -> bool:
        if caller in self.fail_sealed or not caller.is_repeatable:
            return True
        unrecorded = self._unrecorded[caller]
        # A library fills its cache once. A file that calls go on updating is their shared state.
        keeps_updating = unrecorded > 1 and bool(caller.written_files)
        return keeps_updating or 2 * unrecorded > self._rows[caller]


def _offers_tools(row: Row) -> bool:
    return any(step.offers_tools for step in read_steps(row.exchanges))
