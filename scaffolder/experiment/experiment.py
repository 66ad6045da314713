"""The whole eval: app, arms, cases, columns, numbers and the models around them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

from scaffolder.experiment.app import App, Arm
from scaffolder.experiment.columns import Column, RowFunction
from scaffolder.experiment.data import Cases
from scaffolder.experiment.measure import Measure

MANIFEST = ".scaffold-manifest.json"
"""Lists the generated files. A folder that holds one is an eval, and no part of the app."""

STATE = ".scaffold"
"""The folder, ignored by git, for an eval's cache and reports."""


@dataclass(frozen=True)
class Judge:
    """The model behind every judged column. `options` are keyword arguments for `dspy.LM`."""

    model: str
    _: KW_ONLY
    options: Mapping[str, Any] = field(default_factory=dict)
    base_url_env: str | None = None
    key_env: str | None = None


@dataclass(frozen=True, kw_only=True)
class Credentials:
    """The variables that a run needs, by name, and a test of `output` for the preflight."""

    env: Sequence[str] = ()
    env_file: str | None = None
    expect: RowFunction | None = None
    access: str | None = None


@dataclass(frozen=True, kw_only=True)
class Search:
    """How `optimize` rewrites one of the app's files, in at most `budget` calls."""

    optimizer: Literal["gepa", "mipro", "bootstrap"]
    file: str
    budget: int
    program: str | None = None
    model: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    base_url_env: str | None = None
    key_env: str | None = None


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Everything that a run needs. The first arm is the baseline, and the second the candidate."""

    name: str
    folder: Path
    decision: str
    app: App
    arms: Sequence[Arm]
    cases: Cases
    columns: Sequence[Column]
    measure: Measure
    repeats: int = 1
    judge: Judge | None = None
    credentials: Credentials = field(default_factory=Credentials)
    optimize: Search | None = None
    known_gaps: Sequence[str] = ()

    def __post_init__(self) -> None:
        directed = self.measure.map(lambda number: number.over(self.columns))
        object.__setattr__(self, "measure", directed)
