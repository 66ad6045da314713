"""Running an experiment from start to verdict, and reading a stored one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from scaffolder.cases.case import dataset_fingerprint, split_fingerprint
from scaffolder.experiment import Experiment
from scaffolder.generate.manifest import edited_code
from scaffolder.history.entries import Entry, read_entries
from scaffolder.models.prices import rates
from scaffolder.run.arms import prepare_arms
from scaffolder.run.calls.health import CallsFailedError
from scaffolder.run.checks.fairness import assess_fairness
from scaffolder.run.early_stop import plan_early_stop
from scaffolder.run.holdout import Seal
from scaffolder.run.measuring import measure
from scaffolder.run.notes import answers_without_requests, same_files, what_is_compared
from scaffolder.run.options import Listener, Options
from scaffolder.run.selection import Selection, select
from scaffolder.run.session import Session, open_session
from scaffolder.store.batches import Batches
from scaffolder.store.cache import digest
from scaffolder.store.database import sole_run
from scaffolder.store.row import Row
from scaffolder.store.run_records import append_record, new_stamp
from scaffolder.store.stored_tables import save_table, stored_table
from scaffolder.store.table import RunFacts, Table
from scaffolder.verdict.result import Result

_MEASURED_FACTS = (
    "calls",
    "doubts",
    "unchanged",
    "unproven",
    "proofs",
    "failed_checks",
    "timed_together",
    "stopped_early",
)


def evaluate(
    experiment: Experiment,
    options: Options | None = None,
    *,
    split: str = "dev",
    arm: str | None = None,
    cases: str | Path | None = None,
    reason: str | None = None,
) -> Result:
    """Do what `scaffold run` does, silently. It is safe inside a running event loop."""
    with open_session(experiment, options or Options(), Listener()) as session:
        selection = select(session, split, arm, Path(cases) if cases else None)
        return run_selection(session, selection, reason)[1]


def load_table(experiment: Experiment, run_id: str | None = None) -> Table:
    """Read the table of a stored run, by default the latest. No call is made."""
    return stored_table(experiment.folder, run_id)


def run_selection(
    session: Session, selection: Selection, reason: str | None = None
) -> tuple[Table, Result]:
    """Measure, decide, and keep the table and the record."""
    experiment = session.experiment
    if len(selection.arms) > 1:
        experiment.measure.require_directions()
    with sole_run(session.store, session.listener.waiting):
        # A damaged record should stop a run before it spends, not after.
        earlier = read_entries(session.store)
        session.preloads.append(partial(import_module, "scaffolder.run.history_record"))
        session.preloads.append(partial(rates, experiment.app.model))
        table, draws = _table(session, selection, reason, earlier)
        from scaffolder.run.history_record import conclude

        result, record = conclude(session, table, earlier, draws)
        save_table(session.database, table)
        append_record(session.store, record)
    return table, result


def _table(
    session: Session, selection: Selection, reason: str | None, earlier: list[Entry]
) -> tuple[Table, dict[str, str]]:
    """Measure, and name the set of answers that each arm was scored on."""
    run = _facts(session, selection)
    seal = Seal.of(session, selection.cases, earlier) if selection.split == "holdout" else None
    arms = prepare_arms(session, selection.arms)
    redraw = None
    if seal:
        redraw = seal.why_redrawn(selection, arms)
        seal.require_reason(arms[selection.subject], reason, redraw)
    if session.options.fresh and not _resumes_a_fresh_batch(session):
        # Whatever has changed out of sight has made every stored answer stale, not only these.
        session.secrets.require()
        session.cache.retire()
        session.cache.set_safe_concurrency(None)
        session.traces.responses.set_aside()
        arms = prepare_arms(session, selection.arms)

    def record_look() -> None:
        if seal:
            run.looks = seal.record_look(arms[selection.subject], run, reason, bool(redraw))

    try:
        table = measure(
            session,
            arms,
            selection.cases,
            repeats=session.experiment.repeats,
            with_labels=True,
            purpose="holdout" if seal else "run",
            before_calls=record_look,
            stop=plan_early_stop(session, selection, arms, earlier, run),
        )
    except CallsFailedError as error:
        if seal:
            error.message = f"{error.summary}; `--check` shows why, on a case that is not sealed"
        raise
    assess_fairness(session, table, arms)
    run.notes += what_is_compared(session, arms)
    table.run.notes += [*same_files(table), *answers_without_requests(table)]
    notes = [*run.notes, *selection.notes, *(seal.notes() if seal else ()), *table.run.notes]
    found = {name: getattr(table.run, name) for name in _MEASURED_FACTS}
    table.run = replace(run, notes=notes, **found)
    return table, {name: _draw(arm.rows) for name, arm in table.arms.items()}


def _resumes_a_fresh_batch(session: Session) -> bool:
    """Tell whether this same command was stopped while it waited, having made its fresh start."""
    return session.options.batch and any(x.is_fresh for x in Batches(session.store).under_way())


def _draw(rows: Sequence[Row]) -> str:
    """Identify an arm's set of answers by the oldest, so that filling a gap does not change it."""
    return digest(min((row.created for row in rows if row.id), default=None))[:8]


def _facts(session: Session, selection: Selection) -> RunFacts:
    experiment, (id, started) = session.experiment, new_stamp()
    return RunFacts(
        id=id,
        name=experiment.name,
        decision=experiment.decision,
        started=started,
        split=selection.split,
        has_holdout=any(case.split == "holdout" for case in session.cases),
        withheld=selection.withheld,
        dataset_fingerprint=dataset_fingerprint(selection.source),
        split_fingerprint=split_fingerprint(selection.source),
        judge=experiment.judge.model if experiment.judge else None,
        known_gaps=list(experiment.known_gaps),
        notes=[
            f"{name} has been edited by hand, so this run may not measure what the plan says."
            for name in edited_code(experiment.folder)
        ],
    )
