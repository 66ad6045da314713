"""The `prompts` section."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from scaffolder.errors import Finding, Problem
from scaffolder.experiment import KIND_KEYS, Chat
from scaffolder.plan.models_section import Endpoint
from scaffolder.plan.tools_section import Tools
from scaffolder.plan.values import (
    SPOILED,
    Choice,
    Count,
    EntryPoint,
    ImportPath,
    Part,
    Setting,
    Text,
    Texts,
    Typed,
    UnreadableError,
    Variable,
    VolatilePatterns,
    invalid,
    spoils_alone,
)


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
