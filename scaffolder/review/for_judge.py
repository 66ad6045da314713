"""Labelling a random sample of outputs for a judge, blind, into the sheet that the plan reads."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from scaffolder.cases import labels
from scaffolder.cases.case import Record, get_field, is_filled, put_field
from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.formats.records import Records
from scaffolder.cases.formats.writing import separator_for, write_records
from scaffolder.cases.labels import as_text, normalised, seen_fields, split_sees
from scaffolder.errors import ScaffoldError
from scaffolder.measures import Compared, HumanLabels
from scaffolder.models.judge_prompt import question_text
from scaffolder.phrases import command
from scaffolder.plan.editing import Keys
from scaffolder.report.label_sheet import DEFAULT_CASES, choose_column, draw, population, sheet_name
from scaffolder.review.answers import Answer, Answers
from scaffolder.review.items import Item, Output
from scaffolder.review.plans import ReviewedPlan
from scaffolder.review.review import Review, Scope, digest

_FAILURE, _REVIEWER, _OTHERS = "failure", "reviewer", "other_reviews"


class LabelReview(Review):
    """A person sees what the judge sees and no more: no arm, no step and no verdict."""

    def __init__(self, plan: ReviewedPlan, scope: Scope) -> None:
        judged = plan.judged()
        self._plan, self._column = plan, choose_column(judged, scope.column)
        column = self._column
        self._is_pair = isinstance(column, Compared)
        table = plan.table(scope.run or (plan.latest_comparison() if self._is_pair else None))
        self._next = command("run" if len(table.arms) > 1 else "score", plan.name)
        if self._is_pair and len(table.arms) == 1:
            message = f"`{column.name}` compares two outputs, and run {table.run.id} has one arm"
            raise ScaffoldError(message, help=f"run `{command('run', plan.name)}` first")
        human = column.human or HumanLabels(file=sheet_name(column, judged))
        self.title = f"{plan.name}: labels for {column.name}"
        self.question = question_text(column, plan.folder)
        self.scope = scope.model_copy(update={"of": "labels", "run": table.run.id})
        self.path = plan.folder / _writable_file(column.name, human)
        self._label, self._reason = human.label, human.reason or labels.REASON
        self._outputs = labels.PAIR if self._is_pair else (human.output,)
        if self._is_pair:
            self.labels = ("first", "second", "tie")
        self._of_case, self._of_row = split_sees(column.sees, table.cases)
        self._id = self._id_field()
        count = scope.cases or DEFAULT_CASES
        drawn = draw(table, column, self.question, cases=count, seed=scope.seed)
        stamps = {
            case.id: labels.stamp(seen_fields(case.fields, self._of_case), population(table))
            for case in filter(None, map(plan.open_case, table.cases))
        }
        names = {
            labels.CASE_ID: self._id,
            labels.OUTPUT: human.output,
            labels.LABEL: self._label,
            labels.REASON: self._reason,
        }
        rows = (
            {names.get(name, name): value for name, value in row.items()}
            for row in drawn
            if stamps.get(row[labels.CASE_ID]) == row[labels.STAMP]
        )
        self._drawn = {self._key_of(row): row for row in rows}
        self.keys = list(self._drawn)
        at = ("measure", "columns", column.name, "human")
        self._unlinked: dict[Keys, str] = {} if human.reason else {(*at, "reason"): self._reason}
        if not column.human:
            self._unlinked = {(*at, "file"): self.path.name, **self._unlinked}
            self.notes = [f"The first label adds `human` to `{column.name}` in {plan.path}."]

    def item(self, key: str) -> Item:
        row = self._drawn[key]
        titles = ("First", "Second") if self._is_pair else ("Output",)
        outputs = [
            Output(title, _data(row[name]), self._beside(row, name))
            for title, name in zip(titles, self._outputs, strict=True)
        ]
        seen = {name: _data(row[labels.heading(name)]) for name in self._of_case}
        return Item(id=row[self._id], inputs=seen, outputs=outputs)

    def advice(self) -> Iterator[str]:
        yield f"To hold the judge against them: {self._next}"

    def _beside(self, row: Record, output: str) -> Record:
        return {x: _data(_cell(row, labels.heading_beside(output, x))) for x in self._of_row}

    def _id_field(self) -> str:
        """Name cases as the file already does, since one field names the case of every row."""
        own, rows = self._plan.spec.id, self._read_as_saved().rows
        is_own = own and any(own in row for row in rows)
        return own if own and is_own and labels.CASE_ID not in rows[0] else labels.CASE_ID

    def _key_of(self, row: Record) -> str:
        beside = [labels.heading_beside(x, name) for x in self._outputs for name in self._of_row]
        cells = (_cell(row, name) for name in (self._id, *self._outputs, *beside))
        # A sheet spells out half a character, and the row must still be found when it is read back.
        return digest(*(normalised(x.encode(errors="backslashreplace").decode()) for x in cells))

    def _read_row(self, key: str, row: Record) -> Answers:
        if not is_filled(label := get_field(row, self._label)):
            return []
        own = {
            "label": labels.label_word(label, is_pair=self._is_pair),
            "reason": _cell(row, self._reason),
            "failure": _cell(row, _FAILURE),
            "reviewer": _cell(row, _REVIEWER),
        }
        return list(map(Answer.model_validate, [own, *json.loads(_cell(row, _OTHERS) or "[]")]))

    def _as_row(self, key: str, answers: Answers) -> Record:
        answer, *others = answers
        listed = [each.model_dump(exclude_defaults=True) for each in others]
        return {
            self._label: answer.label,
            self._reason: answer.reason,
            _FAILURE: answer.failure,
            _REVIEWER: answer.reviewer,
            _OTHERS: as_text(listed) if listed else "",
        }

    def _put(self, key: str, answers: Answers) -> None:
        """Fill in a row, or blank it. A row that was skipped must stay, to show that it was."""
        blank = dict.fromkeys((self._label, self._reason, _FAILURE, _REVIEWER, _OTHERS), "")
        for row in self._rows[key]:
            for name, value in (self._as_row(key, answers) if answers else blank).items():
                put_field(row, name, value)

    def _read_as_saved(self) -> Records:
        if not (self.path.exists() and self.path.stat().st_size):
            return Records(self.path)
        known = [labels.CASE_ID, *self._outputs, self._label, self._reason, labels.STAMP]
        return read_records(self.path, [*known, *filter(None, [self._plan.spec.id])])

    def _read_file(self) -> Records:
        """Read the sheet, and continue it with the rows that this review drew.

        An earlier draw's blank end goes, or it would count as skipped once a later row is labelled.
        """
        records = self._read_as_saved()
        while records.rows and self._is_untouched(records.rows[-1]):
            records.rows.pop()
        present = set(map(self._key_of, records.rows))
        records.rows += [_nested(row) for key, row in self._drawn.items() if key not in present]
        return records

    def _is_untouched(self, row: Record) -> bool:
        if not (labels.is_stamp(_cell(row, labels.STAMP)) and self._drawn):
            return False
        ours = {name.partition(".")[0] for name in next(iter(self._drawn.values()))}
        ours -= {self._label.partition(".")[0], self._reason.partition(".")[0]}
        return not any(is_filled(value) for name, value in row.items() if name not in ours)

    def _write_file(self) -> None:
        if not separator_for(self.path):
            super()._write_file()
            return
        drawn = next(iter(self._drawn.values()))
        fields = dict.fromkeys([*self._records.header, *drawn, _FAILURE, _REVIEWER, _OTHERS])
        write_records(self.path, list(fields), self._records.rows)

    def _update_plan(self) -> None:
        self._plan.add(self._unlinked)
        self._unlinked = {}


def _writable_file(column: str, human: HumanLabels) -> str:
    if human.file and human.file.lower().endswith((".csv", ".tsv", ".jsonl", ".ndjson")):
        return human.file
    raise ScaffoldError(
        f"the labels of `{column}` are in {human.file or 'the cases'}, which cannot be added to",
        help="save them as a .csv, .tsv or .jsonl file of their own, and name it in `human.file`",
    )


def _cell(row: Record, name: str) -> str:
    value = row[name] if name in row else get_field(row, name)
    return "" if value is None else as_text(value)


def _nested(row: Record) -> Record:
    """Give a drawn row the shape that it will have when it is read back."""
    nested: Record = {}
    for name, value in row.items():
        if not put_field(nested, name, value):
            nested[name] = value
    return nested


def _data(text: str) -> Any:
    """Show JSON as a record or a conversation, which is quicker to read."""
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text
