"""What the app is shown."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

from scaffolder.cases.case import Case
from scaffolder.cases.fields import fold
from scaffolder.check.rule import Severity, rule
from scaffolder.check.sites import directed, formula, with_its_columns
from scaffolder.check.subject import Subject, shared
from scaffolder.errors import Finding
from scaffolder.phrases import more_cases
from scaffolder.plan.expressions import Expression
from scaffolder.plan.part import UnreadableError

_LABEL_NAME = re.compile(
    r"(expected|gold|golden|ideal|correct|true|reference|target)?(label|answer|output)s?"
    r"|(expected|gold|groundtruth|correct(?!ion|ed))\w*|ideal|answerkey"
)


@rule("label-as-input", Severity.ERROR)
def label_as_input(subject: Subject) -> Iterator[Finding]:
    """A field under `data.labels` gives the answer away. An app that is shown it scores well for a
    reason that production will not have.

    Take it out of `data.inputs`. If it is nested in an input, name the input's other parts one by
    one.
    """
    for parameter, field in subject.plan.data.inputs.items():
        for index, label in enumerate(subject.plan.data.labels):
            if _shares_a_part(field, label):
                yield Finding(
                    f"the input `{field}` gives the app the label `{label}`",
                    at=("data", "inputs", parameter),
                    related={("data", "labels", index): "a label"},
                    help="the app may see only what production would give it",
                )


@rule("input-looks-like-label", Severity.WARNING)
def input_looks_like_label(subject: Subject) -> Iterator[Finding]:
    """An input that is named like an answer, that the metric expects the output to equal, or that
    always equals a label, probably gives the answer away.

    Take it out of `data.inputs` and list it under `data.labels`. If production really sends it, say
    so under `ignore`.
    """
    data = subject.plan.data
    for parameter, field in data.inputs.items():
        if any(_shares_a_part(field, label) for label in data.labels):
            continue
        if sign := _sign_of_a_label(subject, field):
            yield Finding(
                f"the input `{field}` may give the answer away: {sign}",
                at=("data", "inputs", parameter),
                help="if production would not send it, move it to `data.labels`",
            )


@rule("inputs-in-two-splits", Severity.ERROR)
def inputs_in_two_splits(subject: Subject) -> Iterator[Finding]:
    """A case that is in two splits is learned from in one and scored in the other, so the score
    flatters the change.

    Remove one copy, or give both the same family.
    """
    if subject.plan.data.splits:
        pairs = [(first, copy) for first, copy in _copies(subject) if first.split != copy.split]
        for first, copy in pairs[:1]:
            yield Finding(
                f"this {copy.split} case has the same inputs as a {first.split} case"
                + more_cases(len(pairs) - 1),
                at=copy.location,
                related={first.location: f"in {first.split}"},
                help="remove one of the two, or put both in one family",
            )


@rule("duplicate-inputs", Severity.WARNING)
def duplicate_inputs(subject: Subject) -> Iterator[Finding]:
    """Cases with equal inputs ask one question several times. They weigh more than other cases, and
    if their labels differ the app cannot be right on both.

    Keep one. To call the app several times on each case, use `measure.repeats`.
    """
    pairs = [(first, copy) for first, copy in _copies(subject) if first.split == copy.split]
    for first, copy in pairs[:1]:
        yield Finding(
            f"this case has the same inputs as an earlier one{more_cases(len(pairs) - 1)}",
            at=copy.location,
            related={first.location: "the earlier one"},
            help="keep one of each; `measure.repeats` asks a case several times",
        )


@shared
def _copies(subject: Subject) -> list[tuple[Case, Case]]:
    """Pairs of the first case with some inputs and a later one. Withheld cases are left out."""
    cases = subject.sound_cases.cases
    repeated = {case.inputs_hash for case in cases if case.key != case.inputs_hash}
    equal = [case for case in cases if case.inputs_hash in repeated and not case.withheld]
    first: dict[str, Case] = {}
    in_order = sorted(equal, key=lambda case: (case.file, case.line))
    pairs = ((first.setdefault(case.inputs_hash, case), case) for case in in_order)
    return [(earlier, case) for earlier, case in pairs if earlier is not case]


def _shares_a_part(one: str, other: str) -> bool:
    shorter, longer = sorted((f"{fold(one)}.", f"{fold(other)}."), key=len)
    return longer.startswith(shorter)


def _sign_of_a_label(subject: Subject, field: str) -> str | None:
    if _LABEL_NAME.fullmatch(fold(field.rpartition(".")[2])):
        return "it is named like one"
    with suppress(UnreadableError):
        metric = subject.plan.measure.metric
        tests = with_its_columns(subject, formula(metric).expression)
        if directed(subject, metric).rises and any(_expects_an_echo(test, field) for test in tests):
            return "the metric expects the output to equal it"
    with suppress(UnreadableError):
        cases = subject.sound_cases.cases
        for label in subject.plan.data.labels:
            if all(case.get(field) == case.get(label) for case in cases):
                return f"it always equals the label `{label}`"
    return None


def _expects_an_echo(test: Expression, field: str) -> bool:
    match test.tree:
        case ast.Compare(left=left, ops=[ast.Eq()], comparators=[right]):
            sides = {Expression("", side).names: Expression("", side) for side in (left, right)}
            return sides.keys() == {("case",), ("output",)} and (
                sides["case",].fields("case") == [field]
                and not any(isinstance(n, ast.Name) and n.id == "len" for n in ast.walk(test.tree))
            )
    return False
