"""What both command lines share: their settings, their streams and how an error ends them."""

import gc
import io
import json
import os
import sys
import traceback
from typing import Any, NoReturn

import typer

from scaffolder.errors import ScaffoldError

CANNOT_START = 2
INTERRUPTED = 130
CLOSED_PIPE = 141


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
    print(text, file=sys.stderr, flush=True)


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def launch(app: typer.Typer, obj: Any = None) -> NoReturn:
    """Run a command line. A `ScaffoldError` ends it with a message and no traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    # Imports and tables make many objects and little garbage. Looking for it as often as Python
    # does by default, and again on the way out, takes a fifth of a command's time.
    gc.set_threshold(200_000)
    try:
        app(obj=obj)
    except SystemExit as end:
        # Typer ends with 1 when `| head` stops reading, and a script reads 1 as a verdict.
        sys.exit(CLOSED_PIPE if isinstance(end.__context__, BrokenPipeError) else end.code)
    except ScaffoldError as error:
        say(f"error: {error.message}")
        if error.at:
            say(f"  --> {error.at}")
        say(f"   = help: {error.help}")
        sys.exit(CANNOT_START)
    except Exception:
        # Python's own exit code would be 1, which a script reads as a verdict.
        traceback.print_exc()
        sys.exit(CANNOT_START)
    finally:
        gc.freeze()
    sys.exit(0)
