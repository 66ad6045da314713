"""Supervised worker processes, which answer every call whatever the app does."""

import math
import os
import selectors
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from scaffolder.apps import messages
from scaffolder.apps.child import Child, Frame
from scaffolder.apps.interface import Host
from scaffolder.apps.messages import STOPPED, Answer, Batch, Call, Failure, Launch, WorkerError
from scaffolder.apps.permits import note_acts
from scaffolder.errors import ScaffoldError

IMPORT_LIMIT = 600.0
"""Seconds to start in. An import may download a model."""
_GRACE = 1.0
_TICK = 0.1
_SHORT_TICK = 0.002
_MOST_TRIED_ALONE = 16


class Worker:
    """Runs one arm or set of scorers in a process, and replaces it if it crashes or hangs.

        with Worker(launch, host) as worker:
            worker.submit([Call(1, {"ticket": "Where is my parcel?"})])
            batch = host.inbox.get()

    It starts without blocking. Answers arrive on the inbox from a background thread.

    Every call gets one answer, unless it is returned or a batch carries a fault: nothing follows
    that batch.

    `reruns` counts the calls that may have begun and were sent again. `serial_reason` is set once
    the app has shown that it works on its main thread only, so that calls run one at a time.
    """

    def __init__(self, launch: Launch, host: Host) -> None:
        self.launch = launch
        self.reruns = 0
        self.serial_reason: str | None = None
        self.traced: list[str] = []
        """Once it is ready, those of its scorers that take `trace`."""
        self._host, self._inbox = host, host.inbox
        self._waiting: deque[tuple[int, bytes]] = deque()
        self._suspects: deque[list[tuple[int, bytes]]] = deque()
        """Groups of calls that were running when a child failed. Each group is tried by itself."""
        self._running_suspects = False
        self._children: list[Child] = []
        self._current: Child | None = None
        """The child that takes new calls. The others hold a hung call and are finishing theirs."""
        self._fault: ScaffoldError | None = None
        self._ready_or_stopped = threading.Event()
        self._closed = False
        self._recalled = False
        self._selector = selectors.DefaultSelector()
        self._wake_lock = threading.RLock()
        self._wake_reader, self._wake_writer = os.pipe()
        os.set_blocking(self._wake_writer, False)
        self._selector.register(
            self._wake_reader, selectors.EVENT_READ, lambda: os.read(self._wake_reader, 512)
        )
        self._thread = threading.Thread(target=self._supervise, name=launch.name, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._closed:
            return
        self._closed = True
        self.wake()
        self._thread.join()
        self._selector.close()
        with self._wake_lock:
            os.close(self._wake_reader)
            os.close(self._wake_writer)
            self._wake_writer = -1

    def wait_ready(self) -> None:
        """Block until the functions are imported and fit their inputs, or raise why they do not."""
        self._ready_or_stopped.wait()
        if self._fault:
            raise self._fault

    def submit(self, calls: Sequence[Call]) -> None:
        """Queue calls without blocking. Inputs must be JSON data, and unanswered ids unique."""
        if self._closed:
            raise RuntimeError(f"the worker for {self.launch.name} is closed")
        self._recalled = False
        self._waiting.extend([(call.id, messages.call_line(call)) for call in calls])
        self.wake()

    def recall(self) -> None:
        """Let the calls that are running finish, and return the others."""
        self._recalled = True
        self.wake()

    def wake(self) -> None:
        """Have the waiting requests put to `admit` again. Any thread may call it, at any time."""
        with self._wake_lock, suppress(BlockingIOError):
            if self._wake_writer >= 0:
                os.write(self._wake_writer, b".")

    def _supervise(self) -> None:
        try:
            self._start()
            while not (self._closed or self._fault):
                self._poll()
        except ScaffoldError as error:  # The host's own, such as a full disk.
            self._fail(error)
        except Exception as error:  # Whoever waits on the inbox must hear of it.
            self._stop(
                f"cannot be run with {self.launch.python}: {error}",
                "check that `prompts.python` names a working Python, 3.9 or later",
            )
        finally:
            for child in self._children:
                child.kill()
                with suppress(ScaffoldError):
                    child.permits.close()
            self._ready_or_stopped.set()

    def _poll(self) -> None:
        self._dispatch()
        busy = any(child.hung_up for child in self._children)
        events = self._selector.select(_SHORT_TICK if busy else _TICK)
        for key, _ in events:
            key.data()
        for child in list(self._children):
            self._examine(child)
        for child in self._children:
            if replies := child.permits.decide(self._host.admit):
                child.reply(replies)

    def _start(self) -> None:
        serial = self.launch.entry_point is None or self.serial_reason is not None
        self._current = child = Child(self.launch, self._selector, self._receive, serial=serial)
        self._children.append(child)
        sealed, limit = self._host.is_sealed, IMPORT_LIMIT
        child.send(
            messages.settings_line(self.launch, serial=serial, sealed=sealed, import_limit=limit)
        )

    def _dispatch(self) -> None:
        if not (self._waiting or self._suspects):
            return
        if self._recalled:
            self._suspects.append([self._waiting.popleft() for _ in range(len(self._waiting))])
            ids = [id for group in self._suspects for id, _ in group]
            self._suspects.clear()
            self._inbox.put(Batch(self.launch.name, (), returned=ids))
            return
        child = self._current
        if child is None:
            self._start()
            return
        if not child.ready or (child.in_flight and (self._running_suspects or self._suspects)):
            return
        self._running_suspects = bool(self._suspects)
        if self._running_suspects:
            calls = self._suspects.popleft()
        else:
            calls = [self._waiting.popleft() for _ in range(len(self._waiting))]
        child.send_calls(calls)

    def _receive(self, child: Child, frame: Frame) -> None:
        if self._fault:
            return
        reads = messages.reads_from(frame["reads"]) if "reads" in frame else None
        if reads and self.launch.saw_files:
            self.launch.saw_files(reads.files)  # First, as a request may hold their keys.
        self._pass_on_contacts(child, frame)
        rows = [row for row in frame.get("answers", ()) if child.in_flight.pop(row[0], None)]
        if rows or reads:
            answers = [child.with_log(messages.answer_from(row)) for row in rows]
            self._inbox.put(Batch(self.launch.name, answers, reads))
        if rows and child.serial and self._recalled:
            frame["hung"] = True  # It holds a queue of calls, and would go on to the next.
        child.step = frame.get("step", child.step)
        if "fault" in frame:
            self._stop(*frame["fault"])
        elif "ready" in frame:
            child.ready, self.traced = True, frame["traced"]
            self._ready_or_stopped.set()
        elif frame.keys() & {"hung", "stuck", "serial"}:
            child.complaint = frame
            if child is self._current:
                self._current = None

    def _pass_on_contacts(self, child: Child, frame: Frame) -> None:
        """Tell the host of the requests, acts and files in a frame."""
        child.permits.receive(frame.get("asks", ()), frame.get("ended", ()))
        if "acts" in frame:
            child.reply(note_acts(frame["acts"], self._host.note_act))
        for call, path, is_relied_on in frame.get("files", ()):
            self._host.note_file(call, path, is_relied_on)

    def _examine(self, child: Child) -> None:
        """Replace a child that has died, gone silent or said that it cannot go on."""
        ending = child.ending()
        complaint = child.complaint
        silence = time.monotonic() - child.last_heard
        if self._fault:
            return
        if not child.ready:
            if ending or silence > IMPORT_LIMIT + _GRACE:
                self._fail_to_start(child, ending)
        elif "serial" in complaint:
            self.serial_reason = complaint["serial"]
            self._waiting.extendleft(reversed(self._repeatable(child)))
            self._end(child)
        elif "hung" in complaint and (child.serial or not child.in_flight):
            self._discard(child)
        elif "stuck" in complaint or (child.in_flight and silence > self.launch.timeout + _GRACE):
            message = f"no answer within {self.launch.timeout:g} s, and it blocked its process"
            self._blame(child, Failure("timeout", message, child.last_prints()))
        elif ending:
            self._blame(child, Failure("crashed", f"Python {ending}", child.last_prints()))

    def _blame(self, child: Child, failure: Failure) -> None:
        """Fail a call only if no other can have been running; else retry them in smaller groups."""
        if len(child.in_flight) == 1 or (child.serial and child.in_flight):
            culprit = next(iter(child.in_flight))
            del child.in_flight[culprit]
            seconds = self.launch.timeout if failure.kind == "timeout" else 0.0
            self._discard(child)
            answer = child.with_log(Answer(culprit, None, failure, seconds))
            self._inbox.put(Batch(self.launch.name, [answer]))
        else:
            self._suspects.extendleft(reversed(_groups(self._repeatable(child))))
            self._end(child)

    def _repeatable(self, child: Child) -> list[tuple[int, bytes]]:
        """Return the calls that may be sent again, and answer the others as stopped."""
        child.permits.close()
        again, stopped = [], []
        for id, line in child.in_flight.items():
            if not self._recalled and self._host.may_repeat(id):
                again.append((id, line))
            else:
                stopped.append(Answer(id, None, STOPPED, 0))
        self.reruns += len(again)
        if stopped:
            self._inbox.put(Batch(self.launch.name, stopped))
        return again

    def _discard(self, child: Child) -> None:
        """End a child and queue its calls again. They have not begun, so that is free."""
        self._waiting.extendleft(reversed(child.in_flight.items()))
        self._end(child)

    def _end(self, child: Child) -> None:
        child.permits.close()
        self._children.remove(child)
        if child is self._current:
            self._current = None
        child.kill()

    def _fail_to_start(self, child: Child, ending: str | None) -> None:
        what = f"Python {ending}" if ending else f"nothing happened for {IMPORT_LIMIT:g} s"
        self._stop(
            f"{what} while {child.step}\n{child.last_prints()}".strip(),
            "importing the module must finish by itself, in Python 3.9 or later (`prompts.python`);"
            ' move start-up work under `if __name__ == "__main__":`',
        )

    def _stop(self, message: str, fix: str) -> None:
        self._fail(WorkerError(self.launch.name, message, help=fix))

    def _fail(self, fault: ScaffoldError) -> None:
        self._fault = fault
        self._inbox.put(Batch(self.launch.name, (), fault=fault))


def _groups(suspects: list[tuple[int, bytes]]) -> list[list[tuple[int, bytes]]]:
    """Split calls into groups of sqrt(n), which finds a culprit in few rounds and reruns."""
    size = 1 if len(suspects) <= _MOST_TRIED_ALONE else math.isqrt(len(suspects))
    return [suspects[start : start + size] for start in range(0, len(suspects), size)]
