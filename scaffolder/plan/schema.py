"""The six sections of a plan, as pydantic models."""

import codecs
import re
from copy import copy
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from scaffolder.errors import Finding, Problem
from scaffolder.experiment import KIND_KEYS, Chat, FieldType
from scaffolder.plan.measure_section import MeasureSpec
from scaffolder.plan.tools_section import Tools
from scaffolder.plan.values import (
    SPOILED,
    Choice,
    Count,
    EntryPoint,
    ImportPath,
    Options,
    Part,
    Setting,
    Text,
    Texts,
    Typed,
    UnreadableError,
    Variable,
    Variables,
    VolatilePatterns,
    invalid,
    or_unknown,
    refuse_placeholder,
    spoils_alone,
)

VERSION = 1


class Frequency(Part):
    """How often the failure showed in outputs that someone read."""

    reviewed: Count = Field(description="How many outputs were read.")
    seen: Count = Field(description="How many of them showed the failure.")


class FailureSpec(Part):
    """The failure that the change is meant to fix."""

    quote: Text | None = Field(None, description="One real example, word for word.")
    source: Typed | None = Field(None, description="Where the example came from.")
    frequency: Annotated[Frequency | None, or_unknown(Frequency)] = Field(
        None, description="How often it happens, or `unknown`."
    )


class Goal(Part):
    """Why the eval exists."""

    decision: Text = Field(description="Who does what if the change wins, and if it does not.")
    background: Text | None = Field(None, description="What the app does, and what errors cost.")
    today: Text | None = Field(None, description="How the app handles this now.")
    failure: FailureSpec | None = Field(None, description="The failure that the change should fix.")
    unlocks: Text | None = Field(None, description="What becomes possible if the change works.")


class Model(Part):
    id: Typed = Field(description="The exact id with its provider, as `openai/gpt-4.1-2025-04-14`.")
    why: Text | None = Field(None, description="Why this model.")
    family: Text | None = Field(None, description="Its model family, if the id does not show it.")


class UnderTest(Model):
    """The model that the app calls."""

    baseline: Typed | None = Field(
        None, description="The baseline's model id, if your change switches models."
    )
    factory: ImportPath | None = Field(
        None, description="Where production creates its model client, as `module:name`."
    )


class Endpoint(Part):
    options: Options = Field({}, description="Keyword arguments for `dspy.LM`.")
    base_url_env: Variable | None = Field(
        None, description="The variable that holds a private endpoint's address."
    )
    key_env: Variable | None = Field(None, description="The variable that holds its key.")


class JudgeSpec(Endpoint, Model):
    """The model behind every judged column."""


class UserSpec(Endpoint, Model):
    """The model that plays the user of a conversation."""


class Review(Part):
    """A second opinion on the choice of models."""

    by: Text = Field(description="Who was asked.")
    answer: Text = Field(description="What they said.")
    overruled: Text | None = Field(None, description="A disagreement that was set aside, and why.")


class Models(Part):
    """Which models take part."""

    under_test: UnderTest = Field(description="The model that the app calls.")
    judge: JudgeSpec | None = Field(
        None, description="The judge. Leave it out if no column is judged."
    )
    user: UserSpec | None = Field(None, description="The simulated user of a `conversation`.")
    review: Review | None = Field(None, description="A second opinion on these models.")


def _variant_name(name: str) -> str:
    if name in {"baseline", "candidate"} or not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise invalid(
            "cannot name a variant",
            "use letters, digits, `.`, `-` and `_`, and neither `baseline` nor `candidate`",
        )
    return name


class Variant(Part):
    """One more arm, made from the candidate."""

    file: Text | None = Field(None, description="The app's file to change.")
    old: Setting | None = Field(None, description="Text that the file holds exactly once.")
    new: Setting | None = Field(None, description='What replaces `old`. `""` deletes it.')
    source: Text | None = Field(None, alias="from", description="A file that replaces it whole.")
    model: Typed | None = Field(None, description="The id of the model that this arm calls.")
    env: dict[Variable, Setting] = Field({}, description="Variables set for this arm alone.")

    @model_validator(mode="after")
    def _is_one_change(self) -> Self:
        given = self.model_fields_set
        change = given - {"model", "env"}
        if not given or change not in (set(), {"file", "old", "new"}, {"file", "source"}):
            raise invalid(
                "does not describe one change",
                "give `file`, `old` and `new`; or `file` and `from`; or `model` and `env`",
            )
        return self


