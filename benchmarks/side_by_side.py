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
from projects import Project, build, days_edits
from timing import Command, megabytes, prepare, seconds

_ENTRY_POINTS = {"sdk": "sdk:answer_async", "nothing": "nothing:answer"}
_ROWS = ("day", "overhead", "concurrent", "defaults", "unchanged", "large", "repository")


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
        return build(self.scratch, _ENTRY_POINTS[client], cases, files)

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

    def day(self) -> Iterator[Row]:
        """Run every tool after each edit. The one with no cache sends every request that occurs."""
        project, server = build(self.scratch, "two_steps:answer", 100), self.server
        commands = {
            "ours": [project.run_eval],
            "DSPy": self.peer("two_steps", project, "native"),
            "pydantic-evals": self.peer("two_steps", project, "two_steps"),
        }
        sent: dict[str, list[bytes]] = {name: [] for name in commands}
        with server.answering_at_once():
            for _ in days_edits(project):
                for name, command in commands.items():
                    server.requests = sent[name]
                    seconds(command, runs=1)
        server.requests = []
        ours, fewest = len(sent.pop("ours")), len(set(sent["pydantic-evals"]))
        others = ", ".join(f"{name} {len(requests):,}" for name, requests in sent.items())
        work = "A day's edits to a two-step app: requests paid"
        ratio = f"{ours / fewest:.2f} of the fewest possible, {fewest:,}"
        yield Row(work, f"{ours:,}", others, ratio, "the fewest", ours == fewest)

    def overhead(self) -> Iterator[Row]:
        project, work = self.project("nothing", 10_000), "10,000 cases, an app that does nothing"
        ours, peers = self.ten_thousand, self.peers(project, "nothing")
        ratio = min(peers.values()) / ours
        yield Row(work, _s(ours), _listed(peers), _faster(ratio), "5 times as fast", ratio >= 5)
        size = megabytes([project.run_eval], project.forget)
        sizes = (
            f"{name} {megabytes(self.peer(name, project, 'nothing')):.0f} MB" for name in peers
        )
        yield Row("Its memory", f"{size:.0f} MB", ", ".join(sizes), "", "under 200 MB", size < 200)

    def concurrent(self) -> Iterator[Row]:
        project = self.project("sdk", 500)
        ours = seconds([project.run_eval, "--concurrency", "64"], project.forget)
        bare = seconds(self.peer("asyncio", project, "sdk", "64"))
        peers = self.peers(project, "sdk", "64")
        share = (ours - bare) / (min(peers.values()) - bare)
        work, others = "500 cases, 64 in flight, OpenAI SDK", _listed({"bare": bare, **peers})
        ratio = f"{share:.2f} of the best peer's time above bare"
        yield Row(work, _s(ours), others, ratio, "at most 0.5", 0 <= share <= 0.5)

    def defaults(self) -> Iterator[Row]:
        project = self.project("sdk", 500)
        ours, peers = seconds([project.run_eval], project.forget), self.peers(project, "sdk")
        ratio = ours / min(peers.values())
        work, said = "The same with default settings", f"{ratio:.2f} of the best time"
        yield Row(work, _s(ours), _listed(peers), said, "at most 1.3", ratio <= 1.3)

    def unchanged(self) -> Iterator[Row]:
        project = self.project("sdk", 500)
        commands = [[project.run_eval], self.peer("DSPy", project, "native", "64")]
        for command in commands:
            seconds(command, runs=1)
        calls = self.server.calls
        ours, dspy = (seconds(command, runs=5) for command in commands)
        met = dspy / ours >= 4 and self.server.calls == calls
        work, others = "The same again, unchanged", _listed({"DSPy": dspy})
        yield Row(work, _s(ours), others, _faster(dspy / ours), "4 times, no calls", met)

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
