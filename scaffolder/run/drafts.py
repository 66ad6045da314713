"""Opening a session on a plan that is still being written, for `scaffold try` and `scaffold score`.

What only a verdict needs may be missing or `TODO`. All that says which cases are sealed may not.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scaffolder.cases.case import Case
from scaffolder.cases.formats.appending import is_unwritten
from scaffolder.cases.problems import raise_first
from scaffolder.check.context import CheckContext
from scaffolder.check.engine import apply_rules
from scaffolder.check.plan_expressions import expressions, typing
from scaffolder.check.rendering import require_no_errors
from scaffolder.check.rule import Severity, all_rules
from scaffolder.errors import Problem, ScaffoldError
from scaffolder.experiment import Experiment
from scaffolder.generate.folders import ProjectFolders
from scaffolder.git.app_source import AppSource
from scaffolder.plan.inference import with_dependencies
from scaffolder.plan.measure_section import MeasureSpec, NumberSpec
from scaffolder.plan.models_section import Models, UnderTest
from scaffolder.plan.schema import CredentialsSpec, Goal, Plan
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
_ABOUT_A_COMPARISON = {
    *("no-coverage", "optimize-needs-splits", "guardrail-restates-metric"),
    *("unknown-direction", "act-at-wrong-side"),
}
_NOT_FOR_A_SCORE = {
    *("goal", "models", "credentials", "known_gaps"),
    *("prompts.files", "prompts.baseline", "data.source"),
    *("measure.act_at", "measure.min_effect", "measure.baseline_score"),
}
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
    _check(context, _ABOUT_THE_VERDICT, "tried")
    lacks_metric = "metric" not in vars(plan.readable("measure", MeasureSpec.blank()))
    _fill_gaps(plan, inputs)
    _drop_unfinished_judge(context)
    if lacks_metric:  # `--failing` goes by the metric that a score had.
        with suppress(ScaffoldError, UnreadableError):
            _report_every_column(context)
    if has_cases:
        raise_first(context.cases.deferred)
    experiment, cases = _wired(context, "tried"), context.cases.cases if has_cases else []
    store = ProjectFolders.for_plan(context.document).project
    with start_session(experiment, options, listener, context.source, cases, store) as session:
        yield session, is_complete


@dataclass(frozen=True)
class Draft:
    """An eval that can score one version. What only a comparison needs is made up."""

    experiment: Experiment
    source: AppSource
    cases: list[Case]
    store: Path
    """Where its project is, or will be, so that a later run finds the answers."""


def read_for_score(path: Path) -> Draft:
    """Check what a score needs of a plan: the app, the cases and a column."""
    context = CheckContext(path)
    plan, problems, typed = context.plan, context.document.problems, context.document.root
    can_wait = set(_NOT_FOR_A_SCORE)
    if "chat" in plan.readable("prompts", Plan.blank()).model_fields_set:
        can_wait.remove("models")
    measure = section if isinstance(section := typed.get("measure"), dict) else {}
    # A number that is half written is a mistake, and must not be passed over.
    unwritten = [key for key in ("metric", "guardrail") if not isinstance(measure.get(key), dict)]
    can_wait.update(f"measure.{key}" for key in unwritten)
    problems[:] = [each for each in problems if not _is_left_for_later(each, can_wait)]
    if not problems:
        # The baseline may be a ref that this clone lacks, or lack the entry point.
        vars(plan.prompts)["baseline"] = plan.prompts.candidate
        _fill(plan, models=Models.model_construct())
        if "metric" in unwritten:
            _report_every_column(context)
    _check(context, _ABOUT_A_COMPARISON, "scored")
    prose = {key: vars(plan).get(key) for key in ("goal", "known_gaps")}
    _fill_gaps(plan, [])
    vars(plan).update({key: part for key, part in prose.items() if part and _is_whole(part)})
    _fill(plan.measure, baseline_score=None)
    raise_first(context.cases.deferred)
    store = ProjectFolders.for_plan(context.document).project
    return Draft(_wired(context, "scored"), context.source, context.cases.cases, store)


def _report_every_column(context: CheckContext) -> None:
    """Make a number of each column that has a mean. The first that no other reads is the metric."""
    measure, types = context.plan.measure, typing(context).columns
    read = {name for each in expressions(context).values() for name in each.columns}
    taken = {number.name for number in measure.numbers().values()}
    names = [name for name in measure.columns if types[name] not in (str, dict)]
    # Of a column whose type does not show, such as `output.team`, there may be no mean.
    names = sorted(names, key=lambda name: (types[name] is None, name in read))
    names = [name for n, name in enumerate(names) if not n or types[name]]
    if not names:
        raise ScaffoldError(
            "no column is true or false, or a number, so there is nothing to score",
            help="add one under `measure.columns`, such as `correct: output == case.answer`",
            at=context.document.locate(("measure", "columns")),
        )
    metric, *others = (
        NumberSpec.model_validate(
            {
                "name": f"{name} (all cases)" if name in taken else name,
                "value": name if types[name] is bool else f"mean({name})",
            }
        )
        for name in names
    )
    vars(measure).update(metric=metric, also=[*measure.also, *others])


def _check(context: CheckContext, skipped: set[str], use: str) -> None:
    rules = (rule for rule in all_rules().values() if rule.severity is Severity.ERROR)
    report = apply_rules(context, (rule for rule in rules if rule.name not in skipped))
    require_no_errors(report, f"the plan cannot be {use} yet")


def _wired(context: CheckContext, use: str) -> Experiment:
    try:
        return wire(context.plan, context.folder)
    except UnreadableError as error:  # An optional key, such as a judge's id, is a placeholder.
        raise ScaffoldError(
            f"the plan cannot be {use} while `{error}` is unfinished",
            help="fill it in or remove it; `scaffold check` shows where it is",
        ) from None


def _drop_unwritten_file(context: CheckContext) -> None:
    """Pass over a first case file that `scaffold cases generate` has yet to fill."""
    with suppress(UnreadableError):
        data = context.plan.data
        if data.source.generated and is_unwritten(context.folder / data.cases[0]):
            data.cases = data.cases[1:]
            if not data.cases:
                del vars(data)["cases"]


def _drop_unfinished_judge(context: CheckContext) -> None:
    """Go without a judge that is yet to be named, and without the columns that need it."""
    models, measure = context.plan.models, context.plan.measure
    if not _is_whole(vars(models).get("judge")):
        vars(models)["judge"], judged = None, measure.judged().keys()
        measure.columns = {
            name: column
            for name, column in measure.columns.items()
            if judged.isdisjoint(with_dependencies([name], expressions(context)))
        }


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
