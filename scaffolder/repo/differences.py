"""Differences between two versions of the app that make comparing them misleading."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from scaffolder.repo.tree import Tree

_DEPENDENCY_FILE = re.compile(
    r"(^|/)((requirements|constraints)[^/]*(/[^/]+)?\.(txt|in)|(uv|poetry|pdm)\.lock"
    r"|Pipfile(\.lock)?|pyproject\.toml|setup\.(py|cfg)|environment\.ya?ml)$"
)
_NOT_FOR_PRODUCTION = re.compile(r"(^|[/_.-])(dev|docs?|tests?|lint|examples?)[/_.-]")
_INSTALL_REQUIRES = re.compile(
    r"install_requires\s*=\s*(\[.*?\](?![\"'=<>~])|.*?(?=\n\S|\Z))", re.S
)


def changes_without_a_prompt(baseline: Tree, candidate: Tree, prompts: Sequence[str]) -> list[str]:
    """List the files that differ, if both versions have the same prompt files. Otherwise none."""
    before, after = ([_blob(tree, file) for file in prompts] for tree in (baseline, candidate))
    return baseline.changed(candidate) if prompts and before == after and all(before) else []


def changed_dependencies(baseline: Tree, candidate: Tree) -> list[str]:
    """List the files in which the two versions ask for different libraries."""
    return [
        path
        for path in baseline.changed(candidate)
        if _DEPENDENCY_FILE.search(path)
        and not _NOT_FOR_PRODUCTION.search(path)
        and _dependencies(baseline, path) != _dependencies(candidate, path)
    ]


def _blob(tree: Tree, file: str) -> str | None:
    found = tree.find(file)
    return found and tree.files[found].blob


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
