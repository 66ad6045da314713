"""From arms and cases to a finished table."""

import time
from collections.abc import Callable, Iterator, Sequence

from scaffolder.cases.case import Case
from scaffolder.experiment.columns import Computed, Judged, reads
from scaffolder.run.calling import arm_rows, call_arms, hire_needed, row_keys
from scaffolder.run.crew import Crew
from scaffolder.run.judging import Panel
from scaffolder.run.lanes import RETRIED
from scaffolder.run.scoring import hire_scorer, require_known_columns, score
from scaffolder.run.session import Session
from scaffolder.run.versions import Version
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
    with Crew() as scorers, Crew() as judges:
        panel = Panel(session, judges, with_labels=with_labels)
        with Crew() as arms:
            if hire_needed(arms, session, versions, keys):
                panel.hire()
            hire_scorer(scorers, session)
            for crew in (arms, scorers, judges):
                crew.wait_ready()
            for version in versions:
                session.cache.use(version.arm.name, version.lane.generation)
            before_calls()
            call_arms(arms, session, versions, cases, repeats)
            table.run.notes += _worker_notes(arms)
            table.run.calls = _calls(session, versions, keys, arms)
        table.arms = {version.arm.name: arm_rows(session, version, keys) for version in versions}
        panel.judge(table)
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
    from scaffolder.verdict.cells import Cells  # numpy is slow to import.

    columns = session.experiment.columns
    for name, rows in table.arms.items():
        if rows.errors:
            cells = Cells(table, name, columns)
            rows.cells |= {computed: list(cells.column(computed)) for computed in table.reads}


def _calls(session: Session, versions: Sequence[Version], keys: list[str], crew: Crew) -> Calls:
    lanes = [version.lane for version in versions]
    reused = [answer.created for lane in lanes for answer in lane.reused(keys)]
    retried = [lane.expired.get(key) for lane in lanes if lane.retry_errors for key in keys]
    return Calls(
        made=sum(lane.calls for lane in lanes) + sum(w.reruns for w in crew.workers.values()),
        cached=len(reused),
        errors_replaced=retried.count(RETRIED),
        oldest_reused=time.time() - min(reused) if reused else None,
    )


def _worker_notes(crew: Crew) -> Iterator[str]:
    for name, worker in crew.workers.items():
        if worker.serial_reason:
            yield f"Calls to {name} ran one at a time, as it works on its main thread only."
        if worker.reruns:
            yield (
                f"The process of {name} had to be replaced, so calls were sent again "
                f"({worker.reruns:,}). The cost may leave out what they had spent."
            )


def _unsteady_reads(session: Session, versions: Sequence[Version]) -> Iterator[str]:
    """An arm's snapshot cannot change during a run, but an ignored file that it reads can."""
    for lane in (version.lane for version in versions):
        changes = lane.surroundings.changes(lane.generation.reads) if lane.surroundings else ()
        if lane.calls and (changed := next(iter(changes), None)):
            session.cache.retire(lane.generation)
            yield (
                f"While {lane.name} ran, {changed} changed, and it reads that. "
                "Its answers may mix two states, and will not be reused."
            )


def _answers_without_requests(versions: Sequence[Version], keys: list[str]) -> Iterator[str]:
    for lane in (version.lane for version in versions):
        answers = [each for each in map(lane.answers.get, keys) if each and each.error is None]
        if 0 < (unasked := sum(not each.sent for each in answers)) < len(answers):
            yield (
                f"{lane.name} gave {unasked:,} of its {len(answers):,} answers without asking a "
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
        pairs = zip(*(map(v.lane.answers.get, keys) for v in (baseline, version)), strict=True)
        same = {one.sent == two.sent for one, two in pairs if one and two and one.sent and two.sent}
        if same == {True}:
            yield (
                f"Warning: {baseline.arm.name} and {version.arm.name} sent identical requests, "
                "although their prompt files differ. The change never reached the model, "
                "so any difference is noise."
            )
