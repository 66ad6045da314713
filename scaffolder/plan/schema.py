"""The six sections of a plan, as pydantic models."""

import re
from copy import copy
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from scaffolder.errors import Finding, Problem
from scaffolder.plan.data_section import Data
from scaffolder.plan.measure_section import MeasureSpec
from scaffolder.plan.models_section import Models
from scaffolder.plan.prompts_section import Prompts
from scaffolder.plan.values import (
    SPOILED,
    Count,
    Part,
    Text,
    Typed,
    Variables,
    invalid,
    or_unknown,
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
