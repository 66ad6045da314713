"""Rules on the case files, and on the fields that the app is shown."""

import ast
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize

from scaffolder.cases.case import ABSENT, Case, column, fold
from scaffolder.cases.unicode import composed
from scaffolder.check.code.references import adapters, entry_points
from scaffolder.check.code.signatures import called, parameter_types
from scaffolder.check.context import CheckContext, once_per_check
from scaffolder.check.plan_expressions import (
    all_expressions,
    directed,
    formula,
    row_values_seen,
    with_its_columns,
)
from scaffolder.check.rule import Severity, document_errors, rule
from scaffolder.errors import Finding, KeyPath, suggest
from scaffolder.phrases import counted, listed, more_cases, quoted
from scaffolder.plan.expressions import Expression
from scaffolder.plan.values import UnreadableError

document_errors(
    __name__,
    {
        "case-file-missing": """A file under `data.cases` does not exist.

        Correct its path, which starts at the plan's folder.""",
        "case-file-empty": """A case file holds no case, which usually means a failed export.

        Add cases, or take the file out of `data.cases`.""",
        "case-file-unreadable": """A case file is malformed, or its format or encoding is not what
        its name and the plan say.

        Save it as UTF-8 CSV, TSV, JSON Lines, JSON or YAML, or as xlsx. For another encoding,
        set `data.encoding`.""",
        "lfs-pointer": """The file is the small pointer that Git LFS leaves until the content has
        been fetched.

        Run `git lfs pull`. In GitHub Actions, give the checkout step `lfs: true`.""",
        "ragged-row": """A row has more or fewer cells than the header, usually because a cell
        contains a comma. Its values would land in the wrong fields.

        Put double quotes around the cell.""",
        "missing-field": """`data` names a field that the cases lack, or a case lacks an input, an
        id or a family.

        Correct the name, or fill the field in. A nested field is written `input.question`.""",
        "duplicate-id": """Rows are paired across arms by the case's id, so two cases cannot share
        one.

        Give each case its own id, or leave out `data.id` to have ids made from the inputs.""",
        "bad-boolean": """A field that marks controls, synthetic or withheld cases, or is declared
        `bool`, holds something that is neither true nor false.

        Write true, false, yes, no, 1 or 0, in any letter case. An empty cell is false.""",
        "bad-value": """A value does not have the type that `data.types` declares, or a test such as
        `data.control` cannot be applied to this case.

        Correct the value, the declared type or the test.""",
        "missing-fixture": """A value such as `@emails/long.txt` stands for that file's text. The
        file is missing, or cases are not allowed to read it.

        Add the file, from the plan's folder. For text that starts with `@`, write `@@`.""",
        "case-too-large": """A case, a fixture or a case file is over the limit on size or nesting.

        Shorten the case, or divide the file.""",
    },
)

_FILE_NOT_READ = ("case-file-missing", "case-file-empty", "case-file-unreadable", "lfs-pointer")

_LABEL_NAME = re.compile(
    r"(expected|gold|golden|ideal|correct|true|reference|target)?(label|answer|output)s?"
    r"|(expected|gold|groundtruth|correct(?!ion|ed))\w*|ideal|answerkey"
)

_LONGEST_LABEL = 80
_MOST_SPELLINGS = 20
_AROUND_A_LABEL = re.compile(r"""^[\s"'\u200b\ufeff]+|[\s"'\u200b\ufeff.,;:!\u3002]+$""")


@rule("unknown-field", Severity.ERROR)
def unknown_field(context: CheckContext) -> Iterator[Finding]:
    """An expression or a judge reads a field that no case has, so every row would be an error.

    Correct the name, or add the field to the cases. To look inside a cell that holds JSON, declare
    it as `json` under `data.types`.
    """
    found = context.cases
    if not found.cases or any(each.rule in _FILE_NOT_READ for each in found.problems):
        return
    known, reported = set(found.fields), " ".join(p.finding.message for p in found.problems)
    for at, field in _fields_named(context):
        if field in known or f"no case has the field `{field}`" in reported:
            continue
        parent, _, last = field.rpartition(".")
        help = suggest(field, found.fields, "fields")
        if parent in known and isinstance(found.cases[0].get(parent), str):
            help = f"`{parent}` is text; if it holds JSON, add `{parent}: json` to `data.types`"
        yield Finding(f"no case has the field `{field}`", at, help, word=last)


