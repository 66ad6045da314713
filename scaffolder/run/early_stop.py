"""Ending a dev run once the rest of its cases would not change the decision."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from scaffolder.cases.case import Case
from scaffolder.cases.labels import read_labels
from scaffolder.history.entries import Entry, runs_among
from scaffolder.measures import Judged
from scaffolder.run.arms import PreparedArm, version_of
from scaffolder.run.checks.fairness import assess_fairness
from scaffolder.run.selection import Selection, pinned_among
from scaffolder.run.session import Session
from scaffolder.store.cache import digest
from scaffolder.store.row import Row
from scaffolder.store.table import RunFacts, Table


@dataclass
class EarlyStop:
    """Orders a run's cases at random, and says after which of them it may end."""

    session: Session
    arms: Sequence[PreparedArm]
    cases: Sequence[Case]
    seed: str
    on_record: int
    """The most cases on which these prompts have been compared before."""
    order: list[int] = field(init=False)
    """The cases' positions. A family stays together, and those with a pinned case come first."""
    pinned: int = field(init=False)
    """How many cases those first families hold."""

    def __post_init__(self) -> None:
        first = {case.unit for case in pinned_among(self.session, self.cases)}
        units = {case.unit for case in self.cases}
        ranks = {unit: (unit not in first, digest([self.seed, unit])) for unit in units}
        self.pinned = sum(case.unit in first for case in self.cases)
        self.order = sorted(range(len(self.cases)), key=lambda n: ranks[self.cases[n].unit])

    def looks(self, rows: Sequence[Sequence[Row]]) -> list[int]:
        """List the numbers of cases after which to ask `is_reached`, given each arm's rows.

        None comes before the last case that is cached. Leaving that case out would waste it, and
        taking it out of turn would spoil the sample.
        """
        repeats = len(rows[0]) // len(self.cases)
        cached = {
            n // repeats
            for n, same_place in enumerate(zip(*rows, strict=True))
            if not any(row.is_pending for row in same_place)
        }
        earliest = max((n for n, case in enumerate(self.order, 1) if case in cached), default=0)
        if earliest == len(self.cases):
            return []
        from scaffolder.verdict.stopping import looks  # numpy is slow to import.

        return list(looks([self.cases[n] for n in self.order], earliest, self.pinned))

    def is_reached(self, table: Table) -> bool:
        """Tell whether the run may end with this table of the first cases in `order`."""
        from scaffolder.verdict.stopping import is_settled

        experiment, ran = self.session.experiment, len(table.cases)
        if ran < self.on_record and not any(arm.caller.calls for arm in self.arms):
            return False  # Replay is giving the earlier, larger run for free.
        rest = [self.cases[n] for n in self.order[ran:]]
        if not is_settled(table, rest, experiment.measure, experiment.columns):
            return False
        # Each of these says that something happened on no case, which takes every case to show.
        assess_fairness(self.session, table, self.arms)
        return not (table.run.doubts or table.run.unchanged or table.run.unproven)


def plan_early_stop(
    session: Session,
    selection: Selection,
    arms: Sequence[PreparedArm],
    earlier: list[Entry],
    run: RunFacts,
) -> EarlyStop | None:
    """Return the way to stop, or None for a full run. If it cannot stop, `run` gets a note."""
    asked = session.options.stop_early
    if len(arms) == 1:  # There is no decision to settle, and the failing cases are wanted.
        return None
    if selection.split != "dev":
        if asked:
            run.notes.append("Every case ran, as only a dev run stops early.")
        return None
    if not (session.experiment.measure.stop_early if asked is None else asked):
        return None
    if why := _why_in_full(session, selection.cases):
        run.notes.append(f"This run could not stop early: {why}.")
        return None
    versions = {arm.name: version_of(session, arm) for arm in session.experiment.arms}
    sizes = [
        each.stopped_early["ran"] if each.stopped_early else len(selection.cases)
        for each in runs_among(earlier, "dev")
        if each.dataset_fingerprint == run.dataset_fingerprint
        and all(
            arm.name in each.arms and each.arms[arm.name].prompts == versions[arm.name]["prompts"]
            for arm in arms
        )
    ]
    # A prompt that was mended to fit the cases of the last run must not be tested on those alone.
    seed = digest([version["prompts"] for version in list(versions.values())[1:]])
    return EarlyStop(session, arms, selection.cases, seed, max(sizes, default=0))


def _why_in_full(session: Session, cases: Sequence[Case]) -> str | None:
    from scaffolder.verdict.stopping import why_unpredictable

    experiment = session.experiment
    for column in experiment.columns:
        if isinstance(column, Judged):
            labels = read_labels(column, experiment.cases, session.cases, experiment.folder)
            of_dev = [label for label in labels if label.case and label.case.split == "dev"]
            # Labels count as random too if they cover every case that ran.
            if any(label.random for label in of_dev) or 2 * len(of_dev) > len(cases):
                return f"people's labels correct the judge of `{column.name}` over the whole set"
    return why_unpredictable(experiment.measure)
