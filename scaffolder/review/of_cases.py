"""Reviewing a plan's cases, or a run's outputs for them. The answers are laid over the cases."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from scaffolder.cases import reviews
from scaffolder.cases.case import Case, Record, flatten, put_field
from scaffolder.cases.labels import as_text
from scaffolder.cases.pinned import pinned_cases
from scaffolder.errors import ScaffoldError, suggest
from scaffolder.git.slots import with_short_paths
from scaffolder.measures import MustPass
from scaffolder.phrases import command
from scaffolder.plan.editing import Keys
from scaffolder.plan.expressions import syntax_tree
from scaffolder.plan.inference import typing_of
from scaffolder.plan.values import UnreadableError
from scaffolder.review.answers import Answer, Answers
from scaffolder.review.items import AnswerField, Item, Output, recorded_steps
from scaffolder.review.of_traces import EXPECTED
from scaffolder.review.plans import ReviewedPlan
from scaffolder.review.review import Review, Scope, digest, shuffled
from scaffolder.store.row import Row

_FILE = "reviews.jsonl"


class _PlanReview(Review):
    _known = reviews.FIELDS

    def __init__(self, plan: ReviewedPlan, cases: dict[str, Case]) -> None:
        self._plan, self._cases, spec = plan, cases, plan.spec
        self.path = plan.folder / (spec.reviews or _FILE)
        self._pin, self._pin_rule = _pinning(plan)
        self.can_pin = self._pin is not None
        marks = (self._pin, spec.control, spec.synthetic, spec.withheld)
        names = spec.labels or [name for name in spec.reads if name not in marks] or [EXPECTED]
        self.answer_fields = [
            AnswerField.holding(name, (case.get(name) for case in cases.values()))
            for name in names
            if name not in spec.file_fields
        ]
        self._is_linked = bool(spec.reviews)
        if not self._is_linked:
            self.notes = [f"The first answer adds `data.reviews` to {plan.path}."]

    def advice(self) -> Iterator[str]:
        yield f"The plan reads them. Next: {command('score', self._plan.name)}"

    def _parts(self, case: Case) -> Record:
        """Divide a case into what the page shows of it."""
        names = [each.name for each in self.answer_fields]
        hidden = {
            *names,
            *self._plan.spec.inputs.values(),
            self._plan.spec.id or "",
            self._pin or "",
        }
        others = flatten(case.fields, hidden)
        return {
            "id": case.id,
            "inputs": case.inputs,
            "right_answer": {x: case.get(x) for x in names if case.get(x) is not None},
            "fields": {name: value for name, value in others.items() if name not in hidden},
            "must_pass": self._is_pinned(case),
        }

    def _is_pinned(self, case: Case) -> bool:
        return bool(self._pin and pinned_cases(self._plan.must_pass, [], [case]))

    def _put(self, key: str, answers: Answers) -> None:
        """Move the row to the end, since of two rows about one case the later one counts."""
        super()._put(key, [])
        if answers:
            self._records.rows.append(self._as_row(key, answers))

    def _key_of(self, row: Record) -> str | None:
        reviews.require_version(row, self.path)
        return str(row.get("item"))

    def _read_row(self, key: str, row: Record) -> Answers:
        sets, names = row.get("sets", {}), [each.name for each in self.answer_fields]
        right = {name: as_text(sets[name]) for name in names if name in sets}
        own = row | {"right_answer": right}
        return list(map(Answer.model_validate, [own, *row.get("others", ())]))

    def _row_for(self, key: str, answers: Answers, *, was_pinned: bool, confirms: bool) -> Record:
        (answer, *others), case = answers, self._cases[key]
        sets = self._typed_values(answer)
        if (sets or confirms) and case.get(reviews.LABELLED_BY) == "model":
            sets[reviews.LABELLED_BY] = "person"
        # Another row may have pinned it, or unpinned it, so compare with the case's file too.
        if self._pin and len({answer.must_pass, was_pinned, self._is_pinned(case)}) > 1:
            sets[self._pin] = answer.must_pass
        return {
            "version": reviews.VERSION,
            "case_id": case.id,
            **answer.model_dump(exclude={"right_answer"}),
            "sets": sets,
            "was": {
                name: case.get(name) for name in (*(x.name for x in self.answer_fields), *sets)
            },
            "others": [each.model_dump(exclude_defaults=True) for each in others],
            "inputs_hash": case.inputs_hash,
            "item": key,
        }

    def _update_plan(self) -> None:
        values: dict[Keys, str] = {} if self._is_linked else {("data", "reviews"): _FILE}
        is_pinned = any(first.must_pass for first, *_ in self.answers().values())
        self._plan.add(values | self._pin_rule if is_pinned else values)
        self._is_linked, self._pin_rule = True, {} if is_pinned else self._pin_rule


class CaseReview(_PlanReview):
    """The cases themselves, such as those that a model wrote and labelled."""

    question = (
        "Is this a sound case, with the right answer? "
        "If it fails, give the right answer, or else the case is left out."
    )

    def __init__(self, plan: ReviewedPlan, scope: Scope, file: Path | None = None) -> None:
        cases = _in_file(plan.cases.values(), file)
        super().__init__(plan, {digest(x.id, x.inputs_hash): x for x in cases})
        self.title, self.scope = f"{plan.name}: cases", scope.model_copy(update={"of": "cases"})
        self.keys = shuffled(self._cases, scope)

    def item(self, key: str) -> Item:
        return Item(**self._parts(self._cases[key]))

    def _as_row(self, key: str, answers: Answers) -> Record:
        is_sound, was_pinned = answers[0].label == "pass", self._is_pinned(self._cases[key])
        row = self._row_for(key, answers, was_pinned=was_pinned, confirms=is_sound)
        return row | {"left_out": not (is_sound or self._typed_values(answers[0]))}


class OutputReview(_PlanReview):
    """One arm's first output for each case. Reading more repeats would count a case twice."""

    question = "Is this output right?"

    def __init__(self, plan: ReviewedPlan, scope: Scope) -> None:
        table = plan.table(scope.run)
        arm = scope.arm or ("candidate" if "candidate" in table.arms else list(table.arms)[-1])
        if arm not in table.arms:
            message = f"run {table.run.id} has no arm `{arm}`"
            raise ScaffoldError(message, help=suggest(arm, table.arms, "arms"))
        self._outputs: dict[str, Row] = {}
        cases = {}
        for row in table.arms[arm].rows[:: table.repeats]:
            if case := plan.open_case(row.case):
                key = digest(case.id, case.inputs_hash, row.output, row.error is None)
                self._outputs[key], cases[key] = row, case
        super().__init__(plan, cases)
        self.title = f"{plan.name}: outputs of {arm}"
        self.scope = scope.model_copy(update={"of": "outputs", "run": table.run.id, "arm": arm})
        # By case, so that another run's outputs come in the same order.
        by_case = {case.id: key for key, case in cases.items()}
        self.keys = [by_case[id] for id in shuffled(by_case, scope)]

    def item(self, key: str) -> Item:
        row = self._outputs[key]
        return Item(
            **self._parts(row.case),
            steps=list(recorded_steps(row)),
            outputs=[] if row.error else [Output("Output", row.output)],
            error=with_short_paths(row.error.message) if row.error else "",
        )

    def _as_row(self, key: str, answers: Answers) -> Record:
        row = self._outputs[key]
        fields = self._row_for(key, answers, was_pinned=self._is_pinned(row.case), confirms=False)
        return fields | {"output": row.output}


