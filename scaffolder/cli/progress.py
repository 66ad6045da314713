"""A run's progress: a bar on a terminal, and a plain line now and then anywhere else."""

import sys
import time
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from scaffolder.cli.console import say, unfiltered
from scaffolder.phrases import counted, printable
from scaffolder.run.options import Listener, Progress

if TYPE_CHECKING:
    import rich.progress

_SECONDS_PER_LINE = 10.0
_SECONDS_PER_FRAME = 0.1


class Display(Listener, AbstractContextManager["Display"]):
    """Shows a run's notes and progress on standard error."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._stages: dict[str, tuple[Progress, float]] = {}
        """By name, each stage whose total has not been shown, and when it started."""
        self._bar: rich.progress.Progress | None = None
        self._shown = 0.0

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Take the bar off the terminal. More progress brings it back."""
        if self._bar:
            self._bar.stop()
            self._bar = None

    def note(self, text: str) -> None:
        say(printable(text))

    def progress(self, progress: Progress) -> None:
        now, finished = time.monotonic(), progress.done == progress.total
        known, started = self._stages.get(progress.stage, (None, now))
        if progress is not known:
            self._stages[progress.stage], started, self._shown = (progress, now), now, now
        if finished:
            self._show_totals(now)
        elif now - self._shown >= (_SECONDS_PER_FRAME if self._terminal else _SECONDS_PER_LINE):
            self._shown, line = now, _counts(progress)
            if progress.done:
                left = (now - started) * (progress.total / progress.done - 1)
                line += f", about {_duration(left)} left"
            if self._terminal:
                self._draw(progress, printable(line))
            else:
                say(line)

    def _show_totals(self, now: float) -> None:
        """Show the totals once no stage is under way: the judge finishes after every batch."""
        if all(each.done == each.total for each, _ in self._stages.values()):
            self.close()
            for each, started in self._stages.values():
                say(f"{_counts(each)}, in {_duration(now - started)}")
            self._stages.clear()

    def _draw(self, progress: Progress, line: str) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, TextColumn
            from rich.progress import Progress as Bar

            columns = BarColumn(bar_width=24), TextColumn("{task.description}", markup=False)
            console = Console(file=unfiltered(sys.stderr))
            self._bar = Bar(*columns, console=console, transient=True)
            self._bar.add_task(line, total=progress.total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=progress.done, description=line)


def _counts(progress: Progress) -> str:
    spend = f", ${progress.cost:,.4f}" if progress.cost else ""
    errors = counted(progress.errors, "error")
    free = f" ({progress.replayed:,} replayed)" if progress.replayed else ""
    calls = f"{progress.done:,} of {progress.total:,} calls{free}"
    return f"{progress.stage}: {calls}, {errors}{spend}"


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
