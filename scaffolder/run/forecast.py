"""`--dry-run`: what a run would call and cost, found without calling anything."""

from dataclasses import dataclass, replace
from statistics import fmean

from scaffolder.run.calling import arm_rows, row_keys
from scaffolder.run.crew import Crew
from scaffolder.run.judging import Panel
from scaffolder.run.selection import Selection
from scaffolder.run.session import Session
from scaffolder.run.versions import Version, find_versions
from scaffolder.store.answers import Generation
from scaffolder.table.table import RowError, Table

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
        lane = version.lane
        if session.options.fresh:
            lane.generation = Generation(lane.generation.parts)
        arms[lane.name] = _arm_forecast(session, version, keys)
        lane.unanswered = dict.fromkeys(lane.missing(keys), _NOT_CALLED)
        table.arms[lane.name] = arm_rows(session, version, keys)
    needed, cached = Panel(session, Crew(), with_labels=True).forecast(table)
    if session.options.fresh:
        needed, cached = needed + cached, 0
        arms = {name: replace(arm, why="--fresh was given") for name, arm in arms.items()}
    return Forecast(selection.split, len(selection.cases), arms, needed, cached)


def _arm_forecast(session: Session, version: Version, keys: list[str]) -> ArmForecast:
    lane, cache = version.lane, session.cache
    needed = len(lane.missing(keys))
    last = cache.last_used(lane.name)
    earlier = cache.answers(last) if last and last.parts["model"] == lane.model else lane.answers
    costs = [answer.cost for answer in earlier.values() if answer.cost is not None]
    unseen = "these rows have not been answered" if lane.answers else "nothing is cached for it"
    return ArmForecast(
        commit=version.tree.commit,
        needed=needed,
        cached=len(keys) - needed,
        why=(version.why_stale() or unseen) if needed else None,
        cost=fmean(costs) * needed if costs else None if needed else 0,
    )