@rule("field-in-some-cases", Severity.WARNING)
def field_in_some_cases(context: CheckContext) -> Iterator[Finding]:
    """A column reads a field that some records leave out. Each of their rows will be an error, and
    enough errors leave a run without a verdict.

    Give every case the field, or read it with `case.get("name")`.
    """
    cases = context.sound_cases.cases
    for entry in all_expressions(context):
        # Behind `and`, `or` or `if`, a field may be read only where it is present.
        guarded = any(
            isinstance(n, ast.BoolOp | ast.IfExp) for n in ast.walk(entry.expression.tree)
        )
        if entry.role != "column" or guarded:
            continue
        for field in entry.expression.fields("case"):
            values = column([case.fields for case in cases], field, ABSENT)
            lacking = [case for case, value in zip(cases, values, strict=True) if value is ABSENT]
            if 0 < len(lacking) < len(cases):
                yield Finding(
                    f"`{field}` is absent from {counted(len(lacking), 'case')}",
                    at=entry.at,
                    word=field.rpartition(".")[2],
                    related={lacking[0].location: "this is one"},
                    help='fill it in, or read it with `.get("name")`, which gives None',
                )


@rule("unused-fixture", Severity.WARNING)
def unused_fixture(context: CheckContext) -> Iterator[Finding]:
    """No case reads this fixture, so it is not tested. A case may have left out the `@`, which
    sends the app the path instead of the text.

    Write `@path` in a case, or remove the fixture.
    """
    used = context.sound_cases.fixtures_used
    for index, name in enumerate(context.plan.data.fixtures):
        root = Path(os.path.realpath(context.folder / name))
        files = sorted(root.rglob("*")) if root.is_dir() else [root]
        unused = [
            os.path.relpath(file, context.folder)
            for file in files
            if os.path.isfile(file)
            and file.resolve() not in used
            and not any(part.startswith((".", "README")) for part in file.relative_to(root).parts)
        ]
        if unused:
            yield Finding(
                f"no case reads {listed(unused)}",
                at=("data", "fixtures", index),
                help=f"a case reads a fixture with the value `@{unused[0]}`",
            )


def _fields_named(context: CheckContext) -> Iterator[tuple[KeyPath, str]]:
    for entry in all_expressions(context):
        yield from ((entry.at, field) for field in entry.expression.fields("case"))
    of_row = dict(row_values_seen(context))
    with suppress(UnreadableError):
        for name, each in context.plan.measure.columns.items():
            for index, field in enumerate(each.readable("sees", [])):
                if (at := ("measure", "columns", name, "sees", index)) not in of_row:
                    yield at, field


@rule("label-as-input", Severity.ERROR)
def label_as_input(context: CheckContext) -> Iterator[Finding]:
    """A field under `data.labels` is also an input, so the app is shown the answer. Production will
    not have that help.

    Take it out of `data.inputs`. If it is nested in an input, name the input's other parts one by
    one.
    """
    for parameter, field in context.plan.data.inputs.items():
        for index, label in enumerate(context.plan.data.labels):
            if _shares_a_part(field, label):
                yield Finding(
                    f"the input `{field}` gives the app the label `{label}`",
                    at=("data", "inputs", parameter),
                    related={("data", "labels", index): "a label"},
                    help="the app may see only what production would give it",
                )


