"""The public description of an eval: its app, arms and cases. `measures.py` has the rest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from scaffolder.errors import ScaffoldError
from scaffolder.measures import Column, Measure
from scaffolder.row_functions import RowFunction
from scaffolder.tools import Action

Split = Literal["train", "dev", "holdout"]
FieldType = Literal["int", "float", "bool", "json", "path", "bytes"]
FILE_TYPES = ("path", "bytes")
Flag = str | Callable[[Any], object]
"""The name of a boolean field, or a test that takes a case's fields."""

MANIFEST = ".scaffold-manifest.json"
"""Lists the generated files. A folder that holds one is an eval, and no part of the app."""

GENERATED_CODE = ("run_eval.py", "experiment.py", "columns.py")
"""The generated files that a run cannot do without."""

STATE = ".scaffold"
"""The folder, ignored by git, for an eval's cache and reports."""


Kind = Literal["python", "javascript", "command", "service", "chat"]
KIND_KEYS = ("entry_point", "command", "service", "chat")
"""The ways to say how an app is called. An app has exactly one."""

USUAL_MAX_TURNS = 10

SCRIPT_SUFFIXES = (".ts", ".mts", ".cts", ".tsx", ".js", ".mjs", ".cjs", ".jsx")


def script_of(entry_point: str | None) -> str | None:
    """Return the file of a JavaScript or TypeScript entry point, such as `src/app.ts:answer`."""
    file = (entry_point or "").rpartition(":")[0]
    return file if file.endswith(SCRIPT_SUFFIXES) else None


@dataclass(frozen=True, kw_only=True)
class Command:
    """A line of shell with `{{inputs}}` as arguments. `stdin` is an input's name, or `json`."""

    run: str
    stdin: str | None = None


@dataclass(frozen=True, kw_only=True)
class Service:
    """A server that the command `start` runs on `{port}`. Inputs go to the path `post`, as JSON."""

    start: str
    post: str
    stream: Literal["text", "events"] = "text"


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
class Conversation:
    """A user who talks to the app. A case's field holds their `goal`, or their fixed `turns`.

    The app gets the messages so far as its parameter `input`, and returns its reply.
    """

    input: str = "messages"
    goal: str | None = None
    turns: str | None = None
    max_turns: int | None = None

    def __post_init__(self) -> None:
        if (self.goal is None) == (self.turns is None):
            raise ScaffoldError(
                "a conversation has either a goal or a script",
                help="give `Conversation` one of `goal` and `turns`",
            )

    @property
    def field(self) -> str:
        return self.goal or self.turns or ""

    @property
    def most_turns(self) -> int | None:
        """Return the most messages that the user sends. A script is played to its end."""
        return self.max_turns or (USUAL_MAX_TURNS if self.goal else None)


@dataclass(frozen=True, kw_only=True)
class App:
    """How to call the app. `repo` starts at the eval's folder; other paths at the app's root."""

    entry_point: str | None = None
    command: str | Command | None = None
    service: Service | None = None
    chat: Chat | None = None
    conversation: Conversation | None = None
    build: str | None = None
    model: str
    files: Sequence[str] = ()
    repo: str = "."
    adapter: str | None = None
    setup: str | None = None
    python: str | None = None
    environment: Literal["own", "shared"] = "own"
    import_roots: Sequence[str] = ()
    paths: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    tools: Mapping[str, Action] = field(default_factory=dict)
    """What becomes of each function, variable's address or host, and of the `others`."""
    volatile: Sequence[str] = ()
    """Regular expressions for text that varies by itself, and so makes no request new."""
    timeout: float | None = None
    concurrency: int | None = None
    """Like `timeout`, this applies where a run's `Options` do not say."""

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
    def shell_line(self) -> str | None:
        """Return the line that runs a command or starts a service."""
        if self.service:
            return self.service.start
        return self.command.run if isinstance(self.command, Command) else self.command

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
    goal: str | None = None
    """Which of the inputs is a conversation's goal or script, and so goes to its user alone."""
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
    reviews: str | None = None
    """The file of people's answers that `scaffold review` writes. It corrects and pins cases."""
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
class Judge:
    """The model of the judge, or of the simulated user. `options` are keywords for `dspy.LM`."""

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
    user: Judge | None = None
    credentials: Credentials = field(default_factory=Credentials)
    optimize: Search | None = None
    known_gaps: Sequence[str] = ()
    waived: Mapping[str, str] = field(default_factory=dict)
    """The reason why a doubt about a run holds back no verdict, by the `Doubt`'s name."""

    def __post_init__(self) -> None:
        directed = self.measure.map(lambda number: number.over(self.columns))
        object.__setattr__(self, "measure", directed)
        if talk := self.app.conversation:
            inputs = {talk.field: talk.field, **self.cases.inputs}
            object.__setattr__(self, "cases", replace(self.cases, inputs=inputs, goal=talk.field))

    @property
    def parameters(self) -> list[str]:
        """List the names under which the app gets its inputs."""
        talk = self.app.conversation
        return [talk.input if talk and x == talk.field else x for x in self.cases.inputs]