class Optimize(Endpoint):
    """How `scaffold optimize` searches for a better prompt."""

    optimizer: Choice[Literal["gepa", "mipro", "bootstrap"]] = Field(
        "gepa", description="The algorithm. `mipro` and `bootstrap` need a `program`."
    )
    file: Text = Field(description="The app's file to rewrite: a prompt, or a saved program.")
    program: ImportPath | None = Field(
        None, description="The app's DSPy module, as `module:name`, if it has one."
    )
    model: Typed | None = Field(
        None, description="The model that proposes instructions. Default: the model under test."
    )
    budget: Count = Field(300, gt=0, description="The most model calls that it may make.")

    @model_validator(mode="after")
    def _has_a_program(self) -> Self:
        if "program" not in self.model_fields_set and self.readable("optimizer", "gepa") != "gepa":
            raise invalid(
                "needs a DSPy program for this optimizer",
                "name one in `program`, or use `gepa`, which rewrites any prompt file",
            )
        return self


def _url_path(path: str) -> str:
    if "://" in path or re.search(r"\s|^(localhost|[\d.]+):", path):
        raise invalid("is not a path", "give only the path, as `/triage`: each arm gets a port")
    return f"/{path.lstrip('/')}"


class CommandSpec(Part):
    """A command that takes arguments or plain text."""

    run: Text = Field(description="The command. Each `{{input}}` in it is one argument.")
    stdin: Text | None = Field(None, description="The input to send as text, or `json` for all.")


def _command_form(value: Any) -> str:
    return "<mapping>" if isinstance(value, dict | Part) else "<line>"


AnyCommand = Annotated[
    Annotated[Text, Tag("<line>")] | Annotated[CommandSpec, Tag("<mapping>")],
    Discriminator(_command_form),
]


class ServiceSpec(Part):
    """An HTTP server, started once for each arm."""

    start: Text = Field(description="The command that starts it, on `{port}` or `$PORT`.")
    post: Annotated[Text, AfterValidator(_url_path)] = Field(
        description="The path that takes the inputs as a JSON body."
    )
    stream: Choice[Literal["text", "events"]] = Field(
        "text", description="What a stream of events gives: its `text`, or the list of `events`."
    )


class ChatSpec(Endpoint):
    """No app: the model under test is called directly."""

    system: Text | None = Field(None, description="The file that holds the system prompt.")
    user: Text = Field(
        description="The user's message: an input, a file, or text with `{{inputs}}`."
    )

    @model_validator(mode="after")
    def _has_a_prompt(self) -> Self:
        user = self.readable("user")
        if user and self.is_left_out("system") and not Chat(user=user).files:
            raise invalid("names no prompt file", "add `system`, with the file's path")
        return self


class ConversationSpec(Part):
    """A user who answers back. The output is the list of messages."""

    input: Typed = Field("messages", description="The app's parameter for the messages so far.")
    goal: Typed | None = Field(None, description="The field that only the simulated user sees.")
    turns: Typed | None = Field(None, description="Or the field with a fixed list of messages.")
    max_turns: int | None = Field(
        None, ge=1, le=200, description="The most messages from the user. With `goal`, default 10."
    )

    @model_validator(mode="after")
    def _has_one_user(self) -> Self:
        if len(self.model_fields_set & {"goal", "turns"}) != 1:
            raise invalid(
                "needs exactly one of `goal` and `turns`",
                "name the case's field: `goal` for a simulated user, or `turns` for a script",
            )
        return self


