"""Rules on the arms: their refs and paths, and whether they differ in the prompt alone."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from scaffolder.check.code.references import absent_roots
from scaffolder.check.context import CheckContext, once_per_check
from scaffolder.check.rule import Severity, rule
from scaffolder.check.rules.prompts.libraries import library_differences
from scaffolder.errors import Finding, KeyPath, Location, ScaffoldError
from scaffolder.experiment import Arm, Replacement
from scaffolder.git.app_paths import AmbiguousRootsError, Scope
from scaffolder.git.baseline import changes_without_a_prompt
from scaffolder.git.repository import UnknownRefError
from scaffolder.git.tree import EmptyEditError, MissingFileError, MissingReplacementError, Tree
from scaffolder.phrases import listed
from scaffolder.plan.values import UnreadableError

_FROM_THE_ROOT = "the path starts at the root of the app's repository"

_SHORTEST_PROMPT = 40
_MOST_FILES, _LARGEST_FILE = 300, 1_000_000


@rule("no-repository", Severity.ERROR)
def no_repository(context: CheckContext) -> Iterator[Finding]:
    """The arms are git versions of the app, and no git repository was found.

    Keep the plan inside the app's repository, or set `prompts.repo` to its checkout.
    """
    if fault := context.source_fault:
        yield Finding(fault.message, ("prompts", "repo"), fault.help)


@rule("unknown-ref", Severity.ERROR)
def unknown_ref(context: CheckContext) -> Iterator[Finding]:
    """`baseline` and `candidate` must each name one commit of this clone. CI systems often make a
    shallow clone, which lacks the other branches.

    Correct the ref, or fetch it.
    """
    return (found for fault, found in _arm_faults(context) if isinstance(fault, UnknownRefError))


@rule("arm-unreadable", Severity.ERROR)
def arm_unreadable(context: CheckContext) -> Iterator[Finding]:
    """The git ref exists, but some of its files cannot be read. For example, a submodule was never
    fetched.

    Fetch what is missing, or leave that part of the repository out with `prompts.paths`.
    """
    return (each for fault, each in _arm_faults(context) if not isinstance(fault, UnknownRefError))


@rule("prompt-file-missing", Severity.ERROR)
def prompt_file_missing(context: CheckContext) -> Iterator[Finding]:
    """A file under `prompts.files` is in no arm, so it cannot be compared or searched for leaked
    cases. A file that your change adds or deletes is fine. The optimiser's `file` must be in the
    candidate.

    Give the path from the root of the app's repository. Git must not ignore the file.
    """
    return iter(_missing_prompts(context).values())


@rule("variant-misfit", Severity.ERROR)
def variant_misfit(context: CheckContext) -> Iterator[Finding]:
    """The variant's change cannot be applied, so it would just be the candidate again. `old` must
    appear exactly once in the candidate's file, and differ from `new`. The file in `from` must
    exist.

    Copy `old` from the file, with enough words around it to make it unique.
    """
    candidate = context.tree(context.arms[1])
    for arm in context.arms[2:]:
        if not (arm.change and (fault := context.tree_fault(arm))):
            continue
        at, file = ("prompts", "variants", arm.name), arm.change.file
        if not isinstance(fault, MissingFileError):
            keys = {EmptyEditError: "new", MissingReplacementError: "from"}
            yield Finding(fault.message, (*at, keys.get(type(fault), "old")), fault.help)
        elif file not in _missing_prompts(context):
            help = _where_it_is(context, file, candidate)
            yield Finding(f"the candidate has no file {file}", (*at, "file"), help)


@rule("app-path-missing", Severity.ERROR)
def app_path_missing(context: CheckContext) -> Iterator[Finding]:
    """`prompts.python` is not an interpreter, or an item of `import_roots` or `paths` matches
    nothing in the app. A typo there would leave code out of every arm.

    Correct the path, which starts at the root of the app's repository.
    """
    source, app = context.source, context.source.app
    try:
        if app.kind == "python" or app.python:
            _ = source.python
    except ScaffoldError as error:
        yield Finding(error.message, ("prompts", "python"), error.help)
    for n in absent_roots(context):
        message = f"the app has no folder {app.import_roots[n]}"
        yield Finding(message, ("prompts", "import_roots", n), _FROM_THE_ROOT)
    for n, entry in enumerate(app.paths if "baseline" in context.trees else ()):
        path = entry.removeprefix("!")
        alone = Scope(replace(app, paths=[path], files=()), (), (), None)
        is_ignored = not posixpath.isabs(path) and (source.repository.root / path).exists()
        if not (any(map(alone.includes, source.app_files)) or is_ignored):
            yield Finding(
                f"nothing in the app matches {path}", ("prompts", "paths", n), _FROM_THE_ROOT
            )


@rule("import-roots-ambiguous", Severity.ERROR)
def import_roots_ambiguous(context: CheckContext) -> Iterator[Finding]:
    """Several folders contain the entry point's module. A guess could test the wrong one.

    Name the folder that production imports from in `prompts.import_roots`.
    """
    try:
        for tree in context.trees.values():
            context.source.import_roots(tree)
    except AmbiguousRootsError as error:
        yield Finding(error.message, ("prompts", "entry_point"), error.help)


def _arm_faults(context: CheckContext) -> Iterator[tuple[ScaffoldError, Finding]]:
    said = set()
    for name in ("baseline", "candidate"):
        with suppress(UnreadableError):
            fault = context.tree_fault(Arm(name, ref=getattr(context.plan.prompts, name)))
            if fault and fault.message not in said:
                said.add(fault.message)
                yield fault, Finding(fault.message, ("prompts", name), fault.help)


@once_per_check
def _missing_prompts(context: CheckContext) -> dict[str, Finding]:
    prompts, candidate = context.plan.prompts, context.tree(context.arms[1])
    found: dict[str, Finding] = {}

    def add(file: str, message: str, at: KeyPath) -> None:
        found.setdefault(file, Finding(message, at, _where_it_is(context, file, candidate)))

    chat = context.source.app.chat
    keys = {chat.system: "system", chat.user: "user"} if chat else {}
    for n, file in enumerate(prompts.files):
        if not candidate.find(file) and not _baseline_may_have(context, file):
            at: KeyPath = ("chat", keys[file]) if file in keys else ("files", n)
            add(file, f"neither arm has a file {file}", ("prompts", *at))
    with suppress(UnreadableError):
        if prompts.optimize and not candidate.find(file := prompts.optimize.file):
            add(file, f"the candidate has no file {file}", ("prompts", "optimize", "file"))
    return found


def _baseline_may_have(context: CheckContext, file: str) -> bool:
    if baseline := context.trees.get("baseline"):
        return baseline.find(file) is not None
    # Whichever commit was meant, it has no file that the whole history lacks.
    repository = context.source.repository
    touched = repository.git.attempt("--literal-pathspecs", "rev-list", "-1", "--all", "--", file)
    return bool(touched.text) or bool(repository.shallow_commits)


def _where_it_is(context: CheckContext, file: str, tree: Tree) -> str:
    path, repository = posixpath.normpath(file), context.source.repository
    if any(sign in file for sign in "*?") or any(f.startswith(f"{path}/") for f in tree.files):
        return "list each file by its own path: a folder or a pattern is not expanded"
    if len(steps := tree.follow(path)) > 1:
        return f"{steps[0]} is a symlink: commit the file that it leads to in the app's repository"
    if path in context.source.app_files and context.source.app.paths:
        return "add it to `prompts.files` or `prompts.paths`"
    if repository.is_ignored(path):
        return "git ignores this path, so it belongs to no version: commit the file"
    namesakes = [f for f in tree.files if posixpath.basename(f) == posixpath.basename(path)]
    nearest = namesakes or get_close_matches(path[:200], tree.files, n=1, cutoff=0.8)
    return f"did you mean `{nearest[0]}`?" if nearest else _FROM_THE_ROOT


@rule("arms-identical", Severity.WARNING)
def arms_identical(context: CheckContext) -> Iterator[Finding]:
    """Two arms have the same files and variables, so there is nothing to compare. Usually the
    change has not been saved, or has already been merged into the baseline's branch.

    Save the change, or point `baseline` at a commit from before it. Identical arms share their
    model responses, so they cannot measure noise. For that, set `measure.repeats`.
    """
    baseline, candidate, *variants = context.arms

    def model(arm: Arm) -> str | None:
        # Only for a chat does the plan choose the model. An app chooses its own.
        return (arm.model or context.source.app.model) if context.source.app.chat else None

    differs = context.tree(baseline).changed(context.tree(candidate)) or library_differences(
        context
    )
    if not (variants or differs or model(baseline) != model(candidate)):
        yield Finding(
            "the baseline and the candidate have the same files",
            ("prompts", "baseline"),
            "change the model in the app, or name a commit from before that as the baseline. If "
            "a variable chooses the model, use a variant with `model` and `env`"
            if baseline.model
            else "make the change to the prompt, or name a commit from before it as the baseline",
        )
    common = context.plan.prompts.env
    seen = [(candidate.name, context.tree(candidate).files, common, model(candidate))]
    for arm in variants:
        if tree := context.trees.get(arm.name):
            files, env = tree.files, {**common, **arm.env}
            if twins := [name for name, *rest in seen if rest == [files, env, model(arm)]]:
                yield Finding(
                    f"`{arm.name}` has the same files and variables as `{twins[0]}`",
                    ("prompts", "variants", arm.name, "[key]"),
                    "give it a change of its own, or remove it",
                )
            seen.append((arm.name, files, env, model(arm)))


@rule("prompt-unchanged", Severity.WARNING)
def prompt_unchanged(context: CheckContext) -> Iterator[Finding]:
    """The arms differ, but not in any file under `prompts.files`. The verdict would credit the
    prompt with the effect of some other change. And if the real prompt is elsewhere, it is not
    searched for leaked cases.

    List the files that hold the change in `prompts.files`, or choose another baseline. If the
    change is to another model, give the old one as `models.under_test.baseline`.
    """
    baseline, candidate = map(context.tree, context.arms[:2])
    changed = changes_without_a_prompt(baseline, candidate, context.plan.prompts.files)
    is_another_change = context.plan.models.under_test.baseline or library_differences(context)
    if changed and not context.arms[2:] and not is_another_change:
        yield Finding(
            "no prompt file differs between the baseline and the candidate",
            ("prompts", "files"),
            f"what differs is {listed(changed)}: list the prompt, or change the baseline. "
            "For a change of model, add `models.under_test.baseline`",
        )


@rule("prompt-copied", Severity.WARNING)
def prompt_copied(context: CheckContext) -> Iterator[Finding]:
    """The eval's folder has a copy of the app's prompt. A copy goes out of date when production
    changes. It is not needed, because each arm reads the prompt from its own version of the app.

    Delete the copy. To try another wording, name its file in a variant's `from`.
    """
    prompts = {
        text: file
        for tree in map(context.tree, context.arms[:2])
        for file in context.plan.prompts.files
        if tree.find(file) and len(text := b" ".join(tree.read(file).split())) >= _SHORTEST_PROMPT
    }
    for path in _own_files(context):
        with suppress(OSError):
            text = b" ".join(path.read_bytes().split())
            pasted = (
                file for each, file in prompts.items() if path.suffix == ".py" and each in text
            )
            if original := prompts.get(text) or next(pasted, None):
                message = f"{path.name} holds a copy of the prompt {original}"
                yield Finding(
                    message,
                    Location(path),
                    "delete the copy: each arm reads the prompt from the app",
                )


def _own_files(context: CheckContext) -> Iterator[Path]:
    """Yield the eval's small files, except variants' replacements and the app's files."""
    source, root = context.source, context.source.repository.root
    changes = [arm.change for arm in context.arms if isinstance(arm.change, Replacement)]
    wanted = {(context.folder / change.source).resolve() for change in changes}
    if context.folder == root or context.folder in root.parents:
        return
    for path in islice(_walk(context.folder), _MOST_FILES):
        is_the_apps = os.path.relpath(path, root) in source.app_files
        if not is_the_apps and path.resolve() not in wanted and path.stat().st_size < _LARGEST_FILE:
            yield path


def _walk(top: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(top):
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__", "venv")))
        paths = (Path(folder, name) for name in sorted(names))
        yield from (path for path in paths if path.is_file() and not path.is_symlink())
