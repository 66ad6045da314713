"""`scaffold init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def init(
    name: Annotated[
        str | None, typer.Argument(help="The eval's name. Default: the entry point's.")
    ] = None,
    entry_point: Annotated[
        str | None,
        typer.Option(metavar="MODULE:FUNCTION", help="The function that production calls."),
    ] = None,
    cases: Annotated[Path | None, typer.Option(metavar="FILE", help="A file of cases.")] = None,
) -> None:
    """Start a plan in evals/NAME from the app's code and cases.

    What only you can know is left as a TODO, which `scaffold check` lists. Nothing is replaced.
    """
    from scaffolder.check.report import shown_path
    from scaffolder.starter.start import start_eval

    written = start_eval(Path(), name, entry_point, cases)
    plan = shlex.quote(shown_path(written[0]))
    for path in written:
        print(f"Wrote {shown_path(path)}")
    print(f"Next, to see what is left to fill in: scaffold check {plan}")