class Prompts(Part):
    """The app, and the versions of it to compare."""

    entry_point: EntryPoint | None = Field(
        None, description="The function production calls: `module:name`, or `src/file.ts:name`."
    )
    command: AnyCommand | None = Field(
        None, description="Or a command that prints the output. As one line, it reads JSON."
    )
    service: ServiceSpec | None = Field(None, description="Or an HTTP server.")
    chat: ChatSpec | None = Field(None, description="Or a prompt alone, with no app.")
    conversation: ConversationSpec | None = Field(
        None, description="A user who talks to the app over several turns."
    )
    build: Text | None = Field(None, description="A command that is run first, in each arm.")
    files: Texts = Field(
        [], min_length=1, description="The files that hold the prompt. Required, except by `chat`."
    )
    baseline: Typed = Field(
        description="A git ref. The default branch means the point where the candidate left it."
    )
    candidate: Typed | None = Field(
        None, description="A git ref. Default: the working tree, with uncommitted changes."
    )
    variants: dict[
        Annotated[str, AfterValidator(_variant_name), spoils_alone()],
        Annotated[Variant, spoils_alone(Variant)],
    ] = Field({}, description="Extra arms, by name. Each is the candidate with one change.")
    adapter: EntryPoint | None = Field(
        None, description="Your `call(entry, **inputs)`: `adapter:call`, or `call.mjs:call`."
    )
    setup: EntryPoint | None = Field(
        None, description="Your `setup(entry)`, run once in each arm. The adapter gets its result."
    )
    repo: Text | None = Field(
        None, description="The app's repository. Default: the one that holds the plan."
    )
    python: Text | None = Field(
        None, description="The app's interpreter. Default: its `.venv`, else the running one."
    )
    environment: Choice[Literal["own", "shared"]] = Field(
        "own", description="`shared` gives every arm the installed libraries, whatever it pins."
    )
    import_roots: Texts = Field(
        [], description="Where the app's packages start. Default: found from the entry point."
    )
    paths: Texts = Field(
        [], description='The parts of the repository copied to each arm. `"!docs"` leaves one out.'
    )
    env: dict[Variable, Setting] = Field({}, description="Variables for every arm. No secrets.")
    tools: Tools = Field(
        {},
        description="By function, variable or host: `live`, `replay`, `block` or a result.",
    )
    volatile: VolatilePatterns = Field(
        [], description="Regular expressions for text that makes no request new, such as a clock."
    )
    timeout: float | None = Field(
        None, ge=0.01, le=86400, description="Seconds for one call, unless `--timeout` is given."
    )
    concurrency: int | None = Field(
        None, ge=1, le=1024, description="The most calls at once, unless `--concurrency` is given."
    )
    optimize: Optimize | None = Field(None, description="Settings for the prompt optimiser.")

    @classmethod
    def settle(cls, given: dict[str, Any], problems: list[Problem]) -> dict[str, Any]:
        kinds, faults = [key for key in given if key in KIND_KEYS], {}
        if not kinds:
            faults["entry_point"] = (
                "is missing",
                "add `entry_point`: the function production calls, as `module:name` or "
                "`src/file.ts:name`. Or add `command`, `service` or `chat` in its place",
            )
        for key in kinds[1:]:
            faults[key] = (f"cannot be used with `{kinds[0]}`", "keep one way to call the app")
        if "files" not in given and "chat" not in given:
            faults["files"] = ("is missing", "add `files`: the app's files that hold the prompt.")
        variants = given.get("variants") if "chat" not in given else None
        for name, variant in variants.items() if isinstance(variants, dict) else ():
            keys = (
                [k for k in variant if variant[k] is not None] if isinstance(variant, dict) else []
            )
            if keys == ["model"]:
                finding = Finding(
                    f"`prompts.variants.{name}` names a model, but nothing tells the app to use it",
                    ("prompts", "variants", name),
                    "add `env` with the variable from which the app reads its model",
                )
                problems.append(Problem("invalid-value", finding))
        for key, (said, help) in faults.items():
            finding = Finding(f"`prompts.{key}` {said}", ("prompts", key), help)
            problems.append(Problem("invalid-value" if key in given else "missing-key", finding))
        return given | dict.fromkeys(faults, SPOILED)

    @model_validator(mode="after")
    def _list_the_chats_files(self) -> Self:
        if "chat" in self.model_fields_set and "files" in vars(self):
            try:
                own = Chat(system=self.chat.system, user=self.chat.user).files if self.chat else []
            except UnreadableError:
                del vars(self)["files"]
            else:
                self.files = list(dict.fromkeys([*self.files, *own]))
        return self


