"""Times the gateway, and a Node app beside promptfoo. Prints a Markdown table.

For the comparison, pass the path of promptfoo's program, which needs a recent Node.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import model_server
import promptfoo
from projects import Project, build
from timing import Time, in_turn, prepare, timed

_CASES, _ROUNDS, _IN_FLIGHT = 500, 3, "64"
_BY_HAND = """import("./fetching.mjs")
  .then((app) => app.latency({ question: "q".repeat(71) }))
  .then(console.log)"""


def gateway_row(scratch: Path, server: model_server.ModelServer) -> str:
    project = build(scratch, "fetching.mjs:latency", 1)
    # The preflight makes one call, records its requests as a run does, and prints its answer.
    with server.answering_at_once():
        said = subprocess.check_output([sys.executable, project.run_eval, "--check"], text=True)
        plain = subprocess.check_output(["node", "-e", _BY_HAND], cwd=project.root, text=True)
    direct, through = (float(re.findall(r"median ([\d.]+)", each)[0]) for each in (plain, said))
    added, cells = through - direct, [f"{through:.2f} ms", f"directly {direct:.2f} ms"]
    return _row("One request of 2 kB", *cells, f"adds {added:.2f} ms", "under 3 ms", added < 3)


def promptfoo_row(project: Project, program: str, server: model_server.ModelServer) -> str:
    own, prompts = project.root.with_name("promptfoo"), ["Answer.", "Answer yes or no."]
    shutil.copytree(Path(__file__).with_name("app"), own)
    shutil.copy(promptfoo.PEERS / "promptfoo_provider.mjs", own)
    (own / "prompt.txt").touch()
    theirs = promptfoo.evaluation(program, own, project, "file://promptfoo_provider.mjs", prompts)

    def turn(*command: str | Path) -> list[Time]:
        project.forget()
        calls, time = server.calls, timed(*command)
        if server.calls - calls != 2 * _CASES:
            sys.exit(f"{command} made {server.calls - calls} requests")
        return [time]

    contenders = {
        "ours": lambda: turn(sys.executable, project.run_eval, "--concurrency", _IN_FLIGHT),
        "theirs": lambda: turn(*theirs, "--no-cache", "-j", _IN_FLIGHT),
    }
    [mine], [other] = in_turn(contenders, _ROUNDS).values()
    work = f"{_CASES} cases, two arms, 200 ms a call, {_IN_FLIGHT} in flight"
    cells = [str(mine), f"promptfoo {other}", f"{mine.wall / other.wall:.2f} of its time"]
    return _row(work, *cells, "at most 0.5", mine.wall <= other.wall / 2)


def _row(*cells: str | bool) -> str:
    return f"| {' | '.join(map(str, cells[:-1]))} | {'yes' if cells[-1] else 'no'} |"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        prepare(scratch := Path(folder))
        server = model_server.ModelServer()
        os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{server.port}/v1"
        print("| Work | plan-to-eval | Others | Ratio | Target | Met |\n" + "|---" * 6 + "|")
        print(gateway_row(scratch, server), flush=True)
        for program in sys.argv[1:2]:
            project = build(scratch, "fetching.mjs:answer", _CASES)
            print(promptfoo_row(project, program, server))


if __name__ == "__main__":
    main()
