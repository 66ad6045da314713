"""One operating-system process of a worker: its pipes, its last prints and its end."""

import json
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from scaffolder.apps.messages import Launch
from scaffolder.apps.permits import Permits

Frame = dict[str, Any]

WORKER_SCRIPT = Path(__file__).resolve().parents[1] / "worker" / "__main__.py"
PRINTS_KEPT = 4000
_CHUNK = 1 << 16

# The host holds the other end of this shell's input, so the group dies however the host does.
# A thread in the worker could not promise that: the app may hold the GIL.
_WATCHDOG = ("/bin/sh", "-c", "read _; kill -s KILL 0")


class Child:
    """Never blocks on the process. Frames are lines of JSON, on pipes that the app cannot print to.

    `selector` gets a callback for each pipe, as its key's data.
    """

    def __init__(
        self,
        launch: Launch,
        selector: selectors.BaseSelector,
        on_frame: "Callable[[Child, Frame], None]",
        *,
        serial: bool,
    ) -> None:
        self.serial = serial
        self.complaint: Frame = {}
        """The frame in which it said why it should be replaced."""
        self.in_flight: dict[int, bytes] = {}
        self.observed: dict[int, list[dict[str, Any]]] = {}
        """The requests of each running call, when it last showed that it was alive."""
        self.permits = Permits()
        self.ready = False
        self.step = f"starting {launch.python}"
        self.last_heard = time.monotonic()
        self.hung_up = False
        self._selector = selector
        self._on_frame = on_frame
        self._unread = bytearray()
        self._prints = b""
        self._spawn(launch)
        self._unsent = {self._calls: bytearray(), self._replies: bytearray()}
        selector.register(self._frames, selectors.EVENT_READ, self._read_frames)
        selector.register(self._output, selectors.EVENT_READ, self._read_prints)

    def _spawn(self, launch: Launch) -> None:
        self._watchdog = subprocess.Popen(
            _WATCHDOG,
            # Not inherited: NumPy changes the C environment while the main thread imports it.
            env=os.environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        calls, self._calls = os.pipe()
        replies, self._replies = os.pipe()
        self._frames, frames = os.pipe()
        self._output, output = os.pipe()
        self._pipes = (self._calls, self._replies, self._frames, self._output)
        theirs = (calls, replies, frames)
        for pipe in self._pipes:
            os.set_blocking(pipe, False)
        try:
            self._process = subprocess.Popen(
                [launch.python.absolute(), "-u", WORKER_SCRIPT, *map(str, theirs)],
                cwd=launch.folder,
                env=launch.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=theirs,
                process_group=self._watchdog.pid,
            )
        except BaseException:
            self._release()
            raise
        finally:
            for pipe in (*theirs, output):
                os.close(pipe)

    def send(self, lines: bytes) -> None:
        self._write(self._calls, lines)

    def reply(self, lines: bytes) -> None:
        self._write(self._replies, lines)

    def _write(self, pipe: int, lines: bytes = b"") -> None:
        unsent = self._unsent[pipe]
        unsent += lines
        try:
            del unsent[: os.write(pipe, unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            unsent.clear()
        waiting = pipe in self._selector.get_map()
        if unsent and not waiting:
            self._selector.register(pipe, selectors.EVENT_WRITE, partial(self._write, pipe))
        elif waiting and not unsent:
            self._selector.unregister(pipe)

    def _read(self, pipe: int) -> bytes:
        try:
            data = os.read(pipe, _CHUNK)
        except BlockingIOError:
            return b""
        if not data and pipe in self._selector.get_map():
            self._selector.unregister(pipe)
            self.hung_up |= pipe == self._frames
        return data

    def _read_frames(self) -> bool:
        data = self._read(self._frames)
        if data:
            self.last_heard = time.monotonic()
        lines, newline, rest = data.rpartition(b"\n")
        if newline:
            whole, self._unread = self._unread + lines, bytearray()
            for line in whole.split(b"\n"):
                self._on_frame(self, json.loads(line))
        self._unread += rest
        return bool(data)

    def _read_prints(self) -> None:
        self._prints = (self._prints + self._read(self._output))[-PRINTS_KEPT:]

    def last_prints(self) -> str:
        """Whole words only: half of a credential would slip past redaction."""
        self._read_prints()
        text = self._prints.decode(errors="replace")
        if len(self._prints) == PRINTS_KEPT:
            text = "".join(text.split(maxsplit=1)[1:])
        return text.strip()

    def ending(self) -> str | None:
        """How the process ended, once its last frames are handled. None while it lives."""
        code = self._process.poll()
        if code is None:
            return None
        while self._read_frames():
            pass
        if code < 0:
            return f"was killed by signal {-code} ({signal.strsignal(-code)})"
        return f"exited with status {code}"

    def kill(self) -> None:
        """End the process and everything that it started."""
        for pipe in self._pipes:
            with suppress(KeyError):
                self._selector.unregister(pipe)
        self._process.kill()
        self._release()
        self._process.wait()

    def _release(self) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies.
            os.killpg(self._watchdog.pid, signal.SIGKILL)
        self._watchdog.communicate()
        for pipe in self._pipes:
            os.close(pipe)
