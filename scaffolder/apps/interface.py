"""What a run needs from an app, whatever it is written in.

A kind of app implements `AppKind`, and is chosen in `run/session.py`. Python is `python_app.py`,
and `external_app.py` runs JavaScript functions, commands and services.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Protocol

from scaffolder.apps.messages import Ask, Batch, Call, Decision
from scaffolder.git.tree import Tree

Inbox = SimpleQueue[Batch]
"""Where running apps put their answers."""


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


class RunningApp(Protocol):
    """An app that has been started. It gives every call one answer, whatever the call does."""

    claim: Callable[[int], int]
    """Set by the run. Asked how many of some interrupted calls may be sent again."""
    admit: Callable[[Ask], Decision]
    """Set by the run. Asked about every model request before it leaves."""
    reruns: int
    """How many calls may have begun, and were sent again."""
    serial_reason: str | None
    """Why its calls turned out to need running one at a time, if they did."""

    def wait_ready(self) -> None:
        """Block until it can take calls, or raise why it cannot."""

    def submit(self, calls: Sequence[Call]) -> None:
        """Take calls without blocking. Their answers arrive on the inbox."""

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

    def start(self, arm: ArmSetup, inbox: Inbox) -> AbstractContextManager[RunningApp]:
        """Check the arm out and start it, without waiting. Leaving the block ends all of it."""
