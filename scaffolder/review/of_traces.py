"""Reviewing a file of logged traces. Those that have an answer make up a case file."""

import shlex
from collections.abc import Iterator
from typing import Any

from scaffolder.cases.case import Record, get_field
from scaffolder.cases.fixtures import escape_fixtures, unescape_fixtures
from scaffolder.cases.formats.records import Records
from scaffolder.cases.labels import as_text
from scaffolder.cases.reviews import PIN
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Cases
from scaffolder.phrases import counted
from scaffolder.review.answers import Answer, Answers
from scaffolder.review.holdout import Holdouts
from scaffolder.review.items import AnswerField, Item, Output, logged_steps
from scaffolder.review.review import Review, Scope, digest, shuffled

EXPECTED, LOGGED, REVIEW = "expected", "logged_output", "review"
FIELDS = ("id", "input", "messages", "tool_calls", LOGGED, "output", EXPECTED, "split")


class TraceReview(Review):
    question = "Did the app handle this well?"
    can_pin = True
    _known = (REVIEW, EXPECTED, PIN)

    def __init__(self, records: Records, scope: Scope, holdouts: Holdouts) -> None:
        source = records.path
        self.title, self.scope = source.name, scope.model_copy(update={"of": "traces"})
        self.path = source.with_name(f"{source.stem}-reviewed.jsonl")
        self._output = _output_field(records)
        unsealed = [row for row in records.rows if not holdouts.hold(row)]
        self._traces = {self._identify(row): row for row in unsealed}
        self.keys = shuffled(self._traces, scope)
        if sealed := len(records.rows) - len(unsealed):
            self.notes = [f"Left out {counted(sealed, 'trace')} of a holdout."]
        values = (self._default(row, "pass") for row in unsealed)
        self.answer_fields = [AnswerField.holding(EXPECTED, values)]

    def item(self, key: str) -> Item:
        rest = {name: x for name, x in self._trace(key).items() if x not in (None, "", [], {})}
        messages = rest.pop("messages") if _is_records(rest.get("messages")) else []
        if messages and "system" in rest:
            messages = [{"role": "system", "content": rest.pop("system")}, *messages]
        calls = rest.pop("tool_calls") if _is_records(rest.get("tool_calls")) else []
        id, output = rest.pop("id", key), rest.pop(self._output, "")
        given = {name: rest.pop(name) for name in ("input",) if name in rest}
        known = {name: rest.pop(name) for name in (EXPECTED,) if name in rest}
        error = as_text(rest.pop("error", ""))
        if not (given or messages):
            given, rest = rest, {}
        is_last_turn = bool(messages) and messages[-1].get("content") == given.get("input")
        return Item(
            id=as_text(id),
            inputs={} if is_last_turn else given,
            conversation=messages,
            steps=list(logged_steps(calls)),
            outputs=[Output("Output", output)],
            error=error,
            right_answer=known,
            fields=rest,
            must_pass=self._traces[key].get(PIN) is True,
        )

    def advice(self) -> Iterator[str]:
        keys = self.answers()
        if lacking := sum(row.get(EXPECTED) is None for key in keys for row in self._rows[key]):
            yield (
                f"No right answer was given for {counted(lacking, 'failing trace')}. "
                f"A column that compares with `{EXPECTED}` fails such a case whatever the app says."
            )
        yield f"To score the app on them: scaffold init --cases {shlex.quote(str(self.path))}"

    def _trace(self, key: str) -> Record:
        """Return a trace as it was logged. An import is a case file, in which `@` is doubled."""
        return unescape_fixtures(self._traces[key]) if self._output == LOGGED else self._traces[key]

    def _identify(self, trace: Record) -> str:
        """Hash what is judged, so that an answer outlives a new import with more feedback."""
        names = ("id", "input", self._output)
        return digest(*map(trace.get, names)) if trace.keys() >= set(names) else digest(trace)

    def _default(self, trace: Record, label: str) -> Any:
        """Return the right answer if none is typed. An output that passed is one."""
        known = trace.get(EXPECTED)
        return (
            (trace.get(self._output) if label == "pass" else None) if known in (None, "") else known
        )

    def _key_of(self, row: Record) -> str | None:
        return str(get_field(row, f"{REVIEW}.item"))

    def _read_row(self, key: str, row: Record) -> Answers:
        row = unescape_fixtures({x: row.get(x) for x in (EXPECTED, "failure", PIN, REVIEW)})
        review, expected = row[REVIEW], row[EXPECTED]
        is_typed = expected not in (None, self._default(self._trace(key), review.get("label")))
        own = {
            "failure": row.get("failure") or "",
            "right_answer": {EXPECTED: as_text(expected)} if is_typed else {},
            "must_pass": row.get(PIN) or False,
        }
        return list(map(Answer.model_validate, [review | own, *review.get("others", ())]))

    def _as_row(self, key: str, answers: Answers) -> Record:
        (answer, *others), trace = answers, self._trace(key)
        review = answer.model_dump(include={"label", "reason", "reviewer"}) | {"item": key}
        if others:
            review["others"] = [each.model_dump(exclude_defaults=True) for each in others]
        # A row that is there may have been edited, as when a customer's name is taken out.
        row = ({} if key in self._rows else trace) | {
            EXPECTED: self._default(trace, answer.label),
            **self._typed_values(answer),
            "failure": answer.failure or None,
            PIN: answer.must_pass,
            REVIEW: review,
        }
        # In a case file, a customer's `@notes.txt` would stand for that file.
        return escape_fixtures(row, Cases(files=[], inputs={}, id="id"))


def is_reviewed(row: Record) -> bool:
    return get_field(row, f"{REVIEW}.item") is not None


def _output_field(records: Records) -> str:
    path = records.path
    if not records.rows:
        raise ScaffoldError(f"{path.name} holds no traces", help="name a file that has some")
    if any(map(is_reviewed, records.rows)):
        raise ScaffoldError(
            f"{path.name} holds the answers of a review",
            help="to go on, name the file of traces that was reviewed",
        )
    for name in (LOGGED, "output"):
        if any(name in row for row in records.rows):
            return name
    raise ScaffoldError(
        f"{path.name} has no field `{LOGGED}` or `output`, and no plan has it as a case file",
        help="for an export of traces, run `scaffold cases import` first; otherwise name the "
        "app's answers `output`",
    )


def _is_records(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)
