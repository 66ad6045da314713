"""What people say about one item, and whose answer counts when they differ."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, Field

Label = Literal["pass", "fail", "first", "second", "tie"]
Name = Annotated[str, AfterValidator(lambda text: " ".join(text.split()))]


class Answer(BaseModel, frozen=True):
    """One person's answer."""

    label: Label
    reason: str = ""
    failure: Name = ""
    """The kind of failure."""
    right_answer: dict[str, str] = Field(default_factory=dict)
    """By field of the case, as it was typed."""
    must_pass: bool = False
    reviewer: Name = ""
    """Empty for a label that was typed into a sheet."""


Answers = list[Answer]
"""An item's answers, one for each person. The first is the one that counts."""


def revised(answers: Answers, reviewer: str, answer: Answer | None, *, decides: bool) -> Answers:
    """Set or withdraw one person's answer. Unless it `decides`, it displaces nobody else's."""
    names = {reviewer.casefold(), ""} if decides else {reviewer.casefold()}
    own = [n for n, each in enumerate(answers) if each.reviewer.casefold() in names]
    others = [each for n, each in enumerate(answers) if n not in own]
    if answer:
        place = 0 if decides else own[0] if own else len(others)
        others.insert(place, answer.model_copy(update={"reviewer": reviewer}))
    return others


def is_disputed(answers: Answers) -> bool:
    """Tell whether people gave different labels, or different right answers for one field."""
    typed = {pair for each in answers for pair in each.right_answer.items()}
    return len({each.label for each in answers}) > 1 or len(typed) > len(dict(typed))


class Kind(NamedTuple):
    name: str
    seen: int


def kinds_of_failure(answers: Iterable[Answer]) -> list[Kind]:
    """Count each kind, whatever its letter case. The commonest comes first."""
    names = [each.failure for each in answers if each.label == "fail" and each.failure]
    spelling = {name.lower(): name for name in reversed(names)}
    counts = Counter(name.lower() for name in names)
    return [Kind(spelling[name], count) for name, count in counts.most_common()]
