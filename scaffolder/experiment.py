"""The public description of an eval: its app, arms, cases, columns and numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from math import ceil
from pathlib import Path
from typing import Any, Literal, Self

from scaffolder.errors import ScaffoldError
from scaffolder.row_functions import Direction, RowFunction, direction_of, names_read, reads

ColumnType = type[bool] | type[int] | type[float] | type[str] | type[dict[str, Any]]
"""A `dict` column holds several results by name, which other columns and numbers read."""

BUILT_IN: dict[str, ColumnType] = {
    "control": bool,
    "synthetic": bool,
    "seconds": float,
    "tokens": int,
    "cost": float,
}

Split = Literal["train", "dev", "holdout"]
FieldType = Literal["int", "float", "bool", "json", "path", "bytes"]
FILE_TYPES = ("path", "bytes")
Flag = str | Callable[[Any], object]
"""The name of a boolean field, or a test that takes a case's fields."""

MOST_CASES_NEEDED = 50

MANIFEST = ".scaffold-manifest.json"
"""Lists the generated files. A folder that holds one is an eval, and no part of the app."""

STATE = ".scaffold"
"""The folder, ignored by git, for an eval's cache and reports."""


Kind = Literal["python", "javascript", "command", "service", "chat"]
KIND_KEYS = ("entry_point", "command", "service", "chat")
"""The ways to say how an app is called. An app has exactly one."""

SCRIPT_SUFFIXES = (".ts", ".mts", ".cts", ".tsx", ".js", ".mjs", ".cjs", ".jsx")


def script_of(entry_point: str | None) -> str | None:
    """Return the file of a JavaScript or TypeScript entry point, such as `src/app.ts:answer`."""
    file = (entry_point or "").rpartition(":")[0]
    return file if file.endswith(SCRIPT_SUFFIXES) else None


@dataclass(frozen=True, kw_only=True)
class Service:
    """A server that the command `start` runs on `{port}`. Inputs go to the path `post`, as JSON."""

    start: str
    post: str


@dataclass(frozen=True, kw_only=True)
class Chat:
    """A prompt with no app. `system` is a file. `user` is an input, a file or a template."""

    user: str
    system: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    base_url_env: str | None = None
    key_env: str | None = None

    @property
    def user_input(self) -> str | None:
        return None if {".", "/", "{"} & set(self.user) else self.user

    @property
    def user_file(self) -> str | None:
        return None if self.user_input or "{" in self.user else self.user

    @property
    def files(self) -> list[str]:
        return [file for file in (self.system, self.user_file) if file]


@dataclass(frozen=True, kw_only=True)
class App:
    """How to call the app. `repo` starts at the eval's folder; other paths at the app's root."""

    entry_point: str | None = None
    command: str | None = None
    service: Service | None = None
    chat: Chat | None = None
    build: str | None = None
    model: str
    files: Sequence[str] = ()
    repo: str = "."
    adapter: str | None = None
    setup: str | None = None
    python: str | None = None
    import_roots: Sequence[str] = ()
    paths: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if sum(getattr(self, key) is not None for key in KIND_KEYS) != 1:
            raise ScaffoldError(
                "an app is called in exactly one way",
                help="give `App` one of `entry_point`, `command`, `service` and `chat`",
            )

    @property
    def kind(self) -> Kind:
        if self.entry_point is not None:
            return "javascript" if script_of(self.entry_point) else "python"
        return "chat" if self.chat else "service" if self.service else "command"

    @property
    def python_entry_point(self) -> str | None:
        return self.entry_point if self.kind == "python" else None


@dataclass(frozen=True)
class Edit:
    """Swap the one occurrence of `old` in one of the app's files."""

    file: str
    _: KW_ONLY
    old: str
    new: str


@dataclass(frozen=True)
class Replacement:
    """Swap one of the app's files for `source`, which starts at the eval's folder."""

    file: str
    _: KW_ONLY
    source: str


@dataclass(frozen=True)
class Arm:
    """One version of the app: a git ref, or the working tree when `ref` is None.

    The usual pair is `Arm("baseline", ref="main")` and `Arm("candidate")`.
    """

    name: str
    _: KW_ONLY
    ref: str | None = None
    change: Edit | Replacement | None = None
    model: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Computed:
    """A column that a row function computes. Without a type it is any boolean, number or text.

    For example: `Computed("correct", lambda case, output: output == case["team"])`.
    """

    name: str
    function: RowFunction
    type: ColumnType | None = None


@dataclass(frozen=True)
class Scored:
    """A column that `module:function(case, output)` computes, in the app's interpreter."""

    name: str
    function: str
    type: ColumnType


@dataclass(frozen=True, kw_only=True)
class HumanLabels:
    """Outputs that people passed or failed: a file (default: the cases) and its fields."""

    file: str | None = None
    output: str = "output"
    label: str = "label"
    reason: str | None = None
    random_sample: bool = False


