"""The adapter's and scorers' modules beside a plan, found by reading and never by importing."""

import ast
import warnings
from collections.abc import Iterator
from pathlib import Path

from scaffolder.plan.model import Plan


def local_modules(plan: Plan, folder: Path, app_root: Path) -> list[Path]:
    """The files and package folders that must travel with the plan.

    None of the app's own may: every arm would import the one copy. So where the plan shares a
    folder with the app, only single files that the plan names are taken, and not their imports.
    """
    named = [plan.prompts.adapter, *(each.function for each in plan.measure.columns.values())]
    pending = [_top_level(path) for path in named if path]
    app_package = _top_level(plan.prompts.entry_point)
    roots = [app_root / root for root in (".", *plan.prompts.import_roots)]
    is_shared = folder in roots or _find(folder, app_package) is not None
    found: dict[str, Path] = {}
    while pending:
        name = pending.pop()
        path = None if name in found or name == app_package else _find(folder, name)
        if path is None or (is_shared and path.is_dir()):
            continue
        found[name] = path
        if not is_shared:
            files = path.rglob("*.py") if path.is_dir() else [path]
            pending += (name for file in files for name in _imports(file))
    return sorted(found.values())


def _top_level(import_path: str) -> str:
    return import_path.partition(":")[0].partition(".")[0]


def _find(folder: Path, name: str) -> Path | None:
    if (module := folder / f"{name}.py").is_file():
        return module
    return folder / name if any((folder / name).rglob("*.py")) else None


def _imports(file: Path) -> Iterator[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return  # It may be written for a later Python. The preflight imports it for real.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (_top_level(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield _top_level(node.module)
