"""A real git repository with a generated eval in it, of any size."""

import random
import shutil
import string
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

_PLAN = """\
name: bench
goal: {{decision: Ship the new prompt if it wins.}}
models:
  under_test: {{id: openai/gpt-4o-mini-2024-07-18}}
prompts: {{entry_point: "{entry_point}", files: [prompt.txt], baseline: main}}
measure:
  columns: {{correct: output == case.answer}}
  metric: {{name: right, value: correct}}
  guardrail: {{none: Only one answer is right.}}
  act_at: 80%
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


def build(scratch: Path, entry_point: str, cases: int, files: int = 0) -> Project:
    """`files` more source files of 2 kB pad the repository out."""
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
    author = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    for arguments in (["init", "-b", "main"], ["add", "."], [*author, "commit", "-m", "Start"]):
        subprocess.run(
            ["git", "-c", "gc.auto=0", *arguments], cwd=root, check=True, capture_output=True
        )
    (root / "prompt.txt").write_text("Answer yes or no.")
    project.folder.mkdir(parents=True)
    (project.folder / "plan.yaml").write_text(_PLAN.format(entry_point=entry_point))
    (project.folder / "cases.csv").write_text(_cases(cases))
    generate = [sys.executable, "-m", "scaffolder", "generate", project.folder]
    subprocess.run(generate, check=True, capture_output=True)
    return project


def _cases(count: int) -> str:
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=5)) for _ in range(2000)]
    rows = (
        f"c{n},{' '.join(chance.choices(words, k=12))},yes,topic{n % 10},family{n // 5}\n"
        for n in range(count)
    )
    return "id,question,answer,topic,family\n" + "".join(rows)
