"""Putting the arms' rows into a table."""

from collections import Counter
from collections.abc import Sequence

from scaffolder.cases.case import Case
from scaffolder.run.arms import PreparedArm
from scaffolder.run.session import Session
from scaffolder.store.row import Row
from scaffolder.store.table import ArmRows, Table


def make_table(
    session: Session,
    arms: Sequence[PreparedArm],
    rows: Sequence[Sequence[Row]],
    cases: Sequence[Case],
    repeats: int,
) -> Table:
    """Put each arm's rows into a table."""
    spec = session.experiment.cases
    return Table(
        cases=cases,
        arms={arm.name: _arm_rows(session, arm, own) for arm, own in zip(arms, rows, strict=True)},
        repeats=repeats,
        slices=spec.slices,
        category=spec.category,
        answer_fields=list(spec.labels),
        checked_fields=list(spec.reads),
        resampled_by=spec.resample or (spec.splits and spec.splits.by) or "case",
    )


def _arm_rows(session: Session, arm: PreparedArm, rows: Sequence[Row]) -> ArmRows:
    tree, usages = arm.tree, [row.usage for row in rows if row.id is not None and row.usage.sent]
    models = {f"{usage.version or ''}\n{usage.others or ''}" for usage in usages}
    return ArmRows(
        name=arm.name,
        rows=rows,
        finishes=dict(Counter(usage.finish or "unknown" for usage in usages)),
        commit=tree.commit,
        dirty=tree.dirty,
        fingerprint=tree.fingerprint,
        model=arm.caller.model,
        answered_by=sorted({name for names in models for name in names.split("\n")} - {""}),
        prompts={
            path: session.secrets.redact(tree.read(path).decode(errors="replace"))
            for path in session.experiment.app.files
            if tree.find(path)
        },
    )
