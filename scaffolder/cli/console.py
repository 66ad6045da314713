"""What both command lines share: their options, their streams and how an error ends them.

`launch` puts a filter on both streams, so whatever a command prints is only text to a terminal and
to a CI runner. Our own colours and annotations get past it through the functions here.
"""

import gc
import io
import json
import os
import re
import sys
import traceback
from collections.abc import Iterable
from typing import Annotated, Any, NoReturn, TextIO

import typer

from scaffolder.errors import ScaffoldError
from scaffolder.phrases import inert

CANNOT_START = 2
INTERRUPTED = 130
CLOSED_PIPE = 141

_COLOUR = re.compile(r"(\x1b\[(?:0|1|1;3\d)m)")

# Options that several commands take.
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Concurrency = Annotated[
    int | None,
    typer.Option(
        min=1, max=1024, metavar="N", help="The most calls at once. Default: the plan's, or adapts."
    ),
]
Timeout = Annotated[
    float | None,
    typer.Option(
        min=0.01, max=86400, metavar="S", help="Seconds for one call. Default: the plan's, or 120."
    ),
]
MaxCalls = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="Stop after N calls, the judge's too.")
]
MaxCost = Annotated[
    float | None, typer.Option(min=0, metavar="X", help="Stop before spending X US dollars.")
]
RunId = Annotated[
    str | None, typer.Option("--run", metavar="ID", help="A stored run. Default: the latest.")
]


class _Filtered:
    """A text stream that escapes control codes and CI commands in all that is written to it."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        self.stream.write(inert(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.stream.writelines(map(inert, lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def unfiltered(stream: TextIO | _Filtered) -> TextIO:
    """Return the stream behind the filter, for control codes of our own."""
    return stream.stream if isinstance(stream, _Filtered) else stream


def new_app(help: str, *, no_args_is_help: bool = True) -> typer.Typer:
    return typer.Typer(
        help=help,
        no_args_is_help=no_args_is_help,
        add_completion=False,
        rich_markup_mode=None,
        # Typer's own tracebacks can show local variables, and so credentials.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def say(text: str = "") -> None:
    """Write to standard error, which leaves standard output to the result."""
    # While a progress bar is shown, its own stream stands in for the filtered one.
    print(inert(text), file=sys.stderr, flush=True)


def say_error(error: ScaffoldError) -> None:
    say(f"error: {error.message}")
    if error.at:
        say(f"  --> {error.at}")
    say(f"   = help: {error.help}")


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_document(parts: Iterable[str]) -> None:
    """Print a file's worth of text as UTF-8, whatever the terminal's encoding."""
    sys.stdout.buffer.writelines(inert(part).encode(errors="backslashreplace") for part in parts)
    sys.stdout.flush()


def print_coloured(text: str) -> None:
    """Print text with its colours. Its renderer must have escaped users' text before painting."""
    parts = _COLOUR.split(text) if wants_colour() else [text]
    parts[::2] = map(inert, parts[::2])
    print("".join(parts), file=unfiltered(sys.stdout))


def print_annotations(text: str) -> None:
    """Print GitHub workflow commands of our own, one on each line."""
    lines = (line[:2] + inert(line[2:]) for line in text.split("\n"))
    print("\n".join(lines), file=unfiltered(sys.stdout))


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def launch(app: typer.Typer, obj: Any = None) -> NoReturn:
    """Run a command line. A `ScaffoldError` ends it with a message and no traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    sys.stdout, sys.stderr = _Filtered(unfiltered(sys.stdout)), _Filtered(unfiltered(sys.stderr))
    # Imports and tables make many objects and little garbage. Looking for it as often as Python
    # does by default, and again on the way out, takes a fifth of a command's time.
    gc.set_threshold(500_000)
    try:
        app(obj=obj)
    except SystemExit as end:
        # Typer ends with 1 when `| head` stops reading, and a script reads 1 as a verdict.
        sys.exit(CLOSED_PIPE if isinstance(end.__context__, BrokenPipeError) else end.code)
    except ScaffoldError as error:
        say_error(error)
        sys.exit(CANNOT_START)
    except Exception:
        # Python's own exit code would be 1, which a script reads as a verdict.
        traceback.print_exc()
        sys.exit(CANNOT_START)
    finally:
        gc.freeze()
    sys.exit(0)
