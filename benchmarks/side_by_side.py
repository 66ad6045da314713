"""Runs side by side with `dspy.Evaluate` and pydantic-evals, each as a whole process.

Prints a Markdown table. Name rows to run only those.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from model_server import ModelServer
from projects import Project, build
from timing import Command, megabytes, prepare, seconds

# Each client in the form that suits the harness. Our light one is observed, like the SDK.
_OURS = {"light": "light:answer", "sdk": "sdk:answer_async", "nothing": "nothing:answer"}
_ROWS = ("overhead", "concurrent", "defaults", "unchanged", "cold", "large", "repository")
_CLIENTS = {"light": "light client", "sdk": "OpenAI SDK"}


class Row(NamedTuple):
    work: str
    ours: str
    others: str
    ratio: str
    target: str
    met: bool


class Bench:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.server = ModelServer()
        os.environ["MODEL_PORT"] = str(self.server.port)

    def project(self, client: str, cases: int, files: int = 0) -> Project:
        return build(self.scratch, _OURS[client], cases, files)

    def peer(self, name: str, project: Project, client: str, *concurrency: str) -> Command:
        script = Path(__file__).with_name("peers") / f"with_{name.lower().replace('-', '_')}.py"
        return [script, project.root, client, *concurrency]

    def forget_dspy(self) -> None:
        shutil.rmtree(self.scratch / "dspy", ignore_errors=True)

    def peers(self, project: Project, client: str, *concurrency: str) -> dict[str, float]:
        commands = {
            name: self.peer(name, project, client, *concurrency)
            for name in ("DSPy", "pydantic-evals")
        }
        return {name: seconds(command, self.forget_dspy) for name, command in commands.items()}

    @cached_property
    def ten_thousand(self) -> float:
        project = self.project("nothing", 10_000)
        return seconds([project.run_eval], project.forget)

    def overhead(self) -> Iterator[Row]:
        project, work = self.project("nothing", 10_000), "10,000 cases, an app that does nothing"
        ours, peers = self.ten_thousand, self.peers(project, "nothing")
        ratio = min(peers.values()) / ours
        yield Row(work, _s(ours), _listed(peers), _faster(ratio), "3 times as fast", ratio >= 3)
        size = megabytes([project.run_eval], project.forget)
        sizes = (
            f"{name} {megabytes(self.peer(name, project, 'nothing')):.0f} MB" for name in peers
        )
        yield Row("Its memory", f"{size:.0f} MB", ", ".join(sizes), "", "under 200 MB", size < 200)

    def concurrent(self) -> Iterator[Row]:
        work, ours, bare, peers = "500 cases, 200 ms a call, 64 in flight", {}, {}, {}
        for client, name in _CLIENTS.items():
            project = self.project(client, 500)
            ours[client] = seconds([project.run_eval, "--concurrency", "64"], project.forget)
            bare[client] = seconds(self.peer("asyncio", project, client, "64"))
            peers[client] = self.peers(project, client, "64")
            yield _above_bare(f"{work}, {name}", ours[client], bare[client], peers[client])
        usual = {
            "DSPy with `Predict`": seconds(
                self.peer("DSPy", project, "native", "64"), self.forget_dspy
            ),
            "pydantic-evals with the SDK": peers["sdk"]["pydantic-evals"],
        }
        work = "The same, our light client against the peers' usual ones"
        yield _above_bare(work, ours["light"], bare["light"], usual)

    def defaults(self) -> Iterator[Row]:
        for client, name in _CLIENTS.items():
            project = self.project(client, 500)
            ours, peers = seconds([project.run_eval], project.forget), self.peers(project, client)
            ratio = ours / min(peers.values())
            work, said = f"The same with default settings, {name}", f"{ratio:.2f} of the best time"
            yield Row(work, _s(ours), _listed(peers), said, "at most 1.3", ratio <= 1.3)

    def unchanged(self) -> Iterator[Row]:
        project = self.project("sdk", 500)
        commands = [[project.run_eval], self.peer("DSPy", project, "native", "64")]
        for command in commands:
            seconds(command, runs=1)
        calls = self.server.calls
        ours, dspy = (seconds(command, runs=5) for command in commands)
        met = dspy / ours >= 2 and self.server.calls == calls
        work, others = "The same again, unchanged", _listed({"DSPy": dspy})
        yield Row(work, _s(ours), others, _faster(dspy / ours), "twice as fast, no calls", met)

    def cold(self) -> Iterator[Row]:
        project = self.project("light", 1)
        ours, peers = seconds([project.run_eval], project.forget, 5), self.peers(project, "light")
        predict = self.peer("DSPy", project, "native")
        peers["DSPy with `Predict`"] = seconds(predict, self.forget_dspy)
        ratio = min(peers.values()) / ours
        yield Row(
            "One case, cold", _s(ours), _listed(peers), _faster(ratio), "DSPy's time", ratio >= 1
        )

    def large(self) -> Iterator[Row]:
        project = self.project("nothing", 100_000)
        ours, size = (weigh([project.run_eval], project.forget) for weigh in (seconds, megabytes))
        ratio, said = ours / self.ten_thousand, f"{_s(ours)}, {size:.0f} MB"
        growth, met = f"{ratio:.1f} times the 10,000-case time", ratio <= 12 and size < 1000
        yield Row("100,000 cases", said, "", growth, "at most 12, under 1 GB", met)

    def repository(self) -> Iterator[Row]:
        """Set-up is the time over that of the same one-case run in a small repository."""
        small, big = (self.project("nothing", 1, files) for files in (0, 20_000))
        base = seconds([small.run_eval, "--fresh"])
        first = seconds([big.run_eval], big.forget) - base
        later = seconds([big.run_eval, "--fresh"]) - base
        yield Row("Set-up for 20,000 files, first run", _s(first), "", "", "under 5 s", first < 5)
        yield Row("The same, later runs", _s(later), "", "", "under 1 s", later < 1)


def _above_bare(work: str, ours: float, bare: float, peers: dict[str, float]) -> Row:
    share = (ours - bare) / (min(peers.values()) - bare)
    others, ratio = (
        _listed({"bare": bare, **peers}),
        f"{share:.2f} of the best peer's time above bare",
    )
    return Row(work, _s(ours), others, ratio, "at most 0.5", 0 <= share <= 0.5)


def _s(time: float) -> str:
    return f"{time:.2f} s"


def _listed(times: dict[str, float]) -> str:
    return ", ".join(f"{name} {_s(time)}" for name, time in times.items())


def _faster(ratio: float) -> str:
    return f"{ratio:.1f} times as fast"


def main() -> None:
    names = sys.argv[1:] or _ROWS
    with tempfile.TemporaryDirectory() as scratch:
        prepare(Path(scratch))
        bench = Bench(Path(scratch))
        print(
            "| Work, two arms | plan-to-eval | Others | Ratio | Target | Met |\n" + "|---" * 6 + "|"
        )
        for *cells, met in (row for name in names for row in getattr(bench, name)()):
            print(f"| {' | '.join(cells)} | {'yes' if met else 'no'} |", flush=True)


if __name__ == "__main__":
    main()
