"""How the product says that something is wrong: what was found, where, and what to do next."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

KeyPath = tuple[str | int, ...]
"""A place in the plan, such as `("measure", "also", 0, "value")`."""


@dataclass(frozen=True)
class Location:
    """A place in a file, counted from 1."""

    file: Path
    line: int = 1
    column: int = 1
    width: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


Place = KeyPath | Location


@dataclass(frozen=True)
class Finding:
    """One problem among many that are reported together.

    `word` narrows the place to that text inside the value, such as one name in an expression.
    """

    message: str
    at: Place
    help: str
    word: str | None = None
    related: Mapping[Place, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    """A finding made while reading a file, with the name of the rule that reports it."""

    rule: str
    finding: Finding


class ScaffoldError(Exception):
    """A problem that the user can fix. The command line prints it without a traceback.

    raise ScaffoldError("there is no plan in evals/", help="write one with `scaffold init`")
    """

    def __init__(self, message: str, *, help: str, at: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.help = help
        self.at = at

    def __str__(self) -> str:
        place = f"{self.at}: " if self.at else ""
        return f"{place}{self.message}\nhelp: {self.help}"


def suggest(name: str, known: Iterable[str], noun: str) -> str:
    """Write the help for an unknown name: the nearest known one, then all the choices."""
    choices = {choice.casefold(): choice for choice in known}
    if not choices:
        return f"there are no {noun}"
    listed = ", ".join(list(choices.values())[:20]) + (", ..." if len(choices) > 20 else "")
    if nearest := get_close_matches(name[:100].casefold(), choices, n=1):
        return f"did you mean `{choices[nearest[0]]}`? The {noun} are {listed}."
    return f"the {noun} are {listed}"
