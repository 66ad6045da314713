"""What a run needs from an app, whatever it is written in.

A kind of app implements `AppKind`, and is chosen in `run/session.py`. Python is `python_app.py`,
and `external_app.py` runs JavaScript functions, commands and services.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Protocol

from scaffolder.apps.messages import Batch, Call
from scaffolder.apps.permits import Ask, Decision, Permit
from scaffolder.apps.tool_rules import ToolRules
from scaffolder.environments.arms import Libraries
from scaffolder.git.tree import Tree


class Relay(SimpleQueue[Batch]):
    """An inbox that hands each batch to a function, on the thread that puts it."""

    def __init__(self, receive: Callable[[Batch], None]) -> None:
        self._receive = receive

    def put(self, item: Batch, block: bool = True, timeout: float | None = None) -> None:
        self._receive(item)


class Host:
    """What a running app reports to and asks. This base class lets every request go.

    While the app runs, its methods are called on the thread that supervises it.
    """

    is_sealed = False
    """Whether nothing may leave the app's process but its questions to `admit`."""
    is_second = False
    """Whether the arm is running for another host too, whose files must be left as they are."""

    def __init__(self, inbox: SimpleQueue[Batch] | None = None) -> None:
        self.inbox = SimpleQueue[Batch]() if inbox is None else inbox
        """Where the app puts its answers."""

    def admit(self, ask: Ask) -> Decision:
        """Decide what becomes of a request, before it leaves."""
        return Permit()

    def note_act(self, call: int, route: str, target: str) -> None:
        """Learn that a call is about to use a `socket`, a `child`, or a `file` or `database`.

        It may also load a `native client`, which has no `target`.
        """

    def note_file(self, call: int, path: str, is_relied_on: bool) -> None:
        """Learn that a call may change a file, or that it relies on one that it has made."""

    def note_files_read(self, paths: Sequence[str] | None, *, audited: bool) -> None:
        """Learn, once the app has ended, every file of its snapshot that it may have read.

        None means that this cannot be told. If `audited`, the files that it only looked for have
        been reported too.
        """

    def may_repeat(self, call: int) -> bool:
        """Tell whether a call that lost its process may be sent again."""
        return True


@dataclass(frozen=True, kw_only=True)
class ArmSetup:
    """One arm, ready to be started."""

    name: str
    tree: Tree
    model: str
    environment: Mapping[str, str]
    """Every variable that its processes get."""
    timeout: float
    saw_files: Callable[[Sequence[str]], None]
    """To be told of the outside files that it reads, before any answer that may quote them."""
    libraries: Libraries
    tools: ToolRules


class RunningApp(Protocol):
    """An app that has been started. It gives every call one answer, whatever the call does."""

    @property
    def reruns(self) -> int:
        """Count the calls that may have begun, and were sent again."""

    @property
    def serial_reason(self) -> str | None:
        """Say why its calls turned out to need running one at a time, if they did."""

    def wait_ready(self) -> None:
        """Block until it can take calls, or raise why it cannot."""

    def submit(self, calls: Sequence[Call]) -> None:
        """Take calls without blocking. Their answers arrive on the host's inbox."""

    def wake(self) -> None:
        """Put the requests that are waiting to `admit` again. Any thread may call this."""

    def recall(self) -> None:
        """Let the calls that are running finish, and return the others unanswered."""


class AppKind(Protocol):
    """One way to run an app, such as calling a Python function."""

    def identify(self, tree: Tree) -> dict[str, Any]:
        """Return what shapes an arm's answers beside its files, its model and its variables.

        The keys are words for messages, as in "the entry point changed".
        """

    def start(self, arm: ArmSetup, host: Host) -> AbstractContextManager[RunningApp]:
        """Check the arm out and start it, without awaiting its import. Leaving ends it all."""
