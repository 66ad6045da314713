"""People's labels of outputs, and the columns of the sheet that they are written in."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

from scaffolder.cases.case import (
    ABSENT,
    Case,
    Record,
    Spelling,
    field_names,
    fold,
    get_field,
    is_filled,
)
from scaffolder.cases.field_types import parse_boolean
from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.formats.records import Records
from scaffolder.cases.formats.writing import unguard
from scaffolder.cases.unicode import composed
from scaffolder.errors import Location, ScaffoldError, suggest
from scaffolder.experiment import Cases
from scaffolder.measures import TIE, Compared, HumanLabels, Judged
from scaffolder.phrases import quoted
from scaffolder.worker.decimals import dumps, loads

_SPACED = json.JSONEncoder(ensure_ascii=False)

VERSION = 2
CASE_ID, COLUMN, STAMP, QUESTION = "case_id", "column", "stamp", "criterion"
OUTPUT, LABEL, REASON = "output", "label", "reason"
PAIR = ("first_output", "second_output")
"""The fields that take the place of `output` in the labels of a `compare` column."""

_OURS = {
    fold(name) for name in (CASE_ID, COLUMN, STAMP, QUESTION, OUTPUT, LABEL, REASON, "case", *PAIR)
}
_STAMP = re.compile(r"sheet-v(?P<version>\d{1,9})-(?P<case>[0-9a-f]{8})(?:-of(?P<of>\d{1,9}))?")

_VERDICTS = {"pass": True, "passed": True, "fail": False, "failed": False}
_CHOICES = {"first": 1.0, "second": 0.0, "tie": TIE}
_MOST_SKIPPED = 0.1


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value, _SPACED, str)


def seen_fields(fields: Record, sees: Sequence[str]) -> dict[str, str]:
    values = {name: get_field(fields, name) for name in sees}
    return {name: "" if value is None else as_text(value) for name, value in values.items()}


def split_sees(sees: Sequence[str], cases: Sequence[Case]) -> tuple[list[str], list[str]]:
    """Divide `sees` into the cases' fields, and the names that each row has its own value for.

    Those are `output.NAME`, `trace` and `trace.NAME`, unless a case has a field of that very name.
    """
    of_row = [
        name
        for name in sees
        if (name == "trace" or name.startswith(("output.", "trace.")))
        and all(get_field(case.fields, name, ABSENT) is ABSENT for case in cases)
    ]
    return [name for name in sees if name not in of_row], of_row


def output_field(output: Any, name: str) -> Any:
    """Read `output.context` from an output. Raise a KeyError if it has no such field."""
    if (value := get_field({OUTPUT: output}, name, ABSENT)) is ABSENT:
        raise KeyError(name)
    return value


class ShownOutput(NamedTuple):
    """An output as a judge or a person is shown it."""

    text: str
    beside: Mapping[str, str]
    """The parts of it and of its trace that `sees` names."""

    @property
    def key(self) -> tuple[str, ...]:
        """Return what it is compared by, whatever a spreadsheet has done to it."""
        return tuple(map(normalised, (self.text, *self.beside.values())))


def heading_beside(output: str, name: str) -> str:
    """Name the sheet's column for what is shown beside the output under the heading `output`."""
    if output in PAIR:
        return f"{output.partition('_')[0]}.{name}"
    return f"seen.{name}" if name.startswith(OUTPUT) else name


def normalised(text: str) -> str:
    """Undo what a spreadsheet or a JSON printer may have done to a text, to compare it."""
    text = unguard(composed(text).strip()).removeprefix("\N{WORD JOINER}").strip()
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.dumps(json.loads(text), sort_keys=True)
    if len(text) <= len("false") and text.lower() in ("true", "false"):
        return text.lower()
    return text.replace("\r\n", "\n").replace("\r", "\n")


def heading(field: str) -> str:
    """Name the sheet's column for a case's field, avoiding the sheet's own columns."""
    return f"case.{field}" if fold(field.partition(".")[0]) in _OURS else field


def stamp(seen: Mapping[str, str], drawn_from: int) -> str:
    """Make the stamp that marks a row as drawn at random, and from how many cases."""
    return f"sheet-v{VERSION}-{_case_hash(seen)}-of{drawn_from}"


def is_stamp(cell: str) -> bool:
    return bool(_STAMP.fullmatch(cell))


def _case_hash(seen: Mapping[str, str]) -> str:
    return blake2b(json.dumps(seen, sort_keys=True).encode(), digest_size=4).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Labelled:
    case: Case | None
    """None for an example that brings its own fields, and is none of the cases."""
    seen: dict[str, str]
    outputs: tuple[ShownOutput, ...]
    """One output, or the two that were compared."""
    passed: float
    """True or false. For two outputs, the first one's score: 1, 0 or 0.5."""
    reason: str
    random: bool
    at: Location
    picked: bool = False
    """It is from a random sheet with so many rows skipped that the rest are not random."""
    drawn_from: int | None = None
    """How many cases its sheet was drawn from, unless the plan vouches for the sample."""


