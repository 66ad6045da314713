"""Messages as the lines of JSON that a worker reads and writes."""

import json
import os
from collections.abc import Iterable
from typing import Any

from scaffolder.process.messages import Answer, Call, Failure, Launch, Reads
from scaffolder.providers.requests import Request

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def settings_line(launch: Launch, *, serial: bool, import_limit: float) -> bytes:
    """The first line. Paths are resolved here, because the worker has another working folder."""
    real = os.path.realpath
    guard = launch.guard and {
        "live_root": real(launch.guard.live_root),
        "eval_folder": real(launch.guard.eval_folder),
        "app_files": list(launch.guard.app_files),
    }
    settings = {
        "folder": real(launch.folder),
        "import_roots": [real(launch.folder / root) for root in launch.import_roots],
        "helper_folder": launch.helper_folder and real(launch.helper_folder),
        "entry_point": launch.entry_point,
        "parameters": list(launch.parameters),
        "adapter": launch.adapter,
        "scorers": list(launch.scorers),
        "timeout": launch.timeout,
        "import_limit": import_limit,
        "serial": serial,
        "guard": guard,
    }
    return f"{_encode(settings)}\n".encode()


def call_line(call: Call) -> bytes:
    return f"[{call.id},{_encode(dict(call.inputs))}]\n".encode()


def answer_from(row: list[Any]) -> Answer:
    call, output, failure, seconds, requests = row
    observed = requests_from(requests) if requests else ()
    return Answer(call, output, failure and Failure(**failure), seconds, observed)


def requests_from(records: Iterable[dict[str, Any]]) -> list[Request]:
    return [Request(**record) for record in records]


def reads_from(pairs: list[list[str]]) -> Reads:
    return Reads(
        variables=[name for kind, name in pairs if kind == "variable"],
        whole_environment=any(kind == "environment" for kind, _ in pairs),
        files=[name for kind, name in pairs if kind == "file"],
        folders=[name for kind, name in pairs if kind == "folder"],
    )
