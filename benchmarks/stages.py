"""Where the wall time goes in each kind of run that `side_by_side.py` times. Prints a table."""

import json
import os
import sys
import tempfile
from pathlib import Path

import sampled
from model_server import ModelServer
from projects import Project, build
from timing import prepare, timed

_NAMES = dict.fromkeys([sampled.OTHER_IMPORTS, sampled.OWN_IMPORTS, *sampled.STAGES.values()])


def profile(project: Project, *options: str) -> dict[str, float]:
    out = project.root.with_name("stages.json")
    time = timed(sys.executable, sampled.__file__, out, project.run_eval, *options)
    found = json.loads(out.read_text())
    stages = {name: found["stages"].get(name, 0) for name in _NAMES}
    return stages | {
        "The rest, with Python's start and end": time.wall - sum(stages.values()),
        "**Wall time**": time.wall,
        "CPU of `scaffold`": found["cpu"],
        "CPU of the arms' processes and git": time.cpu - found["cpu"],
    }


def main() -> None:
    os.environ["MODEL_PORT"] = str(ModelServer().port)
    with tempfile.TemporaryDirectory() as folder:
        prepare(scratch := Path(folder))
        sdk = build(scratch, "sdk:answer_async", 500)
        runs = {"Idle app": profile(build(scratch, "nothing:answer", 10_000))}
        runs["64 in flight"] = profile(sdk, "--concurrency=64")
        sdk.forget()
        runs["First run"] = profile(sdk)
        (sdk.root / "prompt.txt").write_text("Answer in another way.")
        runs["Prompt edit"] = profile(sdk)
        runs["Unchanged"] = profile(sdk)
    print(f"| Seconds | {' | '.join(runs)} |\n|---|" + "--:|" * len(runs))
    for name in runs["Unchanged"]:
        print(f"| {name} | {' | '.join(f'{run[name]:.2f}' for run in runs.values())} |")


if __name__ == "__main__":
    main()
