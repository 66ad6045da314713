"""A running app that is not Python: its gateway, and as many processes as its calls need.

A request belongs to the call that its process is running, so a process takes one call at a time.
Node's loader can name each request's call, and so takes many, until a request turns up that it
could not name.
"""

import asyncio
import os
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

from scaffolder.apps.app_processes import AppProcess, Place
from scaffolder.apps.base_urls import BaseUrls
from scaffolder.apps.capacity import Capacity
from scaffolder.apps.conversation.turns import take_turns
from scaffolder.apps.gateway import Gateway, GatewayCall
from scaffolder.apps.interface import Host
from scaffolder.apps.late_requests import LateRequests
from scaffolder.apps.messages import (
    BYPASSED,
    STOPPED,
    UNWATCHED,
    WORK_FILE,
    Answer,
    Batch,
    Call,
    Failure,
    Reads,
    WorkerError,
)
from scaffolder.apps.permits import Ask, new_attempt
from scaffolder.apps.work_files import WorkFiles
from scaffolder.errors import ScaffoldError
from scaffolder.models.exchange import Exchange, socket_to
from scaffolder.models.providers.reading import read_request
from scaffolder.worker.running_call import BACKGROUND, SETUP_CALL

_TICK = 0.1
_SHARE_OF_TIME_WATCHING = 0.02
"""Of one core, for looking at the processes' connections."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to run one arm."""

    place: Place
    urls: BaseUrls
    reads: Reads
    build: Callable[[], Coroutine[Any, Any, None]]
    new_process: Callable[[Place], AppProcess]
    encode: Callable[[Mapping[str, Any]], bytes]
    """Turns a call's inputs into JSON."""
    guards_sockets: bool
    messages: str | None
    """In a conversation, the input that takes the messages so far."""


class _Queued(NamedTuple):
    call: Call
    alone: bool = False
    """Whether it needs a process to itself, because one that it shared has failed."""


@dataclass(eq=False)
class _Member:
    """A process of the pool."""

    process: AppProcess = field(init=False)
    is_ready: bool = False
    is_retired: bool = False
    """It takes no new call, and is ended once it has none."""
    is_reserved: bool = False
    """Whether its call must be alone."""
    crowded: set[int] = field(default_factory=set)
    """Its running calls that have had company."""
    abandoned: dict[str, GatewayCall] = field(default_factory=dict)
    """Calls that were given up, and may still be running in it."""
    last_call: GatewayCall = field(
        default_factory=lambda: GatewayCall(SETUP_CALL, "", new_attempt())
    )
    """Until its first call, the one that the requests of its start-up belong to."""

    def new_call(self, id: int, key: str = "") -> GatewayCall:
        """Its calls share a number of attempt, so that a late request is not taken for a rerun."""
        return GatewayCall(id, key, self.last_call.attempt)


