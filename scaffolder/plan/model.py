"""The whole plan."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from scaffolder.plan.part import Part
from scaffolder.plan.sections.credentials import Credentials
from scaffolder.plan.sections.data import Data
from scaffolder.plan.sections.goal import Goal
from scaffolder.plan.sections.measure import Measure
from scaffolder.plan.sections.models import Models
from scaffolder.plan.sections.prompts import Prompts
from scaffolder.plan.values import Text, Typed, invalid

VERSION = 1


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


class Plan(Part):
    """A plan for deciding whether to ship a changed prompt."""

    version: Annotated[int, AfterValidator(_version)] = Field(
        VERSION, description="The version of this format."
    )
    name: Annotated[Typed, AfterValidator(_name)] = Field(description="The eval's name.")
    goal: Goal = Field(description="Why the eval exists.")
    models: Models = Field(description="Which models take part.")
    prompts: Prompts = Field(description="The app, and the versions of it to compare.")
    measure: Measure = Field(description="What is measured, and what it takes to ship.")
    data: Data = Field(description="The cases.")
    credentials: Credentials = Field(description="What a run needs in order to reach its models.")
    known_gaps: list[Gap] = Field([], description="What this eval cannot show.")
    ignore: dict[str, Text] = Field({}, description="Warnings to silence: `{rule-name: reason}`.")


def json_schema() -> dict[str, Any]:
    """The schema that editors use for completion and hover text."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Plan.model_json_schema()}
