"""The `measure` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from scaffolder.errors import KeyPath
from scaffolder.measures import BUILT_IN
from scaffolder.plan.expressions import RESERVED
from scaffolder.plan.values import (
    Choice,
    ImportPath,
    Part,
    Text,
    Texts,
    Threshold,
    Typed,
    invalid,
    is_identifier,
    or_unknown,
    spoils_alone,
)

_KEYS_OF_KIND = {
    "expr": {"expr", "type"},
    "function": {"function", "type"},
    "judge": {"judge", "sees", "human"},
    "compare": {"compare", "sees", "human"},
}


class Human(Part):
    """Outputs that people passed or failed, to test the judge against."""

    file: Text | None = Field(None, description="The file of labels. Default: the cases.")
    output: Text = Field("output", description="The field that holds the labelled output.")
    label: Text = Field("label", description="The field that holds the person's label.")
    reason: Text | None = Field(None, description="The field that holds the reason.")
    random_sample: bool = Field(
        False,
        description="The labelled cases were drawn at random. Not needed for a sheet from `label`.",
    )


class ColumnSpec(Part):
    """An expression, a function or a judge's question."""

    expr: Typed | None = Field(None, description="An expression over `output`, `case` and columns.")
    function: ImportPath | None = Field(
        None, description="Your `name(case, output)`, or `name(case, output, trace)`."
    )
    type: Choice[Literal["bool", "int", "float", "text", "mapping"]] | None = Field(
        None, description="The result's type. Required for a function. `mapping` is a dict."
    )
    judge: Text | None = Field(None, description='A yes-or-no question, or `"@rubric.md"`.')
    compare: Text | None = Field(
        None, description="A question or rubric that picks the better of two outputs."
    )
    sees: Texts = Field(
        [], description="What the judge is shown: a case's field, `output.NAME` or `trace.NAME`."
    )
    human: Human | None = Field(None, description="People's labels for this question.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        given = self.model_fields_set
        kinds = [kind for kind in _KEYS_OF_KIND if kind in given]
        if len(kinds) != 1:
            raise invalid(
                "is not one kind of column", "give one of `expr`, `function`, `judge` and `compare`"
            )
        if stray := sorted(given - _KEYS_OF_KIND[kinds[0]]):
            raise invalid(f"cannot have `{stray[0]}` beside `{kinds[0]}`", f"remove `{stray[0]}`")
        human = self.readable("human")
        if "compare" in given and human and "output" in human.model_fields_set:
            raise invalid(
                "cannot have `human.output` beside `compare`",
                "name the fields `first_output` and `second_output`",
            )
        if given == {"function"}:
            raise invalid(
                "has no type", "add `type: bool`, `int`, `float` or `mapping`", "missing-key"
            )
        return self

    @property
    def question_key(self) -> str:
        """Return the key that holds the judge's question, if the column has one."""
        return "judge" if self.is_left_out("compare") else "compare"

    @property
    def question(self) -> str | None:
        return self.judge or self.compare


class NumberSpec(Part):
    """One figure for each arm."""

    name: Typed = Field(description="What the verdict calls it.")
    value: Typed = Field(
        description="A boolean; `mean(x)`, `median(x)`, `p95(x)`, `always(x)` or `sum(a) / sum(b)`."
    )
    where: Typed | None = Field(None, description="A boolean expression that selects rows.")
    at_most: Threshold | None = Field(None, description="A gate: nothing ships above this.")
    at_least: Threshold | None = Field(None, description="A gate: nothing ships below this.")
    higher_is_better: bool | None = Field(
        None,
        description="Default: true. False with `at_most`, or if it grows with cost, tokens or "
        "seconds.",
    )


class GuardrailSpec(NumberSpec):
    """The number that stops a degenerate strategy from winning."""

    blocks: Text | None = Field(None, description="The way of gaming the metric that it stops.")

    @model_validator(mode="after")
    def _has_a_budget(self) -> Self:
        if not self.model_fields_set & {"at_most", "at_least"}:
            raise invalid("has no budget", "add `at_most` or `at_least`", "missing-key")
        return self


class NoGuardrailSpec(Part):
    """For a task that has no degenerate strategy."""

    none: Text = Field(description="Why no guardrail is needed.")


class MustPassSpec(Part):
    """Pinned cases, such as those from bug reports. Nothing ships while one of them fails."""

    value: Typed = Field(description="A boolean that must be true on every repeat.")
    where: Typed | None = Field(
        None, description="A field or test that pins a case, as `case.bug`. Default: every case."
    )


def _column_name(name: str) -> str:
    if not is_identifier(name) or name.startswith("_"):
        raise invalid("cannot name a column", "start with a letter; use letters, digits and `_`")
    if name in RESERVED or name in BUILT_IN:
        raise invalid("is a built-in name", "call the column something else")
    return name


def _spelled_out(column: Any) -> Any:
    return {"expr": column} if isinstance(column, str) else column


def _guardrail_kind(value: Any) -> str | None:
    if not isinstance(value, dict | Part):
        return None
    return "<none>" if "none" in dict(value) else "<number>"


class MeasureSpec(Part):
    """What is measured, and what it takes to ship."""

    columns: dict[
        Annotated[str, AfterValidator(_column_name), spoils_alone()],
        Annotated[
            ColumnSpec,
            BeforeValidator(_spelled_out, json_schema_input_type=ColumnSpec | Typed),
            spoils_alone(ColumnSpec),
        ],
    ] = Field(description="The scores of each output, by name.")
    coverage: NumberSpec | None = Field(
        None, description="How often the app answers, rather than abstains."
    )
    metric: NumberSpec = Field(description="The one number that decides.")
    guardrail: Annotated[
        Annotated[GuardrailSpec, Tag("<number>")] | Annotated[NoGuardrailSpec, Tag("<none>")],
        Discriminator(_guardrail_kind),
    ] = Field(description="A gate against gaming the metric, or `{none: REASON}`.")
    also: list[Annotated[NumberSpec, spoils_alone(NumberSpec)]] = Field(
        [], description="More numbers. With `at_most` or `at_least`, a gate."
    )
    must_pass: MustPassSpec | None = Field(
        None, description="Cases that must pass, whatever the baseline does."
    )
    baseline_score: Annotated[Threshold | None, or_unknown(Threshold)] = Field(
        None, description="The metric today, or `unknown`."
    )
    act_at: Threshold = Field(description="The level that the metric must reach to ship.")
    min_effect: Threshold = Field(description="The smallest change that matters.")
    aim: Choice[Literal["better", "no_worse"]] = Field(
        "better", description="`no_worse` ships if a loss of `min_effect` is ruled out."
    )
    repeats: int = Field(1, ge=1, le=1000, description="How many times each case runs in each arm.")
    resample: Text | None = Field(
        None, description="`case`, or a field that groups cases. Default: `data.splits.by`."
    )
    on_error: Choice[Literal["unknown", "fail"]] = Field(
        "unknown", description="How to count a call that raises: as `unknown`, or as a `fail`."
    )
    stop_early: bool = Field(
        False, description="End a dev run once the other cases would not change its decision."
    )

    def judged(self) -> dict[str, ColumnSpec]:
        """Return the judged columns whose question is valid, by name."""
        return {name: x for name, x in self.columns.items() if x.readable(x.question_key)}

    def numbers(self) -> dict[KeyPath, NumberSpec]:
        """Return every valid number, by its place in the plan."""
        found: dict[KeyPath, Any] = {
            ("measure", key): self.readable(key) for key in ("coverage", "metric", "guardrail")
        }
        found |= {("measure", "also", n): each for n, each in enumerate(self.readable("also", []))}
        return {path: number for path, number in found.items() if isinstance(number, NumberSpec)}
