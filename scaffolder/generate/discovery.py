"""Finding a repository's evals: all of them, or those that a commit touches."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import MANIFEST
from scaffolder.files import read_text
from scaffolder.generate.manifest import original_plan, read_manifest
from scaffolder.git.repository import Repository

if TYPE_CHECKING:
    from scaffolder.plan.document import Document

_PLAN_NAMES = ("plan.yaml", "plan.yml")
_SECTION = re.compile(r"""^["']?(goal|models|prompts|measure|credentials)["']?\s*:""", re.MULTILINE)


def touched_plans(repository: Repository, files: Sequence[Path]) -> list[Path]:
    """List the plans of the evals that use any of `files`, or a file that has been deleted."""
    # pre-commit passes no deleted file. Before the first commit there is no HEAD, and none.
    deleted = repository.git.attempt("diff-index", "-z", "--name-only", "--diff-filter=D", "HEAD")
    gone = [repository.root / name for name in deleted.text.split("\0") if name]
    changed = {Path(os.path.realpath(file)) for file in [*files, *gone]}
    changed |= {folder for file in changed for folder in file.parents}
    return [
        plan
        for plan in repository_plans(repository)
        if any(
            Path(os.path.realpath(part)) in changed for part in _parts(plan, repository, changed)
        )
    ]


def every_eval(repository: Repository) -> list[Path]:
    """List one plan for each eval in the repository, or raise if there is none."""
    if plans := without_copies(repository_plans(repository)):
        return plans
    raise ScaffoldError(f"there is no eval in {repository.root}", help="run `scaffold init`")


def plans_named(name: str) -> list[Path]:
    """Find the eval with this name in the repository around the current folder, if there is one."""
    from scaffolder.plan.document import read_plan

    try:
        plans = without_copies(repository_plans(Repository.find(Path.cwd())))
    except ScaffoldError:
        return []
    named = [plan for plan in plans if read_plan(plan).plan.readable("name") == name]
    if len(named) > 1:  # Running them all could open another eval's holdout.
        help = f"give the path of one, such as {os.path.relpath(named[0])}"
        raise ScaffoldError(f"{len(named)} evals are called `{name}`", help=help)
    return named


def without_copies(plans: Iterable[Path]) -> list[Path]:
    """List each plan once, with the plan at an app's root in place of its project's copy."""
    found = []
    for plan in (each.resolve() for each in plans):
        original = None
        with suppress(ScaffoldError):  # The eval's own run reports a damaged manifest.
            manifest = read_manifest(plan.parent)
            original = manifest and original_plan(plan.parent, manifest)
        found.append(original or plan)
    return list(dict.fromkeys(found))


def repository_plans(repository: Repository) -> list[Path]:
    """List the plan of every eval in the repository. Other tools have a `plan.yaml` too."""
    patterns = [f":(glob)**/{name}" for name in (*_PLAN_NAMES, MANIFEST)]
    listed = repository.git.records(
        "ls-files", "--cached", "--others", "--exclude-standard", "--", *patterns
    )
    plans = set()
    for path in (repository.root / name for name in listed):
        with suppress(ScaffoldError):
            if path.name != MANIFEST:
                if path.parent.parent.name == "evals" or reads_as_a_plan(path):
                    plans.add(path)
            elif manifest := read_manifest(path.parent):
                plans.add(path.parent / manifest.plan)
    return sorted(plan for plan in plans if plan.is_file())


def reads_as_a_plan(path: Path) -> bool:
    """Recognise a plan by its section names, so that one with broken YAML is still found."""
    return len(set(_SECTION.findall(read_text(path)))) > 1


def _parts(plan: Path, repository: Repository, changed: set[Path]) -> Iterator[Path]:
    """Yield the files and folders that an eval is made of."""
    # These are slow to import, and `scaffold run` finds its plans without reading them.
    from scaffolder.generate.relocate import named_files
    from scaffolder.plan.document import read_plan
    from scaffolder.plan.values import UnreadableError

    yield plan if plan.parent == repository.root else plan.parent
    # A plan too broken to name them was refused by the commit that broke it.
    with suppress(UnreadableError):
        document = read_plan(plan)
        yield from _app_files(document, repository, changed)
        yield from (plan.parent / name for name in document.plan.data.fixtures)
        for _, _, names in named_files(document.plan):
            yield from (plan.parent / name for name in names)


def _app_files(document: "Document", repository: Repository, changed: set[Path]) -> Iterator[Path]:
    """Yield the prompt files, and the changed files that could be the entry point's module."""
    from scaffolder.git.app_paths import entry_module, locate_module, named_paths
    from scaffolder.plan.wiring import wire_app

    prompts, root = document.plan.prompts, repository.root
    if prompts.repo:
        with suppress(ScaffoldError):
            root = Repository.find(document.folder / os.path.expanduser(prompts.repo)).root
    yield from (root / name for name in prompts.files)
    names = {path.relative_to(root).as_posix() for path in changed if path.is_relative_to(root)}
    app = wire_app(document.plan)
    yield from (root / name for name in locate_module(names, entry_module(app)).values())
    yield from (root / name for name in named_paths(app) if (root / name).is_file())
