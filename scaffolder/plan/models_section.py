"""The `models` section."""

from pydantic import Field

from scaffolder.plan.values import (
    ImportPath,
    Options,
    Part,
    Text,
    Typed,
    Variable,
)


class Model(Part):
    id: Typed = Field(description="The exact id with its provider, as `openai/gpt-4.1-2025-04-14`.")
    why: Text | None = Field(None, description="Why this model.")
    family: Text | None = Field(None, description="Its model family, if the id does not show it.")


class UnderTest(Model):
    """The model that the app calls."""

    baseline: Typed | None = Field(
        None, description="The baseline's model id, if your change switches models."
    )
    factory: ImportPath | None = Field(
        None, description="Where production creates its model client, as `module:name`."
    )


class Endpoint(Part):
    options: Options = Field({}, description="Keyword arguments for `dspy.LM`.")
    base_url_env: Variable | None = Field(
        None, description="The variable that holds a private endpoint's address."
    )
    key_env: Variable | None = Field(None, description="The variable that holds its key.")


class JudgeSpec(Endpoint, Model):
    """The model behind every judged column."""


class UserSpec(Endpoint, Model):
    """The model that plays the user of a conversation."""


class Review(Part):
    """A second opinion on the choice of models."""

    by: Text = Field(description="Who was asked.")
    answer: Text = Field(description="What they said.")
    overruled: Text | None = Field(None, description="A disagreement that was set aside, and why.")


class Models(Part):
    """Which models take part."""

    under_test: UnderTest = Field(description="The model that the app calls.")
    judge: JudgeSpec | None = Field(
        None, description="The judge. Leave it out if no column is judged."
    )
    user: UserSpec | None = Field(None, description="The simulated user of a `conversation`.")
    review: Review | None = Field(None, description="A second opinion on these models.")
