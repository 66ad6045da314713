"""Timing whole processes, and weighing them with all their children."""

import compileall
import os
import platform
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

import scaffolder

Command = list[str | Path]

_PATIENCE = 60
"""Seconds after which a contender takes no further turn."""


class Time(NamedTuple):
    wall: float
    cpu: float
    """Of the process and all its children. A loaded machine changes this far less."""

    def __str__(self) -> str:
        return f"{self.wall:.2f} s ({self.cpu:.2f} CPU)"


def prepare(scratch: Path) -> None:
    """Compile bytecode, and keep every tool's caches in `scratch` and its traffic on loopback."""
    for folder in (Path(scaffolder.__file__).parent, Path(__file__).parent):
        compileall.compile_dir(folder, quiet=1)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(
        SCAFFOLD_SNAPSHOTS=str(scratch / "snapshots"),
        DSPY_CACHEDIR=str(scratch / "dspy"),
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LOGFIRE_SEND_TO_LOGFIRE="false",
        NO_PROXY="127.0.0.1",
    )
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")


def timed(program: str | Path, *arguments: str | Path) -> Time:
    def children() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    wall, cpu = time.perf_counter(), children()
    _run([program, *arguments], lambda process: process.wait())
    return Time(time.perf_counter() - wall, children() - cpu)


def in_turn(
    contenders: Mapping[str, Callable[[], Sequence[Time]]], rounds: int
) -> dict[str, list[Time]]:
    """Let contenders take turns, so that a change in load hits all. Give each step's medians."""
    turns: dict[str, list[Sequence[Time]]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, take_turn in contenders.items():
            if sum(step.wall for turn in turns[name] for step in turn) < _PATIENCE:
                turns[name].append(take_turn())
    return {name: list(map(_median, zip(*own, strict=True))) for name, own in turns.items()}


def _median(times: Sequence[Time]) -> Time:
    return Time(*map(statistics.median, zip(*times, strict=True)))


def seconds(command: Command, before: Callable[[], object] = lambda: None, runs: int = 3) -> float:
    """The median wall time of `python COMMAND`. No further run starts after 20 s."""
    times: list[float] = []
    while len(times) < runs and sum(times) < 20:
        before()
        times.append(timed(sys.executable, *command).wall)
    return statistics.median(times)


def megabytes(command: Command, before: Callable[[], object] = lambda: None) -> float:
    """The peak of resident memory summed over all processes, in a run of its own."""
    peak = 0

    def watch(process: subprocess.Popen[bytes]) -> None:
        nonlocal peak
        root = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [root, *root.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.005)

    before()
    _run([sys.executable, *command], watch)
    return peak / 1e6


def _run(command: Command, wait: Callable[[subprocess.Popen[bytes]], object]) -> None:
    with tempfile.TemporaryFile() as said:
        process = subprocess.Popen(command, stdout=said, stderr=said)
        wait(process)
        if process.returncode:
            said.seek(0)
            sys.exit(f"{command} exited with {process.returncode}:\n{said.read().decode()[-3000:]}")