@rule("input-looks-like-label", Severity.WARNING)
def input_looks_like_label(context: CheckContext) -> Iterator[Finding]:
    """An input probably gives the answer away. It is named like an answer, or the metric expects
    the output to equal it, or it always equals a label.

    Take it out of `data.inputs` and list it under `data.labels`. If production really sends it, say
    so under `ignore`.
    """
    data = context.plan.data
    for parameter, field in data.inputs.items():
        if any(_shares_a_part(field, label) for label in data.labels):
            continue
        if sign := _sign_of_a_label(context, field):
            yield Finding(
                f"the input `{field}` may give the answer away: {sign}",
                at=("data", "inputs", parameter),
                help="if production would not send it, move it to `data.labels`",
            )


@rule("inputs-in-two-splits", Severity.ERROR)
def inputs_in_two_splits(context: CheckContext) -> Iterator[Finding]:
    """The same inputs are in two splits. You would tune on the case in one and test on it in the
    other, so the score would be too high.

    Remove one copy, or give both the same family.
    """
    if context.plan.data.splits:
        pairs = [(first, copy) for first, copy in _copies(context) if first.split != copy.split]
        for first, copy in pairs[:1]:
            yield Finding(
                f"this {copy.split} case has the same inputs as a {first.split} case"
                + more_cases(len(pairs) - 1),
                at=copy.location,
                related={first.location: f"in {first.split}"},
                help="remove one of the two, or put both in one family",
            )


@rule("duplicate-inputs", Severity.WARNING)
def duplicate_inputs(context: CheckContext) -> Iterator[Finding]:
    """Several cases have the same inputs, so that input weighs more than the others. If their
    labels differ, the app cannot be right on all of them.

    Keep one. To call the app several times on each case, use `measure.repeats`.
    """
    pairs = [(first, copy) for first, copy in _copies(context) if first.split == copy.split]
    for first, copy in pairs[:1]:
        yield Finding(
            f"this case has the same inputs as an earlier one{more_cases(len(pairs) - 1)}",
            at=copy.location,
            related={first.location: "the earlier one"},
            help="keep one of each; `measure.repeats` runs a case several times",
        )


@once_per_check
def _copies(context: CheckContext) -> list[tuple[Case, Case]]:
    """Pair each case with the first one that has its inputs. Leave out withheld cases."""
    cases = context.sound_cases.cases
    repeated = {case.inputs_hash for case in cases if case.key != case.inputs_hash}
    equal = [case for case in cases if case.inputs_hash in repeated and not case.withheld]
    first: dict[str, Case] = {}
    in_order = sorted(equal, key=lambda case: (case.file, case.line))
    pairs = ((first.setdefault(case.inputs_hash, case), case) for case in in_order)
    return [(earlier, case) for earlier, case in pairs if earlier is not case]


def _shares_a_part(one: str, other: str) -> bool:
    shorter, longer = sorted((f"{fold(one)}.", f"{fold(other)}."), key=len)
    return longer.startswith(shorter)


def _sign_of_a_label(context: CheckContext, field: str) -> str | None:
    if _LABEL_NAME.fullmatch(fold(field.rpartition(".")[2])):
        return "it is named like one"
    with suppress(UnreadableError):
        if _ends_with_answers(context, field):
            return "each of its conversations ends with the assistant's message"
    with suppress(UnreadableError):
        metric = context.plan.measure.metric
        tests = with_its_columns(context, formula(metric).expression)
        if directed(context, metric).rises and any(_expects_an_echo(test, field) for test in tests):
            return "the metric expects the output to equal it"
    with suppress(UnreadableError):
        cases = context.sound_cases.cases
        for label in context.plan.data.labels:
            if all(case.get(field) == case.get(label) for case in cases):
                return f"it always equals the label `{label}`"
    return None


def _ends_with_answers(context: CheckContext, field: str) -> bool:
    """Spot rows for fine-tuning. A `chat` leaves their last message out, and an app would not."""
    if context.plan.prompts.chat or fold(field.rpartition(".")[2]) != "messages":
        return False
    talks = [case.get(field) for case in context.sound_cases.cases]
    last = [talk[-1] if talk and isinstance(talk, list) else None for talk in talks]
    return bool(last) and all(isinstance(x, dict) and x.get("role") == "assistant" for x in last)


