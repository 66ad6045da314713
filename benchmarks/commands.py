"""The wall time of every other command, on a small eval and on large ones."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from projects import Project, build
from timing import prepare, timed

_SIZES = (200, 10_000, 100_000)


def command_times(project: Project, scratch: Path) -> dict[str, float]:
    def wall(*arguments: str | Path) -> float:
        return timed(sys.executable, "-m", "scaffolder", *arguments).wall

    folder, copy = project.folder, project.folder.with_name("split")
    times = {
        "`try`, five cases": wall("try", folder),
        "`run`, the first": wall("run", folder),
        "`run`, unchanged": wall("run", folder),
        "`run --dry-run`": wall("run", folder, "--dry-run"),
        "`report`": wall("report", folder),
        "`export`": wall("export", folder, "--out", scratch / f"{project.root.name}.csv"),
        "`status`": wall("status", folder),
        "`score`, cached": wall("score", folder),
        "`check`": wall("check", folder),
    }
    shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(".*", "*.py"))
    return times | {"`cases split`": wall("cases", "split", copy / "plan.yaml", "--by", "topic")}


def main() -> None:
    os.environ["MODEL_PORT"] = "0"
    with tempfile.TemporaryDirectory() as name:
        prepare(scratch := Path(name))
        columns = [command_times(build(scratch, "nothing:answer", n), scratch) for n in _SIZES]
        print(f"| Cases | {' | '.join(f'{size:,}' for size in _SIZES)} |\n|---|---|---|---|")
        for command in columns[0]:
            print(f"| {command} | {' | '.join(f'{times[command]:.2f}' for times in columns)} |")


if __name__ == "__main__":
    main()
