"""JSON and JSON Lines, told apart by what the file holds and not by its name."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from scaffolder.cases.formats.records import (
    FENCE,
    FENCE_HELP,
    RecordFile,
    Records,
    add_records,
    apply_defaults,
    find_list,
)
from scaffolder.cases.problems import UnreadableFileError
from scaffolder.errors import Location
from scaffolder.phrases import quoted

_SPACE = re.compile(r"[\s\ufeff]*")
_GAP = re.compile(r"[\s\ufeff]*[,:]?\s*")


def read_json(file: RecordFile) -> Records:
    """Read one record after another, a list of records, or a mapping with such a list."""
    text, path, spelling = file.read_text(), file.path, file.spelling
    records = Records(path)
    scanner = _Scanner(text, records)
    try:
        found = scanner.values()
        if len(found) == 1 and isinstance(root := found[0][1], dict):
            key = find_list(root, path, spelling)
            found = found if key is None else scanner.items_under(key, found[0][0])
            add_records(records, _by_line(text, found))
            apply_defaults(records, root)
        else:
            add_records(records, _by_line(text, found))
    except (ValueError, RecursionError) as error:
        raise scanner.explain(error) from error
    scanner.refuse_repeated_key()
    return records


def _by_line(text: str, found: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    ending = "\n" if "\n" in text else "\r"
    line, counted = 1, 0
    for offset, value in found:
        line += text.count(ending, counted, offset)
        counted = offset
        yield line, value


class _Scanner:
    """Decodes one record at a time, which is how each gets its offset in the text."""

    def __init__(self, text: str, records: Records) -> None:
        self.text = text
        self.records = records
        self.start = 0
        self._repeated: tuple[str, int] | None = None
        self.decode = json.JSONDecoder(
            object_pairs_hook=self._mapping,
            parse_float=self._number,
            parse_constant=lambda _: None,  # A data frame writes NaN for a missing value.
        ).raw_decode

    def values(self) -> list[tuple[int, Any]]:
        """Decode each value at the top of the file, or in a list at the top."""
        found: list[tuple[int, Any]] = []
        text, offset = self.text, self._past(_SPACE, 0)
        while offset < len(text):
            self.start = offset
            if text[offset] == "[":
                offset = self._items(offset, found)
            else:
                value, offset = self.decode(text, offset)
                found.append((self.start, value))
            offset = self._past(_GAP, offset)
        return found

    def items_under(self, wanted: str, start: int) -> list[tuple[int, Any]]:
        """Decode the items of one list in the mapping at `start`, which is known to be valid."""
        found: list[tuple[int, Any]] = []
        offset = self._past(_SPACE, start + 1)
        while self.text[offset] != "}":
            key, offset = self.decode(self.text, offset)
            offset = self._past(_GAP, offset)
            if key == wanted and self.text[offset] == "[":
                offset = self._items(offset, found)
            else:
                self.start = offset
                offset = self.decode(self.text, offset)[1]
            offset = self._past(_GAP, offset)
        return found

    def refuse_repeated_key(self) -> None:
        """Raise if a record had a key twice. Call it last: `items_under` finds which record."""
        if self._repeated:
            key, start = self._repeated
            raise UnreadableFileError(
                f"this record has the key {quoted(key)} twice",
                help="keep one of them",
                at=Location(self.records.path, self._line(start)),
            )

    def explain(self, error: Exception) -> UnreadableFileError:
        path, first = self.records.path, self._line(self.start)
        if not isinstance(error, json.JSONDecodeError):
            return UnreadableFileError(
                "this record is nested too deeply, or has a number with thousands of digits",
                help="flatten it, and put quotes around long numbers",
                at=Location(path, first),
                rule="case-too-large",
            )
        if fence := FENCE.search(self.text):
            at = Location(path, self._line(fence.start()))
            message = "the records are inside a Markdown code fence"
            return UnreadableFileError(message, help=FENCE_HELP, at=at)
        # A record cut short is noticed only where the next one starts.
        cut_short = error.colno == 1 and error.lineno > first
        return UnreadableFileError(
            f"this is not valid JSON: {error.msg.removesuffix(' at').lower()}",
            help="check brackets and commas; write text in double quotes, a line break as \\n",
            at=Location(path, first) if cut_short else Location(path, error.lineno, error.colno),
        )

    def _items(self, start: int, found: list[tuple[int, Any]]) -> int:
        offset = self._past(_SPACE, start + 1)
        while not self.text.startswith("]", offset):
            self.start = offset
            value, offset = self.decode(self.text, offset)
            found.append((self.start, value))
            offset = self._past(_GAP, offset)
        return offset + 1

    def _past(self, pattern: re.Pattern[str], offset: int) -> int:
        match = pattern.match(self.text, offset)
        return match.end() if match else offset

    def _line(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def _mapping(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            self._repeated = key, self.start
        return mapping

    def _number(self, text: str) -> float:
        value = float(text)
        if repr(value) != text:
            self.records.numerals[id(value)] = value, text
        return value
