"""The `data` section."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from scaffolder.experiment.data import FieldType
from scaffolder.plan.part import Part
from scaffolder.plan.values import Choice, Count, Text, Texts, Typed, invalid, refuse_placeholder


class Sampled(Part):
    """Cases taken from real use."""

    origin: Text = Field(alias="from", description="Where and when they were collected.")
    how: Text | None = Field(None, description="How they were chosen.")
    bias: Text | None = Field(None, description="What they leave out or overstate.")


class Generated(Part):
    """Cases written by a model."""

    model: Typed = Field(description="The model that wrote them.")
    prompt: Text | None = Field(None, description="The file that holds its prompt.")
    count: Count | None = Field(None, description="How many it wrote.")
    varies: Texts = Field([], description="What changes from case to case.")
    distinct: Text | None = Field(None, description="What keeps them from being one case.")


class Source(Part):
    """Where the cases came from. Give one key, or both."""

    sampled: Sampled | None = Field(None, description="Cases taken from real use.")
    generated: Generated | None = Field(
        None, description="Cases written by a model. Alone, it makes all synthetic."
    )

    @model_validator(mode="after")
    def _is_given(self) -> Self:
        if not self.model_fields_set:
            raise invalid("is empty", "add `sampled` or `generated`", "missing-key")
        return self


class Splits(Part):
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
    ] = Field(min_length=1, description="All that the app sees: fields, or `{parameter: field}`.")
    source: Source = Field(description="Where the cases came from.")
    id: Text | None = Field(None, description="The id's field. Default: a hash of the inputs.")
    encoding: Annotated[Text, AfterValidator(_encoding)] | None = Field(
        None, description="The files' encoding. Default: UTF-8."
    )
    labels: Texts = Field([], description="Fields that give the answer away. Never inputs.")
    types: dict[str, Choice[FieldType]] = Field(
        {}, description="Fields that are not text: `int`, `float`, `bool` or `json`."
    )
    control: Text | None = Field(
        None, description="A boolean field or a test for cases where the app should not act."
    )
    synthetic: Text | None = Field(
        None, description="The same for model-written cases. Default: a field of this name."
    )
    withheld: Text | None = Field(
        None, description="The same for cases quoted in a prompt. Default: a field of this name."
    )
    category: Text | None = Field(None, description="The field for the kind of failure tested.")
    slices: Texts = Field([], description="Fields to break the metric down by.")
    diagnostic: bool = Field(False, description="The set over-samples failures on purpose.")
    headline: Choice[Literal["real", "all"]] = Field(
        "real", description="`all` lets synthetic cases decide, and needs a known gap."
    )
    fixtures: Texts = Field([], description="Files or folders that cases read with `@path`.")
    splits: Splits | None = Field(None, description="Without this, every case is in dev.")
