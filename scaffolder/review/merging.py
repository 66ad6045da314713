"""The file of answers that a colleague sends back, and merging it in."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from scaffolder.errors import Location, ScaffoldError
from scaffolder.files import read_text
from scaffolder.review.answers import Answer, Name, is_disputed
from scaffolder.review.review import Review, Scope, first_fault

FORMAT, VERSION = "plan-to-eval review", 1

_MOST_BYTES = 100 * 2**20
_HELP = "ask for the .json file that the page's button Save my answers writes"


class _Header(BaseModel):
    format: Literal["plan-to-eval review"]
    version: int


class SentBack(_Header):
    scope: Scope
    reviewer: Annotated[Name, Field(min_length=1)]
    answers: dict[str, Answer | None]
    """By item. None was answered and then withdrawn."""


class Merged(NamedTuple):
    answers: int
    shared: int
    """Those that somebody else has answered too."""
    disputed: list[str]
    """Their keys."""
    unmatched: int
    replaced: int
    """The answers of that name which were there already, and differ."""


def read_sent_back(path: Path) -> SentBack:
    if path.is_file() and path.stat().st_size > _MOST_BYTES:
        raise ScaffoldError(f"{path.name} is larger than 100 MiB", help=_HELP)
    text = read_text(path)
    try:
        if (version := _Header.model_validate_json(text).version) > VERSION:
            message = f"{path.name} has version {version}, and this release reads {VERSION}"
            raise ScaffoldError(message, help="upgrade plan-to-eval")
        return SentBack.model_validate_json(text)
    except ValidationError as error:
        message = f"{path.name} does not hold a review's answers: {first_fault(error)}"
        raise ScaffoldError(message, help=_HELP, at=Location(path)) from None


def merge(review: Review, sent: SentBack) -> Merged:
    """Add a colleague's answers. Merging the same file again changes nothing."""
    known = set(review.keys)
    given = {key: answer for key, answer in sent.answers.items() if key in known}
    if sent.answers and not given:
        raise ScaffoldError(
            f"none of {sent.reviewer}'s answers is about an item of {review.title}",
            help="name the plan or the file that the page was made from",
        )
    before = _answers_by(sent.reviewer, review)
    if given:
        review.save(given, sent.reviewer, decides=False)
    after = _answers_by(sent.reviewer, review)
    saved = {key: review.answers()[key] for key, answer in given.items() if answer}
    return Merged(
        answers=len(saved),
        shared=sum(len(each) > 1 for each in saved.values()),
        disputed=[key for key, each in saved.items() if is_disputed(each)],
        unmatched=sum(key not in known for key, answer in sent.answers.items() if answer),
        replaced=sum(after.get(key) != answer for key, answer in before.items()),
    )


def _answers_by(reviewer: str, review: Review) -> dict[str, Answer]:
    everyone = ((key, each) for key, own in review.answers().items() for each in own)
    return {key: each for key, each in everyone if each.reviewer.casefold() == reviewer.casefold()}
