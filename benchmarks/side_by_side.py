"""Runs side by side with `dspy.Evaluate`, pydantic-evals and promptfoo, each as a whole process.

Prints a Markdown table. Its ratios are of wall time, so they need an idle machine.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import promptfoo
from model_server import ModelServer
from projects import Project, build, days_edits
from timing import Command, Time, in_turn, megabytes, prepare, seconds, timed

_ENTRY_POINTS = {"sdk": "sdk:answer_async", "nothing": "nothing:answer"}
_ROWS = ("day", "overhead", "memory", "concurrent", "edit", "large", "repository")
_OURS, _RELEASE, _PEERS = "plan-to-eval", "the release", ("DSPy", "pydantic-evals")
_EDITS = ((0, 1000), (1, 500), (1, 0))
"""Each step's version of the prompt, and the requests that a tool with a cache must send."""


class Row(NamedTuple):
    work: str
    ours: str
    others: str
    ratio: str
    target: str
    met: bool


class Bench:
    def __init__(self, scratch: Path, options: argparse.Namespace) -> None:
        self.scratch, self.options = scratch, options
        self.server = ModelServer()
        self.pythons = {_OURS: sys.executable}
        if options.release:
            self.pythons[_RELEASE] = options.release
        os.environ["MODEL_PORT"] = str(self.server.port)

    def project(self, client: str, cases: int, files: int = 0, owner: str = _OURS) -> Project:
        python = self.pythons.get(owner, sys.executable)
        folder = self.scratch if owner == _OURS else self.scratch / owner
        return build(folder, _ENTRY_POINTS[client], cases, files, python)

    def peer(self, name: str, project: Project, client: str, *concurrency: str) -> Command:
        script = promptfoo.PEERS / f"with_{name.lower().replace('-', '_')}.py"
        return [script, project.root, client, *concurrency]

    def first_runs(
        self, client: str, cases: int, peers: tuple[str, ...], *concurrency: str
    ) -> dict[str, Time]:
        def ours(name: str) -> list[Time]:
            (project := self.project(client, cases, owner=name)).forget()
            limit = [f"--concurrency={each}" for each in concurrency]
            return [timed(self.pythons[name], project.run_eval, *limit)]

        def theirs(name: str) -> list[Time]:
            project = self.project(client, cases, owner="peers")
            return [timed(sys.executable, *self.peer(name, project, client, *concurrency))]

        contenders = {name: partial(ours, name) for name in self.pythons}
        contenders |= {name: partial(theirs, name) for name in peers}
        return {name: time for name, [time] in in_turn(contenders, self.options.rounds).items()}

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
        times, work = self.first_runs("nothing", 10_000, _PEERS), "10,000 cases, an idle app"
        ratio = times["DSPy"].wall / times[_OURS].wall
        yield _row(work, times, f"{ratio:.1f} times as fast as DSPy", "4 times", ratio >= 4)

    def memory(self) -> Iterator[Row]:
        project = self.project("nothing", 10_000)
        size = megabytes([project.run_eval], project.forget)
        sizes = (f"{x} {megabytes(self.peer(x, project, 'nothing')):.0f} MB" for x in _PEERS)
        yield Row("Its memory", f"{size:.0f} MB", ", ".join(sizes), "", "under 200 MB", size < 200)

    def concurrent(self) -> Iterator[Row]:
        times = self.first_runs("sdk", 500, ("asyncio", *_PEERS), "64")
        above = {name: time.wall - times["asyncio"].wall for name, time in times.items()}
        share = above[_OURS] / min(above[name] for name in _PEERS)
        said = f"{share:.2f} of the best peer's time above bare asyncio"
        yield _row("500 cases, 64 in flight, OpenAI SDK", times, said, "at most 1", 0 <= share <= 1)

    def edit(self) -> Iterator[Row]:
        """With default settings, time a first run, one after a prompt edit, and that one again."""
        contenders = {name: partial(self._our_edit, name) for name in self.pythons}
        contenders |= {"DSPy": self._dspy_edit, "pydantic-evals": self._uncached_edit}
        if self.options.promptfoo:
            contenders["promptfoo"] = self._promptfoo_edit
        steps = in_turn(contenders, self.options.rounds)
        first, edited, again = ({name: own[n] for name, own in steps.items()} for n in range(3))
        peers = steps.keys() - self.pythons.keys()
        ratio = first[_OURS].wall / min(first[name].wall for name in peers)
        work, said = "500 cases, default settings: a first run", f"{ratio:.2f} of the best time"
        yield _row(work, first, said, "at most 1.15", ratio <= 1.15)
        best = min(peers - {"DSPy"}, key=edited.__getitem__)  # The target names the other two.
        ratio = edited[best].wall / edited[_OURS].wall
        said = f"{ratio:.1f} times as fast as {best}"
        yield _row("A prompt edit", edited, said, "2 times", ratio >= 2)
        ratio = again["DSPy"].wall / again[_OURS].wall
        said = f"{ratio:.1f} times as fast as DSPy"
        yield _row("An unchanged rerun", again, said, "5 times", ratio >= 5)

    def _our_edit(self, name: str) -> list[Time]:
        (project := self.project("sdk", 500, owner=name)).forget()
        times = []
        for edit, requests in _EDITS:
            (project.root / "prompt.txt").write_text(f"Answer yes or no, in way {edit}.")
            times.append(self._paying(requests, self.pythons[name], project.run_eval))
        return times

    def _dspy_edit(self) -> list[Time]:
        shutil.rmtree(self.scratch / "dspy", ignore_errors=True)
        command, times = self.peer("DSPy", self.project("sdk", 500, owner="peers"), "native"), []
        for edit, requests in _EDITS:
            os.environ["PROMPT_EDIT"] = str(edit)
            times.append(self._paying(requests, sys.executable, *command))
        del os.environ["PROMPT_EDIT"]
        return times

    def _uncached_edit(self) -> list[Time]:
        """pydantic-evals has no cache, so every step is the same work."""
        command = self.peer("pydantic-evals", self.project("sdk", 500, owner="peers"), "sdk")
        return [self._paying(1000, sys.executable, *command)] * len(_EDITS)

    def _promptfoo_edit(self) -> list[Time]:
        shutil.rmtree(folder := self.scratch / "promptfoo", ignore_errors=True)
        address = {"apiBaseUrl": f"http://127.0.0.1:{self.server.port}/v1", "apiKey": "none"}
        provider = {"id": "openai:chat:gpt-4o-mini-2024-07-18", "config": address}
        project, times = self.project("sdk", 500, owner="peers"), []
        for edit, requests in _EDITS:
            prompts = ["Answer. {{question}}", f"Answer in way {edit}. {{{{question}}}}"]
            run = promptfoo.evaluation(self.options.promptfoo, folder, project, provider, prompts)
            times.append(self._paying(requests, *run))
        return times

    def _paying(self, requests: int, *command: str | Path) -> Time:
        before, time = self.server.calls, timed(*command)
        if (sent := self.server.calls - before) != requests:
            sys.exit(f"{command} sent {sent:,} requests, and not {requests:,}")
        return time

    def large(self) -> Iterator[Row]:
        small, project = (self.project("nothing", cases) for cases in (10_000, 100_000))
        ours, size = (weigh([project.run_eval], project.forget) for weigh in (seconds, megabytes))
        ratio, said = ours / seconds([small.run_eval], small.forget), f"{_s(ours)}, {size:.0f} MB"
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


def _row(work: str, times: dict[str, Time], ratio: str, target: str, met: bool) -> Row:
    others = ", ".join(f"{name} {time}" for name, time in times.items() if name != _OURS)
    return Row(work, str(times[_OURS]), others, ratio, target, met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_ROWS, default=_ROWS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--release", metavar="PYTHON", help="one that has another release")
    parser.add_argument("--promptfoo", metavar="PROGRAM", help="its dist/src/entrypoint.js")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        prepare(Path(scratch))
        bench = Bench(Path(scratch), options)
        print(f"| Work, two arms | {_OURS} | Others | Ratio | Target | Met |\n" + "|---" * 6 + "|")
        for *cells, met in (row for name in options.only for row in getattr(bench, name)()):
            print(f"| {' | '.join(cells)} | {'yes' if met else 'no'} |", flush=True)
    print(f"\nLoad over the last five minutes: {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
