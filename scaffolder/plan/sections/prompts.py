"""The `prompts` section."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from scaffolder.plan.part import Part, spoils_alone
from scaffolder.plan.sections.models import Endpoint
from scaffolder.plan.values import (
    Choice,
    Count,
    ImportPath,
    Setting,
    Text,
    Texts,
    Typed,
    Variable,
    invalid,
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
        if "model" in given and not given & {"env", "file"}:
            raise invalid(
                "names a model, but nothing tells the app to use it",
                "add `env` with the variable from which the app reads its model",
            )
        return self


class Optimize(Endpoint):
    """How `run_eval.py optimize` searches for a better prompt."""

    optimizer: Choice[Literal["gepa", "mipro", "bootstrap"]] = Field(
        "gepa", description="The search. `mipro` and `bootstrap` need a `program`."
    )
    file: Text = Field(description="The app's file to rewrite: a prompt, or a saved program.")
    program: ImportPath | None = Field(
        None, description="The app's DSPy module, as `module:name`, if it has one."
    )
    model: Typed | None = Field(
        None, description="The model that proposes instructions. Default: the model under test."
    )
    budget: Count = Field(300, gt=0, description="The most calls that the search may make.")

    @model_validator(mode="after")
    def _has_a_program(self) -> Self:
        if "program" not in self.model_fields_set and self.readable("optimizer", "gepa") != "gepa":
            raise invalid(
                "needs a DSPy program for this optimizer",
                "name one in `program`, or use `gepa`, which rewrites any prompt file",
            )
        return self


class Prompts(Part):
    """The app, and the versions of it to compare."""

    entry_point: ImportPath = Field(description="The function production calls: `module:name`.")
    files: Texts = Field(min_length=1, description="The app's files that hold the prompt.")
    baseline: Typed = Field(
        description="A git ref. The default branch means the point where the candidate left it."
    )
    candidate: Typed | None = Field(
        None, description="A git ref. Default: the working tree, with uncommitted changes."
    )
    variants: dict[
        Annotated[str, AfterValidator(_variant_name), spoils_alone()],
        Annotated[Variant, spoils_alone(Variant)],
    ] = Field({}, description="More arms, by name.")
    adapter: ImportPath | None = Field(
        None, description="Your `call(entry, **inputs)`, for an entry point that needs wrapping."
    )
    repo: Text | None = Field(
        None, description="The app's repository. Default: the one that holds the plan."
    )
    python: Text | None = Field(
        None, description="The app's interpreter. Default: its `.venv`, else the running one."
    )
    import_roots: Texts = Field(
        [], description="Where the app's packages start. Default: found from the entry point."
    )
    paths: Texts = Field(
        [], description='The only parts of the repository that arms get. `"!docs"` leaves one out.'
    )
    env: dict[Variable, Setting] = Field({}, description="Variables for every arm. No secrets.")
    optimize: Optimize | None = Field(None, description="How to search for a better prompt.")
