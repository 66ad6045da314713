"""How a budget of calls is divided."""

from dataclasses import dataclass

from scaffolder.errors import ScaffoldError

BATCH = 6
"""Train cases in one batch. Twice GEPA's default, so that most batches hold a control."""
INSTRUCTIONS = 4
"""How many instructions MIPROv2 proposes for each predictor."""
SUMMARY_BATCH = 20
_MOST_SUMMARIES = 11


@dataclass(frozen=True)
class Allowance:
    """A call is one request by the app, the judge or the proposing model, retries included."""

    budget: int
    requests: int
    """What one call of the entry point is expected to make: one for each predictor."""
    probe: int
    before: int
    """Scoring the starting file on dev, less the app's answers that are cached."""
    after: int
    """The winner's further repeats. Its first is part of the search."""
    row: int
    """One case, once: the app, and the judge on each question."""
    trial: int
    """One proposal on dev, once."""
    least: int
    """What the search needs to bring one proposal to dev."""

    @property
    def search(self) -> int:
        return self.budget - self.probe - self.before - self.after

    @property
    def most_proposals(self) -> int:
        return max(1 + (self.search - self.least) // self.trial, 0)

    def require_enough(self) -> None:
        if self.search < self.least:
            needed = self.budget - self.search + self.least
            raise ScaffoldError(
                f"a budget of {self.budget:,} calls cannot score even one proposal on dev",
                help=f"set `prompts.optimize.budget` or --budget to {needed:,} for one proposal, "
                f"or to about {needed + 9 * (self.trial + 2 * BATCH * self.row):,} for ten",
            )


def calls_to_propose(optimizer: str, train: int, predictors: int, row: int) -> int:
    """The least that comes before the first proposal can be scored on dev."""
    batch = min(BATCH, train) * row
    if optimizer == "mipro":
        summaries = min(-(-train // SUMMARY_BATCH) + 1, _MOST_SUMMARIES)
        return 2 * batch + summaries + INSTRUCTIONS * predictors
    return 2 * batch + 1 if optimizer == "gepa" else batch