class Sampled(Part):
    """Cases taken from real use."""

    origin: Text = Field(alias="from", description="Where and when they were collected.")
    how: Text | None = Field(None, description="How they were chosen.")
    bias: Text | None = Field(None, description="What they leave out or overstate.")


def _by_name(varies: Any) -> Any:
    """Read a list of what varies as a mapping in which the model is to choose the values."""
    names = [varies] if isinstance(varies, str) else varies
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        return varies
    return {name: [] for name in names}


class Generated(Endpoint):
    """The recipe for cases that a model writes. `scaffold cases generate` carries it out."""

    model: Typed = Field(description="The model that writes them.")
    prompt: Text | None = Field(
        None, description="A file that says what to write. Default: it is shown the app's prompt."
    )
    count: Count | None = Field(None, description="How many there should be. Default: 60 or more.")
    varies: Annotated[
        dict[Typed, Texts],
        BeforeValidator(_by_name, json_schema_input_type=dict[str, Texts] | Texts),
    ] = Field({}, description="What changes from case to case: a list, or `{field: [values]}`.")
    distinct: Text | None = Field(None, description="What keeps them from all being alike.")


class Source(Part):
    """Where the cases came from. Give one key, or both."""

    sampled: Sampled | None = Field(None, description="Cases taken from real use.")
    generated: Generated | None = Field(
        None, description="Cases written by a model. Without `sampled`, all are synthetic."
    )

    @model_validator(mode="after")
    def _is_given(self) -> Self:
        if not self.model_fields_set:
            raise invalid("is empty", "add `sampled` or `generated`", "missing-key")
        return self


class SplitsSpec(Part):
    """Train teaches, dev chooses, and the holdout stays sealed."""

    by: Text | None = Field(None, description="The field that names a case's family.")
    field: Text | None = Field(None, description="A field that holds the split, in place of lists.")
    train: Texts = Field([], description="The families that an optimiser learns from.")
    dev: Texts = Field([], description="The families that an ordinary run scores.")
    holdout: Texts = Field([], description="The families scored only by `--split holdout`.")

    @model_validator(mode="after")
    def _is_one_form(self) -> Self:
        given = self.model_fields_set
        listed = bool(given & {"train", "dev", "holdout"})
        if listed == ("field" in given) or (listed and "by" not in given):
            raise invalid(
                "does not say which cases go where",
                "give `by` with lists of families under `train`, `dev` and `holdout`; or `field`",
            )
        return self


def _by_parameter(inputs: Any) -> Any:
    fields = [inputs] if isinstance(inputs, str) else inputs
    if not isinstance(fields, list) or not all(isinstance(field, str) for field in fields):
        return inputs
    for field in fields:
        refuse_placeholder(field)
    named = {field.rpartition(".")[2]: field for field in fields}
    if len(named) < len(fields):
        raise invalid("gives one parameter twice", "name each parameter: `{parameter: field}`")
    return named


def _encoding(name: str) -> str:
    try:
        "a".encode(codecs.lookup(name).name)
    except (LookupError, ValueError):
        raise invalid("is not an encoding", "try utf-8, utf-16, cp1252 or latin-1") from None
    return name


class Data(Part):
    """The cases."""

    cases: Texts = Field(
        min_length=1, description="One file or several: CSV, TSV, JSON Lines, JSON, YAML or xlsx."
    )
    inputs: Annotated[
        dict[str, Typed],
        BeforeValidator(_by_parameter, json_schema_input_type=dict[str, Typed] | Texts),
    ] = Field(
        {},
        description="The fields that the app gets, or `{parameter: field}`. "
        "Required, except by a `conversation`.",
    )
    source: Source = Field(description="Where the cases came from.")
    id: Text | None = Field(None, description="The id's field. Default: a hash of the inputs.")
    encoding: Annotated[Text, AfterValidator(_encoding)] | None = Field(
        None, description="The files' encoding. Default: UTF-8."
    )
    labels: Texts = Field(
        [], description="Fields with the expected answer. The app never gets them."
    )
    types: dict[str, Choice[FieldType]] = Field(
        {},
        description="Fields that are not text: `int`, `float`, `bool`, `json`; `path` or `bytes`.",
    )
    control: Text | None = Field(
        None, description="A boolean field or a test for cases where the app should not act."
    )
    synthetic: Text | None = Field(
        None, description="A field or test for model-written cases. Default: `synthetic`."
    )
    withheld: Text | None = Field(
        None, description="A field or test for cases quoted in a prompt. Default: `withheld`."
    )
    category: Text | None = Field(None, description="The field for the kind of failure tested.")
    slices: Texts = Field([], description="Fields to break the metric down by.")
    diagnostic: bool = Field(False, description="True if the set over-samples failures on purpose.")
    headline: Choice[Literal["real", "all"]] = Field(
        "real",
        description="`all` makes the verdict count synthetic cases. It needs a known gap.",
    )
    fixtures: Texts = Field([], description="Files or folders that cases read with `@path`.")
    reviews: Text | None = Field(
        None, description="The answers from `scaffold review`, which correct and pin cases."
    )
    splits: SplitsSpec | None = Field(
        None, description="Train, dev and holdout. Without this, every case is in dev."
    )


