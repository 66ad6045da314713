"""What goes to a worker process and what comes back, and its form on the pipe."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from scaffolder.errors import ScaffoldError
from scaffolder.models.talk import Talk

LEAD_TO_THE_GATEWAY = (
    "Have the app take its model's address from a variable such as OPENAI_BASE_URL. If a config "
    'file holds it, pass "$OPENAI_BASE_URL" as a flag, or have the command write that file first.'
)

UNWATCHED = "unwatched"
"""The route of an app that may do anything, since nothing watches its kind."""
WORK_FILE = "work file"
"""The route of such an app whose first calls each changed the same file in its folder."""
CALLS_TO_FIND_A_WORK_FILE = 2
BYPASSED = "bypassed"
"""The route of an app that reaches a model in a way that cannot be observed."""

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(frozen=True, kw_only=True)
class Guard:
    """What an arm needs in order to prove that it runs its snapshot and nothing else of the app."""

    live_root: Path
    eval_folder: Path
    app_files: frozenset[str]
    """The files of every arm and of the live checkout, from the root: ignored ones are not here."""


OWN_IMPORT_ROOT = Path(__file__).parents[2]
"""Where a worker finds our own entry points: the judge's and a `chat` app's."""


@dataclass(frozen=True, kw_only=True)
class Launch:
    """How to start a worker. `env` is its whole environment."""

    name: str
    python: Path
    folder: Path
    env: Mapping[str, str]
    timeout: float
    import_roots: Sequence[Path] = ()
    entry_point: str | None = None
    """Called with a call's inputs as keywords. None for a worker that runs `scorers`."""
    parameters: Sequence[str] = ()
    """The names of the inputs, which the entry point (or the adapter) must accept."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The inputs that name a file under `helper_folder`, each with `path` or `bytes`."""
    adapter: str | None = None
    setup: str | None = None
    messages: str | None = None
    """In a conversation, which of the `parameters` takes the messages so far."""
    scratch: Path | None = None
    """Where the folders that an adapter asks for are made."""
    scorers: Sequence[str] = ()
    """Functions of `(case, output)`. A call's inputs then name the `function`, and give its own."""
    helper_folder: Path | None = None
    """Where the adapter and the scorers are looked for before the import roots."""
    functions: Sequence[tuple[str, str, str | None]] = ()
    guards_sockets: bool = False
    """These two are as in `ToolRules`."""
    guard: Guard | None = None
    watched: Sequence[str] = ()
    """Files or folders, from the app's root. `Reads.opened` names those that it reads."""
    saw_files: Callable[[Sequence[str]], None] | None = None
    """Told of the outside files that it reads, before any answer or fault that may quote them."""


class WorkerError(ScaffoldError):
    """A worker cannot start, or cannot go on."""

    def __init__(self, worker: str, message: str, *, help: str, step: str | None = None) -> None:
        super().__init__(f"{worker}: {message}", help=help)
        self.worker = worker
        self.step = step
        """What failed, for the preflight to name: the build, the start, the port or a call."""


class Call(NamedTuple):
    id: int
    inputs: Mapping[str, Any]
    key: str = ""
    """Names its row in every arm and run, so that its scratch folder has a stable path."""
    talk: Talk | None = None
    """For a sealed call, its row's conversation. The user says the same again."""


@dataclass(frozen=True)
class Reads:
    """What a worker has newly read, and its answers may depend on."""

    variables: Sequence[str] = ()
    whole_environment: bool = False
    files: Sequence[str] = ()
    """Absolute paths. Some were looked for and absent."""
    folders: Sequence[str] = ()
    """Folders that were listed, so that a new or removed name in one may change an answer."""
    routes: Sequence[str] = ()
    """Ways in which it reaches outside.

    Among them are "socket" for a native client, "helper" for a child that the import left
    running, "database" for one outside the snapshot that it writes to, `UNWATCHED` and `BYPASSED`.
    """
    written: Sequence[str] = ()
    """Absolute paths of outside files that it both writes and consults: 20 at most in all.

    They may be in `files` too, since a file is often read before it is written.
    """
    changed: Sequence[str] = ()
    """Absolute paths of all the outside files that it is about to write, make or remove."""
    handed: Sequence[str] = ()
    """Those of `files` that a child's command names. The child may write them."""
    own_files: Sequence[str] = ()
    own_folders: Sequence[str] = ()
    """Like `files` and `folders`, for paths in its snapshot, from the root."""
    opened: Sequence[str] = ()
    """Those of `Launch.watched` that it opened or imported."""


