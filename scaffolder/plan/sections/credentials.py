"""The `credentials` section."""

from pydantic import Field

from scaffolder.plan.part import Part
from scaffolder.plan.values import Text, Typed, Variables


class Credentials(Part):
    """What a run needs in order to reach its models. Names only, never values."""

    env: Variables = Field(description="The variables that must be set. `[]` for a local model.")
    env_file: Text | None = Field(None, description="A `.env` file to read them from.")
    store: Text | None = Field(None, description="The secret store that holds them.")
    access: Text | None = Field(None, description="How a colleague gets them.")
    expect: Typed | None = Field(None, description="A test of `output` for the preflight's answer.")
