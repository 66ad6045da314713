"""How the metric, the coverage and the guardrail stand to one another."""

from collections.abc import Iterator
from contextlib import suppress

from scaffolder.check.equivalence import Meanings
from scaffolder.check.rule import Severity, rule
from scaffolder.check.scales import typing
from scaffolder.check.selection import may_count, truths
from scaffolder.check.sites import formula, needs_a_run, row_filter, wired
from scaffolder.check.subject import Subject
from scaffolder.errors import Finding, KeyPath
from scaffolder.plan.part import UnreadableError
from scaffolder.plan.sections.measure import Guardrail, Number

_METRIC, _GUARDRAIL = ("measure", "metric"), ("measure", "guardrail")


@rule("duplicate-number-name", Severity.ERROR)
def duplicate_number_name(subject: Subject) -> Iterator[Finding]:
    """Verdicts, reports and the JSON result know a number by its name. Of two with one name, a
    reader would see only one, and could not tell which.

    Give each number a name of its own.
    """
    first: dict[str, KeyPath] = {}
    for at, number in subject.plan.measure.numbers().items():
        name = number.readable("name")
        if name and first.setdefault(name, at) != at:
            yield Finding(
                f"two numbers are called `{name}`",
                at=(*at, "name"),
                related={(*first[name], "name"): "the other one"},
                help="rename one of them",
            )


@rule("no-coverage", Severity.ERROR)
def no_coverage(subject: Subject) -> Iterator[Finding]:
    """A metric that counts only the rows where the app acted rises when the app stays silent on
    hard cases. Coverage shows that, and stops such a candidate from shipping.

    Add `measure.coverage`: the rate at which the app acts, over the cases where it should.
    """
    measure = subject.plan.measure
    if measure.coverage is None and needs_a_run(subject, row_filter(measure.metric)):
        yield Finding(
            "the metric's rows depend on the output, and no coverage is measured",
            at=(*_METRIC, "where"),
            help="add a number for how often the app acts, such as "
            "`coverage: {name: answered, value: acted, where: not control}`",
        )


@rule("guardrail-restates-metric", Severity.ERROR)
def guardrail_restates_metric(subject: Subject) -> Iterator[Finding]:
    """A guardrail exists to catch a cheap way of raising the metric. If it is the metric's own
    test, or its opposite, on the same rows, it improves whenever the metric does and catches
    nothing. Columns are compared by what they compute, not by name.

    Guard what the metric cannot see, such as how often the app acts on controls.
    """
    metric, guardrail = subject.plan.measure.metric, subject.plan.measure.guardrail
    if not isinstance(guardrail, Guardrail):
        return
    if relation := _relation(subject, metric, guardrail):
        yield Finding(
            f"the guardrail is {relation} the metric, on the same rows",
            at=(*_GUARDRAIL, "value"),
            related={(*_METRIC, "value"): "the metric"},
            help="guard what a cheap win would damage, such as acting on controls; "
            "if nothing could be gamed, write `guardrail: {none: REASON}`",
        )


@rule("guardrail-not-on-controls", Severity.WARNING)
def guardrail_not_on_controls(subject: Subject) -> Iterator[Finding]:
    """The commonest cheap win is to act on everything. Only cases where the app should not act can
    show it, and among many others they are drowned out.

    Filter the guardrail with `where: control`, and mark those cases with `data.control`. If it
    guards something else, such as length or cost, say so under `ignore`.
    """
    guardrail = subject.plan.measure.guardrail
    if not isinstance(guardrail, Guardrail):
        return
    with suppress(UnreadableError):
        if any(guardrail_restates_metric(subject)):
            return
    if not all(case.control for case in may_count(subject, guardrail)):
        marked = any(case.control for case in subject.cases.cases)
        if not marked and "control" in row_filter(guardrail).names:
            return
        how = "" if marked else "mark such cases with `data.control`, and "
        yield Finding(
            "the guardrail is not measured on controls, the cases where the app should not act",
            at=(*_GUARDRAIL, "where"),
            help=f"{how}give it `where: control`",
        )


@rule("constant-number", Severity.WARNING)
def constant_number(subject: Subject) -> Iterator[Finding]:
    """A number that reads nothing of the app's answer, or whose filter already settles its value,
    is the same in every arm. As a metric it never wins, and as a gate it never stops anything.

    Make its value depend on the output, and keep that test out of its `where`.
    """
    for at, number in subject.plan.measure.numbers().items():
        with suppress(UnreadableError):
            if at[1] == "also" and not wired(number).is_gate:
                continue
            if why := _why_constant(subject, number):
                help = "measure something that the app's answer can change"
                yield Finding(f"`{number.name}` cannot change: {why}", (*at, "value"), help)


def _why_constant(subject: Subject, number: Number) -> str | None:
    value, where = formula(number), row_filter(number)
    if not needs_a_run(subject, value.expression) and not needs_a_run(subject, where):
        return "it reads nothing of the app's answer"
    if value.kind != "rate":
        return None
    meanings = Meanings(subject)
    rows = meanings.truth(where)
    passing = meanings.truth(value.expression) & rows
    if rows and passing in (0, rows):
        return f"it is {'true' if passing else 'false'} on every row that it counts"
    return None


def _relation(subject: Subject, metric: Number, guardrail: Number) -> str | None:
    meanings = Meanings(subject)
    rows, guarded = (meanings.truth(row_filter(each)) for each in (metric, guardrail))
    if not rows or (rows != guarded and not _select_alike(subject, metric, guardrail)):
        return None
    one, other = formula(metric), formula(guardrail)
    if not all(
        each.kind == "rate" or typing(subject).of(each.expression.tree) is bool
        for each in (one, other)
    ):
        same = meanings.term(one.expression) == meanings.term(other.expression)
        return "the same as" if same and one.kind == other.kind else None
    differing = (meanings.truth(one.expression) ^ meanings.truth(other.expression)) & rows
    return {0: "the same test as", rows: "the opposite of"}.get(differing)


def _select_alike(subject: Subject, *numbers: Number) -> bool:
    """Whether two filters that differ in meaning pick the very same cases of this set."""
    with suppress(UnreadableError):
        one, other = (truths(subject, row_filter(number)) for number in numbers)
        return one == other and None not in one and any(one)
    return False
