"""Times the gateway, and a Node app beside promptfoo. Prints a Markdown table.

For the comparison, pass the path of promptfoo's program, which needs a recent Node.
"""

import csv
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import model_server
from projects import Project, build
from timing import Command, prepare

_PEERS = Path(__file__).resolve().with_name("peers")
_CASES, _RUNS = 500, 3
_SWITCHED_OFF = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION", "REDTEAM_REMOTE_GENERATION")


def gateway_row(scratch: Path, server: model_server.ModelServer) -> str:
    project = build(scratch, "fetching.mjs:latency", 1)
    # The preflight makes one call, records its requests as a run does, and prints its answer.
    with server.answering_at_once():
        said = subprocess.check_output([sys.executable, project.run_eval, "--check"], text=True)
    direct, through = map(float, re.findall(r"medians ([\d.]+) ([\d.]+)", said)[0])
    added, cells = through - direct, [f"{through:.2f} ms", f"directly {direct:.2f} ms"]
    return _row("One request of 2 kB", *cells, f"adds {added:.2f} ms", "under 3 ms", added < 3)


def promptfoo_row(
    project: Project, promptfoo: str, server: model_server.ModelServer, in_flight: int
) -> str:
    scratch = project.root.parent
    own = scratch / "promptfoo"
    shutil.copytree(Path(__file__).with_name("app"), own, dirs_exist_ok=True)
    shutil.copy(_PEERS / "promptfoo_provider.mjs", own)
    (own / "prompt.txt").touch()
    with (project.folder / "cases.csv").open() as file:
        tests = [{"vars": {"question": row["question"]}} for row in csv.DictReader(file)]
    config = {
        "prompts": ["Answer.", "Answer yes or no."],
        "providers": ["file://promptfoo_provider.mjs"],
        "defaultTest": {"assert": [{"type": "equals", "value": "yes"}]},
        "tests": tests,
    }
    (own / "config.json").write_text(json.dumps(config))
    os.environ.update({f"PROMPTFOO_DISABLE_{name}": "1" for name in _SWITCHED_OFF})
    os.environ["PROMPTFOO_CONFIG_DIR"] = str(own / "state")
    theirs: Command = [
        *("node", "--import", _PEERS / "loopback_only.mjs", promptfoo, "eval"),
        *("-c", own / "config.json", "-j", str(in_flight)),
        *("--no-cache", "--no-share", "--no-table", "--no-progress-bar"),
    ]
    ours: Command = [sys.executable, project.run_eval, "--concurrency", str(in_flight)]

    def timed(command: Command) -> float:
        project.forget()
        calls, start = server.calls, time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, cwd=own)
        if server.calls - calls != 2 * _CASES:
            sys.exit(f"{command} made {server.calls - calls} requests")
        return time.perf_counter() - start

    pairs = [(timed(ours), timed(theirs)) for _ in range(_RUNS)]
    mine, other = map(statistics.median, zip(*pairs, strict=True))
    work = f"{_CASES} cases, two arms, 200 ms a call, {in_flight} in flight"
    cells = [f"{mine:.2f} s", f"promptfoo {other:.2f} s", f"{mine / other:.2f} of its time"]
    return _row(work, *cells, "at most 0.5", mine <= other / 2)


def _row(*cells: str | bool) -> str:
    return f"| {' | '.join(map(str, cells[:-1]))} | {'yes' if cells[-1] else 'no'} |"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        prepare(scratch := Path(folder))
        server = model_server.ModelServer()
        os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{server.port}/v1"
        # Under another name, or the loader would send this through the gateway too.
        os.environ["DIRECT_ADDRESS"] = f"http://localhost:{server.port}/v1"
        print("| Work | plan-to-eval | Others | Ratio | Target | Met |\n" + "|---" * 6 + "|")
        print(gateway_row(scratch, server), flush=True)
        for promptfoo in sys.argv[1:2]:
            project = build(scratch, "fetching.mjs:answer", _CASES)
            print(promptfoo_row(project, os.path.abspath(promptfoo), server, 64))


if __name__ == "__main__":
    main()
