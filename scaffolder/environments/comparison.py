"""Whether the arms ask for the same libraries. Nothing is built here, so `check` can ask too."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from scaffolder.environments.listing import SHARED, Listing, Pin
from scaffolder.environments.node import INSTALLERS, NodeListing
from scaffolder.environments.python import LOCK_FILES, PythonListing, UsersPython
from scaffolder.environments.python_pins import Requirements
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import SCRIPT_SUFFIXES, App, Arm
from scaffolder.git.app_paths import entry_module, named_paths
from scaffolder.git.app_source import AppSource
from scaffolder.git.tree import Tree
from scaffolder.phrases import excerpt, listed

_REQUIREMENTS = r"(requirements|constraints)[^/]*(/[^/]+)?\.(txt|in|lock)"
_OTHER_LISTINGS = [*LOCK_FILES, *INSTALLERS, "pyproject.toml", "setup.cfg", "Pipfile"]
_LISTING = re.compile(rf"(^|/)({_REQUIREMENTS}|{'|'.join(map(re.escape, _OTHER_LISTINGS))})$")
_NOT_FOR_PRODUCTION = re.compile(r"(^|[/_.-])(dev|docs?|tests?|testing|lint|ci|local)[/_.-]")
_NODE_TOOL = re.compile(r"\b(node|node_modules|npm|npx|pnpm|yarn|bun|tsx|tsc|next)\b")
_PYTHON_TOOL = re.compile(r"\b(python[\d.]*|venv|uv|poetry|pdm|pipenv)\b|\.py\b")


@dataclass(frozen=True)
class Difference:
    """One ecosystem in which the arms ask for different libraries."""

    listings: Mapping[str, Listing | None]
    """By arm. None for one that lists no libraries."""
    files: list[str]
    fault: ScaffoldError | None = None
    """Why it cannot be told what each arm should run with."""
    needs_building: bool = True
    """False if arms only add or drop open ranges, so that one environment suits them all."""


def lists_libraries(path: str) -> bool:
    return bool(_LISTING.search(path))


def uses_node(app: App) -> bool:
    words = named_paths(app)
    return bool(_NODE_TOOL.search(" ".join([*words, app.build or ""]))) or any(
        word.endswith(SCRIPT_SUFFIXES) for word in words
    )


def uses_python(app: App) -> bool:
    words = " ".join([*named_paths(app), app.build or ""])
    return app.kind == "python" or bool(_PYTHON_TOOL.search(words))


def differences(source: AppSource, arms: Sequence[Arm]) -> list[Difference]:
    """Compare each arm with the first. Unless a listing's file differs, none is parsed."""
    app = source.app
    if app.chat or len(arms) < 2:
        return []
    trees = _whole_trees(source, arms)
    starts = {name: _starts(source, tree) for name, tree in trees.items()}
    found: list[dict[str, Listing | None]] = []
    # A script or a program such as `uvicorn` may be in either language.
    if uses_python(app) or not uses_node(app):
        user, peers = UsersPython(lambda: source.python), list[PythonListing]()
        paths = {name: PythonListing.find(tree, starts[name]) for name, tree in trees.items()}
        own = {n: PythonListing(trees[n], path, user, peers) for n, path in paths.items() if path}
        peers += own.values()
        found.append({name: own.get(name) for name in trees})
    if uses_node(app) or not uses_python(app):
        uses_dev = bool(app.build) or app.kind != "javascript"
        found.append({n: NodeListing.find(trees[n], starts[n], uses_dev=uses_dev) for n in trees})
    return [each for listings in found if (each := _compare(listings))]


def _starts(source: AppSource, tree: Tree) -> list[str]:
    """List the files around which an app's listing is sought: its code, and then its prompts."""
    app, module = source.app, None
    if name := entry_module(app):
        with suppress(ScaffoldError):
            module = source.module_file(tree, name)
    named = [path for path in named_paths(app) if tree.find(path)]
    return [module] if module else named or list(map(posixpath.normpath, app.files))


