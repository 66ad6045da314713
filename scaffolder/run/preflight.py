"""`--check`: finding a fault in the wiring for the price of one call."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from scaffolder.cases.case import Case
from scaffolder.cases.unicode import composing
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Arm
from scaffolder.row_functions import RowFunction
from scaffolder.run.arms import prepare_arms
from scaffolder.run.columns.computed import describe_failure
from scaffolder.run.columns.scorers import Scorers
from scaffolder.run.dispatch import Dispatcher
from scaffolder.run.measuring import measure
from scaffolder.run.options import Listener
from scaffolder.run.session import Session
from scaffolder.store.row import Row, Usage

_LONGEST_SHOWN = 600
_LONGEST_CASE = 150
_JUDGE_FIX = (
    "check the id, the address and the options (is `max_tokens` enough?) under `models.judge`; "
    "if the model cannot keep to the reply's format, choose a stronger one"
)


class PassedStep(NamedTuple):
    """A step that has passed, and what it found."""

    name: str
    found: str


def preflight(session: Session, arm: Arm) -> Iterator[PassedStep]:
    """Yield each step as it passes. The live call goes to `arm`, on a dev case, and uncached."""
    experiment = session.experiment
    yield PassedStep("plan", f"{len(session.cases):,} cases, no errors")
    with _step("variables"):
        session.secrets.require()
    yield PassedStep("variables", ", ".join(session.secrets.required) or "none are needed")
    with _step("imports"), Scorers(session, with_labels=True), Dispatcher(session, "app") as calls:
        arms = prepare_arms(session, experiment.arms)
        for each in arms:
            calls.start(each.caller)
        calls.wait_ready()
    for each in arms:
        changes = " with changes" if each.tree.dirty else ""
        found = f"{each.tree.commit[:12]}{changes} imports its entry point"
        if each is arms[0] and (baseline := session.source.baseline) and baseline.why:
            found += f"; it is {baseline.why}"
        yield PassedStep(each.name, found)
    case = min(session.scored("dev"), key=lambda case: (case.control, case.synthetic))
    yield PassedStep("case", f"{case.id} {_shown(case.inputs, _LONGEST_CASE)}")
    yield from _live_call(session, arm, case)


def _live_call(session: Session, arm: Arm, case: Case) -> Iterator[PassedStep]:
    once = replace(session, options=replace(session.options, patient=False), listener=Listener())
    with (
        _step("live call"),
        TemporaryDirectory() as scratch,
        once.with_cache_in(Path(scratch)) as uncached,
    ):
        table = measure(uncached, prepare_arms(uncached, [arm]), [case], repeats=1)
        [row] = table.baseline.rows
        output = row.output
        if judge := session.experiment.judge:
            for version in uncached.cache.model_versions(judge.model):
                session.cache.saw(judge.model, version)
            session.cache.commit()
    yield PassedStep("answer", _shown(output))
    with _step("model"):
        yield PassedStep("model", _model(session, table.baseline.model, row.usage))
    with _step("expectation"):
        _require_expected(session.experiment.credentials.expect, output)
    with _step("columns"):
        _require_every_column(row, output)
    yield PassedStep("row", _shown({c.name: row.cells[c.name] for c in session.experiment.columns}))


@contextmanager
def _step(name: str) -> Iterator[None]:
    try:
        yield
    except ScaffoldError as error:
        error.message = f"the preflight failed at the {name}: {error.message}"
        raise


def _model(session: Session, model: str, usage: Usage) -> str:
    others = (usage.others or "").replace("\n", ", ")
    if not usage.version and others:
        # Had another model written the answer, the call would have failed.
        return f"unknown: this case did not ask {model}, and used only {others}"
    if not usage.version:
        return "unknown: no request to a provider was observed"
    session.cache.saw(model, usage.version)
    session.cache.commit()
    return f"{model} answered as {usage.version}" + (f"; also used: {others}" if others else "")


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


def _require_every_column(row: Row, output: Any) -> None:
    if errors := row.errors:
        said = (f"`{each.column}`: {each.message}\n{each.detail}".rstrip() for each in errors)
        fix = f"the answer was {_shown(output)}. Fix the column under `measure.columns`"
        raise ScaffoldError("\n".join(said), help=_JUDGE_FIX if errors[0].kind == "judge" else fix)


def _shown(value: Any, longest: int = _LONGEST_SHOWN) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= longest else f"{text[:longest]}..."