@dataclass(frozen=True)
class Failure:
    """Why a call has no output. `message` is one line; `detail` a traceback or last prints.

    A `stopped` call was not allowed to go on, or lost its process through another call's fault. It
    says nothing about the app. Nor does a failure of the simulated `user`.
    """

    kind: Literal["raised", "crashed", "timeout", "stopped", "user"]
    message: str
    detail: str = ""
    types: Sequence[str] = ()
    """The class names of the exception, of its bases and of its causes."""
    text: str = ""
    """What the exception says, with its line breaks."""


STOPPED = Failure("stopped", "it was not allowed to go on")


class Answer(NamedTuple):
    """The one reply that every call gets: `output` as JSON text, or a `failure`."""

    id: int
    output: str | None
    failure: Failure | None
    seconds: float
    log: str = ""
    """What the call printed or logged: the head and the tail, not yet redacted."""
    strays: Sequence[Failure] = ()
    """Exceptions that nobody caught or retrieved in the threads and tasks that it started."""
    talk: Talk | None = None

    def ended_as(self, *kinds: str) -> bool:
        """Tell whether the call has a failure of one of these kinds."""
        return self.failure is not None and self.failure.kind in kinds


class Batch(NamedTuple):
    """The answers that one worker sent together. `reads` is never later than answers that used it.

    A `fault` ends the run: the arm left its snapshot, or cannot be started again.
    """

    worker: str
    answers: Sequence[Answer]
    reads: Reads | None = None
    fault: ScaffoldError | None = None
    returned: Sequence[int] = ()
    """The ids of calls that were recalled before they began."""


def settings_line(launch: Launch, *, serial: bool, sealed: bool, import_limit: float) -> bytes:
    """Encode a worker's first message. Paths are resolved, since it runs in another folder."""
    real = os.path.realpath
    guard = launch.guard and {
        "live_root": real(launch.guard.live_root),
        "eval_folder": real(launch.guard.eval_folder),
        "app_files": list(launch.guard.app_files),
    }
    settings = {
        "name": launch.name,
        "folder": real(launch.folder),
        "import_roots": [real(launch.folder / root) for root in launch.import_roots],
        "helper_folder": launch.helper_folder and real(launch.helper_folder),
        "entry_point": launch.entry_point,
        "parameters": list(launch.parameters),
        "files": dict(launch.files),
        "adapter": launch.adapter,
        "setup": launch.setup,
        "messages": launch.messages,
        "scratch": launch.scratch and real(launch.scratch),
        "scorers": list(launch.scorers),
        "watched": list(launch.watched),
        "timeout": launch.timeout,
        "import_limit": import_limit,
        "serial": serial,
        "sealed": sealed,
        "functions": list(launch.functions),
        "guards_sockets": launch.guards_sockets,
        "guard": guard,
    }
    return f"{_encode(settings)}\n".encode()


def call_line(call: Call) -> bytes:
    return f'[{call.id},"{call.key}",{_encode(dict(call.inputs))}]\n'.encode()


def answer_from(row: list[Any]) -> Answer:
    call, output, failure, seconds, strays = row
    uncaught = tuple(Failure(**each) for each in strays) if strays else ()
    return Answer(call, output, failure and Failure(**failure), seconds, "", uncaught)


def reads_from(pairs: list[list[str]]) -> Reads:
    return Reads(
        variables=[name for kind, name in pairs if kind == "variable"],
        whole_environment=any(kind == "environment" for kind, _ in pairs),
        files=[name for kind, name in pairs if kind == "file"],
        folders=[name for kind, name in pairs if kind == "folder"],
        routes=[name for kind, name in pairs if kind == "route"],
        written=[name for kind, name in pairs if kind == "written"],
        changed=[name for kind, name in pairs if kind == "changed"],
        handed=[name for kind, name in pairs if kind == "handed"],
        own_files=[name for kind, name in pairs if kind == "own file"],
        own_folders=[name for kind, name in pairs if kind == "own folder"],
        opened=[name for kind, name in pairs if kind == "opened"],
    )