def _whole_trees(source: AppSource, arms: Sequence[Arm]) -> dict[str, Tree]:
    """Return each arm's files, also those outside `prompts.paths` if a listing there differs."""
    trees = {arm.name: source.tree(arm) for arm in arms}
    if not source.app.paths:
        return trees
    changed = set()
    for arm in arms[1:]:
        commits = [trees[arms[0].name].commit, *([trees[arm.name].commit] if arm.ref else [])]
        changed.update(source.repository.git.records("diff", "--name-only", *commits))
    if not any(map(lists_libraries, changed)):
        return trees
    kept = [path for path in source.app.paths if path.startswith("!")]
    whole = AppSource(replace(source.app, paths=kept), source.folder)
    exact = {arm.name: replace(arm, ref=arm.ref and trees[arm.name].commit) for arm in arms}
    return {name: whole.tree(arm) for name, arm in exact.items()}


def _compare(listings: Mapping[str, Listing | None]) -> Difference | None:
    (first_arm, first), *others = listings.items()
    changes = [each for arm, own in others for each in _changes(first_arm, first, arm, own)]
    if not changes:
        return None
    return Difference(
        listings,
        files=list(dict.fromkeys(each.file for each in changes)),
        fault=next((each.fault for each in changes if each.fault), None),
        needs_building=all(listings.values()) and any(each.is_pinned for each in changes),
    )


class _Change(NamedTuple):
    file: str
    is_pinned: bool = False
    fault: ScaffoldError | None = None


def _changes(
    first_arm: str, first: Listing | None, arm: str, own: Listing | None
) -> Iterator[_Change]:
    if first is None or own is None:
        yield from (_Change(each.path) for each in (first, own) if each)
        return
    for path in _stray_requirements(first, own):
        yield _Change(path, fault=_is_not_read(path, own))
    if first.path == own.path and first.blobs(first.files) == own.blobs(own.files):
        return
    try:
        stale = own.why_stale(first)
        names = sorted({name for name, _ in first.pins.items() ^ own.pins.items()})
    except ScaffoldError as error:
        yield _Change(own.path, fault=error)
        return
    if stale:
        help = f"bring {own.path} up to date; or, {SHARED}"
        yield _Change(own.path, fault=ScaffoldError(f"in {arm}, {stale}", help=help))
    for name in names:
        asked = {first_arm: first.pins.get(name), arm: own.pins.get(name)}
        pins = {each: pin for each, pin in asked.items() if pin}
        exact = [pin.is_exact for pin in pins.values()]
        is_open = len(pins) == 2 and not all(exact)
        yield _Change(own.path, any(exact), _not_pinned(name, pins, own.path) if is_open else None)


def _stray_requirements(first: Listing, own: Listing) -> Iterator[str]:
    """Find changed requirements beside a listing that is no lock file and does not include them."""
    if own.ecosystem != "python" or own.name in LOCK_FILES:
        return
    for path in first.tree.changed(own.tree):
        inner = posixpath.relpath(path, own.folder or ".")
        if (
            re.fullmatch(_REQUIREMENTS, inner)
            and not (path.endswith(".in") or _NOT_FOR_PRODUCTION.search(inner))
            and path not in (*first.files, *own.files)
        ):
            old, new = (Requirements.read(path, each.text, own.folder) for each in (first, own))
            if old.lines and new.lines and set(old.lines) != set(new.lines):
                yield path


def _is_not_read(path: str, listing: Listing) -> ScaffoldError:
    return ScaffoldError(
        f"the arms differ in {path}, and their libraries are read from {listing.path}",
        help=f"if production installs it too, include it there with `-r` or `-c`; or, {SHARED}",
    )


def _not_pinned(name: str, pins: Mapping[str, Pin], path: str) -> ScaffoldError:
    asked = [f"{arm} asks for `{excerpt(pin.text, 40) or 'any'}`" for arm, pin in pins.items()]
    return ScaffoldError(
        f"the version of {listed([name])} is not pinned in {path}: {', and '.join(asked)}",
        help=f"commit a lock file or exact versions, in the baseline too; or, {SHARED}",
    )
