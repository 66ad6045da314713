"""The line that a finished run adds to `runs.jsonl`. It holds no case text and no output."""

from collections import Counter
from dataclasses import asdict

from scaffolder.cases.fingerprints import dataset_fingerprint, split_fingerprint
from scaffolder.history.categories import category_scores, count_categories, recorded_counts
from scaffolder.history.yardstick import labels_fingerprint, metric_fingerprint
from scaffolder.run.session import Session
from scaffolder.store.answers import digest
from scaffolder.store.records import Record
from scaffolder.table.table import RunFacts, Table
from scaffolder.verdict.result import Change, Figure, Result

_DIGITS = 6


def provenance(session: Session, run: RunFacts | None = None) -> Record:
    """What any score from this session rests on. Take it after the calls, to see who answered.

    A `run` lends its fingerprints of the cases, which for recent inputs are the sample's.
    """
    experiment, cases, judge = session.experiment, session.cases, session.experiment.judge
    return {
        "commit": session.source.tree(experiment.arms[1]).commit,
        "under_test": experiment.app.model,
        "answered_by": session.cache.snapshots(experiment.app.model),
        "judge": judge and judge.model,
        "judge_options": judge and digest(dict(judge.options))[:8],
        "judge_answered_by": session.cache.snapshots(judge.model) if judge else [],
        "dspy": session.packages.get("dspy"),
        "judge_dspy": judge and _own_dspy(),
        "sizes": dict(sorted(Counter(case.split for case in cases).items())),
        "dataset_fingerprint": run.dataset_fingerprint if run else dataset_fingerprint(cases),
        "split_fingerprint": run.split_fingerprint if run else split_fingerprint(cases),
        "metric": experiment.measure.metric.name,
        "metric_fingerprint": metric_fingerprint(experiment, session.source),
        "labels_fingerprint": labels_fingerprint(experiment, cases),
        "categories": recorded_counts(count_categories(cases, experiment.cases.category)),
    }


def run_record(session: Session, table: Table, result: Result) -> Record:
    run, metric, common = result.run, result.metric, provenance(session, result.run)
    by_category = category_scores(table, session.experiment, common["categories"])
    return {
        "kind": "run",
        "id": run.id,
        "date": run.started,
        "split": run.split,
        "cases": result.cases,
        **common,
        "percent": metric.percent,
        "rises": metric.rises,
        "arms": {
            name: {
                "commit": arm.commit,
                "dirty": arm.dirty,
                "fingerprint": arm.fingerprint,
                "model": arm.model,
                "answered_by": arm.answered_by,
                "errors": arm.errors,
                "score": compact(metric.figures[name]),
                "categories": {k: compact(v) for k, v in by_category.get(name, {}).items()},
            }
            for name, arm in result.arms.items()
        },
        "comparisons": {
            name: {"change": compact(each.change), "verdict": each.verdict, "ship": each.ship}
            for name, each in result.comparisons.items()
        },
    }


def compact(measured: Figure | Change) -> Record:
    """Its numbers, with the range that unknown rows leave. A `reason` could quote a case."""
    return {
        name: float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else value
        for name, value in asdict(measured).items()
        if isinstance(value, float) or (isinstance(value, int) and (value or name != "unknown"))
    }


def _own_dspy() -> str | None:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version("dspy")
    except PackageNotFoundError:
        return None
