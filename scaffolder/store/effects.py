"""What each row has done to the world in a round, so that calling it again repeats none of that.

An effect is noted before it happens. The results hold customers' data, so this file stays here.
"""

from functools import cached_property
from typing import NamedTuple

from scaffolder.store import responses
from scaffolder.store.responses import Responses


class Effect(NamedTuple):
    """A request to a live service, or an act that cannot be recorded."""

    address: str
    """The request's method, host and path. For an act, what it used, such as `a socket`."""
    key: bytes
    """What its response is recorded under. Empty for an act."""


class Effects(Responses):
    """The responses of live services, and the list of each row's effects."""

    FILE = "effects.sqlite"
    MIGRATIONS = (
        f"""{responses.TABLES}; {responses.DETAILS};
        CREATE TABLE effects (row TEXT NOT NULL, address TEXT NOT NULL, key BLOB NOT NULL);
        CREATE INDEX effects_by_row ON effects (row)
        """,
    )

    def begin(self, row: str, effect: Effect) -> None:
        with self._using() as database, database:
            database.execute("INSERT INTO effects VALUES (?, ?, ?)", (row, *effect))
            self._is_used = True

    def withdraw(self, row: str, key: bytes) -> None:
        """Forget a request that did nothing, as it never left or was refused."""
        with self._using() as database, database:
            database.execute("DELETE FROM effects WHERE row = ? AND key = ?", (row, key))

    def of(self, row: str) -> list[Effect]:
        if not self._is_used:
            return []
        with self._using() as database:
            query = "SELECT address, key FROM effects WHERE row = ? ORDER BY rowid"
            return list(map(Effect._make, database.execute(query, (row,))))

    @cached_property
    def _is_used(self) -> bool:
        return self.path.exists()
