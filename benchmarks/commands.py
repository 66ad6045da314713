"""Times every other command, and the Python API, on a small eval and a large one."""

import os
import runpy
import shutil
import sys
import tempfile
import time
from pathlib import Path

from projects import Project, build
from timing import prepare, seconds

SIZES = {200: 5, 10_000: 3, 100_000: 1}
"""Numbers of cases, and how often each command is run on them."""


def command_times(project: Project, scratch: Path, runs: int) -> dict[str, float]:
    scaffold, run_eval, out = ["-m", "scaffolder"], project.run_eval, scratch / "out.csv"
    times = {
        "`scaffold try`, five cases": seconds(
            [*scaffold, "try", project.folder], project.forget, runs
        ),
        "`run_eval.py`, first run": seconds([run_eval], project.forget, runs),
    }
    commands = {
        "`run_eval.py`, all cached": [run_eval],
        "`scaffold run`, all cached": [*scaffold, "run", project.folder],
        "`run_eval.py --check`": [run_eval, "--check"],
        "`run_eval.py --dry-run`": [run_eval, "--dry-run"],
        "`run_eval.py report`": [run_eval, "report"],
        "`run_eval.py export`": [run_eval, "export", "--out", out],
        "`run_eval.py status`": [run_eval, "status"],
        "`scaffold check`": [*scaffold, "check", project.folder],
        "`scaffold generate`": [*scaffold, "generate", project.folder],
    }
    for name, command in commands.items():
        times[name] = seconds(command, lambda: out.unlink(missing_ok=True), runs)
    copy = project.folder.with_name("split")

    def copy_plan() -> None:
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(project.folder, copy, ignore=shutil.ignore_patterns(".*", "*.py"))

    split = [*scaffold, "cases", "split", copy / "plan.yaml", "--by", "topic"]
    times["`scaffold cases split`"] = seconds(split, copy_plan, runs)
    shutil.rmtree(copy)
    return times | api_times(project)


def api_times(project: Project) -> dict[str, float]:
    from scaffolder import decide, load_table

    sys.path.insert(0, str(project.folder))
    experiment = runpy.run_path(str(project.folder / "experiment.py"))["experiment"]
    start = time.perf_counter()
    table = load_table(experiment)
    loaded = time.perf_counter()
    decide(table, experiment.measure)
    return {"`load_table`": loaded - start, "`decide`": time.perf_counter() - loaded}


def main() -> None:
    os.environ["MODEL_PORT"] = "0"
    with tempfile.TemporaryDirectory() as name:
        prepare(scratch := Path(name))
        columns = [
            command_times(build(scratch, "nothing:answer", size), scratch, runs)
            for size, runs in SIZES.items()
        ]
        print(f"| Cases | {' | '.join(f'{size:,}' for size in SIZES)} |\n|---|---|---|---|")
        for command in columns[0]:
            print(f"| {command} | {' | '.join(f'{times[command]:.2f} s' for times in columns)} |")


if __name__ == "__main__":
    main()
