"""The line that a finished run adds to `runs.jsonl`. It holds no case text and no output."""

from collections import Counter
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta

from scaffolder.cases.case import dataset_fingerprint, split_fingerprint
from scaffolder.history.candidates import candidates_tried
from scaffolder.history.categories import category_scores, count_categories, recorded_counts
from scaffolder.history.drift import find_drift
from scaffolder.history.earlier_runs import dev_blockers, dev_gain, notes_from
from scaffolder.history.entries import AppVersion, Entry, Provenance, Run, runs_among
from scaffolder.history.metric_fingerprint import (
    grader_fingerprints,
    labels_fingerprint,
    metric_fingerprint,
)
from scaffolder.history.status import CurrentSetup
from scaffolder.run.arms import version_of
from scaffolder.run.holdout import sketch
from scaffolder.run.selection import pinned_among
from scaffolder.run.session import Session
from scaffolder.store.cache import digest
from scaffolder.store.run_records import Record
from scaffolder.store.table import RunFacts, Table
from scaffolder.verdict.decide import decide
from scaffolder.verdict.result import Change, Figure, Result

_DIGITS = 6


def provenance(session: Session, run: RunFacts | None = None) -> Record:
    """Collect what the scores rest on. Call it after the calls, to see which model answered.

    Given a `run`, the cases' fingerprints are its own: for recent inputs, those of the sample.
    """
    experiment, cases, judge = session.experiment, session.cases, session.experiment.judge
    candidate = session.source.tree(experiment.arms[1])
    return {
        "commit": candidate.commit,
        "tree": candidate.fingerprint,
        "under_test": experiment.app.model,
        "answered_by": session.cache.model_versions(experiment.app.model),
        "judge": judge and judge.model,
        "judge_options": judge and digest(dict(judge.options))[:8],
        "judge_answered_by": session.cache.model_versions(judge.model) if judge else [],
        "dspy": session.app.identify(candidate).get("package", {}).get("dspy"),
        "judge_dspy": judge and _own_dspy(),
        "sizes": dict(sorted(Counter(case.split for case in cases).items())),
        "dataset_fingerprint": run.dataset_fingerprint if run else dataset_fingerprint(cases),
        "split_fingerprint": run.split_fingerprint if run else split_fingerprint(cases),
        "metric": experiment.measure.metric.name,
        "metric_fingerprint": metric_fingerprint(experiment, session.source),
        "labels_fingerprint": labels_fingerprint(experiment, cases),
        "categories": recorded_counts(count_categories(cases, experiment.cases.category)),
        "open_sample": sketch(case for case in cases if case.split != "holdout"),
    }


def present(session: Session) -> CurrentSetup:
    """Return what a run would record about itself if it were made now."""
    experiment = session.experiment
    return CurrentSetup(
        Provenance(**provenance(session)),
        {arm.name: AppVersion(**version_of(session, arm)) for arm in experiment.arms},
        count_categories(session.cases, experiment.cases.category),
    )


def conclude(
    session: Session, table: Table, earlier: list[Entry], draws: dict[str, str]
) -> tuple[Result, Record]:
    """Decide in the light of earlier runs. What they add goes into `table.run`, to be stored."""
    experiment, run, common = session.experiment, table.run, provenance(session, table.run)
    arms = {arm.name: version_of(session, arm) for arm in experiment.arms if arm.name in table.arms}
    table.graders = grader_fingerprints(experiment, session.source)
    versions = {name: AppVersion(**arm) for name, arm in arms.items()}
    pinned = _pinned_outside_holdout(session)
    if table.sealed and len(arms) > 1:
        run.dev_gain = dev_gain(earlier, Provenance(**common), versions)
        run.dev_blockers = dev_blockers(earlier, versions[list(table.arms)[1]], pinned)
    if run.split == "dev":
        run.candidates_tried = candidates_tried(earlier, Provenance(**common), versions)
    result = decide(table, experiment.measure, columns=experiment.columns)
    unseen = _unseen_categories(session, table)
    drawn = {name: arm | {"draw": draws[name]} for name, arm in arms.items()}
    for name in drawn if run.split == "dev" else ():
        if (must_pass := result.must_pass_of(name)) and must_pass.holds:
            drawn[name]["passed_pinned"] = pinned
    record = _run_record(session, table, result, common, drawn)
    if result.score:
        return result, record | {"kind": "score", "status": result.score.status}
    record["new_categories"] = recorded_counts(unseen)
    entry = Run(**record)
    if run.split == "recent":
        run.drift = asdict(find_drift(entry, runs_among(earlier), unseen))
    notes = list(notes_from(earlier, entry))
    run.notes += notes
    return replace(result, notes=[*result.notes, *notes]), record


def _run_record(
    session: Session, table: Table, result: Result, common: Record, arms: dict[str, Record]
) -> Record:
    run, metric = result.run, result.metric
    # The figures of a comparison that was not fair must not be taken up by `status` or drift.
    by_category = (
        {} if run.doubts else category_scores(table, session.experiment, common["categories"])
    )
    oldest = datetime.now(UTC) - timedelta(seconds=run.calls.oldest_reused or 0)
    return {
        "kind": "run",
        "id": run.id,
        "date": run.started,
        "oldest_answer": oldest.isoformat(timespec="seconds"),
        "split": run.split,
        "cases": result.cases,
        "stopped_early": run.stopped_early,
        **common,
        "percent": metric.percent,
        "rises": metric.rises,
        "diagnostic": session.experiment.measure.diagnostic,
        "arms": {
            name: {
                "commit": arm.commit,
                "dirty": arm.dirty,
                **arms[name],
                "answered_by": arm.answered_by,
                "errors": arm.errors,
                "score": compact(Figure() if run.doubts else metric.figures[name]),
                "categories": {k: compact(v) for k, v in by_category.get(name, {}).items()},
            }
            for name, arm in result.arms.items()
        },
        "comparisons": {
            name: {
                "change": compact(Change() if run.doubts else each.change),
                "verdict": each.verdict,
                "ship": each.ship,
                "overfitted": each.overfitted,
            }
            for name, each in result.comparisons.items()
        },
    }


def _pinned_outside_holdout(session: Session) -> str | None:
    """Hash the must-pass cases that a dev run tests, if there are any."""
    cases = [case for case in pinned_among(session, session.cases) if case.split != "holdout"]
    return dataset_fingerprint(cases) if cases else None


def _unseen_categories(session: Session, table: Table) -> Counter[str]:
    if table.run.split != "recent":
        return Counter()
    known = count_categories(session.cases, session.experiment.cases.category)
    sampled = count_categories(table.cases, table.category)
    return Counter({name: count for name, count in sampled.items() if name not in known})


def compact(measured: Figure | Change) -> Record:
    """Keep only the numbers of a figure or a change, since its `reason` could quote a case."""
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
