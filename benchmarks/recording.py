"""What recording and replay cost in time, disk and memory: `python benchmarks/recording.py`.

Each figure comes from whole runs of a generated eval. Its app sends a 20 KB system prompt to a
server on loopback that answers at once.
"""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import model_server
from projects import Project, build
from timing import megabytes, prepare, seconds

from scaffolder.store.stored_tables import stored_table


def added_to_a_request(scratch: Path) -> str:
    project = build(scratch, "long_prompt:time_requests", 5)
    command = [sys.executable, project.run_eval, "--concurrency", "1"]
    subprocess.run(command, check=True, capture_output=True)
    rows = stored_table(project.folder).baseline.rows
    recorded = statistics.median(float(row.output) for row in rows)
    by_hand = [sys.executable, "-c", "import long_prompt; print(long_prompt.time_requests('Why?'))"]
    plain = float(subprocess.check_output(by_hand, cwd=project.root))
    return f"{recorded - plain:.2f} ms ({plain:.2f} becomes {recorded:.2f})"


def replayed_run(scratch: Path, server: model_server.ModelServer) -> str:
    project, edits = build(scratch, "long_prompt:answer", 500), itertools.count()
    seconds([project.run_eval], runs=1)
    paid = server.calls

    def edit_readme() -> None:
        (project.root / "README.md").write_text(f"Edit {next(edits)}")

    took = seconds([project.run_eval], edit_readme)
    return f"{took:.2f} s, {server.calls - paid} requests paid"


def on_disk(project: Project) -> float:
    files = (project.folder / ".scaffold").glob("*.sqlite*")
    return sum(path.stat().st_size for path in files) / 1e6


def main() -> None:
    model_server.LATENCY = 0
    server = model_server.ModelServer()
    os.environ["MODEL_PORT"] = str(server.port)
    with tempfile.TemporaryDirectory() as folder:
        prepare(scratch := Path(folder))
        print(f"| Time added to a request | {added_to_a_request(scratch)} |", flush=True)
        print(f"| A replayed run of 1,000 rows | {replayed_run(scratch, server)} |", flush=True)
        for cases in (500, 5000):
            project = build(scratch, "long_prompt:answer", cases)
            peak = megabytes([project.run_eval, "--concurrency", "16"], project.forget)
            used = f"{on_disk(project):.1f} MB on disk, {peak:.0f} MB of memory"
            print(f"| A first run of {2 * cases:,} rows | {used} |", flush=True)


if __name__ == "__main__":
    main()
