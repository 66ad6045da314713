"""Cases as DSPy sees them."""

from collections.abc import Iterable
from copy import deepcopy
from typing import TYPE_CHECKING

from scaffolder.cases.case import Case

if TYPE_CHECKING:
    import dspy


def to_examples(cases: Iterable[Case]) -> "list[dspy.Example]":
    """Each case's fields, with its inputs under their parameters' names and marked as inputs."""
    import dspy

    return [
        dspy.Example(deepcopy(case.fields | case.inputs)).with_inputs(*case.inputs)
        for case in cases
    ]