class MissingFieldError(ScaffoldError):
    """The labels lack a field. `key` is the setting under `human` that would mend it."""

    def __init__(self, key: str, message: str, *, help: str) -> None:
        super().__init__(message, help=help)
        self.key = key


def read_labels(column: Judged, spec: Cases, cases: Sequence[Case], folder: Path) -> list[Labelled]:
    """Read one label for each labelled output. Raises a ScaffoldError for the first fault."""
    if (human := column.human) is None:
        return []
    if human.file is None:
        return _distinct(_from_cases(column, human, cases))
    return _distinct(_LabelFile(column, human, spec, cases, folder / human.file).labels())


def _from_cases(column: Judged, human: HumanLabels, cases: Sequence[Case]) -> Iterator[Labelled]:
    names = _find_fields(column, human, list(field_names([case.fields for case in cases])))
    of_case, of_row = split_sees(column.sees, cases)
    for case in cases:
        if is_filled(case.get(names["label"])):
            seen = seen_fields(case.fields, of_case)
            yield _labelled(
                case.fields, names, of_row, case.location, case, seen, human.random_sample
            )


class _LabelFile:
    """A file of labels. A row names its case by id, or holds the fields that the judge sees."""

    def __init__(
        self, column: Judged, human: HumanLabels, spec: Cases, cases: Sequence[Case], path: Path
    ) -> None:
        self._column, self._human, self._cases = column, human, cases
        ids = [CASE_ID, *filter(None, [spec.id])]
        self._of_case, self._of_row = split_sees(column.sees, cases)
        describing = list(dict.fromkeys([*self._of_case, *spec.inputs.values()]))
        known = [human.output, human.label, human.reason or REASON, *ids, *describing]
        known += [heading_beside(x, name) for x in (OUTPUT, *PAIR) for name in self._of_row]
        self._records: Records = read_records(path, [*known, *PAIR, COLUMN, STAMP])
        self._fields = list(field_names(self._records.rows))
        self._id = next((name for name in ids if name in self._fields), None)
        self._describing = [name for name in describing if name in self._fields]

    def labels(self) -> Iterator[Labelled]:
        rows = self._records.rows
        if not rows:
            return
        names = _find_fields(self._column, self._human, self._fields)
        filled = [n for n, row in enumerate(rows) if is_filled(get_field(row, names["label"]))]
        picked = self._skipped(filled, names) > _MOST_SKIPPED * len(filled)
        for n in filled:
            row, at = rows[n], self._records.at(n)
            case = self._case(row, at)
            seen = seen_fields(case.fields if case else row, self._of_case)
            drawn = self._stamp_of(row, seen, at)
            label = _labelled(row, names, self._of_row, at, case, seen, self._human.random_sample)
            if drawn and not label.random:
                drawn_from = int(drawn["of"]) if drawn["of"] else None
                label = replace(label, random=not picked, picked=picked, drawn_from=drawn_from)
            yield label

    def _skipped(self, filled: list[int], names: dict[str, str]) -> int:
        """Count the outputs left blank above the last label. Stopping early skips none."""
        above = self._records.rows[: max(filled, default=-1) + 1]
        shown = _outputs(names)
        shown += [heading_beside(x, name) for x in shown for name in self._of_row]
        keys = [
            (str(r.get(CASE_ID)), *(normalised(as_text(get_field(r, x))) for x in shown))
            for r in above
        ]
        return len(set(keys) - {keys[n] for n in filled})

    def _case(self, row: Record, at: Location) -> Case | None:
        id = self._records.as_typed(get_field(row, self._id)).strip() if self._id else ""
        if id and id not in self._by_id:
            raise ScaffoldError(
                f"no case has the id {quoted(id)}",
                help="correct it (a spreadsheet drops leading zeros), or delete the row if its "
                "case is gone or has other inputs",
                at=at,
            )
        if id:
            return self._by_id[id]
        if absent := [name for name in self._of_case if get_field(row, name) is None]:
            raise ScaffoldError(
                f"this label names no case, and lacks `{absent[0]}`, which the judge sees",
                help=f"give each row a `{CASE_ID}`, or the fields in `sees`",
                at=at,
            )
        alike = self._by_description.get(self._description(row), []) if self._describing else []
        sealed = all(case.split == "holdout" for case in alike)
        return alike[0] if alike and (len(alike) == 1 or sealed) else None

    def _stamp_of(self, row: Record, seen: dict[str, str], at: Location) -> re.Match[str] | None:
        """Read the stamp of a row that `label` drew. Raises if its case or column has changed."""
        if not (written := _STAMP.fullmatch(str(row.get(STAMP)).strip())):
            return None
        if (version := int(written["version"])) > VERSION:
            message = f"this sheet has version {version}, and this release reads {VERSION}"
            raise ScaffoldError(message, help="upgrade plan-to-eval", at=at)
        if (meant := str(row.get(COLUMN, self._column.name)).strip()) != self._column.name:
            raise ScaffoldError(
                f"this label is for {quoted(meant)}, and not for `{self._column.name}`",
                help="give each judged column its own sheet; after a renaming, edit this cell",
                at=at,
            )
        if written["case"] == _case_hash(seen):
            return written
        # The stamp also changes when `sees` grows, which does not make a label stale.
        for name, text in seen.items():
            shown = get_field(row, heading(name))
            if shown is not None and normalised(as_text(shown)) != normalised(text):
                raise ScaffoldError(
                    f"the case's `{name}` has changed since this output was labelled",
                    help="copy the new text into the row and check its label, or delete the row",
                    at=at,
                )
        return written

    @cached_property
    def _by_id(self) -> dict[str, Case]:
        return {case.id.strip(): case for case in self._cases}

    @cached_property
    def _by_description(self) -> dict[tuple[str, ...], list[Case]]:
        found = defaultdict(list)
        for case in self._cases:
            found[self._description(case.fields)].append(case)
        return found

    def _description(self, row: Record) -> tuple[str, ...]:
        return tuple(map(normalised, seen_fields(row, self._describing).values()))


