"""The line that a finished run adds to `runs.jsonl`. It holds no case text and no output."""

from collections import Counter

from scaffolder.run.session import Session
from scaffolder.store.records import Record
from scaffolder.verdict.result import Result


def run_record(session: Session, result: Result) -> Record:
    run, metric = result.run, result.metric
    return {
        "kind": "run",
        "id": run.id,
        "date": run.started,
        "split": run.split,
        "cases": result.cases,
        "sizes": dict(sorted(Counter(case.split for case in session.cases).items())),
        "dataset_fingerprint": run.dataset_fingerprint,
        "split_fingerprint": run.split_fingerprint,
        "judge": run.judge,
        "metric": metric.name,
        "arms": {
            name: {
                "commit": arm.commit,
                "dirty": arm.dirty,
                "fingerprint": arm.fingerprint,
                "model": arm.model,
                "answered_by": arm.answered_by,
                "errors": arm.errors,
                "score": metric.figures[name].value,
            }
            for name, arm in result.arms.items()
        },
        "comparisons": {
            name: {
                "delta": each.change.delta,
                "low": each.change.low,
                "high": each.change.high,
                "verdict": each.verdict,
                "ship": each.ship,
            }
            for name, each in result.comparisons.items()
        },
    }
