"""Whether the app's code bears out what the plan says about its model."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from scaffolder.check.code.mentions import MAX_FILES, names_model, searched_files, texts
from scaffolder.check.code.references import targets
from scaffolder.check.rule import Severity, rule
from scaffolder.check.subject import Subject
from scaffolder.errors import Finding, ScaffoldError
from scaffolder.experiment.app import Arm
from scaffolder.files.text import read_text
from scaffolder.plan.part import UnreadableError
from scaffolder.providers.models import bare_name, is_family_name
from scaffolder.repo.layout import locate_module
from scaffolder.repo.scope import entry_module

_CHOOSES_A_MODEL = re.compile("MODEL|DEPLOYMENT", re.IGNORECASE)


@rule("factory-missing", Severity.ERROR)
def factory_missing(subject: Subject) -> Iterator[Finding]:
    """`factory` tells a reviewer where production gets its model. If the candidate has no such
    name, the plan describes some other code.

    Correct the `module:name`, or leave it out.
    """
    factory = subject.plan.models.under_test.factory
    if not factory or not (target := targets(subject, factory).get("candidate")):
        return
    module, source = factory.partition(":")[0], subject.source
    if not target.reader.code.module(module):
        # Nothing calls the factory, so it may lie in a part of the app that arms do not get.
        if locate_module(source.app_files, module):
            return
        # `entry-point-missing` reports this module already.
        if module == entry_module(source.app):
            return
    if fault := target.absence:
        at = ("models", "under_test", "factory")
        yield Finding(f"the factory is missing: {fault.what}", at, fault.help)


@rule("model-not-in-app", Severity.WARNING)
def model_not_in_app(subject: Subject) -> Iterator[Finding]:
    """The plan does not choose the model: the app does. An id that is neither in the app's files
    nor in its variables is probably not the one that will answer. An alias counts for its snapshot.

    Copy the id from the app, or pass it in `prompts.env` if the app reads it from a variable.
    """
    for arm in subject.arms[1:]:
        with suppress(UnreadableError):
            is_variant = arm.name != "candidate"
            id = arm.model if is_variant else subject.plan.models.under_test.id
            if id and not is_family_name(id) and not _may_use(subject, arm, id):
                variant = ("prompts", "variants", arm.name, "model")
                yield Finding(
                    f"`{bare_name(id)}` is nowhere in the app's files or variables",
                    variant if is_variant else ("models", "under_test", "id"),
                    "give the id that the app really calls, or set its variable under `env`",
                )


def _may_use(subject: Subject, arm: Arm, id: str) -> bool:
    source, tree = subject.source, subject.tree(arm)
    if any(map(_CHOOSES_A_MODEL.search, subject.plan.credentials.env)):
        return True
    paths = searched_files(tree, near=subject.plan.prompts.files[0])
    variables = {**source.app.env, **arm.env}.values()
    everywhere = chain(variables, texts(tree, paths), _env_files(subject))
    return any(names_model(text, id) for text in everywhere) or len(paths) > MAX_FILES


def _env_files(subject: Subject) -> Iterator[str]:
    root, named = subject.source.repository.root, subject.plan.credentials.env_file
    ignored = [
        root / path for path in subject.source.extras.links if ".env" in os.path.basename(path)
    ]
    for path in [*ignored, *([subject.folder / named] if named else [])]:
        with suppress(ScaffoldError):
            yield read_text(path) if path.is_file() else ""
