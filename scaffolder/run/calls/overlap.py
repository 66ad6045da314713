"""Whether an arm's calls may overlap, from what its first ones show."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from scaffolder.apps.messages import CALLS_TO_FIND_A_WORK_FILE, UNWATCHED, WORK_FILE
from scaffolder.models.steps import read_steps
from scaffolder.run.calls.caller import QUEUE, Caller
from scaffolder.store.row import Row

FIRST_ROWS = 3
"""The most that an arm runs alone before its calls overlap."""
FEWEST_FOR_A_TRIAL = 2
FEWEST_FOR_A_HABIT = 2
"""Of rows that act in ways that cannot be recorded. One may only have filled a library's cache."""


class Overlap:
    """An arm's calls go alone until they show what it is like. It is then `due` to be tried.

    One that shows no tool is tried too, since a later case may lead it to one, unless that is
    costly: a trial would build the app once more, or keep rows out of a batch.
    """

    def __init__(self, *, is_trial_costly: bool) -> None:
        self.one_at_a_time: set[Caller] = set()
        """The arms whose calls disturb each other."""
        self.cleared: set[Caller] = set()
        """The arms that need show no more."""
        self.due: dict[Caller, list[Row]] = {}
        self.try_out: Callable[[Caller, Sequence[Row]], None] = lambda caller, rows: None
        """Tries an arm on its first rows. It may add to any of these sets."""
        self.uncheckable: set[Caller] = set()
        """The arms that fail when sealed, whose calls have shared a file, or that kept acting in
        unrecorded ways in the last run."""
        self.guards_unchecked = True
        """Whether calls take turns if they cannot be checked for disturbing each other."""
        self._is_trial_costly = is_trial_costly
        self._first_rows = defaultdict[Caller, list[Row]](list)
        self._rows, self._unrecorded = Counter[Caller](), Counter[Caller]()

    def allows(self, caller: Caller) -> bool:
        """Tell whether an arm may have several calls in flight."""
        if self.takes_turns(caller):
            return False
        if UNWATCHED in caller.routes:  # Each of its calls has a process to itself.
            return self._rows[caller] >= CALLS_TO_FIND_A_WORK_FILE or not self.guards_unchecked
        return caller in self.cleared and QUEUE not in caller.routes

    def takes_turns(self, caller: Caller) -> bool:
        """Tell whether an arm's calls need the run to themselves, as in a run by hand.

        The arms have their own processes, but share the files, locks and databases outside them.
        """
        is_disturbed = caller in self.one_at_a_time and UNWATCHED not in caller.routes
        return is_disturbed or (self.guards_unchecked and self.is_unchecked(caller))

    def is_unchecked(self, caller: Caller) -> bool:
        """Tell whether nothing could show that an arm's calls disturb each other, and they may."""
        if UNWATCHED in caller.routes:
            return WORK_FILE in caller.routes
        if caller in self.uncheckable or not caller.can_be_sealed:
            return True
        unrecorded = self._unrecorded[caller]
        return unrecorded >= FEWEST_FOR_A_HABIT or 2 * unrecorded > self._rows[caller]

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
        has_tools = any(each.usage.is_live or _offers_tools(each) for each in first)
        # With no request at all, the model may be inside the app, and too large to load again.
        asks_a_model = any(each.usage.sent for each in first)
        needs_trial = has_tools or (asks_a_model and not self._is_trial_costly)
        usable = [x for x in first if not x.errors and x.usage.contact != "unrecorded"]
        has_enough = len(usable) >= FEWEST_FOR_A_TRIAL
        is_known = is_typical and not has_tools and (has_enough or not needs_trial)
        if len(first) < FIRST_ROWS and not is_known:
            return
        if needs_trial and has_enough and self._can_be_tried(caller):
            self.due[caller] = usable
        else:
            self.cleared.add(caller)

    def try_out_those_due(self) -> None:
        while self.due:
            caller, rows = self.due.popitem()
            if caller not in self.cleared and caller not in self.one_at_a_time:
                if self._can_be_tried(caller):  # A later row may have shown that it cannot.
                    self.try_out(caller, rows)
                self.cleared.add(caller)

    def _can_be_tried(self, caller: Caller) -> bool:
        return caller.can_be_sealed and not self.is_unchecked(caller)


def _offers_tools(row: Row) -> bool:
    return any(step.offers_tools for step in read_steps(row.exchanges))
