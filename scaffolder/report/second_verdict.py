"""A second verdict on a stored table, with the experiment as it is today."""

from collections.abc import Iterator
from dataclasses import replace

from scaffolder.cases.case import dataset_fingerprint
from scaffolder.cases.loader import read_cases
from scaffolder.cases.unicode import composing
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Experiment
from scaffolder.git.app_source import AppSource
from scaffolder.history.entries import read_entries, runs_among
from scaffolder.history.metric_fingerprint import grader_fingerprints
from scaffolder.measures import Computed, for_one_arm
from scaffolder.row_functions import GIVEN, reads
from scaffolder.store.row_values import UnknownValueError
from scaffolder.store.table import Table
from scaffolder.verdict.decide import decide
from scaffolder.verdict.estimation.cells import Lineage
from scaffolder.verdict.result import Result
from scaffolder.verdict.wording.opening import VERDICTS

_RUN_AGAIN = "run the eval again, which reuses every stored answer"


def decide_again(table: Table, experiment: Experiment) -> Result:
    """Decide a stored run by today's numbers. Refuse if a column is missing or has changed."""
    if len(table.arms) == 1:
        measure, columns = for_one_arm(experiment.measure, experiment.columns)
        experiment = replace(experiment, measure=measure, columns=columns)
    known = {*GIVEN, *table.baseline.cells}
    lineage = Lineage(table, experiment.columns)
    needed = {name: x.name for x in experiment.measure.numbers for name in lineage.columns(x)}
    if missing := next((name for name in needed if name not in known), None):
        raise ScaffoldError(
            f"`{needed[missing]}` needs the column `{missing}`, which run {table.run.id} lacks",
            help=_RUN_AGAIN,
        )
    graders = grader_fingerprints(experiment, AppSource(experiment.app, experiment.folder))
    for column in (each for each in experiment.columns if each.name in needed):
        if column.name in graders and graders[column.name] != table.graders.get(column.name):
            raise ScaffoldError(
                f"the scorer or judge of `{column.name}` has changed since run {table.run.id}",
                help=_RUN_AGAIN,
            )
        if isinstance(column, Computed) and _changed(table, column):
            raise ScaffoldError(
                f"the column `{column.name}` no longer gives what it gave in run {table.run.id}",
                help=_RUN_AGAIN,
            )
    result = decide(table, experiment.measure, columns=experiment.columns)
    changes = [*_edited_cases(table, experiment), *_overturned(experiment, result)]
    return replace(result, notes=[*changes, *result.notes])


def _edited_cases(table: Table, experiment: Experiment) -> Iterator[str]:
    if table.run.split == "recent":
        return
    cases = read_cases(experiment.cases, experiment.folder).cases
    if dataset_fingerprint(cases) != table.run.dataset_fingerprint:
        yield f"The cases have changed, and these figures are for the old ones: {_RUN_AGAIN}."


def _changed(table: Table, column: Computed) -> bool:
    for name, arm in table.arms.items():
        skipped = {*arm.errors, *arm.redacted}
        function = composing(column.function)
        inputs = (table.column(name, each) for each in reads(column.function))
        for row, (cell, *arguments) in enumerate(zip(arm.cells[column.name], *inputs, strict=True)):
            if row in skipped or cell is None:
                continue
            try:
                if function(*arguments) != cell:
                    return True
            except UnknownValueError:
                raise
            except Exception:
                return True
    return False


def _overturned(experiment: Experiment, result: Result) -> Iterator[str]:
    """Say where today's thresholds give another verdict than the run recorded."""
    own = [run for run in runs_among(read_entries(experiment.folder)) if run.id == result.run.id]
    for arm, then in own[-1].comparisons.items() if own else ():
        now = result.comparisons.get(arm)
        if now and (then.verdict, then.ship) != (now.verdict, now.ship):
            yield (
                f"The measure has changed since this run, which recorded {arm} as "
                f"`{VERDICTS[then.verdict]}` and {'' if then.ship else 'not '}fit to ship."
            )
