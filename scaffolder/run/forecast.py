"""`--dry-run`: what a run would call and cost, found without calling anything."""

from dataclasses import dataclass, replace
from statistics import fmean

from scaffolder.apps.supervisor import WorkerGroup
from scaffolder.run.arms import Version, find_versions
from scaffolder.run.calling import arm_rows, row_keys
from scaffolder.run.columns.judged import Judging
from scaffolder.run.selection import Selection
from scaffolder.run.session import Session
from scaffolder.store.cache import Generation
from scaffolder.store.table import RowError, Table

_NOT_CALLED = RowError("provider", "not called yet")


@dataclass(frozen=True)
class ArmForecast:
    commit: str
    needed: int
    cached: int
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
    repeats = session.experiment.repeats
    keys = row_keys(selection.cases, repeats)
    table = Table(cases=selection.cases, arms={}, repeats=repeats)
    arms = {}
    for version in find_versions(session, selection.arms):
        caller = version.caller
        if session.options.fresh:
            caller.generation = Generation(caller.generation.parts)
        arms[caller.name] = _arm_forecast(session, version, keys)
        caller.unanswered = dict.fromkeys(caller.missing(keys), _NOT_CALLED)
        table.arms[caller.name] = arm_rows(session, version, keys)
    needed, cached = Judging(session, WorkerGroup(), with_labels=True).forecast(table)
    if session.options.fresh:
        needed, cached = needed + cached, 0
        arms = {name: replace(arm, why="--fresh was given") for name, arm in arms.items()}
    return Forecast(selection.split, len(selection.cases), arms, needed, cached)


def _arm_forecast(session: Session, version: Version, keys: list[str]) -> ArmForecast:
    caller, cache = version.caller, session.cache
    needed = len(caller.missing(keys))
    last = cache.last_used(caller.name)
    earlier = (
        cache.answers(last) if last and last.parts["model"] == caller.model else caller.answers
    )
    costs = [answer.cost for answer in earlier.values() if answer.cost is not None]
    unseen = "these rows have not been answered" if caller.answers else "nothing is cached for it"
    return ArmForecast(
        commit=version.tree.commit,
        needed=needed,
        cached=len(keys) - needed,
        why=(version.why_stale() or unseen) if needed else None,
        cost=fmean(costs) * needed if costs else None if needed else 0,
    )
