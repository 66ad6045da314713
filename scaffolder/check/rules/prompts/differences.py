"""Whether the arms differ in the prompt, and in nothing that a run cannot reproduce."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from scaffolder.check.rule import Severity, rule
from scaffolder.check.subject import Subject
from scaffolder.errors import Finding, Location
from scaffolder.experiment.app import Replacement
from scaffolder.phrases import listed
from scaffolder.repo.tree import Tree

_DEPENDENCY_FILE = re.compile(
    r"(^|/)((requirements|constraints)[^/]*(/[^/]+)?\.(txt|in)|(uv|poetry|pdm)\.lock"
    r"|Pipfile(\.lock)?|pyproject\.toml|setup\.(py|cfg)|environment\.ya?ml)$"
)
_NOT_FOR_PRODUCTION = re.compile(r"(^|[/_.-])(dev|docs?|tests?|lint|examples?)[/_.-]")
_INSTALL_REQUIRES = re.compile(
    r"install_requires\s*=\s*(\[.*?\](?![\"'=<>~])|.*?(?=\n\S|\Z))", re.S
)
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
    changed, files = baseline.changed(candidate), subject.plan.prompts.files
    before, after = ([_blob(tree, file) for file in files] for tree in (baseline, candidate))
    if changed and before == after and all(before) and not subject.arms[2:]:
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
    trees = list(map(subject.tree, subject.arms[:2]))
    differing = [
        path
        for path in trees[0].changed(trees[1])
        if _DEPENDENCY_FILE.search(path)
        and not _NOT_FOR_PRODUCTION.search(path)
        and _dependencies(trees[0], path) != _dependencies(trees[1], path)
    ]
    if differing:
        yield Finding(
            f"the arms share one environment, but ask for other libraries in {listed(differing)}",
            ("prompts", "baseline"),
            "choose a baseline with the same dependencies, or make sure that both run on these",
        )


def _blob(tree: Tree, file: str) -> str | None:
    found = tree.find(file)
    return found and tree.files[found].blob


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


def _dependencies(tree: Tree, path: str) -> set[str]:
    """What the file asks for, without comments, order, or the project's own version."""
    text = tree.read(path).decode(errors="replace") if tree.find(path) else ""
    name = posixpath.basename(path)
    if name.startswith("setup."):
        text = "\n".join(_INSTALL_REQUIRES.findall(text)).replace(",", "\n")
    elif name.endswith((".toml", ".lock")):
        import tomllib  # Slow to import, and needed only if such a file changed.

        with suppress(ValueError, AttributeError, TypeError):
            return set(map(str, _declared(tomllib.loads(text))))
    return {"".join(line.partition("#")[0].split()) for line in text.splitlines()} - {""}


def _declared(document: dict[str, Any]) -> Iterator[object]:
    yield from document.get("project", {}).get("dependencies", [])
    yield from document.get("tool", {}).get("poetry", {}).get("dependencies", {}).items()
    for package in document.get("package", []):
        if not {"editable", "virtual"} & set(package.get("source", ())):
            yield package.get("name"), package.get("version")
