"""One operating-system process of a worker: its pipes, its last prints and its end."""

import json
import mmap
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from scaffolder.apps.messages import Answer, Failure, Launch
from scaffolder.apps.output import Output
from scaffolder.apps.permits import Permits

Frame = dict[str, Any]

WORKER_SCRIPT = Path(__file__).resolve().parents[1] / "worker" / "__main__.py"
_CHUNK = 1 << 16
_PIPE_SIZE = 16 * max(mmap.PAGESIZE, 4096)

# The host holds the other end of this shell's input, so the group dies however the host does.
# A thread in the worker could not promise that: the app may hold the GIL.
_WATCHDOG = ("/bin/sh", "-c", "read _; kill -s KILL 0")


class ProcessGroup:
    """A process group that cannot outlive this process. Pass `id` as `process_group`."""

    def __init__(self) -> None:
        self._watchdog = subprocess.Popen(
            _WATCHDOG,
            # Not inherited: NumPy changes the C environment while the main thread imports it.
            env=os.environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.id = self._watchdog.pid

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies.
            os.killpg(self.id, signal.SIGKILL)
        self._watchdog.communicate()


def how_it_ended(code: int) -> str:
    if code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with status {code}"


class Child:
    """Starts a worker process and talks to it without ever blocking.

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
        self.permits = Permits()
        self.output = Output(launch.folder, self.in_flight)
        self.ready = False
        self.step = f"starting {launch.python}"
        self.last_heard = time.monotonic()
        self.hung_up = False
        self._selector = selector
        self._on_frame = on_frame
        self._unread = bytearray()
        self._spawn(launch)
        self._unsent = {self._calls: bytearray(), self._replies: bytearray()}
        selector.register(self._frames, selectors.EVENT_READ, self._read_frames)
        selector.register(self._output, selectors.EVENT_READ, self._read_prints)

    def _spawn(self, launch: Launch) -> None:
        self._group = ProcessGroup()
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
                process_group=self._group.id,
            )
        except BaseException:
            self._release()
            raise
        finally:
            for pipe in (*theirs, output):
                os.close(pipe)

    def send(self, lines: bytes) -> None:
        self._write(self._calls, lines)

    def send_calls(self, calls: list[tuple[int, bytes]]) -> None:
        """Send the line of each call, by its id."""
        if not self.in_flight:
            self._read_prints()
            self.last_heard = time.monotonic()
        self.in_flight.update(calls)
        self.output.begin(calls[0][0] if calls and len(self.in_flight) == 1 else None)
        self.send(b"".join([line for _, line in calls]))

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

    def _read(self, pipe: int, size: int = _CHUNK) -> bytes:
        try:
            data = os.read(pipe, size)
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
            self._read_prints()  # What a call printed is in the pipe before its answer is.
            whole, self._unread = self._unread + lines, bytearray()
            for line in whole.split(b"\n"):
                self._on_frame(self, json.loads(line))
        self._unread += rest
        return bool(data)

    def _read_prints(self) -> None:
        if data := self._read(self._output, _PIPE_SIZE):
            self.output.add(data)

    def last_prints(self) -> str:
        self._read_prints()
        return self.output.last_prints()

    def with_log(self, answer: Answer) -> Answer:
        """Add what the call printed to its answer, and show its tracebacks from the app's root."""
        log = self.output.take_log(answer.id)
        if not (log or answer.failure or answer.strays):
            return answer
        failure = answer.failure and self._from_root(answer.failure)
        strays = tuple(map(self._from_root, answer.strays))
        return answer._replace(log=log, failure=failure, strays=strays)

    def _from_root(self, failure: Failure) -> Failure:
        return replace(failure, detail=self.output.from_root(failure.detail))

    def ending(self) -> str | None:
        """Handle its last frames and say how the process ended. Return None while it lives."""
        code = self._process.poll()
        if code is None:
            return None
        while self._read_frames():
            pass
        return how_it_ended(code)

    def kill(self) -> None:
        """End the process and everything that it started."""
        for pipe in self._pipes:
            with suppress(KeyError):
                self._selector.unregister(pipe)
        self._process.kill()
        self._release()
        self._process.wait()

    def _release(self) -> None:
        self._group.kill()
        for pipe in self._pipes:
            os.close(pipe)
