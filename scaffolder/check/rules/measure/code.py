"""The scorers that columns name, and the fields that expressions expect of the output."""

from collections.abc import Iterator
from functools import partial

from scaffolder.check.code.references import Target, first_fault, reader_for, targets
from scaffolder.check.code.returns import AbsentField, absent_field
from scaffolder.check.code.signatures import parameters
from scaffolder.check.rule import Severity, rule
from scaffolder.check.sites import sites
from scaffolder.check.subject import Subject, shared
from scaffolder.errors import Finding, KeyPath, suggest
from scaffolder.experiment.app import Arm
from scaffolder.phrases import listed


@rule("scorer-missing", Severity.ERROR)
def scorer_missing(subject: Subject) -> Iterator[Finding]:
    """A function column is looked for beside the plan, and then in the app's working tree.

    Write `def name(case, output)` there, or correct the `module:name`.
    """
    said = set()
    for at, target in _scorers(subject).items():
        if (fault := target.absence) and fault not in said:
            said.add(fault)
            yield Finding(f"the scorer is missing: {fault.what}", at, fault.help)


@rule("scorer-misfit", Severity.ERROR)
def scorer_misfit(subject: Subject) -> Iterator[Finding]:
    """A scorer is called with two arguments, by position: the case, then the output.

    Give it the parameters `(case, output)`. To use a function of the app's that takes something
    else, call it from a scorer of your own.
    """
    help = "a scorer is a function of `(case, output)`"
    for at, target in _scorers(subject).items():
        function = target.function
        if target.is_uncallable or (function and function.needs_instance):
            yield Finding(f"`{target.reference}` is not a plain function", at, help)
        elif function and (taken := parameters(function)).misfit(2, ()):
            yield Finding(f"`{target.reference}` takes `({', '.join(taken.names)})`", at, help)
        elif function and taken.by_position[:2] == ("output", "case"):
            yield Finding(f"`{target.reference}` has `output` and `case` swapped", at, help)


@rule("unknown-output-field", Severity.ERROR)
def unknown_output_field(subject: Subject) -> Iterator[Finding]:
    """The entry point's declared return type has no such field, so the expression would fail on
    every answer, after it was paid for. Dataclasses, pydantic models, TypedDicts and NamedTuples
    are read. Only their fields reach the table: their properties and methods do not.

    Correct the field's name. `output.get("name")` reads one that only some arms return, and an
    adapter can return anything else.
    """
    if subject.plan.prompts.adapter:
        return
    arms, said = targets(subject, subject.plan.prompts.entry_point), set()
    for at, dotted in _output_fields(subject):
        for absent, where in first_fault(arms, partial(_absent_field, dotted)):
            kinds = listed(shape.name for shape in absent.shapes)
            message = (
                f"`output.{dotted}` cannot be read{where}: {kinds} has no field `{absent.name}`"
            )
            if message not in said:
                said.add(message)
                yield Finding(message, at, _remedy(absent, where), word=absent.name)


@shared
def _scorers(subject: Subject) -> dict[KeyPath, Target]:
    """Each function once, at the first column that names it."""
    places: dict[str, KeyPath] = {}
    for name, column in subject.plan.measure.columns.items():
        if reference := column.readable("function"):
            places.setdefault(reference, ("measure", "columns", name, "function"))
    if not places or not (reader := reader_for(subject, subject.tree(Arm("working tree")))):
        return {}
    return {at: Target(reader, reference, is_helper=True) for reference, at in places.items()}


def _absent_field(dotted: str, target: Target) -> AbsentField | None:
    function = target.function
    return absent_field(target.reader, function, dotted) if function else None


def _remedy(absent: AbsentField, in_some_arms: str) -> str:
    if not any(shape.is_record for shape in absent.shapes):
        return "the entry point is declared to give a plain value here: use the value itself"
    if any(absent.name in shape.others for shape in absent.shapes):
        return "it is an attribute but no field, so it is not stored: return it from an adapter"
    if in_some_arms:
        return f'write `.get("{absent.name}")` for a field that only some arms return'
    return suggest(absent.name, [name for each in absent.shapes for name in each.fields], "fields")


def _output_fields(subject: Subject) -> Iterator[tuple[KeyPath, str]]:
    for site in sites(subject):
        yield from ((site.at, dotted) for dotted in site.expression.fields("output"))
