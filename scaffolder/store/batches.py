"""The batches that are with a provider, and the results that no row has taken yet.

A batch is noted before it is submitted, so a run that is killed can always find it again. Neither
its requests nor its credentials are here: the rows that wait for it ask for them again.
"""

from dataclasses import dataclass

import orjson

from scaffolder.store import responses
from scaffolder.store.responses import Responses


@dataclass(eq=False)
class Submission:
    """One batch, from just before it is sent until the provider has none of it left."""

    token: str
    """Our name for it, which begins the id of each of its requests."""
    url: str
    """Where its requests would have gone live."""
    keys: list[str]
    """What each of its responses is recorded under, in hexadecimal."""
    sent: float
    began: float
    """When the run began that it is part of, however often that has been resumed."""
    is_fresh: bool
    """Whether that run began by setting every stored answer aside."""
    id: str | None = None
    """The provider's name for it, once that is known."""
    is_collected: bool = False
    """Whether its results are stored, so that only deleting is left."""


class Batches(Responses):
    FILE = "batches.sqlite"
    MIGRATIONS = (
        f"""{responses.TABLES}; {responses.DETAILS};
        CREATE TABLE submissions (token TEXT PRIMARY KEY, body BLOB NOT NULL)
        """,
    )

    def submissions(self) -> list[Submission]:
        if not self.path.exists():
            return []
        with self._using() as database:
            found = database.execute("SELECT body FROM submissions").fetchall()
        return [Submission(**orjson.loads(body)) for (body,) in found]

    def under_way(self) -> list[Submission]:
        return [each for each in self.submissions() if not each.is_collected]

    def save(self, submission: Submission) -> None:
        with self._using() as database, database:
            query = "INSERT OR REPLACE INTO submissions VALUES (?, ?)"
            database.execute(query, (submission.token, orjson.dumps(submission)))

    def forget(self, submission: Submission) -> None:
        with self._using() as database, database:
            database.execute("DELETE FROM submissions WHERE token = ?", (submission.token,))

    def drop_taken(self) -> None:
        """Delete the results that have been retired."""
        with self._using() as database, database:
            database.execute("DELETE FROM responses WHERE NOT is_reusable")
