"""Whether the arms differ in the prompt, and in nothing that a run cannot reproduce."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from scaffolder.check.rule import Severity, rule
from scaffolder.check.subject import Subject
from scaffolder.errors import Finding, Location
from scaffolder.experiment.app import Replacement
from scaffolder.phrases import listed
from scaffolder.repo.differences import changed_dependencies, changes_without_a_prompt

_SHORTEST_PROMPT = 40
_MOST_FILES, _LARGEST_FILE = 300, 1_000_000


@rule("arms-identical", Severity.WARNING)
def arms_identical(subject: Subject) -> Iterator[Finding]:
    """Two arms with the same files and variables can differ only by chance. This happens when the
    change has been merged into the baseline's branch, or has not been saved.

    Point `baseline` at a commit from before the change. To measure noise on purpose, silence this
    under `ignore`.
    """
    baseline, candidate, *variants = subject.arms
    if not variants and not subject.tree(baseline).changed(subject.tree(candidate)):
        yield Finding(
            "the baseline and the candidate have the same files",
            ("prompts", "baseline"),
            "make the change to the prompt, or name a commit from before it as the baseline",
        )
    common = subject.plan.prompts.env
    seen = [(candidate.name, subject.tree(candidate).files, common)]
    for arm in variants:
        if tree := subject.trees.get(arm.name):
            files, env = tree.files, {**common, **arm.env}
            if twins := [name for name, *rest in seen if rest == [files, env]]:
                yield Finding(
                    f"`{arm.name}` has the same files and variables as `{twins[0]}`",
                    ("prompts", "variants", arm.name, "[key]"),
                    "give it a change of its own, or remove it",
                )
            seen.append((arm.name, files, env))


@rule("prompt-unchanged", Severity.WARNING)
def prompt_unchanged(subject: Subject) -> Iterator[Finding]:
    """The arms differ, but not in any file that the plan calls a prompt. The verdict would credit
    the prompt with the effect of some other change, and the real prompt goes unsearched for leaks.

    List the files that hold the change in `prompts.files`, or choose another baseline.
    """
    baseline, candidate = map(subject.tree, subject.arms[:2])
    changed = changes_without_a_prompt(baseline, candidate, subject.plan.prompts.files)
    if changed and not subject.arms[2:]:
        yield Finding(
            "no prompt file differs between the baseline and the candidate",
            ("prompts", "files"),
            f"what differs is {listed(changed)}: list the prompt, or change the baseline",
        )


@rule("prompt-copied", Severity.WARNING)
def prompt_copied(subject: Subject) -> Iterator[Finding]:
    """An eval that keeps its own copy of a prompt goes on testing that copy after production has
    moved on. Each arm reads the prompt from its own version of the app.

    Delete the copy. To try another wording, name its file in a variant's `from`.
    """
    prompts = {
        text: file
        for tree in map(subject.tree, subject.arms[:2])
        for file in subject.plan.prompts.files
        if tree.find(file) and len(text := b" ".join(tree.read(file).split())) >= _SHORTEST_PROMPT
    }
    for path in _own_files(subject):
        with suppress(OSError):
            text = b" ".join(path.read_bytes().split())
            pasted = (
                file for each, file in prompts.items() if path.suffix == ".py" and each in text
            )
            if original := prompts.get(text) or next(pasted, None):
                message = f"{path.name} holds a copy of the prompt {original}"
                yield Finding(message, Location(path), "delete the copy: arms read the app's own")


@rule("dependencies-differ", Severity.WARNING)
def dependencies_differ(subject: Subject) -> Iterator[Finding]:
    """Every arm runs in one environment. If the versions ask for different libraries, one of them
    runs on libraries that it was not written for, and the effect of the upgrade is not measured.

    Ship the upgrade separately and compare with that commit, or record it as a known gap.
    """
    if differing := changed_dependencies(*map(subject.tree, subject.arms[:2])):
        yield Finding(
            f"the arms share one environment, but ask for other libraries in {listed(differing)}",
            ("prompts", "baseline"),
            "choose a baseline with the same dependencies, or make sure that both run on these",
        )


def _own_files(subject: Subject) -> Iterator[Path]:
    """The eval's small files, less variants' replacements and whatever is the app's."""
    source, root = subject.source, subject.source.repository.root
    changes = [arm.change for arm in subject.arms if isinstance(arm.change, Replacement)]
    wanted = {(subject.folder / change.source).resolve() for change in changes}
    if subject.folder == root or subject.folder in root.parents:
        return
    for path in islice(_walk(subject.folder), _MOST_FILES):
        is_the_apps = os.path.relpath(path, root) in source.app_files
        if not is_the_apps and path.resolve() not in wanted and path.stat().st_size < _LARGEST_FILE:
            yield path


def _walk(top: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(top):
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__", "venv")))
        paths = (Path(folder, name) for name in sorted(names))
        yield from (path for path in paths if path.is_file() and not path.is_symlink())