@dataclass(frozen=True)
class Judged:
    """A model's pass or fail. `question` is text, or `@path` for a rubric in the eval's folder."""

    name: str
    question: str
    _: KW_ONLY
    sees: Sequence[str] = ()
    human: HumanLabels | None = None

    @property
    def type(self) -> ColumnType:
        return bool


TIE = 0.5


@dataclass(frozen=True)
class Compared(Judged):
    """A model's choice between an arm's output and the baseline's, asked in both orders.

    It is 1 where the arm wins both times, 0 where it loses both times, and otherwise 0.5.
    """

    @property
    def type(self) -> ColumnType:
        return float


Column = Computed | Scored | Judged


def column_reads(columns: Sequence[Column]) -> dict[str, tuple[str, ...]]:
    """Map each computed column to the names that it reads directly."""
    return {each.name: reads(each.function) for each in columns if isinstance(each, Computed)}


@dataclass(frozen=True, kw_only=True)
class Splits:
    """Lists of families (the values of the field `by`), or the `field` that holds the split."""

    by: str | None = None
    field: str | None = None
    train: Sequence[str] = ()
    dev: Sequence[str] = ()
    holdout: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Cases:
    """The case files, which start at the eval's folder.

    `inputs` maps each parameter of the app to a field, and is all that the app sees. `reads` lists
    the other fields that columns use, so that they are found whatever the header's letter case.
    """

    files: Sequence[str]
    inputs: Mapping[str, str]
    id: str | None = None
    encoding: str | None = None
    reads: Sequence[str] = ()
    labels: Sequence[str] = ()
    types: Mapping[str, FieldType] = field(default_factory=dict)
    control: Flag | None = None
    synthetic: Flag | None = None
    generated: bool = False
    """A model wrote every case, so all are synthetic, marked or not."""
    withheld: Flag | None = None
    category: str | None = None
    slices: Sequence[str] = ()
    fixtures: Sequence[str] = ()
    splits: Splits | None = None
    resample: str | None = None

    @property
    def file_fields(self) -> dict[str, FieldType]:
        """Return the fields that name a file, each with what the app gets: `path` or `bytes`."""
        return {name: kind for name, kind in self.types.items() if kind in FILE_TYPES}

    @property
    def file_inputs(self) -> dict[str, FieldType]:
        """Return the same by parameter. One inside an input's record is dotted: `order.scan`."""
        return {
            parameter + name.removeprefix(given): kind
            for parameter, given in self.inputs.items()
            for name, kind in self.file_fields.items()
            if f"{name}.".startswith(f"{given}.")
        }


@dataclass(frozen=True)
class Mean:
    """The mean of a column or a row function, each case weighing the same."""

    of: str | RowFunction


@dataclass(frozen=True)
class Quantile:
    """The value that `share` of the rows do not exceed, each case weighing the same.

    `Quantile("seconds", 0.5)` is the median, and `Quantile("seconds", 0.95)` the p95.
    """

    of: str | RowFunction
    share: float

    def __post_init__(self) -> None:
        if not 0 < self.share < 1:
            raise ScaffoldError(
                f"a quantile's share must lie between 0 and 1, and is {self.share}",
                help="write 0.5 for the median, or 0.95 for the p95",
            )


@dataclass(frozen=True)
class Always:
    """The share of cases for which a boolean column or row function is true on every repeat."""

    of: str | RowFunction


@dataclass(frozen=True)
class Pooled:
    """Arithmetic over sums. Each parameter of `formula` is the sum of the column of that name."""

    formula: Callable[..., Any]


@dataclass(frozen=True)
class Statistic:
    """Any other function of whole columns. Each parameter is a column, as a list."""

    function: Callable[..., float]


NumberValue = str | RowFunction | Mean | Quantile | Always | Pooled | Statistic


