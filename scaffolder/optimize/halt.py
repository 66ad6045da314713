"""Leaving a search from inside an optimiser."""

from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import shorten
from typing import Self

from scaffolder.errors import ScaffoldError
from scaffolder.run.budget import CapReachedError


class Halt(BaseException):
    """Not an `Exception`: DSPy and GEPA catch those, and go on with a score of 0 or no proposal."""

    def __init__(self, reason: str, failure: ScaffoldError | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.failure = failure

    @classmethod
    def of(cls, error: Exception) -> Self:
        """A cap that is reached is an end, and no failure."""
        if isinstance(error, CapReachedError):
            return cls(error.message)
        if not isinstance(error, ScaffoldError):
            error = ScaffoldError(
                f"the search failed with {type(error).__name__}: {shorten(str(error), 500)}",
                help="if the proposing model's reply could not be read, name a stronger one in "
                "`prompts.optimize.model`",
            )
        return cls("an error cut it short", error)


@contextmanager
def halting() -> Iterator[None]:
    """Whatever goes wrong in the block gets past the optimiser that called it."""
    try:
        yield
    except Exception as error:
        raise Halt.of(error) from error