def _find_fields(column: Judged, human: HumanLabels, fields: list[str]) -> dict[str, str]:
    """Find how the records spell the fields for the outputs, `label` and `reason`."""
    spelling, found = Spelling(fields), {}
    outputs = {x: x for x in PAIR} if isinstance(column, Compared) else {"output": human.output}
    for key, name in {**outputs, "label": human.label, "reason": human.reason}.items():
        if not name:
            continue
        if not (spelled := spelling.find(name)):
            said = f"`{human.file}` has no field" if human.file else "no case has the field"
            help = suggest(name, fields, "fields")
            raise MissingFieldError("file" if key in PAIR else key, f"{said} `{name}`", help=help)
        found[key] = spelled
    return found


def _outputs(names: dict[str, str]) -> list[str]:
    return [names[key] for key in ("output", *PAIR) if key in names]


def _labelled(
    row: Record,
    names: dict[str, str],
    of_row: Sequence[str],
    at: Location,
    case: Case | None,
    seen: dict[str, str],
    random: bool,
) -> Labelled:
    outputs, label = [], get_field(row, names["label"])
    for name in _outputs(names):
        if (output := get_field(row, name)) is None:
            message = f"this label has no `{name}`"
            raise ScaffoldError(message, help="add the output that was labelled", at=at)
        text = as_text(output)
        outputs.append(ShownOutput(text, {x: _beside(row, name, text, x, at) for x in of_row}))
    # A pair is kept in one order, so that its mirror image is the same label.
    ordered = sorted(outputs, key=lambda each: each.key)
    passed = _verdict(label, at) if len(outputs) == 1 else _choice(label, at)
    if len(outputs) == 2 and outputs[0].key == outputs[1].key:
        passed = TIE
    reason = get_field(row, names["reason"]) if "reason" in names else None
    return Labelled(
        case=case,
        seen=seen,
        outputs=tuple(ordered),
        passed=passed if ordered == outputs else 1 - passed,
        reason=as_text(reason).strip() if is_filled(reason) else "",
        random=random,
        at=at,
    )


def _beside(row: Record, field: str, output: str, name: str, at: Location) -> str:
    """Read a part of a labelled output, which is in this field of the row, or of its trace."""
    value = get_field(row, heading_beside(field, name), ABSENT)
    if name.startswith(OUTPUT):
        with suppress(ValueError, KeyError, RecursionError):
            value = output_field(loads(output), name)
    if value is ABSENT:
        raise ScaffoldError(
            f"this label lacks `{name}`, which the judge sees",
            help="label a new sheet from `scaffold label`, which shows it",
            at=at,
        )
    return as_text(value)


def label_word(value: Any, *, is_pair: bool) -> str:
    """Spell a label as a review does, however it was typed. Raises a ValueError if it is none."""
    word = str(value).strip().lower()
    if is_pair:
        return word
    return "pass" if parse_boolean(_VERDICTS.get(word, value)) else "fail"


def _verdict(value: Any, at: Location) -> bool:
    try:
        return label_word(value, is_pair=False) == "pass"
    except ValueError:
        raise ScaffoldError(
            f"the label {quoted(value)} is neither a pass nor a fail",
            help="write pass or fail (or yes, no, true, false, 1, 0), or leave it empty",
            at=at,
        ) from None


def _choice(value: Any, at: Location) -> float:
    if (choice := _CHOICES.get(label_word(value, is_pair=True))) is None:
        message = f"the label {quoted(value)} does not say which output is better"
        raise ScaffoldError(message, help="write first, second or tie, or leave it empty", at=at)
    return choice


def _distinct(labels: Iterator[Labelled]) -> list[Labelled]:
    """Drop repeated labels, since a label given twice is one piece of evidence."""
    kept: dict[tuple[object, ...], Labelled] = {}
    for label in labels:
        key = (
            label.case.id if label.case else tuple(label.seen.values()),
            *(each.key for each in label.outputs),
        )
        first = kept.setdefault(key, label)
        if first.passed != label.passed:
            raise ScaffoldError(
                f"this output has the opposite label on line {first.at.line}"
                if len(label.outputs) == 1
                else f"this pair has another label on line {first.at.line}",
                help="settle which is right, and give both rows that label",
                at=label.at,
            )
        if label.random and not first.random:
            kept[key] = label
    return list(kept.values())
