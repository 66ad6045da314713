"""Cells that would be scored or passed on as something other than what was meant."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from unicodedata import normalize

from scaffolder.cases.case import Case
from scaffolder.cases.unicode import composed
from scaffolder.check.code.references import targets
from scaffolder.check.code.returns import parameter_types
from scaffolder.check.code.signatures import called
from scaffolder.check.rule import Severity, rule
from scaffolder.check.sites import sites
from scaffolder.check.subject import Subject
from scaffolder.errors import Finding
from scaffolder.phrases import counted, quoted

_LONGEST_LABEL = 80
_MOST_SPELLINGS = 20
_AROUND_A_LABEL = re.compile(r"""^[\s"'\u200b\ufeff]+|[\s"'\u200b\ufeff.,;:!\u3002]+$""")


@rule("input-is-text", Severity.ERROR)
def input_is_text(subject: Subject) -> Iterator[Finding]:
    """A parameter is annotated as a list, a number, a boolean or a model, and the cases give it
    text. Python would not object: the app would loop over the letters, or take `false` as true.

    Declare the field under `data.types`. If the function does expect text, correct its annotation.
    """
    prompts, inputs = subject.plan.prompts, subject.plan.data.inputs
    arms = targets(subject, prompts.adapter or prompts.entry_point, is_helper=bool(prompts.adapter))
    declared = {
        name: found
        for target in arms.values()
        if (function := called(target.reader, target.value))
        for name, found in parameter_types(target.reader, function).items()
        if name in inputs
    }
    for name, (annotation, needed) in declared.items():
        field = inputs[name]
        texts = [case for case in subject.sound_cases.cases if isinstance(case.inputs[name], str)]
        if texts:
            help = f"add `{field}: {needed}` to `data.types`"
            if field in subject.plan.data.types:
                help = f"declare `{field}` as `{needed}`, and write its values without outer quotes"
            yield Finding(
                f"the parameter `{name}: {annotation}` would get text "
                f"from {counted(len(texts), 'case')}",
                at=("data", "inputs", name),
                related={texts[0].location: f"the text {quoted(texts[0].inputs[name])}"},
                help=help,
            )


@rule("label-spellings", Severity.WARNING)
def label_spellings(subject: Subject) -> Iterator[Finding]:
    """Labels such as `Refund` and `refund.` differ from `refund` only in letter case, spaces or
    closing punctuation. An exact comparison scores the right answer as wrong on those cases.

    Spell each label one way. If the spellings are different answers, say so under `ignore`.
    """
    data = subject.plan.data
    columns = (site.expression for site in sites(subject) if site.role == "column")
    read = [field for expression in columns for field in expression.fields("case")]
    cases = sorted(subject.sound_cases.cases, key=lambda case: (case.file, case.line))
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
