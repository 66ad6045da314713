"""Timing whole processes, and weighing them with all their children."""

import compileall
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

import scaffolder

Command = list[str | Path]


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


def seconds(command: Command, before: Callable[[], object] = lambda: None, runs: int = 3) -> float:
    """The median wall time of `python COMMAND`. No further run starts after 20 s."""
    times: list[float] = []
    while len(times) < runs and sum(times) < 20:
        before()
        start = time.perf_counter()
        _run(command, lambda process: process.wait())
        times.append(time.perf_counter() - start)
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
    _run(command, watch)
    return peak / 1e6


def _run(command: Command, wait: Callable[[subprocess.Popen[bytes]], object]) -> None:
    with tempfile.TemporaryFile() as said:
        process = subprocess.Popen([sys.executable, *command], stdout=said, stderr=said)
        wait(process)
        if process.returncode:
            said.seek(0)
            sys.exit(f"{command} exited with {process.returncode}:\n{said.read().decode()[-3000:]}")
