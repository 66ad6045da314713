"""A review: the items to read, and the one file that holds the answers.

That file is the only record. It is read again whenever something else has changed it, and replaced
whole on each answer, so neither an edit by hand nor a killed process loses anything.
"""

import fcntl
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from scaffolder.cases.case import Record
from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.formats.records import Records
from scaffolder.cases.formats.writing import to_json
from scaffolder.errors import ScaffoldError
from scaffolder.files import write_text
from scaffolder.phrases import quoted
from scaffolder.review.answers import Answer, Answers, Label, revised
from scaffolder.review.items import AnswerField, Item


class Scope(BaseModel, frozen=True):
    """Which items a review holds. A colleague's answers carry it, so that they find their items."""

    of: Literal["traces", "cases", "outputs", "labels"] | None = None
    run: str | None = None
    arm: str | None = None
    column: str | None = None
    cases: int | None = None
    seed: int = 0


class Review(ABC):
    title: str
    question: str
    scope: Scope
    path: Path
    """Where the answers are saved."""
    keys: Sequence[str]
    """The items in the order of reading. A key is a hash of what is shown, and names no arm."""
    labels: Sequence[Label] = ("pass", "fail")
    answer_fields: Sequence[AnswerField] = ()
    can_pin = False
    notes: Sequence[str] = ()
    """What to tell the person who starts it."""

    _known: Sequence[str]
    """Fields of a row, by which a file of one row is told from a mapping that lists rows."""
    _records: Records
    _rows: dict[str, list[Record]]
    _answers: dict[str, Answers]
    _version: object = None

    @abstractmethod
    def item(self, key: str) -> Item: ...

    @abstractmethod
    def _key_of(self, row: Record) -> str | None:
        """Find the item that a row of the file is about."""

    @abstractmethod
    def _read_row(self, key: str, row: Record) -> Answers: ...

    @abstractmethod
    def _as_row(self, key: str, answers: Answers) -> Record:
        """Return the fields to set in an item's row. It has at least one answer."""

    def advice(self) -> Iterator[str]:
        """Say what to do with the answers."""
        yield from ()

    @property
    def id(self) -> str:
        return digest(str(self.path.resolve()), self.scope.model_dump())

    def answers(self) -> Mapping[str, Answers]:
        """Return the answers of the items that have any."""
        if (version := self._file_version()) != self._version:
            self._records = self._read_file()
            self._rows, self._answers, shown = {}, {}, set(self.keys)
            for index, row in enumerate(self._records.rows):
                if (key := self._key_of(row)) in shown and key:
                    self._rows.setdefault(key, []).append(row)
                    if found := self._read_or_explain(key, index):
                        self._answers[key] = found
            self._version = version
        return self._answers

    def save(self, given: Mapping[str, Answer | None], reviewer: str, *, decides: bool) -> None:
        """Store one person's answers, or none of them. None withdraws an answer."""
        self._refuse_unfit(given)
        with _locked(self.path.parent):
            before, self._version = self.answers(), None
            for key, answer in given.items():
                answers = revised(before.get(key, []), reviewer, answer, decides=decides)
                self._put(key, answers)
            self._write_file()
            self._update_plan()

    def _put(self, key: str, answers: Answers) -> None:
        rows = self._records.rows
        if key not in self._rows:
            rows += [self._as_row(key, answers)] if answers else []
        elif not answers:
            self._records.rows = [row for row in rows if self._key_of(row) != key]
        else:
            for row in self._rows[key]:
                row.update(self._as_row(key, answers))

    def _read_file(self) -> Records:
        return read_records(self.path, self._known) if self.path.exists() else Records(self.path)

    def _write_file(self) -> None:
        write_text(self.path, "".join(f"{to_json(row)}\n" for row in self._records.rows))

    def _update_plan(self) -> None:  # noqa: B027
        """Make the plan read the file, if there is a plan."""

    def _file_version(self) -> tuple[int, ...]:
        if not self.path.exists():
            return ()
        found = self.path.stat()
        return found.st_ino, found.st_mtime_ns, found.st_size

    def _read_or_explain(self, key: str, index: int) -> Answers:
        try:
            return self._read_row(key, self._records.rows[index])
        except (ValueError, TypeError, AttributeError) as error:
            raise ScaffoldError(
                f"this answer cannot be read: {first_fault(error)}",
                help="correct it, or delete the row and answer again",
                at=self._records.at(index),
            ) from None

    def _refuse_unfit(self, given: Mapping[str, Answer | None]) -> None:
        if given.keys() - set(self.keys):
            message = "an answer is about an item that this review no longer has"
            raise ScaffoldError(message, help="reload the page")
        for answer in filter(None, given.values()):
            if answer.label not in self.labels:
                help = f"answer with {' or '.join(self.labels)}"
                raise ScaffoldError(f"{quoted(answer.label)} is not a label here", help=help)

    def _typed_values(self, answer: Answer) -> Record:
        """Return an answer's right answer, with each value as the cases hold it."""
        typed = answer.right_answer
        return {x.name: x.value(typed[x.name]) for x in self.answer_fields if typed.get(x.name)}


def digest(*parts: Any) -> str:
    return blake2b(to_json(parts).encode(), digest_size=8).hexdigest()


def shuffled(keys: Iterable[str], scope: Scope) -> list[str]:
    """Order items at random, so that whoever stops early has still read a random sample."""
    return sorted(keys, key=lambda key: digest(scope.seed, key))[: scope.cases]


def first_fault(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))
    return f"`{place}`: {fault['msg']}" if place else fault["msg"]


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep out another process, such as a merge while the page is open."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        message = f"cannot write in {folder}: {error.strerror}"
        raise ScaffoldError(message, help="check its permissions") from error
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)
