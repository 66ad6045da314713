"""An app that is a JavaScript or TypeScript function, called through Node's loader."""

import asyncio
import json
import shutil
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

from scaffolder.apps.app_processes import AppProcess, Place
from scaffolder.apps.child import how_it_ended
from scaffolder.apps.messages import Failure
from scaffolder.apps.replies import LARGEST_OUTPUT, TOO_LARGE
from scaffolder.apps.supervisor import IMPORT_LIMIT

LOADER = Path(__file__).with_name("node") / "loader.mjs"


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
            return TOO_LARGE.message
