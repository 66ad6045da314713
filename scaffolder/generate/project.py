"""Generating a project: what goes where, what is kept, and when to stop."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import unified_diff
from enum import Enum
from itertools import islice
from pathlib import Path

from scaffolder.check.engine import check_plan
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import GENERATED_CODE, MANIFEST, STATE
from scaffolder.files import writing
from scaffolder.generate.folders import ProjectFolders, relative
from scaffolder.generate.manifest import Manifest, digest, read_manifest
from scaffolder.generate.relocate import PlanFiles, relocate
from scaffolder.generate.render import TEMPLATES, render
from scaffolder.generate.requirement import installed_from, is_local, parse_requirement
from scaffolder.git.command import Git
from scaffolder.phrases import listed
from scaffolder.plan.document import Document
from scaffolder.store.run_records import FILE

MAX_DIFF_LINES = 200
MAX_DIFF_BYTES = 200_000

_OWN_WORKFLOW = re.compile(r"\.github/workflows/eval-[\w.-]+\.yml")
_NAME = re.compile(rb'^    name="([\w.-]+)",', re.MULTILINE)

_GIVE_AN_ADDRESS = "Other machines need `scaffold generate --requirement URL`."
_WITHOUT = {
    ".gitignore": f"It should list {STATE}/ and .env.",
    "pyproject.toml": "It should depend on plan-to-eval by URL, never by name alone.",
}


class FileState(Enum):
    WRITTEN = "written"
    UNCHANGED = "unchanged"
    EDITED = "edited"
    """Generated once, and changed by the user since."""
    DELETED = "deleted"
    """Generated once, and deleted by the user since."""
    FOREIGN = "foreign"
    """The user's own file, under a name that the project wants."""


@dataclass(frozen=True)
class FileChange:
    """What becomes of one generated file."""

    name: str
    state: FileState
    wanted: bytes
    found: bytes = b""

    def diff(self) -> str:
        """Show the difference from the file that is there to the one that would be generated."""
        if max(len(self.found), len(self.wanted)) > MAX_DIFF_BYTES:
            return f"{self.name} is too large to show as a diff"
        old, new = (
            each.decode(errors="replace").splitlines() for each in (self.found, self.wanted)
        )
        names = f"{self.name} (yours)", f"{self.name} (generated)"
        lines = unified_diff(old, new, *names, lineterm="")
        shown = list(islice(lines, MAX_DIFF_LINES))
        return "\n".join(shown + (["..."] if next(lines, None) else []))


def compare(
    folder: Path,
    wanted: Mapping[str, bytes],
    recorded: Mapping[str, str],
    *,
    essential: Container[str],
    force: bool,
) -> Iterator[FileChange]:
    """Say what becomes of each wanted file. A deleted one comes back only if it is `essential`.

    `force` gives up edits and deletions. It never reaches a file that was not generated.
    """
    for name, content in wanted.items():
        path = folder / name
        if not path.is_file():
            if path.exists() or path.is_symlink():
                state = FileState.FOREIGN
            elif name in recorded and name not in essential and not force:
                state = FileState.DELETED
            else:
                state = FileState.WRITTEN
            yield FileChange(name, state, content)
            continue
        found = path.read_bytes()
        if digest(found) == digest(content):
            state = FileState.UNCHANGED
        elif name not in recorded or path.is_symlink():
            state = FileState.FOREIGN
        else:
            state = (
                FileState.WRITTEN if force or digest(found) == recorded[name] else FileState.EDITED
            )
        yield FileChange(name, state, content, found)


@dataclass(frozen=True)
class Project:
    """What `generate` did. `requirement` is where the project gets its runtime, if known."""

    folders: ProjectFolders
    changes: list[FileChange]
    requirement: str | None
    is_new_repository: bool
    is_copy: bool
    """The project reads its own copies of the plan and the cases, and never the originals."""
    upkeep: list[str]
    """Notes on what an earlier generation left behind."""

    def notes(self) -> Iterator[str]:
        """Yield what the user should know, one or two sentences at a time."""
        for change in self.changes:
            if change.state is FileState.FOREIGN:
                yield f"Kept your own {change.name}. {_WITHOUT.get(change.name, '')}".strip()
        if deleted := [change.name for change in self.changes if change.state is FileState.DELETED]:
            yield f"Left out {listed(deleted)}, which you deleted. --force writes everything again."
        yield from self.upkeep
        if self.is_copy:
            yield "A run reads these copies. After a change to the originals, generate again."
        if self.requirement is None:
            yield f"pyproject.toml cannot say where plan-to-eval came from. {_GIVE_AN_ADDRESS}"
        elif is_local(self.requirement):
            yield f"pyproject.toml gets plan-to-eval from a local path. {_GIVE_AN_ADDRESS}"


class EditsInTheWayError(ScaffoldError):
    """The plan has changed, and the change belongs in files that the user has edited."""

    def __init__(self, changes: list[FileChange]) -> None:
        names = " and ".join(change.name for change in changes)
        super().__init__(
            f"nothing was written: your edits to {names} are kept, and so a run would miss what "
            "has changed in the plan",
            help="generate again with --force, then make the edits that you still want again",
        )
        self.changes = changes


