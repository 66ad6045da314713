"""Times what a run spends on environments, first and later. Prints a Markdown table.

It installs two releases of real SDKs from the registries that uv and npm are set to use.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from timing import prepare
from uv import find_uv_bin

from scaffolder.environments.arms import Environments
from scaffolder.experiment import App, Arm
from scaffolder.git.app_source import AppSource
from scaffolder.git.snapshots import snapshot

_ARMS = [Arm("baseline", ref="HEAD"), Arm("candidate")]
_RUNS = 5


def pin_python(root: Path, version: str) -> None:
    needs = json.dumps([f"openai=={version}", "anthropic", "fastapi", "sqlalchemy"])
    project = f'name = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = {needs}'
    (root / "pyproject.toml").write_text(f"[project]\n{project}\n")
    _run(root, find_uv_bin(), "lock", "--python", sys.executable)


def pin_node(root: Path, version: str) -> None:
    needs = {"ai": version, "openai": "5", "zod": "3", "express": "5"}
    (root / "package.json").write_text(json.dumps({"dependencies": needs}))
    _run(root, "npm", "install", "--package-lock-only")


def spent(root: Path, entry_point: str) -> float:
    """Time finding the arms' environments, and then putting their packages in the snapshots."""
    source = AppSource(App(entry_point=entry_point, model="local/none"), root, _ARMS)
    trees = {arm.name: source.tree(arm) for arm in _ARMS}
    environments, start = Environments(source, os.environ, lambda _: None), time.perf_counter()
    found = environments.for_arms(_ARMS)
    with ExitStack() as held:
        for name, own in found.items():
            if own.packages:
                held.enter_context(snapshot(source, trees[name], packages=own.packages))
    return time.perf_counter() - start


def later(root: Path, entry_point: str) -> str:
    return f"{statistics.median(spent(root, entry_point) for _ in range(_RUNS)):.3f} s"


def _run(root: Path, *command: str) -> None:
    subprocess.run(command, cwd=root, check=True, capture_output=True)


def main() -> None:
    apps = {
        "Python, `uv.lock`": (pin_python, "app:run", "1.109.1", "2.6.1"),
        "Node, `package-lock.json`": (pin_node, "app.mjs:run", "4.3.19", "5.0.60"),
    }
    with tempfile.TemporaryDirectory() as folder:
        prepare(scratch := Path(folder))
        print("| App | The pins agree | An upgrade, first run | Later runs |\n" + "|---" * 4 + "|")
        for name, (pin, entry_point, old, new) in apps.items():
            (root := scratch / pin.__name__).mkdir()
            for file in ("app.py", "app.mjs"):
                (root / file).touch()
            pin(root, old)
            _run(root, "git", "init")
            _run(root, "git", "add", "--all")
            _run(
                root,
                "git",
                "-c",
                "user.name=b",
                "-c",
                "user.email=b@example.invalid",
                "commit",
                "-m",
                "a",
            )
            agreeing = later(root, entry_point)
            pin(root, new)
            first = spent(root, entry_point)
            print(
                f"| {name} | {agreeing} | {first:.1f} s | {later(root, entry_point)} |", flush=True
            )


if __name__ == "__main__":
    main()
