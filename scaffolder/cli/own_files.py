"""Keeping `--out` away from the files that an eval is made of."""

import os
from collections.abc import Iterator
from pathlib import Path

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Experiment, Judged, Replacement
from scaffolder.generate.manifest import read_manifest
from scaffolder.git.app_source import AppSource
from scaffolder.store.run_records import FILE


def refuse_own_file(experiment: Experiment, out: Path) -> None:
    """`--out cases.csv` is one slip of the tab key away."""
    own = {(experiment.folder / name).resolve() for name in _names(experiment)}
    # Adapters and scorers import other modules, so no list of them would be complete.
    is_code = out.suffix == ".py" and out.exists()
    if is_code or out.resolve() in own | _prompt_files(experiment):
        raise ScaffoldError(f"{out} is one of the eval's own files", help="choose another name")


def _prompt_files(experiment: Experiment) -> set[Path]:
    try:
        root = AppSource(experiment.app, experiment.folder).repository.root
    except ScaffoldError:  # Stored runs can be read without the app.
        return set()
    return {(root / name).resolve() for name in experiment.app.files}


def _names(experiment: Experiment) -> Iterator[str]:
    yield FILE
    yield from experiment.cases.files
    yield from experiment.cases.fixtures
    if experiment.credentials.env_file:
        yield os.path.expanduser(experiment.credentials.env_file)
    for arm in experiment.arms:
        if isinstance(arm.change, Replacement):
            yield arm.change.source
    for column in experiment.columns:
        if isinstance(column, Judged):
            if column.human and column.human.file:
                yield column.human.file
            if column.question.startswith("@"):
                yield column.question[1:]
    if manifest := read_manifest(experiment.folder):
        yield manifest.plan
        yield from manifest.files
