"""The `models` section."""

from pydantic import Field

from scaffolder.plan.part import Part
from scaffolder.plan.values import ImportPath, Options, Text, Typed, Variable


class Model(Part):
    id: Typed = Field(description="The exact id with its provider, as `openai/gpt-4.1-2025-04-14`.")
    why: Text | None = Field(None, description="Why this model.")
    family: Text | None = Field(None, description="Its family, where the id does not show it.")


class UnderTest(Model):
    """The model that the app calls."""

    factory: ImportPath | None = Field(
        None, description="Where production gets its model, as `module:name`."
    )


class Endpoint(Part):
    options: Options = Field({}, description="Keyword arguments for `dspy.LM`.")
    base_url_env: Variable | None = Field(
        None, description="The variable that holds a private endpoint's address."
    )
    key_env: Variable | None = Field(None, description="The variable that holds its key.")


class Judge(Endpoint, Model):
    """The model behind every judged column."""


class Review(Part):
    """A second opinion on the choice of models."""

    by: Text = Field(description="Who was asked.")
    answer: Text = Field(description="What they said.")
    overruled: Text | None = Field(None, description="A disagreement that was set aside, and why.")


class Models(Part):
    """Which models take part."""

    under_test: UnderTest = Field(description="The model that the app calls.")
    judge: Judge | None = Field(None, description="The judge. Leave it out if no column is judged.")
    review: Review | None = Field(None, description="A second opinion on these models.")
