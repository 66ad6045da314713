"""What is settled before a search makes a call: its cases, its file and its budget."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Self

from scaffolder.cases.case import Case
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Arm, Experiment, Search
from scaffolder.git.tree import Tree
from scaffolder.measures import Judged
from scaffolder.optimize.prompt_files import SAVE_IT, ProgramFile, PromptFile, read_program
from scaffolder.optimize.scoring import counts_in_numbers, require_scorable
from scaffolder.run.arms import PreparedArm, prepare_arms
from scaffolder.run.selection import pinned_among
from scaffolder.run.session import Session
from scaffolder.store.cache import digest

BATCH = 6
"""Train cases in one batch. Twice GEPA's default, so that most batches hold a control."""
INSTRUCTIONS = 4
"""How many instructions MIPROv2 proposes for each predictor."""
SUMMARY_BATCH = 20
_MOST_SUMMARIES = 11

_LIBRARIES = {"gepa": ("gepa", "gepa"), "mipro": ("optuna", '"dspy[optuna]"')}
"""What an optimiser needs beside DSPy, and how to install it."""


@dataclass(frozen=True)
class Allowance:
    """How a search's budget of calls is divided.

    A call is one request by the app, the judge or the proposing model, retries included.
    """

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
    """One proposal on dev: every repeat of a pinned case, and the others once."""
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
    """Count the fewest calls needed before the first proposal can be scored on dev."""
    batch = min(BATCH, train) * row
    if optimizer == "mipro":
        summaries = min(-(-train // SUMMARY_BATCH) + 1, _MOST_SUMMARIES)
        return 2 * batch + summaries + INSTRUCTIONS * predictors
    return 2 * batch + 1 if optimizer == "gepa" else batch


@dataclass(frozen=True)
class OpenCases:
    """The cases that a search may use: no holdout case, and none that is withheld unless pinned."""

    train: list[Case]
    """What a proposing model may see. No two have the same inputs."""
    dev: list[Case]
    """What the app is scored on to choose a winner: the cases of a dev run's headline, and
    then the other pinned ones, which count in no number."""
    pinned: list[Case]
    """Those of `dev` that must pass."""
    barred: dict[str, str]
    """By the digest of its inputs, why a case may not be used."""

    @classmethod
    def of(cls, session: Session) -> Self:
        withheld = {digest(case.inputs) for case in session.cases if case.withheld}
        train = {digest(case.inputs): case for case in session.scored("train")}
        taught = [case for inputs, case in train.items() if inputs not in withheld]
        dev = [
            case
            for case in session.scored("dev")
            if counts_in_numbers(session.experiment, case) and digest(case.inputs) not in withheld
        ]
        if not (taught and dev):
            raise ScaffoldError(
                f"every {'dev' if taught else 'train'} case is synthetic or withheld",
                help="add real cases to that split, or set `data.headline: all`",
            )
        pinned = [case for case in pinned_among(session, session.cases) if case.split != "holdout"]
        barred = dict.fromkeys(withheld - {digest(case.inputs) for case in pinned}, "withheld")
        barred |= {digest(c.inputs): "holdout" for c in session.cases if c.split == "holdout"}
        found = cls(taught, list({c.id: c for c in [*dev, *pinned]}.values()), pinned, barred)
        found.verify([*found.train, *found.dev])
        if shared := next((case for case in dev if digest(case.inputs) in train), None):
            raise _in_two_splits(shared, "train")
        return found

    @property
    def has_holdout(self) -> bool:
        return "holdout" in self.barred.values()

    def verify(self, cases: Iterable[Case]) -> None:
        """Refuse a batch that holds the inputs of a barred case, under any id."""
        for case in cases:
            if why := self.barred.get(digest(case.inputs)):
                raise _in_two_splits(case, why)


def _in_two_splits(case: Case, other: str) -> ScaffoldError:
    return ScaffoldError(
        f"this {case.split} case has the same inputs as a {other} case",
        help="remove one of the two, or move them into one split",
        at=case.location,
    )


@dataclass(frozen=True)
class Prepared:
    """Everything that a search starts from."""

    search: Search
    cases: OpenCases
    tree: Tree
    """The candidate's, which the search starts from."""
    file: PromptFile | ProgramFile
    allowance: Allowance
    model: str | None
    """The proposing model, if the optimiser has one."""


def reference_fields(experiment: Experiment) -> list[str]:
    return list(dict.fromkeys([*experiment.cases.labels, *experiment.cases.reads]))


def prepare(session: Session, search: Search) -> Prepared:
    """Check that the search can run, and work out its cases, file and budget."""
    experiment = session.experiment
    _require_optimizer(search)
    require_scorable(experiment)
    cases, candidate = OpenCases.of(session), experiment.arms[1]
    [arm] = prepare_arms(session, [Arm(candidate.name, ref=candidate.ref)])
    file = _read(session, search, arm)
    model = None if search.optimizer == "bootstrap" else search.model or experiment.app.model
    judged = sum(isinstance(column, Judged) for column in experiment.columns)
    predictors = len(file.texts)
    row = predictors + judged
    rows, further = arm.caller.rows(cases.dev, experiment.repeats), experiment.repeats - 1
    trial = (len(cases.dev) + len(cases.pinned) * further) * row
    lead_in = calls_to_propose(search.optimizer, len(cases.train), predictors, row)
    allowance = Allowance(
        budget=search.budget,
        requests=predictors,
        probe=int(model is not None),
        before=predictors * sum(each.is_pending for each in rows) + judged * len(rows),
        after=(len(cases.dev) - len(cases.pinned)) * further * row,
        row=row,
        trial=trial,
        least=lead_in + trial,
    )
    allowance.require_enough()
    return Prepared(search, cases, arm.tree, file, allowance, model)


def _require_optimizer(search: Search) -> None:
    if search.optimizer != "gepa" and not search.program:
        raise ScaffoldError(
            f"`{search.optimizer}` needs a DSPy program",
            help="name one in `prompts.optimize.program`, or use `gepa`, which rewrites any prompt",
        )
    if (needed := _LIBRARIES.get(search.optimizer)) and find_spec(needed[0]) is None:
        raise ScaffoldError(
            f"`{search.optimizer}` needs {needed[0]}, which is not installed",
            help=f"run `pip install {needed[1]}` in the environment that runs `scaffold`",
        )


def _read(session: Session, search: Search, arm: PreparedArm) -> PromptFile | ProgramFile:
    if not search.program:
        return PromptFile(search.file, arm.tree.read(search.file))
    if not arm.tree.find(search.file):
        raise ScaffoldError(f"the candidate has no saved program {search.file}", help=SAVE_IT)
    return read_program(session, arm, search.program, search.file)
