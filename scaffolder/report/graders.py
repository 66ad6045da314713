"""What grades the columns that a stored table cannot work out again."""

from dataclasses import replace

from scaffolder.experiment.columns import Computed, Judged
from scaffolder.experiment.measure import Number
from scaffolder.experiment.whole import Experiment
from scaffolder.history.fingerprints import metric_fingerprint
from scaffolder.repo.arms import AppSource
from scaffolder.store.answers import digest


def grader_fingerprints(experiment: Experiment, source: AppSource) -> dict[str, str]:
    """By scored or judged column. Each changes with its scorer's code, or its rubric and judge."""
    judge = experiment.judge and [experiment.judge.model, dict(experiment.judge.options)]
    found = {}
    for column in experiment.columns:
        if not isinstance(column, Computed):
            metric = Number(column.name, column.name)
            alone = replace(experiment.measure, metric=metric, on_error="unknown", headline="real")
            own = metric_fingerprint(replace(experiment, measure=alone), source)
            found[column.name] = digest([own, isinstance(column, Judged) and judge])[:16]
    return found
