"""The `models` section, and model ids elsewhere in the plan."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from scaffolder.check.code.model_mentions import MAX_FILES, names_model, searched_files, texts
from scaffolder.check.code.references import targets
from scaffolder.check.context import CheckContext
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding, KeyPath, ScaffoldError
from scaffolder.experiment import Arm
from scaffolder.files import read_text
from scaffolder.git.app_paths import entry_module, locate_module
from scaffolder.models.ids import (
    NAME_EACH_MODEL,
    bare_name,
    family,
    is_family_name,
    is_moving_alias,
    same_model,
)
from scaffolder.plan.models_section import Model
from scaffolder.plan.values import UnreadableError

_JUDGE = ("models", "judge", "id")
_CHOOSES_A_MODEL = re.compile("MODEL|DEPLOYMENT", re.IGNORECASE)


def named_models(context: CheckContext) -> Iterator[tuple[KeyPath, str]]:
    """Yield the place and the id of each model that a run or a search calls."""
    plan = context.plan
    for role in ("under_test", "judge", "user"):
        with suppress(UnreadableError):
            if model := getattr(plan.models, role):
                yield ("models", role, "id"), model.id
    with suppress(UnreadableError):
        if old := plan.models.under_test.baseline:
            yield ("models", "under_test", "baseline"), old
    with suppress(UnreadableError):
        for name, variant in plan.prompts.variants.items():
            if id := variant.readable("model"):
                yield ("prompts", "variants", name, "model"), id
    with suppress(UnreadableError):
        if plan.prompts.optimize and plan.prompts.optimize.model:
            yield ("prompts", "optimize", "model"), plan.prompts.optimize.model


@rule("family-for-id", Severity.ERROR)
def family_for_id(context: CheckContext) -> Iterator[Finding]:
    """A name such as `Claude Sonnet` covers several models that answer differently. Nobody could
    reproduce the result, and the run could not confirm which model answered.

    Write the exact id that you send to the API, with the provider in front.
    """
    for at, id in named_models(context):
        if is_family_name(id):
            yield Finding(
                f"`{id}` names a family of models, not one model",
                at=at,
                help="write the exact id with its provider, as in `openai/gpt-4.1-2025-04-14`",
            )


@rule("moving-alias", Severity.WARNING)
def moving_alias(context: CheckContext) -> Iterator[Finding]:
    """An alias such as `gpt-4o-mini` can point at a new model on any day. Your scores would then
    change although the app has not.

    Pin a dated version, here and in the app. If production must follow the alias, say so under
    `ignore`.
    """
    for at, id in named_models(context):
        if is_moving_alias(id) and not is_family_name(id) and at[1] != "optimize":
            yield Finding(
                f"`{id}` is an alias that its provider can move to another model",
                at=at,
                help="use the id of a dated version, so that runs stay comparable",
            )


@rule("no-judge", Severity.ERROR)
def no_judge(context: CheckContext) -> Iterator[Finding]:
    """A judged column needs a model to answer its question.

    Add `models.judge`, or compute the column with an expression or a function.
    """
    judged = context.plan.measure.judged()
    if judged and context.plan.models.judge is None:
        name, column = next(iter(judged.items()))
        yield Finding(
            f"`{name}` is judged, but the plan names no judge",
            at=("measure", "columns", name, column.question_key),
            related={("models",): "has no `judge`"},
            help="add `judge: {id: PROVIDER/MODEL}` under `models`",
        )


@rule("unused-judge", Severity.WARNING)
def unused_judge(context: CheckContext) -> Iterator[Finding]:
    """The plan names a judge, but no column uses it. You may have forgotten the column.

    Add the column, or remove `models.judge`.
    """
    columns = context.plan.measure.columns.values()
    if context.plan.models.judge and not any(column.question for column in columns):
        yield Finding(
            "no column uses the judge",
            at=("models", "judge"),
            help="add a column `{judge: QUESTION}`, or remove the judge",
        )


@rule("judge-same-family", Severity.WARNING)
def judge_same_family(context: CheckContext) -> Iterator[Finding]:
    """A judge tends to favour answers from its own model family, and shares that family's blind
    spots. Using another host, such as Azure or Bedrock, does not change the family.

    Choose a judge from another maker. Where an id does not show the family, set `family`.
    """
    judge = context.plan.models.judge
    if not judge or not context.plan.measure.judged():
        return
    for at, id in named_models(context):
        if at[1] not in ("under_test", "variants"):
            continue
        tested = _family(context.plan.models.under_test) if at[-1] == "id" else family(id)
        if same_model(id, judge.id) or (tested and tested == _family(judge)):
            kin = f"both {tested} models" if tested else "the same model"
            yield Finding(
                f"the judge and a model under test are {kin}",
                at=_JUDGE,
                related={at: "under test"},
                help="choose a judge from another family",
            )
            return


@rule("no-review", Severity.QUESTION)
def no_review(context: CheckContext) -> Iterator[Finding]:
    """An eval of the wrong model tells you nothing about production. A second person is more likely
    than the author to notice that.

    Ask someone who knows production, and record `review: {by: ..., answer: ...}`.
    """
    if context.plan.models.review is None:
        yield Finding(
            "nobody has reviewed the choice of models",
            at=("models",),
            help="Who agreed that these models suit the goal? Add `review: {by: ..., answer: ...}`",
        )


@rule("factory-missing", Severity.ERROR)
def factory_missing(context: CheckContext) -> Iterator[Finding]:
    """`factory` tells a reviewer where production creates its model client. The candidate has no
    such name, so the plan is describing other code.

    Correct the `module:name`, or leave it out.
    """
    factory = context.plan.models.under_test.factory
    if context.source.app.kind != "python":
        return
    if not factory or not (target := targets(context, factory).get("candidate")):
        return
    module, source = factory.partition(":")[0], context.source
    if not target.resolver.code.module(module):
        # Nothing calls the factory, so it may lie in a part of the app that arms do not get.
        if locate_module(source.app_files, module):
            return
        # `entry-point-missing` reports this module already.
        if module == entry_module(source.app):
            return
    if fault := target.absence:
        at = ("models", "under_test", "factory")
        yield Finding(f"`factory` was not found: {fault.what}", at, fault.help)


@rule("model-not-in-app", Severity.WARNING)
def model_not_in_app(context: CheckContext) -> Iterator[Finding]:
    """The app chooses its model. The plan only records it. This id appears in neither the app's
    files nor its variables, so another model will probably answer. An alias and its dated version
    count as the same id.

    Copy the id from the app, or pass it in `prompts.env` if the app reads it from a variable. If
    the change is to another model, give the old one as `models.under_test.baseline`.
    """
    if context.plan.prompts.chat:
        return
    lacking: dict[KeyPath, list[tuple[str, str]]] = {}
    for arm in context.arms:
        with suppress(UnreadableError):
            at, id = _model_of(context, arm)
            if id and not is_family_name(id) and not _may_use(context, arm, id):
                lacking.setdefault(at, []).append((arm.name, bare_name(id)))
    for at, [(name, id), *others] in lacking.items():
        if others or at[0] == "prompts" or not {"baseline", "candidate"} <= context.trees.keys():
            help = "give the id that the app really calls, or set its variable under `env`"
            yield Finding(f"`{id}` is nowhere in the app's files or variables", at, help)
        else:
            said = f"`{id}` is nowhere in the {name}'s files or variables"
            yield Finding(said, at, NAME_EACH_MODEL)


def _model_of(context: CheckContext, arm: Arm) -> tuple[KeyPath, str | None]:
    """Find where the plan names an arm's model, and its id. A variant may name none."""
    if arm.name not in ("baseline", "candidate"):
        return ("prompts", "variants", arm.name, "model"), arm.model
    model = context.plan.models.under_test
    if arm.name == "baseline" and model.baseline:
        return ("models", "under_test", "baseline"), model.baseline
    return ("models", "under_test", "id"), model.id


def _family(model: Model) -> str | None:
    if model.family:
        return family(model.family) or model.family.casefold()
    return family(model.id)


def _may_use(context: CheckContext, arm: Arm, id: str) -> bool:
    source, tree = context.source, context.tree(arm)
    if any(map(_CHOOSES_A_MODEL.search, context.plan.credentials.env)):
        return True
    paths = searched_files(tree, near=context.plan.prompts.files[0])
    variables = {**source.app.env, **arm.env}.values()
    everywhere = chain(variables, texts(tree, paths), _env_files(context))
    return any(names_model(text, id) for text in everywhere) or len(paths) > MAX_FILES


def _env_files(context: CheckContext) -> Iterator[str]:
    root, named = context.source.repository.root, context.plan.credentials.env_file
    ignored = [
        root / path for path in context.source.extras.links if ".env" in os.path.basename(path)
    ]
    for path in [*ignored, *([context.folder / os.path.expanduser(named)] if named else [])]:
        with suppress(ScaffoldError):
            yield read_text(path) if path.is_file() else ""
