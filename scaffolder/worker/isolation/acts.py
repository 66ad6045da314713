"""Reports what the app does to the world in ways that cannot be recorded, before it does so.

That is a raw socket, a child process or a write outside its snapshot. A sealed process, and a call
that has been stopped, may do none of them.
"""

from __future__ import annotations

import builtins
import io
import os
import sys
from functools import wraps
from typing import Any

from ..channel import Channel
from ..patching import Original, around, when_imported
from ..paths import absolute, below, in_interpreter, in_system, is_installed, is_within, spellings
from ..traffic.asking import Gate
from ..traffic.clients.describing import DOWN
from ..traffic.ownership import inside_of, is_sending, owner
from ..traffic.transfer import Outgoing
from .reads import calling_frame, is_harmless

_NATIVE_CLIENTS = (
    *("grpc", "psycopg", "psycopg2", "MySQLdb", "_mysql_connector", "mariadb", "pyodbc"),
    *("pymssql", "oracledb", "cx_Oracle", "pycurl", "curl_cffi", "zmq", "confluent_kafka"),
    *("primp", "uvloop"),
)
"""Their sockets are opened in native code, which raises no audit event."""


class Acts:
    """`folders` are the arm's own, in which it may write what it likes.

    The import's files and its libraries' finished children are work that every process does.
    """

    def __init__(
        self, channel: Channel, gate: Gate, folders: list[str], *, sealed: bool, guarded: bool
    ) -> None:
        self._channel, self._gate, self._sealed = channel, gate, sealed
        self._guarded = guarded
        """Whether the host must be asked before a socket is used."""
        self._own = set(folders)
        self._hosts: dict[str, str] = {}
        """By IP address, the name that last led to it. A connection shows only the address."""
        self._started_at_import: list[Any] = []

    def install(self) -> None:
        for name in _NATIVE_CLIENTS:
            when_imported(name, self._imported_native)
        when_imported("subprocess", self._watch_subprocesses)
        when_imported("socket", self._watch_lookups)
        if self._sealed:
            builtins.open = io.open = self._without_outside_writes(io.open)

    def connected(self, _socket: object, address: Any) -> None:
        if is_sending() or address is None:
            return
        if isinstance(address, tuple):
            target = f"{self._hosts.get(address[0], address[0])}:{address[1]}"
        else:
            target = os.fsdecode(address).replace("\0", "@")
        self._ask_for_socket(target)
        self._note("socket", target)

    def _ask_for_socket(self, target: str) -> None:
        if self._guarded and self._gate.is_reachable:
            url = f"socket://{target.encode(errors='replace').decode()}"
            transfer = self._gate.ask(Outgoing("CONNECT", url, [], b"", None))
            transfer.end("whole")
            if transfer.reply == "down":
                raise ConnectionRefusedError(111, DOWN)

    def started_child(self, program: str, arguments: list[str]) -> None:
        if is_harmless():
            return
        if not self._gate.is_setting_up:
            self._note("child", program)
        elif not (_is_git(program, arguments) or is_installed(calling_frame().f_code.co_filename)):
            self._channel.report_read("route", "start-up")

    def made_temporary(self, path: str) -> None:
        self._own.add(spellings(path)[-1])

    def changed_file(self, path: str) -> None:
        if self._changes_the_outside(path):
            self._report_change(path)
            if not self._gate.is_setting_up:
                self._note("file", spellings(path)[-1])

    def made_folder(self, path: str) -> None:
        if self._changes_the_outside(path):
            self._report_change(path)

    def changed_database(self, place: str) -> None:
        """Note a statement that writes. A call counts once for each file, however many rows."""
        call = owner() or self._gate.unowned
        if self._gate.is_setting_up:
            self._channel.report_read("route", "database")
        elif place not in call.databases or call.is_stopped:
            self._note("database", place)
            call.databases.add(place)

    def finish_import(self) -> None:
        """Count the children that the import left running, since any call may use them."""
        forked = getattr(sys.modules.get("multiprocessing"), "active_children", list)
        if any(process.poll() is None for process in self._started_at_import) or forked():
            self._channel.report_read("route", "helper")
        self._started_at_import.clear()

    def _note(self, route: str, target: str) -> None:
        if not self._gate.is_reachable:
            return  # The fork was reported.
        call = owner() or self._gate.unowned
        if call.is_stopped:
            self._gate.stop(call)
        if inside_of() == "replay":
            return  # The function's result is recorded, and stands for all that it does.
        self._gate.tell_of_act(call, route, target.encode(errors="replace").decode())
        if self._sealed:
            self._gate.stop(call)

    def _imported_native(self, _: object) -> None:
        self._channel.report_read("route", "socket")
        if not self._gate.is_setting_up:
            self._note("native client", "")
        if self._sealed:
            self._gate.stop(owner() or self._gate.unowned)

    def _watch_lookups(self, socket: Any) -> None:
        @around(socket, "getaddrinfo")
        def look_up(original: Original, /, host: Any, *args: Any, **kw: Any) -> Any:
            found = original(host, *args, **kw)
            if host:
                self._hosts.update({each[4][0]: os.fsdecode(host) for each in found})
            return found

        @around(socket, "create_connection")
        def connect(original: Original, /, address: Any, *args: Any, **kw: Any) -> Any:
            try:
                return original(address, *args, **kw)
            except socket.gaierror:  # Another machine may know the host, so it needs a rule too.
                if not is_sending():
                    self._ask_for_socket(f"{address[0]}:{address[1]}")
                raise

        @around(socket, "gethostbyname")
        def look_up_one(original: Original, host: Any) -> Any:
            address = original(host)
            self._hosts[address] = os.fsdecode(host)
            return address

    def _watch_subprocesses(self, subprocess: Any) -> None:
        @around(subprocess.Popen, "__init__")
        def start(original: Original, process: Any, /, *args: Any, **kw: Any) -> None:
            original(process, *args, **kw)
            if self._gate.is_setting_up:
                self._started_at_import.append(process)

    def _changes_the_outside(self, path: str) -> bool:
        # `tempfile` tries its folder out, and opens it to make a file with no name.
        return not is_called_from("tempfile") and self._is_outside(path)

    def _report_change(self, path: str) -> None:
        for place in {os.path.normpath(path), *spellings(path)}:
            self._channel.report_read("changed", place)

    def _is_outside(self, path: str) -> bool:
        place = spellings(path)[-1]
        if in_interpreter(place) or in_system(place):
            return False
        if "/__pycache__/" in place or place.endswith(".lock"):
            return False
        if sys.pycache_prefix and below(place, sys.pycache_prefix) is not None:
            return False
        return not is_within(place, self._own)

    def _without_outside_writes(self, open: Any) -> Any:
        """Have a log or an outbox that is opened at import write nowhere."""

        @wraps(open)
        def sealed_open(file: Any, mode: str = "r", *args: Any, **kw: Any) -> Any:
            only_writes = ("w" in mode or "a" in mode) and "+" not in mode
            path = only_writes and self._gate.is_setting_up and absolute(file)
            if path and self._is_outside(path) and os.path.isfile(path):
                file = os.devnull
            return open(file, mode, *args, **kw)

        return sealed_open


def _is_git(program: str, arguments: list[str]) -> bool:
    """Tell whether a child is git, by which many apps learn their version as they start."""
    return program == "git" or (program == "sh" and "".join(arguments[-1:]).startswith("git "))


def is_called_from(module: str) -> bool:
    """Tell whether the code that raised the present audit event is this module's."""
    frame: Any = sys._getframe(1)
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return bool(frame) and frame.f_globals.get("__name__") == module
