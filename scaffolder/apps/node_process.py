"""An app that is a JavaScript or TypeScript function, called through Node's loader."""

import asyncio
import json
import secrets
import shutil
import socket
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from scaffolder.apps import replies
from scaffolder.apps.app_processes import AppProcess, Place
from scaffolder.apps.child import how_it_ended
from scaffolder.apps.messages import Failure
from scaffolder.apps.node_files import Script, node_options
from scaffolder.apps.replies import LARGEST_OUTPUT, TOO_LARGE
from scaffolder.apps.supervisor import IMPORT_LIMIT

LOADER = Path(__file__).with_name("node") / "loader.mjs"


class NodeProcess(AppProcess):
    """Runs `node/loader.mjs`, which describes the messages."""

    takes_many_calls = True
    is_watched = True

    def __init__(self, script: Script, place: Place) -> None:
        super().__init__(place)
        self._script = script
        self._replies: dict[int | str, asyncio.Future[dict[str, Any] | None]] = {}
        self._writer: asyncio.StreamWriter | None = None
        self._acts_writer: asyncio.StreamWriter | None = None
        self._setup_folder = f"set-up-{secrets.token_hex(6)}"
        self._hung_up = False

    async def start(self) -> None:
        place = self.place
        node = shutil.which("node", path=place.environment.get("PATH"))
        if node is None:
            raise self._error("start", "`node` was not found", "install Node.js 20 or later")
        (ours, theirs), (our_acts, their_acts) = socket.socketpair(), socket.socketpair()
        with theirs, their_acts:
            reader, self._writer = await asyncio.open_connection(sock=ours, limit=LARGEST_OUTPUT)
            acts, self._acts_writer = await asyncio.open_connection(sock=our_acts)
            settings = {
                **asdict(self._script),
                "fd": theirs.fileno(),
                "acts": their_acts.fileno(),
                "sealed": place.sealed,
                "gateway": place.gateway,
                "origins": place.origins,
                "setupFolder": self._setup_folder,
            }
            # The address is a secret, and other users can read a process's arguments.
            await self._spawn(
                [node, *node_options(place.folder), str(LOADER)],
                {"SCAFFOLD_LOADER": json.dumps(settings)},
                pass_fds=[theirs.fileno(), their_acts.fileno()],
            )
        self._listeners = asyncio.gather(self._listen(reader), self._hear(acts, self._acts_writer))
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
            raise self._error("start", f"cannot load {self._script.entry}: {why}", fix)
        self.drives_the_talk = reply.get("drives", False)

    async def call(self, id: int, inputs: bytes) -> str | Failure:
        key = json.dumps(self.calls[id].key or str(id)).encode()
        reply = await self._reply_to(id, b"[%d,%b,%b]\n" % (id, inputs, key))
        if result := replies.from_node(reply):
            return result
        match reply:
            case {"message": message, "detail": detail, "types": types}:
                return Failure("raised", message, detail, types)
            case {"fault": fault, "fix": fix}:
                raise self._error("call", fault, fix)
        return Failure("crashed", await self._ending(), self._last_prints())

    async def is_responsive(self) -> bool:
        with suppress(TimeoutError):
            return bool(await asyncio.wait_for(self._reply_to("ping", b'["ping"]\n'), 1))
        return False

    async def end(self) -> None:
        await super().end()
        for writer in filter(None, (self._writer, self._acts_writer)):
            writer.close()
        shutil.rmtree(Path(self._script.scratch, self._setup_folder), ignore_errors=True)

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

    async def _hear(self, acts: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Pass on each act and file. Node waits for the byte that says whether it may go on."""
        with suppress(ValueError, OSError):
            while line := await acts.readline():
                call, route, target = json.loads(line)
                if route in ("touched", "relied on"):
                    self.on_file(call, target, route == "relied on")
                    writer.write(b"y")
                else:
                    writer.write(b"n" if self.on_act(call, route, target) is False else b"y")

    async def _ending(self) -> str:
        assert self._process is not None
        try:
            return f"Node {how_it_ended(await asyncio.wait_for(self._process.wait(), 1))}"
        except TimeoutError:
            return TOO_LARGE.message
