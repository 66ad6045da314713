"""A real git repository with a generated eval in it, of any size."""

import os
import random
import shutil
import string
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_PLAN = """\
name: bench
goal: {{decision: Ship the new prompt if it wins.}}
models:
  under_test: {{id: {model}}}
prompts: {{entry_point: "{entry_point}", files: [prompt.txt], baseline: main}}
measure:
  columns: {{correct: output == case.answer}}
  metric: {{name: right, value: correct}}
  guardrail: {{none: Only one answer is right.}}
  act_at: 70%
  min_effect: 10pp
data:
  cases: cases.csv
  id: id
  inputs: [question]
  slices: [topic]
  source: {{sampled: {{from: Random words}}}}
credentials: {{env: []}}
"""


@dataclass(frozen=True)
class Project:
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / "evals" / "bench"

    @property
    def run_eval(self) -> Path:
        return self.folder / "run_eval.py"

    def forget(self) -> None:
        """Drop the cache and the snapshots, as on a first run."""
        for folder in (self.folder / ".scaffold", self.root.parent / "snapshots"):
            shutil.rmtree(folder, ignore_errors=True)


def build(
    scratch: Path, entry_point: str, cases: int, files: int = 0, python: str = sys.executable
) -> Project:
    """`files` more source files of 2 kB pad the repository out. `python` generates the eval."""
    project = Project(scratch / f"{entry_point.replace(':', '-')}-{cases}-{files}")
    root = project.root
    if root.exists():
        return project
    shutil.copytree(Path(__file__).with_name("app"), root, ignore=shutil.ignore_patterns("__*"))
    for number in range(files):
        path = root / "library" / f"part{number // 100}" / f"module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"NUMBER = {number}\n" + "# Padding.\n" * 180)
    (root / ".gitignore").write_text("__pycache__/\n")
    (root / "prompt.txt").write_text("Answer.")
    _git(root, "init", "-b", "main")
    _commit(root, ".")
    (root / "prompt.txt").write_text("Answer yes or no.")
    project.folder.mkdir(parents=True)
    model = "local/none" if entry_point.startswith("nothing:") else "openai/gpt-4o-mini-2024-07-18"
    (project.folder / "plan.yaml").write_text(_PLAN.format(entry_point=entry_point, model=model))
    (project.folder / "cases.csv").write_text(_cases(cases))
    generate = [python, "-m", "scaffolder", "generate", project.folder]
    subprocess.run(generate, cwd=root, check=True, capture_output=True)
    return project


def days_edits(project: Project) -> Iterator[str]:
    """Make one edit at a time to the two-step app, and name it."""
    root, prompts = project.root, project.root / "prompt.txt"
    prompts.write_text("Find the topic.\nAnswer.")
    _commit(root, "prompt.txt")
    prompts.write_text(first_edit := "Find the topic.\nAnswer yes or no.")
    yield "the second step's prompt"
    prompts.write_text("Name the topic.\nAnswer yes or no.")
    yield "the first step's prompt"
    prompts.write_text(first_edit)
    yield "a revert"
    (root / "README.md").write_text("An app with two steps.")
    yield "the README"
    os.environ.update(SHLVL="7", OLDPWD=str(root), TERM_SESSION_ID="another")
    yield "a new shell"
    _commit(root, "README.md")
    yield "`main` moves"
    cases = project.folder / "cases.csv"
    cases.write_text(_cases(len(cases.read_text().splitlines()[1:]) + 20))
    yield "20 new cases"


def _commit(root: Path, path: str) -> None:
    author = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    _git(root, "add", path)
    _git(root, *author, "commit", "-m", "Edit")


def _git(root: Path, *arguments: str) -> None:
    subprocess.run(
        ["git", "-c", "gc.auto=0", *arguments], cwd=root, check=True, capture_output=True
    )


def _cases(count: int) -> str:
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=5)) for _ in range(2000)]
    rows = (
        f"c{n},{' '.join(chance.choices(words, k=12))},yes,topic{n % 10},family{n // 5}\n"
        for n in range(count)
    )
    return "id,question,answer,topic,family\n" + "".join(rows)
