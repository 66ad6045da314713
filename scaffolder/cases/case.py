"""A test case: its fields, how they are looked up, and fingerprints of a set of cases."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from scaffolder.errors import Location
from scaffolder.experiment import Split

if TYPE_CHECKING:
    import dspy


Record = dict[str, Any]
"""One entry of a file, by field: a row of a table, or a mapping in JSON or YAML."""

ABSENT: Any = object()

_GAPS = re.compile(r"[\s_\-\ufeff\u200b]+")


@dataclass(slots=True, kw_only=True)
class Case:
    """One test case, made from one record of a case file.

    With `inputs: [message]`, the CSV row `Where is my card?,cards` under `message,team` has the
    `inputs` `{"message": "Where is my card?"}`, and its `fields` hold `team` as well.
    """

    id: str
    key: str
    """A hash of the inputs, numbered where cases share them. Answers are cached under it."""
    inputs: dict[str, Any]
    """By parameter. This is all that the app sees."""
    fields: dict[str, Any]
    """The whole record, nested, typed and with fixtures read: `case` in an expression."""
    unit: str
    """Cases with the same unit are resampled together."""
    split: Split = "dev"
    family: str | None = None
    control: bool = False
    synthetic: bool = False
    withheld: bool = False
    file: Path = Path()
    line: int = 1
    position: int = 0
    """Which of its file's records it is, from 0. Several may share a line."""
    split_field: str | None = None
    """The field that holds the split, which the dataset's fingerprint leaves out."""

    @property
    def location(self) -> Location:
        return Location(self.file, self.line)

    @property
    def inputs_hash(self) -> str:
        """Return `key` without its number, which cases with equal inputs share."""
        return self.key.partition("-")[0]

    def get(self, field: str) -> Any:
        """Return a field by its dotted name, or None if this case does not have it."""
        return get_field(self.fields, field)


def get_field(row: Record, field: str, default: Any = None) -> Any:
    value: Any = row
    for key in field.split("."):
        value = value.get(key, default) if isinstance(value, dict) else default
    return value


def column(rows: Sequence[Record], field: str, default: Any = None) -> list[Any]:
    """Return one field of every record."""
    if "." in field:
        return [get_field(row, field, default) for row in rows]
    return [row.get(field, default) for row in rows]


def is_filled(value: Any) -> bool:
    return bool(value.strip()) if isinstance(value, str) else value is not None


def put_field(row: Record, field: str, value: Any) -> bool:
    """Set a field. False, with nothing set, if a value that is no mapping stands in its path."""
    *parents, last = field.split(".")
    for key in parents:
        if not isinstance(row := row.setdefault(key, {}), dict):
            return False
    row[last] = value
    return True


def flatten(row: Record, whole: Container[str] = (), prefix: str = "") -> Record:
    """Map each dotted name to its value. The fields in `whole` are not taken apart."""
    flat = {}
    for key, value in row.items():
        if isinstance(value, dict) and value and prefix + key not in whole:
            flat.update(flatten(value, whole, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def map_text(value: Any, change: Callable[[str, str], str], field: str = "") -> Any:
    """Return a copy in which each text, at any depth, is `change(text, its dotted field)`."""
    if isinstance(value, dict):
        prefix = f"{field}." if field else ""
        return {key: map_text(item, change, prefix + key) for key, item in value.items()}
    if isinstance(value, list):
        return [map_text(item, change, field) for item in value]
    return change(value, field) if isinstance(value, str) else value


def mappings_under(rows: Iterable[Record]) -> dict[str, list[Record]]:
    """Collect, for each key, those of its values that are mappings."""
    children = defaultdict(list)
    for row in rows:
        for key, value in row.items():
            if type(value) is dict:
                children[key].append(value)
    return children


def field_names(rows: Sequence[Record], prefix: str = "") -> Iterator[str]:
    """List every dotted name in any record, each parent before its children."""
    children = mappings_under(rows)
    for key in dict.fromkeys(chain.from_iterable(rows)):
        yield prefix + key
        if key in children:
            yield from field_names(children[key], f"{prefix}{key}.")


def fold(name: str) -> str:
    """Normalise a field's name, so that `Case ID`, `case-id` and `caseId` are equal."""
    return _GAPS.sub("", name).casefold()


_fold = lru_cache(maxsize=4096)(fold)


class Spelling:
    """The fields that a plan names, and their parents, found however a file spells them."""

    def __init__(self, fields: Iterable[str]) -> None:
        paths = [field.split(".") for field in fields]
        names = (".".join(path[:n]) for path in paths for n in range(1, len(path) + 1))
        self.names = dict.fromkeys(names)
        self._folded = {fold(name): name for name in reversed(self.names)}

    def find(self, name: str) -> str | None:
        return name if name in self.names else self._folded.get(fold(name))

    def count(self, names: Iterable[str]) -> int:
        """Count the plan's fields among these names."""
        return len({self.find(name) for name in names if len(name) < 200} - {None})

    def respell(self, names: Sequence[str], prefix: str = "") -> list[str]:
        """Spell each name as the plan does, unless the file has that very spelling as well."""
        taken = set(names)
        spelled = (self._respell(prefix + name).removeprefix(prefix) for name in names)
        return [old if new in taken else new for old, new in zip(names, spelled, strict=True)]

    def _respell(self, name: str) -> str:
        root, dot, rest = name.partition(".")
        return self.find(name) or (self.find(root) or root) + dot + rest


def dataset_fingerprint(cases: Iterable[Case]) -> str:
    """Hash the cases' content, whatever their splits, their order and their files' format."""
    return _combine(
        orjson.dumps(
            (_cells(case.fields, case.split_field), case.control, case.synthetic, case.withheld),
            option=orjson.OPT_SORT_KEYS,
        )
        for case in cases
    )


def split_fingerprint(cases: Iterable[Case]) -> str:
    """Hash which case is in which split."""
    return _combine(f"{case.split} {case.id}".encode() for case in cases)


def _cells(row: Record, left_out: str | None, prefix: str = "") -> dict[str, str]:
    """Flatten a record to text cells, since a table cannot tell 3 from "3" or "" from null."""
    cells = {}
    for key, value in row.items():
        name = prefix + key
        if value is None or value == "" or name == left_out:
            continue
        if type(value) is dict:
            cells.update(_cells(value, left_out, f"{name}."))
        else:
            cells[_fold(name)] = value if type(value) is str else _text(value)
    return cells


def _text(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def _combine(parts: Iterable[bytes]) -> str:
    digests = sorted(blake2b(part, digest_size=16).digest() for part in parts)
    return blake2b(b"".join(digests), digest_size=8).hexdigest()


def to_examples(cases: Iterable[Case]) -> "list[dspy.Example]":
    """Convert cases to DSPy examples, in which only the app's inputs are marked as inputs."""
    import dspy

    return [
        dspy.Example(deepcopy(case.fields | case.inputs)).with_inputs(*case.inputs)
        for case in cases
    ]
