"""Opening a session on a plan that is still being written, for `scaffold try`.

What only a verdict needs may be missing or `TODO`. All that says which cases are sealed may not.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from scaffolder.cases.formats.appending import is_unwritten
from scaffolder.cases.problems import raise_first
from scaffolder.check.context import CheckContext
from scaffolder.check.engine import apply_rules
from scaffolder.check.rendering import render_text
from scaffolder.check.rule import Severity, all_rules
from scaffolder.errors import Problem, ScaffoldError
from scaffolder.generate.folders import ProjectFolders
from scaffolder.plan.measure_section import MeasureSpec
from scaffolder.plan.schema import CredentialsSpec, Goal, Models, Plan, UnderTest
from scaffolder.plan.values import Part, UnreadableError
from scaffolder.plan.wiring import wire
from scaffolder.run.options import Listener, Options
from scaffolder.run.session import Session, start_session

_CAN_WAIT = {
    *("goal", "models", "measure", "credentials", "known_gaps"),
    *("prompts.files", "prompts.baseline", "data.cases", "data.source"),
}
_ABOUT_THE_VERDICT = {
    *("case-in-prompt", "no-real-cases", "headline-needs-gap", "optimize-needs-splits"),
    *("no-controls", "no-coverage", "empty-filter", "empty-split", "family-for-id"),
}
"""Errors that would spoil a number, and do no harm to a look at some outputs."""
_NO_NUMBERS = {
    "columns": {},
    "metric": {"name": "answered", "value": "True"},
    "guardrail": {"none": "Nothing is decided."},
    "act_at": "1",
    "min_effect": "1",
}


@contextmanager
def open_draft(
    path: Path, options: Options, listener: Listener, inputs: list[str]
) -> Iterator[tuple[Session, bool]]:
    """Check what a trial needs of a plan. Yield its session, and whether nothing is left to do.

    `inputs` names the app's parameters if the plan has neither those nor cases.
    """
    context = CheckContext(path)
    plan, problems = context.plan, context.document.problems
    _drop_unwritten_file(context)
    has_cases = "data" in vars(plan) and "cases" in vars(plan.data)
    can_wait = {*_CAN_WAIT, *(["data.inputs"] if inputs and not has_cases else [])}
    if "chat" in plan.readable("prompts", Plan.blank()).model_fields_set:
        can_wait.remove("models")  # There is no app to choose a model.
    is_complete = not problems
    problems[:] = [each for each in problems if not _is_left_for_later(each, can_wait)]
    if "prompts" in vars(plan) and "baseline" not in vars(plan.prompts) and not problems:
        listener.note("`prompts.baseline` is not set, so the baseline is HEAD.")
        _fill(plan.prompts, baseline="HEAD")
    rules = (rule for rule in all_rules().values() if rule.severity is Severity.ERROR)
    report = apply_rules(context, (rule for rule in rules if rule.name not in _ABOUT_THE_VERDICT))
    if report.errors:
        raise ScaffoldError(
            f"the plan cannot be tried yet\n\n{render_text(report)}\n",
            help="fix these errors, then run this again",
        )
    _fill_gaps(plan, inputs)
    if has_cases:
        raise_first(context.cases.deferred)
    try:
        experiment, cases = wire(plan, context.folder), context.cases.cases if has_cases else []
    except UnreadableError as error:  # An optional key, such as a judge's id, is a placeholder.
        help = "fill it in or remove it; `scaffold check` shows where it is"
        raise ScaffoldError(
            f"the plan cannot be tried while `{error}` is unfinished", help=help
        ) from None
    store = ProjectFolders.for_plan(context.document).project
    with start_session(experiment, options, listener, context.source, cases, store) as session:
        yield session, is_complete


def _drop_unwritten_file(context: CheckContext) -> None:
    """Pass over a first case file that `scaffold cases generate` has yet to fill."""
    with suppress(UnreadableError):
        data = context.plan.data
        if data.source.generated and is_unwritten(context.folder / data.cases[0]):
            data.cases = data.cases[1:]
            if not data.cases:
                del vars(data)["cases"]


def _is_left_for_later(problem: Problem, keys: set[str]) -> bool:
    at = problem.finding.at
    if problem.rule not in ("placeholder", "missing-key") or not isinstance(at, tuple):
        return False
    return any(".".join(map(str, at[:depth])) in keys for depth in (1, 2))


def _fill_gaps(plan: Plan, inputs: list[str]) -> None:
    """Give a value to all that can wait. A model that is not known has the empty id."""
    vars(plan).update(goal=Goal.model_construct(decision=""), known_gaps=[])
    _fill(plan, models=Models.model_construct(), credentials=CredentialsSpec.model_construct())
    _fill(plan, measure=MeasureSpec.blank())
    _fill(plan.models, under_test=UnderTest.model_construct())
    _fill(plan.models.under_test, id="")
    _fill(plan.prompts, files=[])
    _fill(plan.credentials, env=[])
    _fill(plan.data, cases=[], inputs={name: name for name in inputs})
    measure, stand_in = plan.measure, MeasureSpec.model_validate(_NO_NUMBERS)
    for name, value in stand_in.values().items():
        if name not in vars(measure) or (name != "columns" and not _is_whole(vars(measure)[name])):
            vars(measure)[name] = value
    measure.columns = {name: each for name, each in measure.columns.items() if _is_whole(each)}


def _fill(part: Part, **values: Any) -> None:
    vars(part).update(values | vars(part))


def _is_whole(value: object) -> bool:
    """Tell whether nothing in a value of the plan is invalid."""
    if isinstance(value, Part):
        own = vars(value)
        return own.keys() >= type(value).model_fields.keys() and all(map(_is_whole, own.values()))
    return all(map(_is_whole, value)) if isinstance(value, list) else True
