"""Rules on the cases that must pass."""

from collections.abc import Iterator

from scaffolder.cases.case import Case
from scaffolder.cases.pinned import pinned_cases
from scaffolder.check.context import CheckContext, once_per_check
from scaffolder.check.plan_expressions import (
    all_expressions,
    dependencies,
    expressions,
    needs_a_run,
)
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding
from scaffolder.measures import Computed, MustPass
from scaffolder.phrases import counted
from scaffolder.plan.expressions import Expression
from scaffolder.plan.values import UnreadableError

_WHERE = ("measure", "must_pass", "where")


@once_per_check
def pinned(context: CheckContext) -> list[Case]:
    """List the cases, of any split, that `must_pass` pins."""
    must_pass, cases = context.plan.measure.must_pass, context.sound_cases.cases
    if not must_pass or not must_pass.where:
        return cases if must_pass else []
    where, parsed = _where(context), expressions(context)
    if needs_a_run(context, where) or not set(where.fields("case")) <= set(context.cases.fields):
        raise UnreadableError("where")
    columns = [Computed(n, parsed[n].function) for n in dependencies(context, where) if n in parsed]
    return pinned_cases(MustPass("", where=where.function), columns, cases)


def _where(context: CheckContext) -> Expression:
    for entry in all_expressions(context):
        if entry.at == _WHERE:
            return entry.expression
    raise UnreadableError("where")


@rule("pin-reads-output", Severity.ERROR)
def pin_reads_output(context: CheckContext) -> Iterator[Finding]:
    """`must_pass.where` depends on the app's answer, so a wrong answer could unpin its own case.

    Pin cases by their own fields, as in `where: case.bug`.
    """
    for name in needs_a_run(context, _where(context))[:1]:
        said = f"`must_pass.where` depends on `{name}`, which only a run gives"
        yield Finding(said, _WHERE, "pin cases by their own fields, as in `case.bug`")


@rule("pin-never-runs", Severity.WARNING)
def pin_never_runs(context: CheckContext) -> Iterator[Finding]:
    """`must_pass` pins no case, or pins cases of the holdout, which an ordinary run leaves sealed.

    Mark the cases that must pass, and keep them outside the holdout.
    """
    must_pass = context.plan.measure.must_pass
    if not must_pass or not must_pass.where:
        return
    if not (cases := pinned(context)):
        yield Finding("`must_pass` pins no case", _WHERE, "mark one, or correct the test")
    elif sealed := sum(case.split == "holdout" for case in cases):
        said = f"only a run of the holdout tests {counted(sealed, 'pinned case')}"
        yield Finding(said, _WHERE, "move them to dev: a case that was read is no longer sealed")
