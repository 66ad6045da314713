"""The record of what was generated, and from which plan. Every run reads it, so it stays light."""

import hashlib
import json
import shlex
from dataclasses import asdict, dataclass, field
from pathlib import Path

from scaffolder.errors import Location, ScaffoldError
from scaffolder.experiment import GENERATED_CODE, MANIFEST
from scaffolder.files import read_text

VERSION = 1


@dataclass(frozen=True)
class Manifest:
    """The plan's name and hash, and in `files` the hash of each file as it was generated."""

    plan: str
    plan_hash: str
    requirement: str | None = None
    files: dict[str, str] = field(default_factory=dict)
    originals: dict[str, str] = field(default_factory=dict)
    """The hashes of what was copied from the app's root, where the user may go on editing it."""

    def encode(self) -> bytes:
        text = json.dumps({"version": VERSION, **asdict(self)}, indent=2, sort_keys=True)
        return f"{text}\n".encode()


def digest(content: bytes) -> str:
    """Hash a file, ignoring the line endings that git may convert."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST
    if not path.exists():
        return None
    try:
        stored = json.loads(read_text(path))
    except (ValueError, RecursionError):
        stored = None
    match stored:
        case {"version": int(version)} if version > VERSION:
            raise ScaffoldError(
                f"{MANIFEST} has version {version}, and this release reads version {VERSION}",
                help="upgrade plan-to-eval",
                at=Location(path),
            )
        case {
            "plan": str(plan),
            "plan_hash": str(plan_hash),
            "requirement": str() | None as requirement,
            "files": dict(files),
            "originals": dict(originals),
        }:
            return Manifest(plan, plan_hash, requirement, files, originals)
    raise ScaffoldError(
        f"{MANIFEST} is damaged",
        help="restore it from git (either side of a merge), then run `scaffold generate`",
        at=Location(path),
    )


def current_plan(folder: Path) -> Path | None:
    """Return the plan that `folder` was generated from, or None if it was written by hand.

    An edit to the plan that belongs in the code is an error: the run would not measure what the
    plan says. One to a comment, or to prose that only the README repeats, is not.
    """
    manifest = read_manifest(folder)
    if manifest is None:
        return None
    plan = folder / manifest.plan
    if not plan.is_file():
        raise ScaffoldError(
            f"this project was generated from {plan}, which is gone",
            help="restore it, or run `scaffold generate` on the plan under its new name",
        )
    if _is_edited(plan, manifest) and not _gives_same_code(plan, manifest):
        raise ScaffoldError(
            f"{manifest.plan} has changed since the project was generated",
            help=f"run `scaffold generate {shlex.quote(str(plan))}`, or use `scaffold run`",
        )
    _refuse_changed_originals(folder, manifest)
    return plan


def is_up_to_date(plan: Path) -> bool:
    """Say whether the plan's own folder holds a project that was generated from it as it is now."""
    plan = plan.resolve()
    manifest = read_manifest(plan.parent)
    if manifest is None or manifest.plan != plan.name or _is_edited(plan, manifest):
        return False
    return all(plan.with_name(name).is_file() for name in GENERATED_CODE)


def original_plan(folder: Path, manifest: Manifest) -> Path | None:
    """Return the plan at the app's root that this project's is a copy of, if there is one."""
    # The project of such a plan is always evals/NAME.
    plan = (folder / "../.." / manifest.plan).resolve()
    return plan if manifest.originals and plan.is_file() else None


def edited_code(folder: Path) -> list[str]:
    """List the generated files that decide what is measured and have been edited by hand."""
    written = manifest.files if (manifest := read_manifest(folder)) else {}
    names = (name for name in ("experiment.py", "columns.py") if name in written)
    present = (name for name in names if (folder / name).is_file())
    return [name for name in present if digest((folder / name).read_bytes()) != written[name]]


def _is_edited(plan: Path, manifest: Manifest) -> bool:
    return digest(read_text(plan).encode()) != manifest.plan_hash


def _gives_same_code(plan: Path, manifest: Manifest) -> bool:
    from scaffolder.check.engine import check_plan
    from scaffolder.generate.render import render
    from scaffolder.plan.document import read_plan

    if check_plan(plan, errors_only=True).errors:
        return False
    files = render(read_plan(plan).plan, plan.name, plan.resolve().parent, requirement=None)
    return all(digest(files[name]) == manifest.files.get(name) for name in GENERATED_CODE)


def _refuse_changed_originals(folder: Path, manifest: Manifest) -> None:
    plan = original_plan(folder, manifest)
    if plan is None:
        return
    for name, copied in manifest.originals.items():
        path = (folder / name).resolve()
        if path.is_file() and digest(path.read_bytes()) != copied:
            raise ScaffoldError(
                f"{path} has changed since it was copied into {folder}",
                help=f"run `scaffold generate {shlex.quote(str(plan))}`; or delete that plan, and "
                "edit the copies from now on",
            )
