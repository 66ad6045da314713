"""`--dry-run`: what a run would call and cost, found without calling anything."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from scaffolder.run.arms import PreparedArm, prepare_arms
from scaffolder.run.calls.caller import NEW_DAY
from scaffolder.run.columns.scorers import Scorers
from scaffolder.run.rounds import Sitting, is_timed
from scaffolder.run.selection import Selection
from scaffolder.run.session import Session
from scaffolder.run.tables import make_table
from scaffolder.store.row import Row


@dataclass(frozen=True)
class ArmForecast:
    commit: str
    needed: int
    """The rows that have no answer for this version of the arm. At most these are paid for."""
    cached: int
    recorded: int
    """Of those needed, the rows with recorded responses, which are free if they ask the same."""
    again: int
    """Of those cached, the rows that run again beside another arm, under replay."""
    why: str | None
    cost: float | None
    """At the mean cost of this arm's earlier calls, if there are any with a price."""


@dataclass(frozen=True)
class Forecast:
    split: str
    cases: int
    arms: dict[str, ArmForecast]
    judge_needed: int
    """At most: equal outputs are judged once, and a failed call has nothing to judge."""
    judge_cached: int


def forecast(session: Session, selection: Selection) -> Forecast:
    repeats, cases = session.experiment.repeats, selection.cases
    arms = prepare_arms(session, selection.arms)
    for arm in arms if session.options.fresh else ():
        arm.caller.generation = None
    rows = [arm.caller.rows(cases, repeats) for arm in arms]
    timed = is_timed(session.experiment)
    if session.options.batch:
        from scaffolder.run.batches.suitability import require_batchable_plan

        require_batchable_plan(session, [arm.caller.model for arm in arms], is_timed=timed)
    with Scorers(session, with_labels=True) as scorers:
        sitting = Sitting(session, arms, "holdout" if selection.split == "holdout" else "run")
        reusable = sitting.reusable(rows, scorers.need_traces)
        needed, cached = scorers.judge_forecast(make_table(session, arms, rows, cases, repeats))
    found = {
        arm.name: _arm_forecast(session, arm, own, kept, timed=timed)
        for arm, own, kept in zip(arms, rows, reusable, strict=True)
    }
    if session.options.fresh:
        needed, cached = needed + cached, 0
        found = {name: replace(arm, why="--fresh was given") for name, arm in found.items()}
    return Forecast(selection.split, len(cases), found, needed, cached)


def _arm_forecast(
    session: Session, arm: PreparedArm, rows: Sequence[Row], kept: Sequence[Row], *, timed: bool
) -> ArmForecast:
    replays = not (timed or session.options.fresh)
    has_recording = session.traces.responses.has_any
    to_run = [
        (row, replays and has_recording(row.key))
        for row, x in zip(rows, kept, strict=True)
        if x.is_pending
    ]
    is_same_day = arm.caller.why_asked_again != NEW_DAY
    again = sum(is_same_day and recorded and not row.is_pending for row, recorded in to_run)
    needed, last = len(to_run) - again, session.cache.last_used(arm.name)
    same_model = last and last.parts["model"] == arm.caller.model
    cost = session.cache.mean_cost(last if last and same_model else arm.generation)
    has_rows = arm.caller.has_worked
    unseen = "these rows have not been answered" if has_rows else "nothing is cached for it"
    if needed and not any(row.is_pending for row in rows):
        unseen = "time is measured live" if timed else "another arm must run, so all do"
    return ArmForecast(
        commit=arm.tree.commit,
        needed=needed,
        cached=len(rows) - needed,
        recorded=sum(recorded for _, recorded in to_run) - again,
        again=again,
        why=(arm.why_stale() or unseen) if needed else None,
        cost=_cost_of(needed, cost, arm.caller.model, batch=session.options.batch),
    )


def _cost_of(calls: int, each: float | None, model: str, *, batch: bool) -> float | None:
    if not calls:
        return 0
    share: float | None = 1
    if batch:
        from scaffolder.run.batches.suitability import share_of_live_price

        share = share_of_live_price(model)
    # An arm's first call is live in any case.
    return None if each is None or share is None else each * (1 + (calls - 1) * share)
