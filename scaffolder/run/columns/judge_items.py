"""What one judged column has to judge: the rows' outputs, and those that people labelled."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scaffolder.cases.labels import Labelled
from scaffolder.cases.shown import as_text, normalised, seen_fields
from scaffolder.judge.outputs import answered
from scaffolder.store.answers import digest
from scaffolder.table.table import ArmRows, Table


class Item(NamedTuple):
    """All that the judge is shown beside the question. It holds no trace of the arm."""

    fields: dict[str, str]
    output: str

    @property
    def key(self) -> str:
        return digest(self)


@dataclass
class MatchedLabel:
    """A person's label, with the rows that gave its output, by arm."""

    label: Labelled
    key: str
    in_table: bool
    rows: dict[str, list[int]] = field(default_factory=dict)


class JudgeItems:
    """Holds keys only. The outputs are read again when they are sent."""

    def __init__(self, table: Table, sees: Sequence[str], labels: Sequence[Labelled]) -> None:
        self._table, self._sees = table, sees
        self.matches = list(self._matches(labels))
        self._by_case: defaultdict[str, dict[str, MatchedLabel]] = defaultdict(dict)
        for match in self.matches:
            if match.in_table and match.label.case:
                self._by_case[match.label.case.id][normalised(match.label.output)] = match
        self.row_keys = {name: dict(self._keys(rows)) for name, rows in table.arms.items()}
        """By arm and row. A row with no output has none."""
        self.keys = {key for keys in self.row_keys.values() for key in keys.values()}
        self.keys |= {match.key for match in self.matches}

    def with_keys(self, keys: Sequence[str]) -> Iterator[tuple[str, Item]]:
        """Each of these once. The arms take turns, so that drift in the judge hits all alike."""
        wanted = set(keys)
        arms = self._table.arms
        for row, outputs in enumerate(zip(*(rows.outputs for rows in arms.values()), strict=True)):
            for name, output in zip(arms, outputs, strict=True):
                if (key := self.row_keys[name].get(row)) and key in wanted:
                    wanted.remove(key)
                    yield key, self._item(row, output)
        for match in self.matches:
            if match.key in wanted:
                wanted.remove(match.key)
                yield match.key, Item(match.label.seen, match.label.output)

    def _matches(self, labels: Sequence[Labelled]) -> Iterator[MatchedLabel]:
        cases = {case.id: case for case in self._table.cases} if labels else {}
        unsealed = any(case.split == "holdout" for case in cases.values())
        for label in labels:
            if label.case and label.case.split == "holdout" and not unsealed:
                continue
            # A file of recent cases may use an id again, for another case.
            case = cases.get(label.case.id) if label.case else None
            in_table = case is not None and case is label.case
            yield MatchedLabel(label, Item(label.seen, label.output).key, in_table)

    def _keys(self, rows: ArmRows) -> Iterator[tuple[int, str]]:
        for row, output in answered(rows):
            item = self._item(row, output)
            key = item.key
            labelled = self._by_case.get(self._table.cases[row // self._table.repeats].id)
            if labelled and (match := labelled.get(normalised(item.output))):
                # The app's own text, and not what a spreadsheet has made of it.
                match.key = match.key if match.rows else key
                match.rows.setdefault(rows.name, []).append(row)
            yield row, key

    def _item(self, row: int, output: object) -> Item:
        case = self._table.cases[row // self._table.repeats]
        return Item(seen_fields(case.fields, self._sees), as_text(output))