class ProcessPool:
    """Implements `RunningApp` on an event loop in a thread of its own."""

    def __init__(self, recipe: Recipe, host: Host) -> None:
        self.reruns = 0
        self.serial_reason: str | None = None
        self._recipe, self._name = recipe, recipe.place.arm
        self._host, self._inbox = host, host.inbox
        self._gateway = Gateway(recipe.urls, host.admit)
        self._queue: deque[_Queued] = deque()
        self._members: list[_Member] = []
        self._capacity, self._late = Capacity(), LateRequests(recipe.place.timeout)
        self._work_files: WorkFiles | None = None
        self._shares = False
        self._recalled = self._is_bypassed = self._is_sampled = False
        self._fault: ScaffoldError | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._ready_or_stopped = threading.Event()
        self._closing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run_loop, name=self._name, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._soon(self._closing.set)
        self._thread.join()

    def wait_ready(self) -> None:
        self._ready_or_stopped.wait()
        if self._fault:
            raise self._fault

    def submit(self, calls: Sequence[Call]) -> None:
        self._recalled = False
        self._queue.extend(map(_Queued, calls))
        self._soon(self._dispatch)

    def recall(self) -> None:
        self._recalled = True
        self._soon(self._dispatch)

    def wake(self) -> None:
        if self._gateway.waiting:
            self._soon(self._gateway.decide)

    def _soon(self, function: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(function)

    def _run_loop(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._guarded(self._serve()))
        finally:
            self._ready_or_stopped.set()

    async def _serve(self) -> None:
        async with self._gateway.serving():
            try:
                self._in_background(self._begin())
                while not self._closing.is_set():
                    self._gateway.decide()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._closing.wait(), _TICK)
            finally:
                self._closing.set()
                for task in self._tasks:
                    task.cancel()
                await asyncio.gather(*self._tasks, return_exceptions=True)
                await asyncio.gather(*(member.process.end() for member in self._members))

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(self._guarded(work))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.remove)
        task.add_done_callback(lambda _: work.close())  # It may be cancelled before it begins.

    async def _guarded(self, work: Coroutine[Any, Any, None]) -> None:
        """Turn any error into a fault, since whoever waits on the inbox must hear of it."""
        try:
            await work
        except Exception as error:
            if not isinstance(error, ScaffoldError):
                fix = "check this machine's limits on processes, open files and memory"
                error = WorkerError(self._name, f"cannot be run: {error!r}", help=fix, step="start")
            if self._fault is None:
                self._fault = error
                self._inbox.put(Batch(self._name, (), fault=error))
            self._closing.set()

    async def _begin(self) -> None:
        await self._recipe.build()
        member = self._add_member()
        is_watched = member.process.is_watched
        # Calls that share a process can be checked for disturbing each other only if it is watched.
        self._shares = member.process.takes_many_calls and is_watched
        reads = replace(self._recipe.reads, routes=[] if is_watched else [UNWATCHED])
        self._inbox.put(Batch(self._name, (), reads))
        await self._start(member)
        self._work_files = None if is_watched else WorkFiles(self._recipe.place.folder)
        self._ready_or_stopped.set()
        await self._watch_connections()

    async def _watch_connections(self) -> None:
        """Sample the busy processes, until one is found to go round the gateway."""
        pause = 0.0
        while not self._is_bypassed:
            await asyncio.sleep(max(pause, _TICK))
            if busy := [member.process for member in self._members if member.process.calls]:
                seconds = await asyncio.to_thread(self._look_for_bypass, random.choice(busy))
                pause = seconds / _SHARE_OF_TIME_WATCHING

    def _look_for_bypass(self, process: AppProcess) -> float:
        """Note whether a process is connected straight to a model. Return the CPU time taken."""
        began = time.thread_time()
        if any(self._recipe.urls.leads_to_a_model(*peer) for peer in process.peers()):
            self._is_bypassed = True
            self._inbox.put(Batch(self._name, (), Reads(routes=[BYPASSED])))
        return time.thread_time() - began

    def _look_for_a_work_file(self) -> None:
        if (files := self._work_files) and files.is_undecided and files.found_after_a_call():
            self._inbox.put(Batch(self._name, (), Reads(routes=[WORK_FILE])))

    def _add_member(self) -> _Member:
        member, recipe = _Member(), self._recipe
        address = self._gateway.open_door(partial(self._owner, member))
        environment = recipe.urls.environment(address)
        place = replace(
            recipe.place, environment=environment, gateway=address, sealed=self._host.is_sealed
        )
        member.process = recipe.new_process(place)
        member.process.on_act = partial(self._note_act, member)
        member.process.on_file = self._host.note_file
        if member.process.is_watched:
            self._gateway.open_to_any_host(address)
        self._members.append(member)
        return member

    async def _start(self, member: _Member) -> None:
        try:
            await self._start_within_caps(member)
            member.is_ready = True
            self._capacity.weigh(member.process)
        except WorkerError:
            working = sum(each.is_ready and not each.is_retired for each in self._members)
            if not working:
                raise
            self._capacity.lower_to(working)  # Perhaps each locks a file. Those that run will do.
            await self._end(member)
        self._dispatch()

    async def _start_within_caps(self, member: _Member) -> None:
        """Start a process. One that was refused a request may lack its data, so it is not used."""
        work, refused = asyncio.create_task(member.process.start()), member.last_call.cut_short
        either: list[asyncio.Future[Any]] = [work, refused]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)
        if refused.done():
            message = "its start-up reached --max-calls or --max-cost"
            fix = "raise the cap and run again: the responses so far are kept"
            raise WorkerError(self._name, message, help=fix, step="start")
        work.result()

    async def _end(self, member: _Member) -> None:
        member.is_retired = True
        self._gateway.close_door(member.process.place.gateway)
        await member.process.end()
        if member in self._members:
            self._members.remove(member)

    def _dispatch(self) -> None:
        """Hand queued calls to processes that have room, and start processes for the rest."""
        queue = self._queue
        if self._closing.is_set() or not queue:
            return
        if self._recalled:
            ids = [queue.popleft().call.id for _ in range(len(queue))]
            self._inbox.put(Batch(self._name, (), returned=ids))
            return
        for idle in self._members:
            if (
                idle.is_ready
                and idle.process.has_ended
                and not (idle.process.calls or idle.is_retired)
            ):
                idle.is_retired = True
                self._in_background(self._end_and_go_on(idle))
        while queue and (member := self._with_room_for(queue[0])):
            self._send(member, queue.popleft())
        if not (self._members or self._ready_or_stopped.is_set()):
            return  # The build has not ended.
        wanted = max(sum(each.alone for each in list(queue)), 1) if self._shares else len(queue)
        starting = sum(not each.is_ready for each in self._members)
        room = self._capacity.processes - len(self._members)
        for _ in range(min(min(wanted, len(queue), os.cpu_count() or 1) - starting, room)):
            self._in_background(self._start(self._add_member()))

    async def _end_and_go_on(self, member: _Member) -> None:
        await self._end(member)
        self._dispatch()

    def _with_room_for(self, queued: _Queued) -> _Member | None:
        may_share = self._shares and not queued.alone
        for member in self._members:
            is_free = not member.process.calls or (may_share and not member.is_reserved)
            if member.is_ready and not member.is_retired and is_free:
                return member
        return None

    def _send(self, member: _Member, queued: _Queued) -> None:
        process, call = member.process, member.new_call(queued.call.id, queued.call.key)
        process.read_prints()
        process.output.begin(None if process.calls else call.id)
        if process.calls:
            member.crowded.update(process.calls, [call.id])
        process.calls[call.id] = member.last_call = call
        member.is_reserved = queued.alone
        self._in_background(self._answer(member, call, queued.call))

    def _owner(
        self, member: _Member, exchange: Exchange, named: str | None, is_late: bool
    ) -> GatewayCall:
        """Find the call that a request belongs to."""
        self._capacity.weigh(member.process)
        calls = member.process.calls
        if member.last_call.id == SETUP_CALL:
            self._capacity.note_request_at_start()
            return member.last_call
        if named in member.abandoned:
            return member.abandoned[named]
        if named and named.isdecimal():
            if int(named) in calls:
                return calls[int(named)]
            # A call may leave work behind when it returns. But a queue that it started goes on in
            # its name too, and would take the other calls' model requests from their rows.
            if not (is_late and calls and read_request(exchange)):
                return member.new_call(int(named))
        if member.process.may_work_on and not calls:
            self._late.note_missed(exchange)
        self._stop_sharing(member)
        return next(iter(calls.values()), member.last_call)

    def _note_act(self, member: _Member, call: int | None, route: str, target: str) -> bool:
        """Tell the host of an act, unless it refuses the socket. Return whether it may happen."""
        if route == "shared file":  # The write itself is reported next.
            self._inbox.put(Batch(self._name, (), Reads(written=[target])))
            return True
        unowned = BACKGROUND if member.is_ready else SETUP_CALL
        id, refusal = unowned if call is None else call, None
        if route == "socket" and self._recipe.guards_sockets:
            decision = self._host.admit(Ask(id, 0, socket_to(target)))
            refusal = decision if isinstance(decision, str) else None
        if refusal is None:
            self._host.note_act(id, route, target)
        if route == "native client":  # From now on any call may use it unseen.
            self._inbox.put(Batch(self._name, (), Reads(routes=["socket"])))
        if refusal == "stop" or (self._host.is_sealed and refusal is None):
            for each in [*member.process.calls.values(), member.last_call]:
                each.end_early(STOPPED)
        return refusal is None

    def _stop_sharing(self, member: _Member) -> None:
        """Give each call a process from now on. Those that shared this one are sent again."""
        self._shares = False
        for id in member.crowded:
            member.process.calls[id].end_early(None)

    async def _answer(self, member: _Member, call: GatewayCall, asked: Call) -> None:
        process = member.process
        result = await self._result(member, call, asked.inputs)
        seconds = call.clock.seconds
        if process.may_work_on and isinstance(result, str):
            await self._late.wait_for(call)
            result = call.cut_short.result() if call.cut_short.done() else result
        failure = result if isinstance(result, Failure) else None
        if result is None or (failure and failure.kind != "raised") or not process.is_reusable:
            call.end_early(None)
            member.is_retired, member.abandoned[str(call.id)] = True, call
        if not self._is_sampled:  # The first call may have been too short to sample.
            self._is_sampled = True
            await asyncio.to_thread(self._look_for_bypass, process)
        if result is None and call.open:  # What is paid for then serves the next attempt.
            await asyncio.wait(call.open, timeout=self._recipe.place.timeout - seconds)
        await call.close(is_process_kept=not member.is_retired)
        process.read_prints()
        log = process.output.take_log(call.id)
        del process.calls[call.id]
        member.crowded.discard(call.id)
        if member.is_retired and not process.calls:
            await self._end(member)
        self._look_for_a_work_file()
        if result is not None:
            if failure:
                failure = replace(failure, detail=process.output.from_root(failure.detail))
                # Many programs exit when a request fails, which is not the app's fault.
                if failure.kind == "crashed" and call.has_failed_request:
                    failure = replace(failure, kind="raised")
            output = result if isinstance(result, str) else None
            self._inbox.put(Batch(self._name, [Answer(call.id, output, failure, seconds, log)]))
        elif not self._recalled and (process.is_unfit or self._host.may_repeat(call.id)):
            self.reruns += 1
            self._queue.appendleft(_Queued(asked, alone=True))
        else:
            self._inbox.put(Batch(self._name, [Answer(call.id, None, STOPPED, seconds)]))
        self._dispatch()

    async def _call(
        self, process: AppProcess, call: GatewayCall, inputs: Mapping[str, Any]
    ) -> str | Failure | None:
        name, encode = self._recipe.messages, self._recipe.encode
        if name is None or process.drives_the_talk:
            return await process.call(call.id, encode(inputs))
        return await take_turns(
            self._gateway, call, lambda said: process.call(call.id, encode({**inputs, name: said}))
        )

    async def _result(
        self, member: _Member, call: GatewayCall, inputs: Mapping[str, Any]
    ) -> str | Failure | None:
        """Return a call's output or failure, or None if another call may be to blame."""
        process, timeout = member.process, self._recipe.place.timeout
        work = asyncio.create_task(self._call(process, call, inputs))
        either: list[asyncio.Future[Any]] = [work, call.cut_short]
        try:
            while not (work.done() or call.cut_short.done()) and call.clock.seconds < timeout:
                left = max(timeout - call.clock.seconds, 0.01)
                await asyncio.wait(either, timeout=left, return_when=asyncio.FIRST_COMPLETED)
            if call.cut_short.done():
                return call.cut_short.result()
            is_crowded = call.id in member.crowded
            if not work.done():
                if is_crowded and not await process.is_responsive():
                    return None
                return Failure("timeout", f"no answer within {timeout:g} s")
            result, call.has_returned = work.result(), True
            if is_crowded and isinstance(result, Failure) and result.kind == "crashed":
                return None
            # A queue in the app may have sent another call's request in this one's name.
            call.clock.pause()
            if await call.has_asked_for(process.calls.values()):
                self._stop_sharing(member)
                return None
            call.clock.resume()
            return call.cut_short.result() if call.cut_short.done() else result
        finally:
            work.cancel()
            await asyncio.wait([work])