def _expects_an_echo(test: Expression, field: str) -> bool:
    match test.tree:
        case ast.Compare(left=left, ops=[ast.Eq()], comparators=[right]):
            sides = {Expression("", side).names: Expression("", side) for side in (left, right)}
            return sides.keys() == {("case",), ("output",)} and (
                sides["case",].fields("case") == [field]
                and not any(isinstance(n, ast.Name) and n.id == "len" for n in ast.walk(test.tree))
            )
    return False


@rule("input-is-text", Severity.ERROR)
def input_is_text(context: CheckContext) -> Iterator[Finding]:
    """A parameter is annotated as a list, a number, a boolean or a model, but the cases give it
    text. Python would not complain. The app would loop over the letters, or treat `false` as true.

    Declare the field under `data.types`. If the function does expect text, correct its annotation.
    """
    prompts, inputs = context.plan.prompts, context.plan.data.inputs
    arms = adapters(context) if prompts.adapter else entry_points(context)
    declared = {
        name: found
        for target in arms.values()
        if (function := called(target.resolver, target.value))
        for name, found in parameter_types(target.resolver, function).items()
        if name in inputs
    }
    for name, (annotation, needed) in declared.items():
        field = inputs[name]
        texts = [case for case in context.sound_cases.cases if isinstance(case.inputs[name], str)]
        if texts:
            help = f"add `{field}: {needed}` to `data.types`"
            if field in context.plan.data.types:
                help = f"declare `{field}` as `{needed}`, and write its values without outer quotes"
            yield Finding(
                f"the parameter `{name}: {annotation}` would get text "
                f"from {counted(len(texts), 'case')}",
                at=("data", "inputs", name),
                related={texts[0].location: f"the text {quoted(texts[0].inputs[name])}"},
                help=help,
            )


@rule("label-spellings", Severity.WARNING)
def label_spellings(context: CheckContext) -> Iterator[Finding]:
    """Labels such as `Refund` and `refund.` differ from `refund` only in letter case, spaces or
    closing punctuation. An exact comparison scores the right answer as wrong on those cases.

    Spell each label one way. If the spellings are different answers, say so under `ignore`.
    """
    data = context.plan.data
    columns = (entry.expression for entry in all_expressions(context) if entry.role == "column")
    read = [field for expression in columns for field in expression.fields("case")]
    cases = sorted(context.sound_cases.cases, key=lambda case: (case.file, case.line))
    for field in dict.fromkeys([*data.labels, *read]):
        if field in data.inputs.values():
            continue
        slips = list(_slips(cases, field))
        for usual, label, having in slips[:_MOST_SPELLINGS]:
            yield Finding(
                f"`{field}` is {label!r} in {counted(len(having), 'case')}, "
                f"and {usual!r} in others",
                at=having[0].location,
                related={case.location: "here too" for case in having[1:_MOST_SPELLINGS]},
                help=f"if they are the same answer, write {usual!r}",
            )


def _slips(cases: list[Case], field: str) -> Iterator[tuple[str, str, list[Case]]]:
    """Yield a label's usual spelling, a rarer one, and the cases that have the rarer one."""
    having: defaultdict[str, list[Case]] = defaultdict(list)
    for case in cases:
        value = case.get(field)
        for label in value if isinstance(value, list) else [value]:
            if isinstance(label, str) and len(label) <= _LONGEST_LABEL:
                having[composed(label)].append(case)
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for label, found in having.items():
        plain = normalize("NFKC", label).casefold()
        if bare := " ".join(_AROUND_A_LABEL.sub("", plain).split()):
            spellings[bare][label] = len(found)
    for counts in spellings.values():
        usual, *others = (label for label, _ in counts.most_common())
        yield from ((usual, label, having[label]) for label in others)
