"""From arms and cases to a finished table."""

import time
from collections.abc import Callable, Iterator, Sequence

from scaffolder.cases.case import Case
from scaffolder.experiment.columns import Computed, Judged, reads
from scaffolder.process.group import WorkerGroup
from scaffolder.run.arms.calling import arm_rows, call_arms, row_keys, start_needed_arms
from scaffolder.run.arms.versions import Version
from scaffolder.run.calls.caller import RETRIED
from scaffolder.run.columns.judging import Judging
from scaffolder.run.columns.scoring import require_known_columns, score, start_scorer
from scaffolder.run.session import Session
from scaffolder.table.table import Calls, Table


def measure(
    session: Session,
    versions: Sequence[Version],
    cases: Sequence[Case],
    *,
    repeats: int,
    with_labels: bool = False,
    before_calls: Callable[[], None] = lambda: None,
) -> Table:
    """Call, judge and score. Every worker must start before anything is spent.

    Of `table.run`, only `calls` and `notes` are filled in.
    """
    require_known_columns(session.experiment.columns)
    keys, table = row_keys(cases, repeats), _empty_table(session, cases, repeats)
    with WorkerGroup() as scorers, WorkerGroup() as judges:
        judging = Judging(session, judges, with_labels=with_labels)
        with WorkerGroup() as arms:
            if start_needed_arms(arms, session, versions, keys):
                judging.start()
            start_scorer(scorers, session)
            for group in (arms, scorers, judges):
                group.wait_ready()
            for version in versions:
                session.cache.use(version.arm.name, version.caller.generation)
            before_calls()
            call_arms(arms, session, versions, cases, repeats)
            table.run.notes += _worker_notes(arms)
            table.run.calls = _calls(session, versions, keys, arms)
        table.arms = {version.arm.name: arm_rows(session, version, keys) for version in versions}
        judging.judge(table)
        for rows in table.arms.values():
            score(session, table, rows, scorers)
    _settle_short_circuits(session, table)
    table.run.calls.cost = session.budget.cost
    table.run.notes += [*_unsteady_reads(session, versions), *_same_requests(table, versions, keys)]
    table.run.notes += _answers_without_requests(versions, keys)
    return table


def _empty_table(session: Session, cases: Sequence[Case], repeats: int) -> Table:
    spec, columns = session.experiment.cases, session.experiment.columns
    return Table(
        cases=cases,
        arms={},
        repeats=repeats,
        slices=spec.slices,
        category=spec.category,
        resampled_by=spec.resample or (spec.splits and spec.splits.by) or "case",
        judged={each.name: list(each.sees) for each in columns if isinstance(each, Judged)},
        reads={c.name: list(reads(c.function)) for c in columns if isinstance(c, Computed)},
    )


def _settle_short_circuits(session: Session, table: Table) -> None:
    """`acted and correct` is false on a silent row, even where `correct` failed."""
    from scaffolder.verdict.estimation.cells import Cells  # numpy is slow to import.

    columns = session.experiment.columns
    for name, rows in table.arms.items():
        if rows.errors:
            cells = Cells(table, name, columns)
            rows.cells |= {computed: list(cells.column(computed)) for computed in table.reads}


def _calls(
    session: Session, versions: Sequence[Version], keys: list[str], group: WorkerGroup
) -> Calls:
    callers = [version.caller for version in versions]
    reused = [answer.created for caller in callers for answer in caller.reused(keys)]
    retried = [caller.expired.get(key) for caller in callers if caller.retry_errors for key in keys]
    return Calls(
        made=sum(caller.calls for caller in callers)
        + sum(w.reruns for w in group.workers.values()),
        cached=len(reused),
        errors_replaced=retried.count(RETRIED),
        oldest_reused=time.time() - min(reused) if reused else None,
    )


def _worker_notes(group: WorkerGroup) -> Iterator[str]:
    for name, worker in group.workers.items():
        if worker.serial_reason:
            yield f"Calls to {name} ran one at a time, as it works on its main thread only."
        if worker.reruns:
            yield (
                f"The process of {name} had to be replaced, so calls were sent again "
                f"({worker.reruns:,}). The cost may leave out what they had spent."
            )


def _unsteady_reads(session: Session, versions: Sequence[Version]) -> Iterator[str]:
    """An arm's snapshot cannot change during a run, but an ignored file that it reads can."""
    for caller in (version.caller for version in versions):
        changes = caller.outside.changes(caller.generation.reads) if caller.outside else ()
        if caller.calls and (changed := next(iter(changes), None)):
            session.cache.retire(caller.generation)
            yield (
                f"While {caller.name} ran, {changed} changed, and it reads that. "
                "Its answers may mix two states, and will not be reused."
            )


def _answers_without_requests(versions: Sequence[Version], keys: list[str]) -> Iterator[str]:
    for caller in (version.caller for version in versions):
        answers = [each for each in map(caller.answers.get, keys) if each and each.error is None]
        if 0 < (unasked := sum(not each.sent for each in answers)) < len(answers):
            yield (
                f"{caller.name} gave {unasked:,} of its {len(answers):,} answers without asking a "
                "model. If the app has a cache of its own, turn it off: it merges repeats, and "
                "may hold another prompt's answers."
            )


def _same_requests(table: Table, versions: Sequence[Version], keys: list[str]) -> Iterator[str]:
    baseline, *others = versions
    for version in others:
        is_the_baseline = version.tree.fingerprint == baseline.tree.fingerprint
        if is_the_baseline and version.arm.name == "candidate":
            yield (
                "Warning: baseline and candidate have the same files, so this run tests no change. "
                "If yours is committed already, set `prompts.baseline` to a commit from before it."
            )
        if table.arms[version.arm.name].prompts == table.arms[baseline.arm.name].prompts:
            continue
        pairs = zip(*(map(v.caller.answers.get, keys) for v in (baseline, version)), strict=True)
        same = {one.sent == two.sent for one, two in pairs if one and two and one.sent and two.sent}
        if same == {True}:
            yield (
                f"Warning: {baseline.arm.name} and {version.arm.name} sent identical requests, "
                "although their prompt files differ. The change never reached the model, "
                "so any difference is noise."
            )
