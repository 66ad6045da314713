"""The processes of apps that are not Python: a build, a command, a service and Node's loader."""

import asyncio
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from scaffolder.apps.child import ProcessGroup, how_it_ended
from scaffolder.apps.gateway import GatewayCall
from scaffolder.apps.messages import Failure, WorkerError
from scaffolder.apps.output import Output
from scaffolder.apps.supervisor import IMPORT_LIMIT
from scaffolder.experiment import Service
from scaffolder.phrases import excerpt

LOADER = Path(__file__).with_name("loader.mjs")
BUILD_LIMIT = 3600.0
LARGEST_OUTPUT = 64 * 2**20

_PORT_GRACE = 10.0
"""Seconds for which a service may listen on other ports alone. One for metrics may be first."""
_USE_THE_PORT = (
    "have the service listen on the port in $PORT, or pass `{port}` in `prompts.service.start`. "
    "On a fixed port, both arms would talk to one process. The baseline's code must do so too"
)
_TOO_LARGE = Failure("raised", f"the output is larger than {LARGEST_OUTPUT >> 20} MB")


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where one process runs, and how it reaches the gateway."""

    arm: str
    folder: Path
    environment: Mapping[str, str]
    timeout: float
    gateway: str = ""
    origins: Sequence[str] = ()


class AppProcess:
    """One process and all that it starts. A subclass says how to start it and how to call it."""

    takes_many_calls = False
    is_reusable = True

    def __init__(self, place: Place) -> None:
        self.place = place
        self.calls: dict[int, GatewayCall] = {}
        """Those that are running."""
        self.output = Output(place.folder, self.calls)
        self._group: ProcessGroup | None = None
        self._process: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        """Return once it can take a call, or raise `WorkerError`."""

    async def call(self, id: int, inputs: bytes) -> str | Failure:
        """Give it inputs as JSON, and return its output as JSON."""
        raise NotImplementedError

    async def is_responsive(self) -> bool:
        """Tell whether it can go on with other calls, although one has timed out."""
        return False

    @property
    def has_ended(self) -> bool:
        return self._process is not None and self._process.returncode is not None

    def memory(self) -> int:
        """Return the bytes that it and its children hold."""
        total = 0
        for each in self._family():
            with suppress(psutil.Error):
                total += each.memory_info().rss
        return total

    def peers(self) -> set[tuple[str, int]]:
        """Return the addresses that it and its children are connected to."""
        return {each.raddr for each in self._connections() if each.raddr}

    def read_prints(self) -> None:
        """Take in what it has printed so far."""
        if self._group is not None:
            with suppress(BlockingIOError):
                if data := os.read(self._prints, 1 << 20):
                    self.output.add(data)
                else:
                    asyncio.get_running_loop().remove_reader(self._prints)

    async def end(self) -> None:
        """End the process and everything that it started."""
        if self._group is None:
            return
        for each in self._family()[1:]:  # Some may have left the group.
            with suppress(psutil.Error):
                each.kill()
        self.read_prints()
        group, self._group = self._group, None
        group.kill()
        asyncio.get_running_loop().remove_reader(self._prints)
        os.close(self._prints)
        if self._process:
            await self._process.wait()

    async def _spawn(
        self, command: str | Sequence[str], variables: Mapping[str, str] = {}, **streams: Any
    ) -> asyncio.subprocess.Process:
        """Start a program, or a line of shell. Its prints go to `output` unless `streams` say."""
        self._group = ProcessGroup()
        self._prints, theirs = os.pipe()
        os.set_blocking(self._prints, False)
        asyncio.get_running_loop().add_reader(self._prints, self.read_prints)
        try:
            self._process = await asyncio.create_subprocess_exec(
                *(("/bin/sh", "-c", command) if isinstance(command, str) else command),
                cwd=self.place.folder,
                env={**self.place.environment, **variables},
                process_group=self._group.id,
                **{"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs, **streams},
            )
        finally:
            os.close(theirs)
        return self._process

    def _family(self) -> list[psutil.Process]:
        if self._process and not self.has_ended:
            with suppress(psutil.Error):
                root = psutil.Process(self._process.pid)
                return [root, *root.children(recursive=True)]
        return []

    def _connections(self) -> Iterator[Any]:
        for each in self._family():
            with suppress(psutil.Error):
                yield from each.net_connections("tcp")

    def _last_prints(self) -> str:
        self.read_prints()
        return self.output.last_prints()

    def _error(self, step: str, message: str, fix: str) -> WorkerError:
        said = f"{message}\n{self._last_prints()}".strip()
        return WorkerError(self.place.arm, said, help=fix, step=step)


class BuildProcess(AppProcess):
    """Runs `prompts.build`."""

    async def run(self, command: str) -> None:
        try:
            process = await self._spawn(command)
            code = await asyncio.wait_for(process.wait(), BUILD_LIMIT)
            ending = how_it_ended(code) if code else None
        except TimeoutError:
            ending = f"did not end within {BUILD_LIMIT:g} s"
        finally:
            await self.end()
        if ending:
            fix = "`prompts.build` must succeed from the repository's root, in every arm's files"
            raise self._error("build", f"the build `{command}` {ending}", fix)


class CommandProcess(AppProcess):
    """Runs a command once, with the inputs on stdin."""

    is_reusable = False

    def __init__(self, command: str, place: Place) -> None:
        super().__init__(place)
        self._command = command

    async def call(self, id: int, inputs: bytes) -> str | Failure:
        # Files never block, and a child that the command leaves behind cannot hold them open.
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout:
            stdin.write(inputs + b"\n")
            stdin.seek(0)
            process = await self._spawn(self._command, stdin=stdin, stdout=stdout)
            while process.returncode is None:
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), 0.2)
                if os.fstat(stdout.fileno()).st_size > LARGEST_OUTPUT:
                    return _TOO_LARGE
            stdout.seek(0)
            printed = stdout.read(LARGEST_OUTPUT)
        if not (code := process.returncode):
            return output_from(printed)
        if code in (126, 127):  # The shell's: it cannot be executed, or was not found.
            fix = "`prompts.command` must run from the repository's root, in every arm's files. "
            fix += "If a build makes the program, name that under `prompts.build`"
            raise self._error("start", f"cannot start `{self._command}`", fix)
        detail = self._last_prints() or excerpt(printed.decode(errors="replace"), 2000)
        return Failure("raised", f"the command {how_it_ended(code)}", detail)


class ServiceProcess(AppProcess):
    """Runs a server on a port of its own, and posts the inputs to it."""

    def __init__(self, service: Service, place: Place) -> None:
        super().__init__(place)
        self._service = service

    async def start(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = self._service.start.replace("{port}", str(port))
        process = await self._spawn(command, {"PORT": str(port)})
        began, elsewhere_since = time.monotonic(), None
        while process.returncode is None:
            # In this order, or a service that begins to listen in between would look foreign.
            is_answered, listening = await _is_answered(port), self._listening()
            now = time.monotonic()
            if port in listening:
                self._url = f"http://{listening[port]}:{port}/{self._service.post.lstrip('/')}"
                return
            if is_answered:
                message = f"port {port} is answered by a process that `{command}` did not start"
                fix = "run the service in the foreground, and not through a daemon or a container"
                raise self._error("port", message, fix)
            elsewhere_since = (elsewhere_since or now) if listening else None
            if elsewhere_since and now - elsewhere_since > min(_PORT_GRACE, self.place.timeout):
                others = ", ".join(map(str, sorted(listening)))
                message = f"the service ignores its port, {port}, and listens on {others}"
                raise self._error("port", message, _USE_THE_PORT)
            if now - began > IMPORT_LIMIT:
                message = f"the service did not listen on its port within {IMPORT_LIMIT:g} s"
                raise self._error("port", message, _USE_THE_PORT)
            await asyncio.sleep(min(0.02 + (now - began) / 10, 0.5))
        if re.search(r"(?i)EADDRINUSE|address (already )?in use", self._last_prints()):
            message = f"the service ignores its port, {port}, and binds one that is in use"
            raise self._error("port", message, _USE_THE_PORT)
        raise self._error(
            "start",
            f"`{command}` {how_it_ended(process.returncode)} before it listened on its port",
            "`prompts.service.start` must run from the repository's root, in every arm's files, "
            "and stay in the foreground",
        )

    async def call(self, id: int, inputs: bytes) -> str | Failure:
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
                        return _TOO_LARGE
        except aiohttp.ClientError:
            assert self._process is not None
            try:
                what = how_it_ended(await asyncio.wait_for(self._process.wait(), 0.5))
            except TimeoutError:
                what = "broke off its reply"
            return Failure("crashed", f"the service {what}", self._last_prints())
        if reply.status < 300:
            return output_from(bytes(body))
        message = f"the service replied to POST {self._service.post} with HTTP {reply.status}"
        return Failure("raised", message, excerpt(body.decode(errors="replace"), 2000))

    def _listening(self) -> dict[int, str]:
        """Return the ports that it and its children listen on, each with a host to reach it by."""
        found = {}
        for connection in self._connections():
            if connection.status == psutil.CONN_LISTEN and connection.laddr:
                ip, port = connection.laddr
                ip = {"0.0.0.0": "127.0.0.1", "::": "localhost"}.get(ip, ip)
                found[port] = f"[{ip}]" if ":" in ip else ip
        return found


class NodeProcess(AppProcess):
    """Runs `loader.mjs`, which describes the messages."""

    takes_many_calls = True

    def __init__(self, entry_point: str, place: Place) -> None:
        super().__init__(place)
        self._entry_point = entry_point
        self._replies: dict[int | str, asyncio.Future[dict[str, Any] | None]] = {}
        self._writer: asyncio.StreamWriter | None = None
        self._hung_up = False

    async def start(self) -> None:
        place = self.place
        node = shutil.which("node", path=place.environment.get("PATH"))
        if node is None:
            raise self._error("start", "`node` was not found", "install Node.js 20 or later")
        ours, theirs = socket.socketpair()
        reader, self._writer = await asyncio.open_connection(sock=ours, limit=LARGEST_OUTPUT)
        settings = [theirs.fileno(), self._entry_point, place.origins]
        with theirs:
            # The address is a secret, and other users can read a process's arguments.
            variables = {"SCAFFOLD_LOADER": json.dumps([*settings, place.gateway])}
            await self._spawn([node, str(LOADER)], variables, pass_fds=[theirs.fileno()])
        self._listener = asyncio.create_task(self._listen(reader))
        try:
            reply = await asyncio.wait_for(self._reply_to("start"), IMPORT_LIMIT)
        except TimeoutError:
            reply = {"fault": f"nothing happened for {IMPORT_LIMIT:g} s"}
        if reply is None or "fault" in reply:
            why = self.output.from_root(reply["fault"]) if reply else await self._ending()
            fix = (reply or {}).get("fix") or (
                "importing the file must finish by itself in every arm's files. Install the app's "
                "packages, and name any step that it needs first under `prompts.build`"
            )
            raise self._error("start", f"cannot load {self._entry_point}: {why}", fix)

    async def call(self, id: int, inputs: bytes) -> str | Failure:
        reply = await self._reply_to(id, b"[%d,%b]\n" % (id, inputs))
        if reply is None:
            return Failure("crashed", await self._ending(), self._last_prints())
        if "output" in reply:
            return str(reply["output"])
        return Failure("raised", reply["message"], reply["detail"], reply["types"])

    async def is_responsive(self) -> bool:
        with suppress(TimeoutError):
            return bool(await asyncio.wait_for(self._reply_to("ping", b'["ping"]\n'), 1))
        return False

    async def end(self) -> None:
        if self._writer:
            self._writer.close()
        await super().end()

    async def _reply_to(self, id: int | str, message: bytes = b"") -> dict[str, Any] | None:
        """Send a message and wait for its reply. Return None if the process has gone."""
        if self._hung_up or self._writer is None:
            return None
        if id not in self._replies:
            self._replies[id] = asyncio.Future()
            self._writer.write(message)
        return await asyncio.shield(self._replies[id])

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with suppress(ValueError, OSError):  # A line over the limit, or a lost connection.
            while line := await reader.readline():
                reply = json.loads(line)
                self._replies.pop(reply["id"]).set_result(reply)
        self._hung_up = True
        while self._replies:
            self._replies.popitem()[1].set_result(None)

    async def _ending(self) -> str:
        assert self._process is not None
        try:
            return f"Node {how_it_ended(await asyncio.wait_for(self._process.wait(), 1))}"
        except TimeoutError:
            return _TOO_LARGE.message


def output_from(printed: bytes) -> str:
    """Return an output as JSON: data if it is a JSON object or list, and otherwise its text."""
    text = printed.decode("utf-8-sig", errors="replace").strip()
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            data = json.dumps(json.loads(text), ensure_ascii=False, allow_nan=False)
            return data.encode(errors="replace").decode()
    return json.dumps(text, ensure_ascii=False)


async def _is_answered(port: int) -> bool:
    try:
        _, writer = await asyncio.open_connection("127.0.0.1", port)
    except OSError:
        return False
    writer.close()
    return True
