"""Judged columns, and the labels that a judge is tested against."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from scaffolder.cases.labels import Labelled, MissingFieldError, read_labels, split_sees
from scaffolder.check.context import CheckContext
from scaffolder.check.plan_expressions import expressions, field_values, wired
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding, KeyPath, ScaffoldError
from scaffolder.files import read_text
from scaffolder.measures import Column, Compared, Computed, misread_comparison
from scaffolder.phrases import counted
from scaffolder.plan.measure_section import ColumnSpec, Human
from scaffolder.plan.values import UnreadableError
from scaffolder.plan.wiring import wire_cases, wire_judged

_FEWEST_LABELS, _ENOUGH_LABELS = 50, 100
_MOST_FIXED_LABELS = 30
_RANGE = r"[01] ?(?:-|\N{EN DASH}|to|and) ?(?:[3-7]|10|100)\b"
_SCALE = re.compile(
    rf"\b(?:rate|rating|score|grade|scale)\b[^.?\n]{{0,60}}?\b{_RANGE}(?! ?(?:sentence|word|item))"
    rf"|\b{_RANGE}[ -](?:scale|rating|score|stars)|\blikert\b"
    r"|\b(?:rate|score|grade)\b[^.?\n]{0,60}?\bout of (?:5|10|five|ten)\b",
    re.IGNORECASE,
)
_ANSWER = r"(?:answer|output|response|repl(?:y|ie)|version|completion|summar(?:y|ie)|translation)"
_BETTER = r"(?:better|worse|best|preferred|preferable|more \w+|less \w+)"
_OTHER_ARM = rf"(?:(?:other|old|previous|second|baseline(?:'s)?) (?:{_ANSWER}|prompt|one)|baseline)"
_TWO_OUTPUTS = re.compile(
    rf"(?:^|(?<=[.?!:,] ))which (?:of (?:the |these )?(?:two\b|{_ANSWER}s\b)"
    rf"|(?:{_ANSWER} |one )?(?:is {_BETTER}|do you prefer)|{_ANSWER}\b)"
    rf"|\b(?:compare|of|between) (?:the |these )?(?:two|both) {_ANSWER}s\b"
    rf"|\b{_ANSWER} (?-i:[A1])\b[^.?\n]{{0,60}}?\b(?:{_ANSWER}|or|than) (?-i:[B2])\b"
    rf"|\b(?:than|compared (?:to|with)|improve(?:s|ment)? (?:on|over)) the {_OTHER_ARM}\b",
    re.IGNORECASE | re.MULTILINE,
)
_COMPARING = {"same", "equal", "equals", "identical", "match", "matches", "correct", "expected"}
_NAMES_OF_ANOTHER = {"other", "old", "previous", "second", "baseline"}
_KINDS_OF_LABEL = {"label", "category", "class"}


@rule("rating-scale", Severity.WARNING)
def rating_scale(context: CheckContext) -> Iterator[Finding]:
    """The question asks for a rating, but a judge answers only pass or fail. Judges and people all
    mean something different by a 3 or a 4, so a rating is hard to validate or act on.

    Ask a yes-or-no question. For several qualities, add a column for each.
    """
    for at, each in _judged(context):
        if match := _SCALE.search(_question(context, each)):
            answer = "picks one of two outputs" if each.compare else "answers pass or fail"
            yield Finding(
                f"the judge is asked for a rating (`{match[0]}`), but {answer}",
                at=(*at, each.question_key),
                help="ask which output is better, and in what way"
                if each.compare
                else "ask a yes-or-no question that says what passes",
            )


@rule("comparative-question", Severity.ERROR)
def comparative_question(context: CheckContext) -> Iterator[Finding]:
    """The question asks which output is better, but a `judge` column shows only one output. The
    judge would still answer pass or fail, and the number would mean nothing.

    Write `compare` in place of `judge`, or ask a yes-or-no question about one output. To compare an
    output with a reference, name that field in `sees` and in the question.
    """
    for at, each in _judged(context):
        if each.compare:
            continue
        if words := comparing_words(_question(context, each), each.readable("sees", [])):
            yield Finding(
                f"the judge is asked to compare outputs (`{words}`), but sees only one",
                at=(*at, "judge"),
                help="write `compare` in place of `judge` to show it both arms' outputs, "
                "or ask a yes-or-no question about one",
            )


def comparing_words(question: str, sees: Sequence[str]) -> str | None:
    """Find the words in which a question asks about two outputs."""
    # "Better than the old answer" is sound if the judge sees a field such as `old_answer`.
    others = {word for field in sees for word in _words(field)} & _NAMES_OF_ANOTHER
    found = (match[0] for match in _TWO_OUTPUTS.finditer(question))
    return next((words for words in found if others.isdisjoint(_words(words))), None)


@rule("misread-comparison", Severity.ERROR)
def misread_comparison_rule(context: CheckContext) -> Iterator[Finding]:
    """In a `compare` column, the baseline always ties with itself. So `helpful == 1` is always 0%
    for the baseline, and an arm that is no better would win.

    Make the metric `mean(helpful)`. To limit losses, use a gate: `helpful == 0` with `at_most`.
    """
    measure, parsed = context.plan.measure, expressions(context)
    columns: list[Column] = [Computed(name, each.function) for name, each in parsed.items()]
    columns += [Compared(name, "") for name, each in measure.judged().items() if each.compare]
    for at, number in measure.numbers().items():
        with suppress(UnreadableError):
            found = wired(number)
            is_contrasted = at[1] == "metric" or (at[1] == "coverage" and not found.is_gate)
            if is_contrasted and (name := misread_comparison(found, columns)):
                yield Finding(
                    f"`{number.name}` reads `{name}`, on which the baseline always ties",
                    at=(*at, "value"),
                    help=f"write `mean({name})`, with no `where` on that column",
                )


@rule("judge-for-fixed-labels", Severity.WARNING)
def judge_for_fixed_labels(context: CheckContext) -> Iterator[Finding]:
    """Where the answer is one of a few fixed labels, comparing it is exact and free. A judge adds
    cost, delay and mistakes of its own.

    Compute the column, as in `output.route == case.route`.
    """
    for at, each in _judged(context):
        words = set(_words(_question(context, each)))
        for field in each.readable("sees", []):
            asks = words & _COMPARING and words & {*_words(field)[-1:], *_KINDS_OF_LABEL}
            if asks and _holds_fixed_labels(context, field):
                yield Finding(
                    f"the judge is asked to compare the output with `{field}`, "
                    "which holds a few fixed labels",
                    at=(*at, each.question_key),
                    help=f"compare it with an expression, such as `output == case.{field}`",
                )


@rule("unreadable-labels", Severity.ERROR)
def unreadable_labels(context: CheckContext) -> Iterator[Finding]:
    """A file of labels cannot be used. Each row needs the label, the output that was labelled, and
    the case that the output answered.

    Under `human`, set `output`, `label` and `reason` to the names of those fields in the file. Give
    each row a `case_id` or the fields in `sees`, and a label that is pass, fail or empty.
    """
    for at, _, labels in _labelled(context):
        if isinstance(labels, ScaffoldError):
            key = labels.key if isinstance(labels, MissingFieldError) else "file"
            yield Finding(labels.message, labels.at or (*at, key), labels.help)


@rule("unvalidated-judge", Severity.WARNING)
def unvalidated_judge(context: CheckContext) -> Iterator[Finding]:
    """The judge has not been compared with a person's labels, so you cannot tell its mistakes from
    the app's. Every verdict that depends on it says so.

    After a run, `scaffold label` writes a sheet of outputs. Fill it in and name it under
    the column's `human`.
    """
    for at, each in _judged(context):
        if each.is_left_out("human"):
            yield Finding(
                f"the judge of `{at[-1]}` is not validated by labels",
                at=at,
                help=f"label about {_ENOUGH_LABELS} outputs (`scaffold label` writes the "
                "sheet), and add `human: {file: ...}`",
            )


@rule("few-labels", Severity.WARNING)
def few_labels(context: CheckContext) -> Iterator[Finding]:
    """On fewer than 50 labels, the judge's error rates are too uncertain to tell a good judge from
    a poor one.

    Label about 100 outputs, with both passes and failures among them.
    """
    for at, _, labels in _labelled(context):
        if isinstance(labels, list) and len(labels) < _FEWEST_LABELS:
            yield Finding(
                f"the judge of `{at[-2]}` is tested against {counted(len(labels), 'label')}",
                at=at,
                help=f"label at least {_FEWEST_LABELS} outputs, and aim for {_ENOUGH_LABELS}",
            )


@rule("labels-without-reasons", Severity.QUESTION)
def labels_without_reasons(context: CheckContext) -> Iterator[Finding]:
    """When the judge and a person disagree, their two reasons show who is wrong and what the rubric
    lacks. A label alone shows neither.

    Give each label a sentence, and name that field as `reason` under `human`.
    """
    for at, human, labels in _labelled(context):
        if isinstance(labels, ScaffoldError):
            continue
        bare = sum(not label.reason for label in labels)
        if bare > len(labels) / 2:
            yield Finding(
                f"{bare:,} of {counted(len(labels), 'label')} come without a reason",
                at=(*at, "reason"),
                help="fill the reasons in" if human.reason else "name their field in `reason`",
            )


def _judged(context: CheckContext) -> Iterator[tuple[KeyPath, ColumnSpec]]:
    for name, each in context.plan.measure.judged().items():
        yield ("measure", "columns", name), each


def _question(context: CheckContext, judged: ColumnSpec) -> str:
    question = judged.question or ""
    if question.startswith("@") and os.path.isfile(path := context.folder / question[1:]):
        with suppress(ScaffoldError):
            return read_text(path)
    return question


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z]+", text.lower())


def _holds_fixed_labels(context: CheckContext, field: str) -> bool:
    values = [str(value) for value in field_values(context, field)]
    distinct = set(values)
    few = 1 < len(distinct) <= min(_MOST_FIXED_LABELS, len(values) / 3)
    is_input = field in context.plan.data.inputs.values()
    return few and not is_input and all(len(each.split()) <= 3 for each in distinct)


def _labelled(
    context: CheckContext,
) -> Iterator[tuple[KeyPath, Human, list[Labelled] | ScaffoldError]]:
    for at, each in _judged(context):
        with suppress(UnreadableError):
            if human := each.human:
                read = partial(_read_labels, context, str(at[-1]), each, human)
                yield (*at, "human"), human, context.outcome(at, read)


def _read_labels(
    context: CheckContext, name: str, column: ColumnSpec, human: Human
) -> list[Labelled]:
    path = context.folder / (human.file or "")
    if human.file and not (os.path.isfile(path) and path.stat().st_size):
        raise UnreadableError("the file is missing")
    cases = context.sound_cases
    if not set(split_sees(column.sees, cases.cases)[0]) <= set(cases.fields):
        raise UnreadableError("a field in `sees` is missing")
    judged = wire_judged(name, column)
    return read_labels(judged, wire_cases(context.plan), cases.cases, context.folder)
