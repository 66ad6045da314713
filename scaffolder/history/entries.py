"""The lines of `runs.jsonl`, checked and typed. People merge and edit that file."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from scaffolder.errors import Location, ScaffoldError
from scaffolder.store.run_records import RESTORE, Record, located_records
from scaffolder.verdict.result import Change, Figure, Status, Verdict


def _aware(date: datetime) -> datetime:
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def _figure(score: object) -> object:
    return score if isinstance(score, dict) else {"value": score}


Date = Annotated[datetime, AfterValidator(_aware)]
Score = Annotated[Figure, BeforeValidator(_figure)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)


class Provenance(_Part):
    """What a score rests on."""

    commit: str
    tree: str
    """The fingerprint of the candidate's files."""
    under_test: str
    answered_by: list[str]
    judge: str | None
    judge_options: str | None
    judge_answered_by: list[str]
    dspy: str | None
    judge_dspy: str | None
    sizes: dict[str, int]
    dataset_fingerprint: str
    split_fingerprint: str
    metric: str
    metric_fingerprint: str
    labels_fingerprint: str
    categories: dict[str, int]
    open_sample: list[str] = []
    """A sketch of the cases outside the holdout, by which another checkout can know them."""


class AppVersion(_Part):
    fingerprint: str
    prompts: str | None
    """The fingerprint of the prompt files alone, if there are any."""
    model: str
    variables: str

    def same_prompt(self, other: "AppVersion") -> bool:
        return self.fingerprint == other.fingerprint or (
            self.prompts is not None and self.prompts == other.prompts
        )

    def same_settings(self, other: "AppVersion") -> bool:
        return (self.model, self.variables) == (other.model, other.variables)

    def same(self, other: "AppVersion") -> bool:
        return self.fingerprint == other.fingerprint and self.same_settings(other)


class ScoredArm(AppVersion):
    commit: str
    dirty: bool
    score: Score
    categories: dict[str, Score]
    draw: str | None = None
    """The same in runs that reuse one set of answers. Version 1 of the record has none."""
    passed_pinned: str | None = None
    """The fingerprint of the must-pass cases, if it passed them all on dev."""


class Decision(_Part):
    change: Change
    verdict: Verdict
    ship: bool
    overfitted: bool


class Run(Provenance):
    kind: Literal["run"]
    id: str
    date: Date
    oldest_answer: Date
    """A run that reuses answers says nothing about the model since then."""
    split: Literal["dev", "holdout", "recent"]
    cases: int
    stopped_early: dict[Literal["ran", "of"], int] | None = Field(None, min_length=2)
    """If set, its scores are of a random part of the cases."""
    percent: bool
    rises: bool
    diagnostic: bool
    new_categories: dict[str, int]
    """Those of a recent sample that no case of the set has."""
    arms: Annotated[dict[str, ScoredArm], Field(min_length=2)]
    comparisons: dict[str, Decision]

    @model_validator(mode="after")
    def _compares_its_arms(self) -> Self:
        if not self.comparisons or self.comparisons.keys() - self.arms.keys():
            raise ValueError("its comparisons are not of its arms")
        return self

    @property
    def baseline(self) -> ScoredArm:
        # By elimination, since a tool that tidies JSON may sort its keys.
        others = (arm for name, arm in self.arms.items() if name not in self.comparisons)
        return next(others, next(iter(self.arms.values())))


class ScoreRun(Provenance):
    """One version, measured alone by `scaffold score`."""

    kind: Literal["score"]
    id: str
    date: Date
    split: Literal["dev", "holdout", "recent"]
    cases: int
    percent: bool
    arms: Annotated[dict[str, ScoredArm], Field(min_length=1, max_length=1)]
    status: Status


class Optimisation(Provenance):
    kind: Literal["optimize"]
    id: str
    date: Date
    optimizer: str
    budget: int
    percent: bool
    saved: str | None
    fingerprint: str | None
    """Of the candidate with the saved file in place."""
    before: Score
    after: Score
    verdict: Verdict | None = None
    """On the saved file, against the start. Version 1 of the record has none."""
    split: Literal["dev"] = "dev"

    def saved_as(self, arm: AppVersion) -> bool:
        return (self.fingerprint, self.under_test) == (arm.fingerprint, arm.model)


class Look(_Part):
    kind: Literal["look"]
    id: str
    date: Date
    arm: str
    commit: str
    candidate: str
    draw: str
    reason: str | None
    sample: list[str]


Entry = Run | ScoreRun | Optimisation | Look
_KINDS: dict[str, type[Entry]] = {
    "run": Run,
    "score": ScoreRun,
    "optimize": Optimisation,
    "look": Look,
}


def read_entries(folder: Path) -> list[Entry]:
    """Read the history, oldest first, whatever order a merge left it in."""
    return [entry for entry, _ in entries_with_records(folder)]


def entries_with_records(folder: Path) -> list[tuple[Entry, Record]]:
    """Read each entry with its raw record. A line that a merge has doubled counts once."""
    found = [(_entry(record, at), record) for at, record in located_records(folder)]
    once = {(entry.kind, entry.id): (entry, record) for entry, record in found}
    return sorted(once.values(), key=lambda pair: pair[0].date)


def runs_among(entries: list[Entry], split: str | None = None) -> list[Run]:
    return [each for each in entries if isinstance(each, Run) and split in (None, each.split)]


def _entry(record: dict[str, Any], at: Location) -> Entry:
    kind = _KINDS.get(str(record.get("kind")))
    if kind is None:
        message = f"this record's `kind` is none of {', '.join(_KINDS)}"
        raise ScaffoldError(message, help=RESTORE, at=at)
    try:
        return kind.model_validate(record)
    except ValidationError as error:
        first = error.errors()[0]
        key, why = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        fault = f"a wrong `{key}`: {why}" if key else f"a fault: {why}"
        message = f"no `{key}`" if first["type"] == "missing" else fault
        raise ScaffoldError(f"this record has {message}", help=RESTORE, at=at) from None
