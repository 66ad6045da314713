"""What `scaffold cases import` prints."""

import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from scaffolder.cli.console import say, unfiltered
from scaffolder.phrases import counted, printable
from scaffolder.trace_import.importing import import_traces

_SECONDS_PER_FRAME = 0.2
_SECONDS_PER_LINE = 3.0


def write_import(files: Sequence[Path], out: Path) -> None:
    progress = _Progress()
    try:
        imported = import_traces(files, out, progress.show)
    finally:
        progress.clear()
    print(f"Wrote {counted(imported.cases, 'case')} to {out}.")
    for skipped in imported.skips():
        print(printable(f"Skipped {skipped}."))
    if imported.keys_removed:
        print(f"Removed {counted(imported.keys_removed, 'key or password', 'keys and passwords')}.")
    print("Users' own words are kept, so read the file before you commit it.")
    print(f"Next, to label them: scaffold review {shlex.quote(str(out))}")


class _Progress:
    """One line that is redrawn on a terminal, and a new line now and then anywhere else."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._shown = time.monotonic()

    def show(self, stage: str, share: float) -> None:
        now = time.monotonic()
        if now - self._shown >= (_SECONDS_PER_FRAME if self._terminal else _SECONDS_PER_LINE):
            self._shown, line = now, f"{stage}: {share:.0%}"
            self._draw(line) if self._terminal else say(line)

    def clear(self) -> None:
        if self._terminal:
            self._draw("")

    def _draw(self, line: str) -> None:
        print(f"\r\x1b[K{line}", end="", file=unfiltered(sys.stderr), flush=True)