def generate_project(
    document: Document,
    out: Path | None = None,
    *,
    force: bool = False,
    requirement: str | None = None,
) -> Project:
    """Write the project for a plan that `check` has passed, or raise and change nothing."""
    try:
        return _generate(document, out, force, requirement and parse_requirement(requirement))
    except OSError as error:
        raise ScaffoldError(
            f"nothing was written: {error.strerror}: {error.filename}",
            help="check the path and its permissions",
        ) from error


def _generate(document: Document, out: Path | None, force: bool, chosen: str | None) -> Project:
    folders = ProjectFolders.for_plan(document, out)
    is_in_place = folders.project == document.folder
    source = (
        PlanFiles(document.plan, document.text)
        if is_in_place
        else relocate(document, folders, {MANIFEST, *TEMPLATES})
    )
    name = document.path.resolve().name
    before = _earlier_manifest(folders.project, name, force)
    chosen = chosen or before.requirement
    requirement = chosen or installed_from()
    wanted = source.copies | render(source.plan, name, folders.project, requirement)
    essential = {*GENERATED_CODE, *source.copies}
    changes = list(compare(folders.project, wanted, before.files, essential=essential, force=force))
    _refuse_conflicts([each for each in changes if each.name in essential], before)

    ours = [each for each in changes if each.state in (FileState.WRITTEN, FileState.UNCHANGED)]
    hashes = before.files | {each.name: digest(each.wanted) for each in ours}
    workflows = {each: hashes.pop(each) for each in before.files if _OWN_WORKFLOW.fullmatch(each)}
    # Someone who did not ask for copies will go on editing the originals.
    watched = source.originals if out is None or before.originals else []
    originals = {relative(path, folders.project): digest(path.read_bytes()) for path in watched}
    plan_hash = digest(source.text.encode())
    manifest = Manifest(name, plan_hash, chosen, hashes, originals or before.originals)
    files = {each.name: each.wanted for each in ours if each.state is FileState.WRITTEN}
    if manifest != before:
        files[MANIFEST] = manifest.encode()
    is_new_repository = folders.root is None and not is_in_place
    with writing(folders.project, files):
        _forget_bytecode(folders.project, files)
        if not is_in_place:
            _check_copy(folders.project / name)
        if is_new_repository:
            Git(folders.project).run("init", "--quiet")
        upkeep = [*_retire_workflows(folders, workflows), *_renaming(folders.project, changes)]
    is_copy = not (is_in_place or watched)
    return Project(folders, changes, requirement, is_new_repository, is_copy, upkeep)


def _earlier_manifest(folder: Path, plan_name: str, force: bool) -> Manifest:
    manifest = read_manifest(folder) or Manifest(plan_name, "")
    if manifest.plan != plan_name and (folder / manifest.plan).exists() and not force:
        raise ScaffoldError(
            f"{folder} already holds the project for {manifest.plan}",
            help="give each plan its own folder with --out, or replace that project with --force",
        )
    return manifest


def _retire_workflows(folders: ProjectFolders, generated: Mapping[str, str]) -> Iterator[str]:
    """Remove the workflow that release 0.1 put in each project, unless it is edited or in use."""
    for name, recorded in generated.items():
        path = folders.project / name
        if not path.is_file():
            continue
        is_spare = folders.project != folders.root and digest(path.read_bytes()) == recorded
        if is_spare:
            path.unlink()
        yield f"{'Removed' if is_spare else 'Kept'} {name}. `scaffold workflow` replaces it."


def _renaming(folder: Path, changes: list[FileChange]) -> Iterator[str]:
    """Warn that an eval with a new name keeps the history of the old one."""
    code = next(each for each in changes if each.name == "experiment.py")
    old, new = (_NAME.findall(each) for each in (code.found, code.wanted))
    if old and old != new and (folder / FILE).exists():
        yield (
            f"{FILE} holds the runs of `{old[0].decode()}`. If this is a copy that starts "
            f"another eval, delete it and {STATE}/, or they will count as this eval's history."
        )


def _forget_bytecode(folder: Path, names: Iterable[str]) -> None:
    """Delete cached bytecode, or Python would miss a change of 0.8 to 0.9 within a second."""
    for module in (folder / name for name in names if name.endswith(".py")):
        for cached in module.parent.glob(f"__pycache__/{module.stem}.*.pyc"):
            cached.unlink()


def _check_copy(plan: Path) -> None:
    if errors := check_plan(plan, errors_only=True).errors:
        raise ScaffoldError(
            f"nothing was written: the plan would not work in {plan.parent}: {errors[0].message}",
            help=f"{errors[0].help.removesuffix('.')}; or generate without --out",
        )


def _refuse_conflicts(essential: list[FileChange], before: Manifest) -> None:
    """Stop where keeping a file would leave a project that measures something else."""
    if foreign := [each.name for each in essential if each.state is FileState.FOREIGN]:
        raise ScaffoldError(
            f"nothing was written: the project needs its own {' and '.join(foreign)}, and the "
            "folder has yours",
            help="rename yours, or generate into another folder with --out",
        )
    edited = [each for each in essential if each.state is FileState.EDITED]
    if behind := [each for each in edited if digest(each.wanted) != before.files[each.name]]:
        raise EditsInTheWayError(behind)
