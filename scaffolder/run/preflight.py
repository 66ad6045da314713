"""`--check`: finding a fault in the wiring for the price of one call."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from scaffolder.apps.supervisor import WorkerGroup
from scaffolder.cases.case import Case
from scaffolder.cases.unicode import composing
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Arm
from scaffolder.row_functions import RowFunction
from scaffolder.run.arms import find_versions, start_arm
from scaffolder.run.columns.computed import describe_failure
from scaffolder.run.columns.judged import Judging
from scaffolder.run.measuring import measure
from scaffolder.run.options import Listener
from scaffolder.run.session import Session
from scaffolder.store.cache import Stored
from scaffolder.store.table import ArmRows

_LONGEST_SHOWN = 600
_LONGEST_CASE = 150
_JUDGE_FIX = (
    "check the id, the address and the options (is `max_tokens` enough?) under `models.judge`; "
    "if the model cannot keep to the reply's format, choose a stronger one"
)


class Step(NamedTuple):
    """A step that has passed, and what it found."""

    name: str
    found: str


def preflight(session: Session, arm: Arm) -> Iterator[Step]:
    """Yields each step as it passes. The live call goes to `arm`, on a dev case, and uncached."""
    experiment = session.experiment
    yield Step("plan", f"{len(session.cases):,} cases, no errors")
    with _step("variables"):
        session.secrets.require()
    yield Step("variables", ", ".join(session.secrets.required) or "none are needed")
    with _step("imports"), WorkerGroup() as group:
        versions = find_versions(session, experiment.arms)
        for version in versions:
            start_arm(group, session, version)
        Judging(session, group, with_labels=True)  # Raises for a bad rubric or label.
        group.wait_ready()
    for version in versions:
        changes = " with changes" if version.tree.dirty else ""
        found = f"{version.tree.commit[:12]}{changes} imports its entry point"
        if version is versions[0] and (baseline := session.source.baseline) and baseline.why:
            found += f"; it is {baseline.why}"
        yield Step(version.arm.name, found)
    case = min(session.scored("dev"), key=lambda case: (case.control, case.synthetic))
    yield Step("case", f"{case.id} {_shown(case.inputs, _LONGEST_CASE)}")
    yield from _live_call(session, arm, case)


def _live_call(session: Session, arm: Arm, case: Case) -> Iterator[Step]:
    once = replace(session, options=replace(session.options, patient=False), listener=Listener())
    with (
        _step("live call"),
        TemporaryDirectory() as scratch,
        once.with_cache_in(Path(scratch)) as uncached,
    ):
        [version] = find_versions(uncached, [arm])
        rows = measure(uncached, [version], [case], repeats=1).arms[version.arm.name]
        [output], [answer] = rows.outputs, version.caller.answers.values()
        if judge := session.experiment.judge:
            for snapshot in uncached.cache.snapshots(judge.model):
                session.cache.saw(judge.model, snapshot)
            session.cache.commit()
    yield Step("answer", _shown(output))
    with _step("model"):
        yield Step("model", _model(session, version.caller.model, answer))
    with _step("expectation"):
        _require_expected(session.experiment.credentials.expect, output)
    with _step("columns"):
        _require_every_column(rows, output)
    yield Step("row", _shown({c.name: rows.cells[c.name][0] for c in session.experiment.columns}))


@contextmanager
def _step(name: str) -> Iterator[None]:
    try:
        yield
    except ScaffoldError as error:
        error.message = f"the preflight failed at the {name}: {error.message}"
        raise


def _model(session: Session, model: str, answer: Stored) -> str:
    others = (answer.others or "").replace("\n", ", ")
    if not answer.snapshot and others:
        # Had another model written the answer, the call would have failed.
        return f"unknown: this case did not ask {model}, and used only {others}"
    if not answer.snapshot:
        return "unknown: no request to a provider was observed"
    session.cache.saw(model, answer.snapshot)
    session.cache.commit()
    return f"{model} answered as {answer.snapshot}" + (f"; also used: {others}" if others else "")


def _require_expected(expect: RowFunction | None, output: Any) -> None:
    try:
        problem = None if expect is None or composing(expect)(output) else "it is false"
    except Exception as error:
        problem = describe_failure(error)
    if problem:
        raise ScaffoldError(
            f"the answer does not meet `credentials.expect`: {problem}",
            help=f"the answer was {_shown(output)}. Fix the app or its key, or the expectation",
        )


def _require_every_column(rows: ArmRows, output: Any) -> None:
    if errors := rows.errors.get(0):
        said = (f"`{each.column}`: {each.message}\n{each.detail}".rstrip() for each in errors)
        fix = f"the answer was {_shown(output)}. Fix the column under `measure.columns`"
        raise ScaffoldError("\n".join(said), help=_JUDGE_FIX if errors[0].kind == "judge" else fix)


def _shown(value: Any, longest: int = _LONGEST_SHOWN) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= longest else f"{text[:longest]}..."
