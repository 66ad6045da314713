"""What a file of cases suggests for a first plan: its id, message, answer and splits."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from scaffolder.cases.assertions import Assertion, assertion_in, holds_assertions
from scaffolder.cases.case import column, field_names, fold, is_filled
from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.loader import split_named
from scaffolder.cases.problems import Problems
from scaffolder.models.chat_prompt import Conversation

_ID = ("id", "case_id", "uid", "uuid")
_EXPECTED = ("expected", "gold", "correct", "true", "reference", "target", "ideal")
_ANSWER = re.compile(rf"({'|'.join(_EXPECTED)})?(answer|label|output)?|groundtruth")
_MARKED_AS_RIGHT = re.compile(rf"({'|'.join(_EXPECTED)}|groundtruth).+")
_CLASS = re.compile(r"intent|category|class|sentiment|topic|team|route|tag|queue|department")
_MESSAGE = re.compile(r"message|input|question|text|query|conversation|utterance|prompt|body")
_BOOKKEEPING = re.compile(
    r"(is)?control|synthetic|withheld|mustpass|loggedoutput|labelledby|generatedby|failure"
    r"|session|time|feedback|toolcalls|error|description|notes?|comments?|review\..*"
)
"""Fields that are about a case, such as those that `scaffold cases import` adds."""
_MOST_CLASSES = 200


class CaseFile:
    """The fields of a file of cases. `wanted` helps to find the header. Bad rows are ignored."""

    def __init__(self, path: Path, wanted: Iterable[str]) -> None:
        self._records = read_records(path, [*wanted, "control"], problems=Problems())
        self.fields = list(field_names(self._records.rows)) or self._records.header

    @property
    def holds_only_text(self) -> bool:
        return bool(self._records.header)

    @property
    def id(self) -> str | None:
        field = self.find(*_ID)
        values = list(map(str, column(self._records.rows, field, ""))) if field else [""]
        return field if all(values) and len(set(values)) == len(values) else None

    @property
    def answer(self) -> str | None:
        """Return the one field that is named like the expected output."""
        named = [field for field in self.fields if _ANSWER.fullmatch(fold(field))]
        return named[0] if len(named) == 1 else None

    @property
    def split(self) -> str | None:
        """Return the one field that gives every case a split, and some of them dev."""
        found = [field for field in self._splitting if "dev" in self._splits_in(field)]
        return found[0] if len(found) == 1 else None

    @property
    def split_without_dev(self) -> str | None:
        return None if self.split else next(iter(self._splitting), None)

    def find(self, *names: str) -> str | None:
        """Find the field with one of these names, in any spelling. A top-level one comes first."""
        for name in map(fold, names):
            exact = [field for field in self.fields if fold(field) == name]
            nested = [field for field in self.fields if fold(field.rpartition(".")[2]) == name]
            if len(matches := exact or nested) == 1:
                return matches[0]
        return None

    def label_for(self, output_field: str) -> str | None:
        return self.find(*(prefix + output_field for prefix in _EXPECTED), output_field)

    def label(self, taken: Collection[str | None], app_text: str) -> str | None:
        """Guess the field with a plain output's right value, from the best clue that fits any."""
        if self.answer and self.answer not in taken:
            return self.answer
        free, text = self.free(taken), app_text.casefold()
        return _first_single(
            (field for field in free if _MARKED_AS_RIGHT.fullmatch(fold(field))),
            (field for field in free if self._names_its_classes(field, text)),
            (field for field in free if _CLASS.fullmatch(fold(field.rpartition(".")[2]))),
        )

    def message(self, taken: Collection[str | None]) -> str | None:
        """Guess the field that holds what the user wrote."""
        free = self.free(taken)
        likely = [field for field in free if is_message(field)]
        prose = [field for field in free if self._is_prose(field)]
        texts = [field for field in likely if isinstance(self.values(field)[0], str)]
        return _first_single(texts if likely[1:] else [], likely, prose, free)

    def free(self, taken: Collection[str | None]) -> list[str]:
        """List the fields that have values of their own, and no part to play yet."""
        parents = {field.rpartition(".")[0] for field in self.fields}
        used = {self.id, self.answer, *self._splitting, *parents, *taken}
        return [
            field
            for field in self.fields
            if field not in used
            and not (_BOOKKEEPING.fullmatch(fold(field)) or field.startswith("__"))
            and self.values(field)
        ]

    def values(self, field: str) -> list[Any]:
        return list(filter(is_filled, column(self._records.rows, field)))

    def assertions(self) -> list[Assertion]:
        """List the kinds of promptfoo's assertions that the file has."""
        cells = (cell for f in self.fields if holds_assertions(f) for cell in self.values(f))
        return sorted(set(map(assertion_in, cells)))

    def ends_with_answers(self, field: str) -> bool:
        """Tell whether every case is a list of messages whose last is the assistant's."""
        try:
            talks = [Conversation.of(value) for value in self.values(field)]
        except ValueError:
            return False
        return bool(talks) and all(talk.answer for talk in talks)

    @property
    def _splitting(self) -> list[str]:
        named = [f for f in self.fields if re.search(r"split|(^|sub)set$|partition", fold(f))]
        return [field for field in named if None not in self._splits_in(field)]

    def _splits_in(self, field: str) -> set[str | None]:
        return set(map(split_named, set(map(str, column(self._records.rows, field))))) or {None}

    def _is_prose(self, field: str) -> bool:
        values = self.values(field)
        sentences = {value for value in values if isinstance(value, str) and " " in value.strip()}
        return len(sentences) * 2 > len(values)

    def _names_its_classes(self, field: str, text: str) -> bool:
        """Tell whether a field's few values are mostly words of the app, as a prompt lists them."""
        values = self.values(field)
        if not all(isinstance(value, str) for value in values):
            return False
        classes = {value.strip().casefold() for value in values} - {"true", "false", "yes", "no"}
        if not 2 <= len(classes) <= min(_MOST_CLASSES, len(values) - 1):
            return False
        words = [
            each for each in classes if len(each) > 2 and not each.isdecimal() and each in text
        ]
        named = [each for each in words if re.search(rf"(?<!\w){re.escape(each)}(?!\w)", text)]
        return len(named) * 2 > len(classes)


def is_message(name: str) -> bool:
    return bool(_MESSAGE.search(fold(name.rpartition(".")[2])))


def _first_single(*clues: Iterable[str]) -> str | None:
    """Take the first clue that fits any field. Later ones choose among several that it fits."""
    choices: list[str] = []
    for clue in clues:
        choices = [field for field in clue if not choices or field in choices] or choices
        if len(choices) == 1:
            return choices[0]
    return None
