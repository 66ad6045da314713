"""The reasons to doubt that a run was fair. The plan's `ignore` waives one by its name."""

from enum import StrEnum


class Doubt(StrEnum):
    NEVER_ASKED = "never-asked"
    """An arm got no answer from the plan's model."""
    SKIPPED_MODEL = "skipped-model"
    """An arm ships only through rows on which it asked no model and the baseline did."""
    SHARED_FILE = "shared-file"
    """The arms share state through a file outside the app."""
    SHARED_CODE = "shared-code"
    """Both arms took changed code from the checkout: its compiled output, or by a fixed path."""
    NOT_REACHED = "not-reached"
    """Nothing shows that the edit reached the model."""
    DILUTED = "diluted"
    """`no_worse` does not hold on the rows that asked a model."""
    DISTURBED = "disturbed"
    """A row scores otherwise when it runs alone."""
    CARRIED_OVER = "carried-over"
    """A row's requests hold an earlier case's input."""
    CHANGED_FILE = "changed-file"
    """A file that the app reads changed during the run."""
    UNSEEN_TOOLS = "unseen-tools"
    """The plan reads the trace's tool calls, but no request offers the model a tool."""


DOUBT_NAMES = tuple(doubt.value for doubt in Doubt)