def _in_file(cases: Iterable[Case], file: Path | None) -> list[Case]:
    unsealed = [case for case in cases if case.split != "holdout"]
    if file is None:
        return unsealed
    spellings = {x for x in {case.file for case in unsealed} if x.resolve() == file.resolve()}
    return [case for case in unsealed if case.file in spellings]


def _pinning(plan: ReviewedPlan) -> tuple[str | None, dict[Keys, str]]:
    """Find the field that pins a case, and the keys that the plan needs before a pin counts.

    There is none if no one field switches a pin, or there is no pass or fail to hold a case to.
    """
    with suppress(UnreadableError):
        measure = plan.plan.measure
        if measure.must_pass and (must_pass := plan.must_pass):
            # `case.get("bug")` names its field in a text.
            nodes = ast.walk(syntax_tree(measure.must_pass.where or "True"))
            texts = [str(each.value) for each in nodes if isinstance(each, ast.Constant)]
            switches = (x for x in (*must_pass.marks, *texts) if _is_switch(must_pass, x))
            return next(switches, None), {}
        metric = measure.readable("metric")
        value = metric.value if metric else next(iter(measure.columns), "")
        if typing_of(plan.plan).columns.get(value) is bool:
            rule = {"value": value, "where": f"case.{reviews.PIN}"}
            return reviews.PIN, {("measure", "must_pass", key): x for key, x in rule.items()}
    return None, {}


def _is_switch(must_pass: MustPass, field: str) -> bool:
    """Tell whether true in this field pins a case, and false does not."""
    cases = [Case(id="", key="", unit="", inputs={}, fields={}) for _ in range(2)]
    for case, value in zip(cases, (True, False), strict=True):
        put_field(case.fields, field, value)
    with suppress(ScaffoldError):
        return pinned_cases(must_pass, [], cases) == cases[:1]
    return False
