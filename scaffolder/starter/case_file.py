"""What a case file's fields seem to be for."""

import re
from collections.abc import Iterable
from pathlib import Path

from scaffolder.cases.fields import column, field_names, fold
from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.problems import Problems

_ID = ("id", "case_id", "uid", "uuid")
_EXPECTED = ("expected", "gold", "correct", "true", "reference", "target", "ideal")
_ANSWER = re.compile(rf"({'|'.join(_EXPECTED)})?(answer|label|output)?|groundtruth")


class CaseFile:
    """`wanted` finds the header and spells its fields. Faulty rows are left to the checker."""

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
        """The one field that is named like the expected output."""
        named = [field for field in self.fields if _ANSWER.fullmatch(fold(field))]
        return named[0] if len(named) == 1 else None

    def find(self, *names: str) -> str | None:
        """The field with one of these names in any spelling: at the top, or else in one place."""
        for name in map(fold, names):
            exact = [field for field in self.fields if fold(field) == name]
            nested = [field for field in self.fields if fold(field.rpartition(".")[2]) == name]
            if len(matches := exact or nested) == 1:
                return matches[0]
        return None

    def label_for(self, output_field: str) -> str | None:
        return self.find(*(prefix + output_field for prefix in _EXPECTED), output_field)
