"""Copying a plan and the files that it names, for a project in another folder."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from scaffolder.apps.node_files import scripts_beside
from scaffolder.cases.loader import read_cases
from scaffolder.check.code.imports import Import, follow_imports, imports_under
from scaffolder.check.code.modules import parse_source
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import script_of
from scaffolder.generate.folders import ProjectFolders, relative
from scaffolder.plan.document import Document
from scaffolder.plan.editing import Keys, Value, edit_plan
from scaffolder.plan.schema import Plan
from scaffolder.plan.values import ValidationContext
from scaffolder.plan.wiring import wire_app, wire_cases
from scaffolder.yaml_text import parse_yaml


@dataclass(frozen=True)
class PlanFiles:
    """A plan as its project will hold it, and the files to copy there, the plan's included."""

    plan: Plan
    text: str
    copies: dict[str, bytes] = field(default_factory=dict)
    originals: list[Path] = field(default_factory=list)


def relocate(document: Document, folders: ProjectFolders, reserved: Collection[str]) -> PlanFiles:
    """Collect the plan's files for a project in another folder, and rewrite the paths to them.

    Files keep their paths. One from outside the plan's folder goes under `files/`.
    """
    plan, folder = document.plan, document.folder
    sources = _fixed_paths(document, folders, reserved)
    named = list(named_files(plan))
    paths = {typed: _joined(folder, typed) for _, _, each in named for typed in each}
    names = {}
    # Those that can stay where they are choose first.
    for typed, path in sorted(paths.items(), key=lambda each: folder not in each[1].parents):
        names[typed] = _new_name(path, folder, sources, reserved)
        sources[names[typed]] = path
    values: dict[Keys, Value] = {}
    for keys, mark, each in named:
        if any(names[typed] != os.path.normpath(typed) for typed in each):
            new = [mark + names[typed] for typed in each]
            values[keys] = new if len(new) > 1 else new[0]
    if plan.prompts.repo or not folders.is_in_app:
        values["prompts", "repo"] = folders.to_app
    env_file = plan.credentials.env_file
    secrets = _joined(folder, os.path.expanduser(env_file or ".env"))
    if env_file and not env_file.startswith("~"):
        values["credentials", "env_file"] = relative(secrets, folders.project)

    text = edit_plan(document.path, values).removeprefix("\ufeff")
    public = {name: path for name, path in sources.items() if path.resolve() != secrets.resolve()}
    original = document.path.resolve()
    copies = {original.name: text.encode()} | {n: public[n].read_bytes() for n in sorted(public)}
    moved = Plan.model_validate(
        parse_yaml(text, original).root, context=ValidationContext(tolerant=False)
    )
    return PlanFiles(moved, text, copies, [original, *public.values()])


def named_files(plan: Plan) -> Iterator[tuple[Keys, str, list[str]]]:
    """Yield each key that names files, what comes before a path there, and the paths."""
    yield ("data", "cases"), "", plan.data.cases
    if plan.data.reviews:
        yield ("data", "reviews"), "", [plan.data.reviews]
    if (generated := plan.data.source.generated) and generated.prompt:
        yield ("data", "source", "generated", "prompt"), "", [generated.prompt]
    for name, variant in plan.prompts.variants.items():
        if variant.source:
            yield ("prompts", "variants", name, "from"), "", [variant.source]
    for name, column in plan.measure.columns.items():
        if column.question and column.question.startswith("@"):
            yield ("measure", "columns", name, column.question_key), "@", [column.question[1:]]
        if column.human and column.human.file:
            yield ("measure", "columns", name, "human", "file"), "", [column.human.file]


def local_modules(plan: Plan, folder: Path, app_root: Path) -> list[Path]:
    """List the files of code and the package folders that must be copied with the plan.

    The app's own are never copied, or every arm would import the one copy. So where the plan
    shares a folder with the app, only single files that the plan names are taken.
    """
    scorers = (each.function for each in plan.measure.columns.values())
    named = [plan.prompts.adapter, plan.prompts.setup, *scorers]
    start = [_top_level(each) for each in named if each and not script_of(each)]
    app_package = _top_level(wire_app(plan).python_entry_point or "")

    def find(name: str) -> Path | None:
        # A package is copied whole, so only top-level names count.
        return None if "." in name or name == app_package else _find_module(folder, name)

    def imports_in(name: str) -> Iterator[Import]:
        if path := find(name):
            for file in path.rglob("*.py") if path.is_dir() else [path]:
                if syntax := parse_source(file.read_bytes()):
                    yield from imports_under(syntax, package=name if path.is_dir() else "")

    roots = [app_root / root for root in (".", *plan.prompts.import_roots)]
    scripts = [folder / file for file in map(script_of, named) if file]
    if folder in roots or (app_package and _find_module(folder, app_package)):
        return sorted({path for path in [*map(find, start), *scripts] if path and path.is_file()})
    if scripts:  # Their imports are not known, so all that they could import goes with them.
        scripts = [folder / file for file in scripts_beside(folder) if script_of(f"{file}:")]
    return sorted(filter(None, [*map(find, follow_imports(start, imports_in)), *scripts]))


def _top_level(reference: str) -> str:
    return reference.partition(":")[0].partition(".")[0]


def _find_module(folder: Path, name: str) -> Path | None:
    if (module := folder / f"{name}.py").is_file():
        return module
    return folder / name if any((folder / name).rglob("*.py")) else None


def _fixed_paths(
    document: Document, folders: ProjectFolders, reserved: Collection[str]
) -> dict[str, Path]:
    """Collect the fixtures and modules. Cases and imports name them, so they keep their paths."""
    folder = document.folder
    fixtures = [_joined(folder, each) for each in document.plan.data.fixtures]
    # Cases may also read files beside the plan that it does not list.
    used = read_cases(wire_cases(document.plan), folder).fixtures_used
    fixtures += (path for path in used if path.is_relative_to(folder))
    found: dict[str, Path] = {}
    for start in [*fixtures, *local_modules(document.plan, folder, folders.app_root)]:
        if not start.is_relative_to(folder):
            raise ScaffoldError(
                f"{start} is outside the plan's folder, so the cases would not find a copy of it",
                help="move it beside the plan, or generate without --out",
                at=document.locate(("data", "fixtures")),
            )
        found |= {relative(path, folder): path for path in _files(start, folders.project)}
    if clashes := sorted(found.keys() & reserved):
        raise ScaffoldError(
            f"the plan uses your {clashes[0]}, and the project needs that name for its own file",
            help="rename yours",
        )
    return found


def _files(start: Path, out: Path) -> Iterator[Path]:
    if not start.is_dir():
        yield start
    elif start != out:
        for path in start.iterdir():
            is_private = path.name.startswith(".") or path.suffix == ".env"
            if path.exists() and not is_private and path.name != "__pycache__":
                yield from _files(path, out)


def _new_name(path: Path, folder: Path, taken: dict[str, Path], reserved: Collection[str]) -> str:
    own = [relative(path, folder)] if folder in path.parents else []
    numbered = (f"files/{n}/{path.name}" for n in count(1))
    names = chain(own, [f"files/{path.name}"], numbered)
    return next(name for name in names if name not in reserved and taken.get(name, path) == path)


def _joined(folder: Path, typed: str) -> Path:
    return Path(os.path.normpath(folder / typed))
