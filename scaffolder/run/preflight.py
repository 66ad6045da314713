"""`--check`: finding a fault in the wiring for the price of one call."""

import heapq
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from scaffolder.apps.messages import WorkerError
from scaffolder.cases.case import Case
from scaffolder.cases.unicode import composing
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Arm
from scaffolder.models.exchange import TOOL
from scaffolder.models.ids import NAME_EACH_MODEL, is_hosted, same_model
from scaffolder.models.prices import rates
from scaffolder.phrases import counted
from scaffolder.row_functions import RowFunction
from scaffolder.run.arms import PreparedArm, prepare_arms
from scaffolder.run.calls.arm_stage import ArmStage
from scaffolder.run.calls.scheduler import Scheduler
from scaffolder.run.checks.findings import with_log
from scaffolder.run.columns.computed import describe_failure
from scaffolder.run.columns.scorers import Scorers
from scaffolder.run.exchanges.sealed import SealedArm
from scaffolder.run.measuring import measure
from scaffolder.run.options import Listener
from scaffolder.run.session import Session
from scaffolder.store.row import Row
from scaffolder.store.traces import Trace

_MOST_CASES = 10
_LONGEST_SHOWN = 600
_LONGEST_CASE = 150
_STARTS = {
    "python": ("imports", "imports its entry point"),
    "javascript": ("imports", "imports its entry point"),
    "command": ("start", "is ready for its command"),
    "service": ("start", "listens on its own port"),
    "chat": ("start", "has its prompt"),
}
"""For each kind of app, the name of the step that starts an arm, and what passing it shows."""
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
    start, started = _STARTS[experiment.app.kind]
    if experiment.app.build:
        start, started = f"build or the {start}", f"builds and {started}"
    with (
        _step(start),
        Scorers(session, with_labels=True),
        Scheduler(session, ArmStage(session)) as calls,
    ):
        arms = prepare_arms(session, experiment.arms)
        for each in arms:
            calls.start(each.caller)
        calls.wait_ready()
    for each in arms:
        changes = " with changes" if each.tree.dirty else ""
        found = f"{each.tree.commit[:12]}{changes} {started}"
        if each is arms[0] and (baseline := session.source.baseline) and baseline.why:
            found += f"; it is {baseline.why}"
        yield PassedStep(each.name, found)
    cases = heapq.nsmallest(
        _MOST_CASES, session.scored("dev"), key=lambda case: (case.control, case.synthetic)
    )
    once = replace(session, options=replace(session.options, patient=False), listener=Listener())
    with TemporaryDirectory() as scratch, once.with_cache_in(Path(scratch)) as uncached:
        [prepared] = prepare_arms(uncached, [arm], among=experiment.arms)
        with _step("reply" if experiment.app.service else "live call"):
            row = _call_until_it_asks(uncached, prepared, cases)
        yield PassedStep("case", f"{row.case.id} {_shown(row.case.inputs, _LONGEST_CASE)}")
        yield from _examine(session, prepared, row)
        for model in [
            prepared.caller.model,
            *([experiment.judge.model] if experiment.judge else []),
        ]:
            for version in uncached.cache.model_versions(model):
                session.cache.saw(model, version)
        session.cache.commit()
        # With a hosted model and no request seen, calling another arm could be a second bill.
        if row.usage.sent or not is_hosted(prepared.caller.model):
            for other in (each for each in arms if each.name != arm.name):
                with _step(other.name):
                    said = _call_for_free(session, other, row, cases)
                    if said is None:
                        [again] = prepare_arms(uncached, [other.arm], among=experiment.arms)
                        said = _model(
                            again.caller.model, _call_until_it_asks(uncached, again, cases)
                        )
                    yield PassedStep(f"{other.name} call", said)