@dataclass(frozen=True)
class Number:
    """One figure per arm. A boolean column's name, or a boolean row function, gives a rate.

    For example: `Number("routed off-topic", "acted", where="control", at_most=0.05)`.

    With `at_most` or `at_least` it is a gate. `higher_is_better` defaults to true. It defaults to
    false with `at_most`, and for a value that grows with `cost`, `tokens` or `seconds`.
    """

    name: str
    value: NumberValue
    _: KW_ONLY
    where: str | RowFunction | None = None
    at_most: float | None = None
    at_least: float | None = None
    higher_is_better: bool | None = None
    blocks: str | None = None
    by_usage: Direction | None = field(default=None, init=False, compare=False, repr=False)
    """Which way is better, if its value rests on cost, tokens or seconds. `over` finds it."""

    def over(self, columns: Sequence[Column]) -> Self:
        """Return a copy that has followed its value through these columns to find its direction."""
        computed = {each.name: each.function for each in columns if isinstance(each, Computed)}
        match self.value:
            case Statistic(function=function):
                direction = direction_of(function, computed, over_lists=True)
            case Mean(of=source) | Quantile(of=source) | Always(of=source) | Pooled(formula=source):
                direction = direction_of(source, computed)
            case source:
                direction = direction_of(source, computed)
        return self.going(direction or self.by_usage)

    def going(self, by_usage: Direction | None) -> Self:
        """Return a copy with this direction. It is no argument, so that `replace` forgets it."""
        number = replace(self)
        object.__setattr__(number, "by_usage", by_usage)
        return number

    @property
    def direction(self) -> Direction:
        """Return which way is better: as stated, or else as the budget or the usage implies."""
        if self.higher_is_better is not None:
            return "higher" if self.higher_is_better else "lower"
        if self.at_most is not None:
            return "lower"
        if self.at_least is not None:
            # A floor under tokens may guard a saving, or may ask for longer answers.
            return "unknown" if self.by_usage == "lower" else "higher"
        return self.by_usage or "higher"

    @property
    def rises(self) -> bool:
        """Tell whether a higher value is the better one. An unknown direction never decides."""
        return self.direction != "lower"

    @property
    def sources(self) -> Sequence[str | RowFunction]:
        """List what it takes from each row that it selects: columns, or a row function."""
        match self.value:
            case Mean(of=source) | Quantile(of=source) | Always(of=source):
                return [source]
            case Pooled(formula=function) | Statistic(function=function):
                return reads(function)
            case source:
                return [source]

    @property
    def sources_and_filter(self) -> list[str | RowFunction]:
        return [*self.sources, *([self.where] if self.where else [])]

    @property
    def is_gate(self) -> bool:
        return self.at_most is not None or self.at_least is not None

    @property
    def cases_needed(self) -> int:
        """Count the cases that a gate on a rate or a quantile needs.

        A limit on the p95 is a budget of 5% for the rows above it.
        """
        if isinstance(self.value, Quantile):
            return cases_needed(min(self.value.share, 1 - self.value.share), None)
        return cases_needed(self.at_most, self.at_least)


@dataclass(frozen=True)
class NoGuardrail:
    """Why the task has no degenerate strategy. Every verdict repeats it."""

    reason: str


@dataclass(frozen=True, kw_only=True)
class Measure:
    """What is measured and what it takes to ship. Rates are fractions: 0.8, not 80."""

    metric: Number
    guardrail: Number | NoGuardrail
    act_at: float
    min_effect: float
    coverage: Number | None = None
    also: Sequence[Number] = ()
    baseline_score: float | None = None
    aim: Literal["better", "no_worse"] = "better"
    on_error: Literal["unknown", "fail"] = "unknown"
    headline: Literal["real", "all"] = "real"
    diagnostic: bool = False
    stop_early: bool = False

    @property
    def numbers(self) -> list[Number]:
        """List every number, in the order that a verdict prints them."""
        listed = [self.coverage, self.metric, self.guardrail, *self.also]
        return [number for number in listed if isinstance(number, Number)]

    @property
    def contrasted(self) -> list[Number]:
        """List the numbers that decide by how they differ from the baseline's."""
        return [
            self.metric,
            *([self.coverage] if self.coverage and not self.coverage.is_gate else []),
        ]

    def map(self, change: Callable[[Number], Number]) -> Self:
        """Return a copy with every number changed."""
        guardrail = self.guardrail
        return replace(
            self,
            metric=change(self.metric),
            coverage=self.coverage and change(self.coverage),
            guardrail=change(guardrail) if isinstance(guardrail, Number) else guardrail,
            also=[change(number) for number in self.also] or self.also,
        )

    def require_fair_comparisons(self, columns: Sequence[Column]) -> None:
        """Refuse a number on which an arm that is no better would beat the baseline."""
        for number in self.contrasted:
            if name := misread_comparison(number, columns):
                raise ScaffoldError(
                    f"`{number.name}` reads `{name}`, on which the baseline always ties",
                    help=f'make its value `Mean("{name}")`, with no filter on that column',
                )

    def require_directions(self) -> None:
        """Refuse to spend on a comparison in which nobody knows which way is better."""
        for number in self.contrasted:
            if number.direction == "unknown":
                raise ScaffoldError(
                    f"it is not clear whether a higher `{number.name}` is better or worse",
                    help="give that number `higher_is_better=True` or `higher_is_better=False`",
                )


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


def misread_comparison(number: Number, columns: Sequence[Column]) -> str | None:
    """Name a `Compared` column that the number reads, unless it is that column's plain mean.

    The baseline always ties with itself. So `helpful == 1` is never true for it, and an arm that
    is no better would beat it on such a number.
    """
    given = column_reads(columns)
    is_plain = isinstance(number.value, Mean) and number.value.of not in given
    sources = [each for each in number.sources if not (is_plain and isinstance(each, str))]
    sources += [number.where] if number.where else []
    names = names_read(sources, given)
    return next((x.name for x in columns if isinstance(x, Compared) and x.name in names), None)


def cases_needed(at_most: float | None, at_least: float | None) -> int:
    """Count the cases that a gate on a rate needs for one failure to fit its budget."""
    budget = min(1 if at_most is None else at_most, 1 - (at_least or 0))
    return ceil(round(1 / max(budget, 1 / MOST_CASES_NEEDED), 9))