class CredentialsSpec(Part):
    """The API keys and other variables that a run needs. Names only, never values."""

    env: Variables = Field(description="The variables that must be set. `[]` for a local model.")
    env_file: Text | None = Field(None, description="A `.env` file to read them from.")
    store: Text | None = Field(None, description="The secret store that holds them.")
    access: Text | None = Field(None, description="How a colleague gets them.")
    expect: Typed | None = Field(
        None, description="A test of `output` for the trial call of `scaffold run --check`."
    )


def _version(version: int) -> int:
    if version != VERSION:
        raise invalid(
            f"is {version}, and this release reads version {VERSION}",
            "upgrade plan-to-eval, or correct the version",
        )
    return version


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,62}[A-Za-z0-9])?", name):
        raise invalid(
            "cannot name a folder and a project",
            "use up to 64 letters, digits, `-`, `_` and `.`, as in `ticket-router`",
        )
    return name


class Gap(Part):
    """Something that this eval cannot show."""

    gap: Text = Field(description="What is missing.")
    closes: Text | None = Field(None, description="What would close it.")


class CiSpec(Part):
    """Settings for the CI workflow."""

    upload_traces: bool = Field(
        False, description="Keep model requests, prompts and logs in the report that CI uploads."
    )


class Plan(Part):
    """A plan for deciding whether to ship a changed prompt."""

    version: Annotated[int, AfterValidator(_version)] = Field(
        VERSION, description="The version of this format."
    )
    name: Annotated[Typed, AfterValidator(_name)] = Field(description="The eval's name.")
    goal: Goal = Field(description="Why the eval exists.")
    models: Models = Field(description="Which models take part.")
    prompts: Prompts = Field(description="The app, and the versions of it to compare.")
    measure: MeasureSpec = Field(description="What is measured, and what it takes to ship.")
    data: Data = Field(description="The cases.")
    credentials: CredentialsSpec = Field(
        description="The API keys and other variables that a run needs."
    )
    ci: CiSpec | None = Field(None, description="Settings for the CI workflow.")
    known_gaps: list[Gap] = Field([], description="What this eval cannot show.")
    ignore: dict[str, Text] = Field(
        {}, description="Warnings, questions and a run's doubts to waive: `{name: reason}`."
    )

    @classmethod
    def settle(cls, given: dict[str, Any], problems: list[Problem]) -> dict[str, Any]:
        data, prompts = given.get("data"), given.get("prompts")
        has_a_user = isinstance(prompts, dict) and prompts.get("conversation") is not None
        if isinstance(data, dict) and data.get("inputs") in (None, [], {}) and not has_a_user:
            is_empty = data.get("inputs") is not None
            finding = Finding(
                f"`data.inputs` is {'empty' if is_empty else 'missing'}",
                ("data", "inputs"),
                "add `inputs`: the fields that the app gets, or `{parameter: field}`",
            )
            problems.append(Problem("invalid-value" if is_empty else "missing-key", finding))
            given["data"] = copy(data)
            given["data"]["inputs"] = SPOILED
        return given


def json_schema() -> dict[str, Any]:
    """Build the JSON Schema that editors use for completion and hover text."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Plan.model_json_schema()}
