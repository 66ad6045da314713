"""People's labels, each with the output that was labelled. The checker and runs both read here."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from scaffolder.cases import label_sheet as sheet
from scaffolder.cases.case import Case
from scaffolder.cases.fields import Row, Spelling, field_names, get_field, is_filled
from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.formats.records import Records
from scaffolder.cases.shown import as_text, normalised, seen_fields
from scaffolder.cases.values import parse_boolean
from scaffolder.errors import Location, ScaffoldError, suggest
from scaffolder.experiment.columns import HumanLabels, Judged
from scaffolder.experiment.data import Cases
from scaffolder.phrases import quoted

_VERDICTS = {"pass": True, "passed": True, "fail": False, "failed": False}
_MOST_SKIPPED = 0.1


@dataclass(frozen=True, kw_only=True)
class Labelled:
    case: Case | None
    """None for an example that brings its own fields, and is none of the cases."""
    seen: dict[str, str]
    output: str
    passed: bool
    reason: str
    random: bool
    at: Location
    picked: bool = False
    """It is from a random sheet with so many rows skipped that the rest are not random."""


class MissingFieldError(ScaffoldError):
    """`key` is the setting under `human` that would mend it."""

    def __init__(self, key: str, message: str, *, help: str) -> None:
        super().__init__(message, help=help)
        self.key = key


def read_labels(column: Judged, spec: Cases, cases: Sequence[Case], folder: Path) -> list[Labelled]:
    """One label for each labelled output, or a ScaffoldError for the first fault."""
    if (human := column.human) is None:
        return []
    if human.file is None:
        return _distinct(_from_cases(column, human, cases))
    return _distinct(_LabelFile(column, human, spec, cases, folder / human.file).labels())


def _from_cases(column: Judged, human: HumanLabels, cases: Sequence[Case]) -> Iterator[Labelled]:
    names = _find_fields(human, list(field_names([case.fields for case in cases])))
    for case in cases:
        if is_filled(case.get(names["label"])):
            seen = seen_fields(case.fields, column.sees)
            yield _labelled(case.fields, names, case.location, case, seen, human.random_sample)


class _LabelFile:
    """A row names its case by id, or else holds the fields that the judge sees."""

    def __init__(
        self, column: Judged, human: HumanLabels, spec: Cases, cases: Sequence[Case], path: Path
    ) -> None:
        self._column, self._human, self._cases = column, human, cases
        ids = [sheet.CASE_ID, *filter(None, [spec.id])]
        describing = list(dict.fromkeys([*column.sees, *spec.inputs.values()]))
        known = [human.output, human.label, human.reason or sheet.REASON, *ids, *describing]
        self._records: Records = read_records(path, [*known, sheet.COLUMN, sheet.STAMP])
        self._fields = list(field_names(self._records.rows))
        self._id = next((name for name in ids if name in self._fields), None)
        self._describing = [name for name in describing if name in self._fields]

    def labels(self) -> Iterator[Labelled]:
        rows = self._records.rows
        if not rows:
            return
        names = _find_fields(self._human, self._fields)
        filled = [n for n, row in enumerate(rows) if is_filled(get_field(row, names["label"]))]
        picked = self._skipped(filled, names["output"]) > _MOST_SKIPPED * len(filled)
        for n in filled:
            row, at = rows[n], self._records.at(n)
            case = self._case(row, at)
            seen = seen_fields(case.fields if case else row, self._column.sees)
            drawn = self._is_drawn(row, seen, at)
            random = self._human.random_sample or (drawn and not picked)
            label = _labelled(row, names, at, case, seen, random)
            yield replace(label, picked=True) if drawn and not random else label

    def _skipped(self, filled: list[int], output: str) -> int:
        """The outputs left blank above the last label. Stopping early leaves a random sample."""
        above = self._records.rows[: max(filled, default=-1) + 1]
        keys = [
            (str(r.get(sheet.CASE_ID)), normalised(as_text(get_field(r, output)))) for r in above
        ]
        return len(set(keys) - {keys[n] for n in filled})

    def _case(self, row: Row, at: Location) -> Case | None:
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
        if absent := [name for name in self._column.sees if get_field(row, name) is None]:
            raise ScaffoldError(
                f"this label names no case, and lacks `{absent[0]}`, which the judge sees",
                help=f"give each row a `{sheet.CASE_ID}`, or the fields in `sees`",
                at=at,
            )
        alike = self._by_description.get(self._description(row), []) if self._describing else []
        sealed = all(case.split == "holdout" for case in alike)
        return alike[0] if alike and (len(alike) == 1 or sealed) else None

    def _is_drawn(self, row: Row, seen: dict[str, str], at: Location) -> bool:
        """Whether `label` wrote this row. If so, it must still be about what it was about."""
        stamp = str(row.get(sheet.STAMP)).strip()
        if (version := sheet.stamp_version(stamp)) is None:
            return False
        if version > sheet.VERSION:
            message = f"this sheet has version {version}, and this release reads {sheet.VERSION}"
            raise ScaffoldError(message, help="upgrade plan-to-eval", at=at)
        if (meant := str(row.get(sheet.COLUMN, self._column.name)).strip()) != self._column.name:
            raise ScaffoldError(
                f"this label is for {quoted(meant)}, and not for `{self._column.name}`",
                help="give each judged column its own sheet; after a renaming, edit this cell",
                at=at,
            )
        if stamp == sheet.stamp(seen):
            return True
        # The stamp also changes when `sees` grows, which does not make a label stale.
        for name, text in seen.items():
            shown = get_field(row, sheet.heading(name))
            if shown is not None and normalised(as_text(shown)) != normalised(text):
                raise ScaffoldError(
                    f"the case's `{name}` has changed since this output was labelled",
                    help="copy the new text into the row and check its label, or delete the row",
                    at=at,
                )
        return True

    @cached_property
    def _by_id(self) -> dict[str, Case]:
        return {case.id.strip(): case for case in self._cases}

    @cached_property
    def _by_description(self) -> dict[tuple[str, ...], list[Case]]:
        found = defaultdict(list)
        for case in self._cases:
            found[self._description(case.fields)].append(case)
        return found

    def _description(self, row: Row) -> tuple[str, ...]:
        return tuple(map(normalised, seen_fields(row, self._describing).values()))


def _find_fields(human: HumanLabels, fields: list[str]) -> dict[str, str]:
    """For `output`, `label` and `reason`, the field as the records spell it."""
    spelling, found = Spelling(fields), {}
    for key, name in {"output": human.output, "label": human.label, "reason": human.reason}.items():
        if not name:
            continue
        if not (spelled := spelling.find(name)):
            said = f"`{human.file}` has no field" if human.file else "no case has the field"
            raise MissingFieldError(key, f"{said} `{name}`", help=suggest(name, fields, "fields"))
        found[key] = spelled
    return found


def _labelled(
    row: Row,
    names: dict[str, str],
    at: Location,
    case: Case | None,
    seen: dict[str, str],
    random: bool,
) -> Labelled:
    output = get_field(row, names["output"])
    if output is None:
        message = f"this label has no `{names['output']}`"
        raise ScaffoldError(message, help="add the output that was labelled", at=at)
    reason = get_field(row, names["reason"]) if "reason" in names else None
    return Labelled(
        case=case,
        seen=seen,
        output=as_text(output),
        passed=_verdict(get_field(row, names["label"]), at),
        reason=as_text(reason).strip() if is_filled(reason) else "",
        random=random,
        at=at,
    )


def _verdict(value: Any, at: Location) -> bool:
    try:
        return parse_boolean(_VERDICTS.get(str(value).strip().lower(), value))
    except ValueError:
        raise ScaffoldError(
            f"the label {quoted(value)} is neither a pass nor a fail",
            help="write pass or fail (or yes, no, true, false, 1, 0), or leave it empty",
            at=at,
        ) from None


def _distinct(labels: Iterator[Labelled]) -> list[Labelled]:
    """A label given twice is one piece of evidence."""
    kept: dict[tuple[object, str], Labelled] = {}
    for label in labels:
        key = (
            label.case.id if label.case else tuple(label.seen.values()),
            normalised(label.output),
        )
        first = kept.setdefault(key, label)
        if first.passed != label.passed:
            raise ScaffoldError(
                f"this output has the opposite label on line {first.at.line}",
                help="settle which is right, and give both rows that label",
                at=label.at,
            )
        if label.random and not first.random:
            kept[key] = label
    return list(kept.values())
