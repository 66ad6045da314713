"""What a new instruction has taken from dev cases, which makes its dev score mean even less."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from scaffolder.cases.case import Case
from scaffolder.check.leaks.matching import find_leaks
from scaffolder.check.leaks.words import leaves

_TERM = re.compile(r"\w+(?:[.,:/-]\d+)*")
_SENTENCE_START = re.compile(r"(?:^|[.!?:\n])\W*$")


@dataclass(frozen=True)
class Copied:
    kind: Literal["passage", "name", "number"]
    case: str
    """The id of a dev case that has it."""
    text: str
    """The name or the number, or how long the passage is."""


def find_copied(old: str, new: str, cases: Sequence[Case], fields: Sequence[str]) -> list[Copied]:
    """`fields` are the references. What train or the old text also has does not count."""
    dev = [case for case in cases if case.split == "dev" and not case.withheld]
    train = [case for case in cases if case.split == "train"]
    known = {leak.case.id for leak in find_leaks([old], [*train, *dev])}
    leaks = [leak for leak in find_leaks([new], [*train, *dev]) if leak.case.id not in known]
    found = [Copied("passage", leak.case.id, f"{leak.words} words") for leak in leaks]
    allowed = _terms([old, *(text for case in train for text in _texts(case, fields))])
    suspects = {term for term in _TERM.findall(new) if term.casefold() not in allowed}
    for case in dev:
        for term in (term for text in _texts(case, fields) for term in _names_and_numbers(text)):
            if term in suspects:
                suspects.remove(term)
                found.append(Copied("name" if term.isalpha() else "number", case.id, term))
    return found


def _texts(case: Case, fields: Sequence[str]) -> Iterator[str]:
    return leaves([case.inputs, *(case.get(field) or "" for field in fields)])


def _terms(texts: Iterable[str]) -> set[str]:
    return {term.casefold() for text in texts for term in _TERM.findall(text)}


def _names_and_numbers(text: str) -> Iterator[str]:
    """Numbers of two digits or more, and capitals that no sentence's start explains."""
    for match in _TERM.finditer(text):
        term, start = match[0], match.start()
        opens = _SENTENCE_START.search(text[max(start - 20, 0) : start]) and term != text.strip()
        if len(term) > 1 and (any(map(str.isdigit, term)) or (term[0].isupper() and not opens)):
            yield term
