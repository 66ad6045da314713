"""An app that is an HTTP server."""

import asyncio
import re
import socket
import time
from dataclasses import dataclass, field
from itertools import takewhile

import aiohttp
import psutil

from scaffolder.apps.app_processes import AppProcess, Place, connections_of
from scaffolder.apps.child import how_it_ended
from scaffolder.apps.messages import Failure, WorkerError
from scaffolder.apps.replies import LARGEST_OUTPUT, TOO_LARGE, from_response
from scaffolder.apps.supervisor import IMPORT_LIMIT
from scaffolder.experiment import Service

_PORT_GRACE = 10.0
"""Seconds for which a service may listen on other ports alone, as one for metrics may be first.

Or for which another process may answer its port, as it has yet to find the port taken.
"""
_QUICK_START = 0.5
_MOST_PORTS = 4
_IN_USE = re.compile(r"(?i)EADDRINUSE|address (already )?in use")
_USE_THE_PORT = (
    "have the service listen on the port in $PORT, or pass `{port}` in `prompts.service.start`. "
    "On a fixed port, both arms would talk to one process. The baseline's code must do so too"
)


@dataclass
class Copies:
    """What the copies of one arm's service have shown. They share a folder."""

    running: list["ServiceProcess"] = field(default_factory=list)
    """Oldest first."""
    allows_several: bool | None = None
    """Shown by the second copy. It drops its first call if it has found the first one's lock."""


class ServiceProcess(AppProcess):
    """Runs a server on a port of its own, and posts the inputs to it."""

    may_work_on = True

    def __init__(self, service: Service, copies: Copies, place: Place) -> None:
        super().__init__(place)
        self._service, self._copies = service, copies
        self._has_answered = False

    async def start(self) -> None:
        self._copies.running.append(self)
        # Copies of `next dev` compete for a lock. So they start in turn, until two have worked.
        while self._copies.allows_several is None and not self._is_next_in_turn():
            await asyncio.sleep(0.02)
        if self._copies.allows_several is False and self._older:
            message = "the service allows only one copy in its folder"
            raise self._error("start", message, "run with --concurrency 1")
        for _ in range(_MOST_PORTS):
            if await self._start_on(_free_port()):
                return
            await super().end()
        raise self._error("port", "other processes kept taking the service's port", _USE_THE_PORT)

    async def _start_on(self, port: int) -> bool:
        """Start it, and wait until it listens. Return False if another process took the port."""
        command = self._service.start.replace("{port}", str(port))
        process = await self._spawn(command, {"PORT": str(port)})
        began = in_order_at = time.monotonic()
        grace = min(_PORT_GRACE, self.place.timeout)
        while process.returncode is None:
            is_answered, now = await _is_answered(port), time.monotonic()
            # Listing its ports is slow, and most services answer on theirs sooner than this.
            listening = self._listening() if is_answered or now - began > _QUICK_START else {}
            if port in listening:
                self._url = f"http://{listening[port]}:{port}/{self._service.post.lstrip('/')}"
                return True
            if not (is_answered or listening):
                in_order_at = now
            elif now - in_order_at > grace:
                if is_answered and listening:  # Some servers move on to the next port.
                    return False
                raise self._misplaced(command, port, sorted(listening))
            if now - began > IMPORT_LIMIT:
                message = f"the service did not listen on its port within {IMPORT_LIMIT:g} s"
                raise self._error("port", message, _USE_THE_PORT)
            await asyncio.sleep(min(0.02 + (now - began) / 10, 0.5))
        complaints = [line for line in self._last_prints().splitlines() if _IN_USE.search(line)]
        if (process.returncode and not _is_free(port)) or any(str(port) in x for x in complaints):
            return False
        if complaints:
            message = f"the service ignores its port, {port}, and binds one that is in use"
            raise self._error("port", message, _USE_THE_PORT)
        raise self._error(
            "start",
            f"`{command}` {how_it_ended(process.returncode)} before it listened on its port",
            "`prompts.service.start` must run from the repository's root, in every arm's files, "
            "and stay in the foreground",
        )

    def _misplaced(self, command: str, port: int, listening: list[int]) -> WorkerError:
        if listening:
            others = ", ".join(map(str, listening))
            message = f"the service ignores its port, {port}, and listens on {others}"
            return self._error("port", message, _USE_THE_PORT)
        message = f"port {port} is answered by a process that `{command}` did not start"
        fix = "run the service in the foreground, and not through a daemon or a container"
        return self._error("port", message, fix)

    async def call(self, id: int, inputs: bytes) -> str | Failure | None:
        headers = {"Content-Type": "application/json"}
        try:
            async with aiohttp.request(
                "POST",
                self._url,
                data=inputs,
                headers=headers,
                allow_redirects=False,  # It might lead to a process that is not this arm's.
                timeout=aiohttp.ClientTimeout(),
            ) as reply:
                body = bytearray()
                async for chunk in reply.content.iter_any():
                    body += chunk
                    if len(body) > LARGEST_OUTPUT:
                        return TOO_LARGE
        except aiohttp.ClientError:
            assert self._process is not None
            try:
                what = how_it_ended(await asyncio.wait_for(self._process.wait(), 0.5))
            except TimeoutError:
                what = "broke off its reply"
            if self._older and not (self._has_worked or self._copies.allows_several):
                self._copies.allows_several, self.is_unfit = False, True
                return None
            return Failure("crashed", f"the service {what}", self._last_prints())
        self._has_answered = True
        return from_response(
            f"the service replied to POST {self._service.post}",
            reply.status,
            reply.headers,
            body.decode("utf-8-sig", errors="replace"),
            as_events=self._service.stream == "events",
        )

    async def end(self) -> None:
        if self in self._copies.running:
            self._copies.running.remove(self)
        await super().end()

    @property
    def _older(self) -> list["ServiceProcess"]:
        older = takewhile(lambda each: each is not self, self._copies.running)
        return [each for each in older if not each.has_ended]

    @property
    def _has_worked(self) -> bool:
        return self._has_answered or any(call.has_sent for call in self.calls.values())

    def _is_next_in_turn(self) -> bool:
        worked = [each._has_worked for each in self._older]
        if sum(worked) > 1:
            self._copies.allows_several = True
        return all(worked)

    def _listening(self) -> dict[int, str]:
        """Return the ports that it and its children listen on, each with a host to reach it by."""
        found = {}
        for connection in connections_of(self._family()):
            if connection.status == psutil.CONN_LISTEN and connection.laddr:
                ip, port = connection.laddr
                ip = {"0.0.0.0": "127.0.0.1", "::": "localhost"}.get(ip, ip)
                found[port] = f"[{ip}]" if ":" in ip else ip
        return found


def _free_port(wanted: int = 0) -> int:
    # It must not listen. A process that another thread is starting holds a copy of every socket
    # until it has run its program, and would answer on the port after it was closed here.
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", wanted))
        return int(probe.getsockname()[1])


def _is_free(port: int) -> bool:
    try:
        return _free_port(port) == port
    except OSError:
        return False


async def _is_answered(port: int) -> bool:
    try:
        _, writer = await asyncio.open_connection("127.0.0.1", port)
    except OSError:
        return False
    writer.close()
    return True
