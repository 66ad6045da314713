"""The `goal` section."""

from typing import Annotated

from pydantic import Field

from scaffolder.plan.part import Part
from scaffolder.plan.values import Count, Text, Typed, or_unknown


class Frequency(Part):
    """How often the failure showed in outputs that someone read."""

    reviewed: Count = Field(description="How many outputs were read.")
    seen: Count = Field(description="How many of them showed the failure.")


class Failure(Part):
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
    failure: Failure | None = Field(None, description="The failure that the change should fix.")
    unlocks: Text | None = Field(None, description="What becomes possible if the change works.")