def _call_until_it_asks(session: Session, arm: PreparedArm, cases: Sequence[Case]) -> Row:
    """Call one case after another, until one gets past the app's shortcuts to a model."""
    logs = []
    for case in cases:
        [row] = measure(session, [arm], [case], repeats=1).baseline.rows
        model = arm.caller.model
        if _was_filtered_out(row, model) and case is not cases[-1]:
            continue
        if row.usage.sent or arm.caller.may_pay_unseen:
            return row
        logs.append(trace.log if (trace := row.trace) else "")
    raise _never_asked(arm, logs)


def _was_filtered_out(row: Row, model: str) -> bool:
    """Tell whether only cheaper models answered, as when one sorts out cases for the arm's."""
    if row.usage.version or not row.usage.others:
        return False
    prices = [rates(other) for other in row.usage.others.split("\n")]
    return _asked_to_generate(row) and max(prices) < rates(model)


def _asked_to_generate(row: Row) -> bool:
    return any(each.task == "generation" for each in (row.trace or Trace()).exchanges)


def _call_for_free(
    session: Session, arm: PreparedArm, live: Row, cases: Sequence[Case]
) -> str | None:
    """Call an arm, sealed, as far as its first request or act, which never leaves.

    Return None if that names an unexpected model. Only a live call can show that its own follows.
    """
    if not arm.caller.can_be_sealed:
        return "not made, since nothing could keep it from acting or paying"
    expected = [arm.caller.model, *(live.usage.others or "").splitlines()]
    logs, secrets = [], session.secrets
    with SealedArm(session, arm.caller) as sealed:
        for case in sorted(cases, key=lambda case: case is not live.case):
            rehearsal = sealed.call(Row(case, arm.name))
            answer, request = rehearsal.answer, rehearsal.unrecorded
            if request and request.task != TOOL:
                if request.model and not any(same_model(request.model, x) for x in expected):
                    return None
                return "it gets as far as its first model request, which was not sent"
            if answer.ended_as("stopped"):
                return "it gets as far as its first tool, which was not called"
            if failure := answer.failure:
                raise ScaffoldError(
                    f"it cannot be called: {failure.message}\n{failure.detail}".rstrip(),
                    help="the plan's inputs, and its way to call the app, must fit every arm",
                )
            if not live.usage.sent:
                output = json.loads(secrets.redact_output(answer.output or "null"))
                return f"it answers {_shown(output, _LONGEST_CASE)}"
            logs.append(secrets.redact(answer.log))
    raise _never_asked(arm, logs)


def _never_asked(arm: PreparedArm, logs: Sequence[str]) -> ScaffoldError:
    said = f"{arm.name} answered {counted(len(logs), 'case')} and never asked `{arm.caller.model}`."
    return ScaffoldError(
        with_log(said, max(logs, key=len)),
        help="look for an error that the app hides, or a cache of its own. If its model runs "
        "inside the app, give it an id that starts with `local/`",
    )


def _examine(session: Session, arm: PreparedArm, row: Row) -> Iterator[PassedStep]:
    """Test the live call's model, its answer and its columns."""
    output = row.output
    yield PassedStep("answer", _shown(output))
    if row.stray:
        with _step("answer"):
            if not output:
                message = f"it is empty, and a thread or task of the app died with {row.stray}"
                raise ScaffoldError(message, help="fix that error in the app")
        yield PassedStep("threads", f"one died, and the call still answered: {row.stray}")
    with _step("model"):
        yield PassedStep("model", _model(arm.caller.model, row))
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
        step = (isinstance(error, WorkerError) and error.step) or name
        error.message = f"the preflight failed at the {step}: {error.message}"
        raise


def _model(model: str, row: Row) -> str:
    version, others = row.usage.version, (row.usage.others or "").replace("\n", ", ")
    if version:
        return f"{model} answered as {version}" + (f"; also used: {others}" if others else "")
    if _asked_to_generate(row):
        raise ScaffoldError(
            f"`{model}` was never requested; the app used `{others}`",
            help=NAME_EACH_MODEL,
        )
    if others:
        return f"unknown: this case did not ask {model}, and used only {others}"
    return "unknown: no request to a provider was observed"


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
