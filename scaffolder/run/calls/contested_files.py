"""Finds a call that relied on a file while another call, of any arm, was changing it."""

from collections import defaultdict

from scaffolder.run.exchanges.tape import Tape


class ContestedFiles:
    """The files that the running calls have touched. Use it under the recorder's lock."""

    def __init__(self) -> None:
        self._users = defaultdict[str, set[Tape]](set)
        self._touched = defaultdict[Tape, set[str]](set)
        self._relied_on = defaultdict[Tape, set[str]](set)
        self._contested = defaultdict[Tape, set[str]](set)

    def note(self, tape: Tape, path: str, *, is_relied_on: bool) -> None:
        self._touched[tape].add(path)
        if is_relied_on:
            self._relied_on[tape].add(path)
        (users := self._users[path]).add(tape)
        for each in users if len(users) > 1 else ():
            self._contested[each].add(path)

    def release(self, tape: Tape) -> str | None:
        """Forget a call that has ended. Return a file in which it may have met another's data."""
        if tape not in self._touched:
            return None
        for path in self._touched.pop(tape):
            self._users[path].remove(tape)
            if not self._users[path]:
                del self._users[path]
        shared = self._relied_on.pop(tape, set()) & self._contested.pop(tape, set())
        return min(shared, default=None)
