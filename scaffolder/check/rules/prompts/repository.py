"""The repository, the refs and the paths that the `prompts` section names."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches

from scaffolder.check.code.references import absent_roots
from scaffolder.check.rule import Severity, rule
from scaffolder.check.subject import Subject, shared
from scaffolder.errors import Finding, KeyPath, ScaffoldError
from scaffolder.experiment.app import Arm
from scaffolder.plan.part import UnreadableError
from scaffolder.repo.changes import EmptyEditError, MissingReplacementError
from scaffolder.repo.layout import AmbiguousRootsError
from scaffolder.repo.repository import UnknownRefError
from scaffolder.repo.scope import Scope
from scaffolder.repo.tree import MissingFileError, Tree

_FROM_THE_ROOT = "the path starts at the root of the app's repository"


@rule("no-repository", Severity.ERROR)
def no_repository(subject: Subject) -> Iterator[Finding]:
    """The arms are versions of the app in git, so the plan must lead to a repository.

    Keep the plan inside the app's repository, or set `prompts.repo` to its checkout.
    """
    if fault := subject.source_fault:
        yield Finding(fault.message, ("prompts", "repo"), fault.help)


@rule("unknown-ref", Severity.ERROR)
def unknown_ref(subject: Subject) -> Iterator[Finding]:
    """`baseline` and `candidate` must each name one commit of this clone. CI systems often make a
    shallow clone, which lacks the other branches.

    Correct the ref, or fetch it.
    """
    return (found for fault, found in _arm_faults(subject) if isinstance(fault, UnknownRefError))


@rule("arm-unreadable", Severity.ERROR)
def arm_unreadable(subject: Subject) -> Iterator[Finding]:
    """The ref exists, but git cannot give all its files: a submodule was never fetched, say.

    Fetch what is missing, or leave that part of the repository out with `prompts.paths`.
    """
    return (each for fault, each in _arm_faults(subject) if not isinstance(fault, UnknownRefError))


@rule("prompt-file-missing", Severity.ERROR)
def prompt_file_missing(subject: Subject) -> Iterator[Finding]:
    """A prompt file that no arm has cannot be compared, nor searched for leaked cases. One that
    the change adds or deletes is fine. The optimiser's `file` must be in the candidate.

    Give the path from the root of the app's repository. Git must not ignore the file.
    """
    return iter(_missing_prompts(subject).values())


@rule("variant-misfit", Severity.ERROR)
def variant_misfit(subject: Subject) -> Iterator[Finding]:
    """A variant whose change does not apply would be the candidate under another name. Its `old`
    must be in the candidate's file exactly once and differ from `new`; its `from` must exist.

    Copy `old` from the file, with enough words around it to make it unique.
    """
    candidate = subject.tree(subject.arms[1])
    for arm in subject.arms[2:]:
        if not (arm.change and (fault := subject.tree_fault(arm))):
            continue
        at, file = ("prompts", "variants", arm.name), arm.change.file
        if not isinstance(fault, MissingFileError):
            keys = {EmptyEditError: "new", MissingReplacementError: "from"}
            yield Finding(fault.message, (*at, keys.get(type(fault), "old")), fault.help)
        elif file not in _missing_prompts(subject):
            help = _where_it_is(subject, file, candidate)
            yield Finding(f"the candidate has no file {file}", (*at, "file"), help)


@rule("app-path-missing", Severity.ERROR)
def app_path_missing(subject: Subject) -> Iterator[Finding]:
    """`prompts.python` must be an interpreter, and each of `import_roots` and `paths` must match
    something in the app. A mistyped one would leave code out of every arm.

    Give each from the root of the app's repository.
    """
    source, app = subject.source, subject.source.app
    try:
        _ = source.python
    except ScaffoldError as error:
        yield Finding(error.message, ("prompts", "python"), error.help)
    for n in absent_roots(subject):
        message = f"the app has no folder {app.import_roots[n]}"
        yield Finding(message, ("prompts", "import_roots", n), _FROM_THE_ROOT)
    for n, entry in enumerate(app.paths if "baseline" in subject.trees else ()):
        path = entry.removeprefix("!")
        alone = Scope(replace(app, paths=[path], files=()), (), (), None)
        is_ignored = not posixpath.isabs(path) and (source.repository.root / path).exists()
        if not (any(map(alone.includes, source.app_files)) or is_ignored):
            yield Finding(
                f"nothing in the app matches {path}", ("prompts", "paths", n), _FROM_THE_ROOT
            )


@rule("import-roots-ambiguous", Severity.ERROR)
def import_roots_ambiguous(subject: Subject) -> Iterator[Finding]:
    """The entry point's module is under several folders, and a guess could test the wrong one.

    Name the folder that production imports from in `prompts.import_roots`.
    """
    try:
        for tree in subject.trees.values():
            subject.source.import_roots(tree)
    except AmbiguousRootsError as error:
        yield Finding(error.message, ("prompts", "entry_point"), error.help)


def _arm_faults(subject: Subject) -> Iterator[tuple[ScaffoldError, Finding]]:
    said = set()
    for name in ("baseline", "candidate"):
        with suppress(UnreadableError):
            fault = subject.tree_fault(Arm(name, ref=getattr(subject.plan.prompts, name)))
            if fault and fault.message not in said:
                said.add(fault.message)
                yield fault, Finding(fault.message, ("prompts", name), fault.help)


@shared
def _missing_prompts(subject: Subject) -> dict[str, Finding]:
    prompts, candidate = subject.plan.prompts, subject.tree(subject.arms[1])
    found: dict[str, Finding] = {}

    def add(file: str, message: str, at: KeyPath) -> None:
        found.setdefault(file, Finding(message, at, _where_it_is(subject, file, candidate)))

    for n, file in enumerate(prompts.files):
        if not candidate.find(file) and not _baseline_may_have(subject, file):
            add(file, f"neither arm has a file {file}", ("prompts", "files", n))
    with suppress(UnreadableError):
        if prompts.optimize and not candidate.find(file := prompts.optimize.file):
            add(file, f"the candidate has no file {file}", ("prompts", "optimize", "file"))
    return found


def _baseline_may_have(subject: Subject, file: str) -> bool:
    if baseline := subject.trees.get("baseline"):
        return baseline.find(file) is not None
    # Whichever commit was meant, it has no file that the whole history lacks.
    repository = subject.source.repository
    touched = repository.git.attempt("--literal-pathspecs", "rev-list", "-1", "--all", "--", file)
    return bool(touched.text) or bool(repository.shallow_commits)


def _where_it_is(subject: Subject, file: str, tree: Tree) -> str:
    path, repository = posixpath.normpath(file), subject.source.repository
    if any(sign in file for sign in "*?") or any(f.startswith(f"{path}/") for f in tree.files):
        return "list each file by its own path: a folder or a pattern is not expanded"
    if len(steps := tree.follow(path)) > 1:
        return f"{steps[0]} is a symlink: commit the file that it leads to in the app's repository"
    if path in subject.source.app_files and subject.source.app.paths:
        return "add it to `prompts.files` or `prompts.paths`"
    if repository.is_ignored(path):
        return "git ignores this path, so it belongs to no version: commit the file"
    namesakes = [f for f in tree.files if posixpath.basename(f) == posixpath.basename(path)]
    nearest = namesakes or get_close_matches(path[:200], tree.files, n=1, cutoff=0.8)
    return f"did you mean `{nearest[0]}`?" if nearest else _FROM_THE_ROOT
