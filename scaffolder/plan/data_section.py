"""The `data` section."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from scaffolder.experiment import FieldType
from scaffolder.plan.models_section import Endpoint
from scaffolder.plan.values import (
    Choice,
    Count,
    Part,
    Text,
    Texts,
    Typed,
    invalid,
    refuse_placeholder,
)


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
