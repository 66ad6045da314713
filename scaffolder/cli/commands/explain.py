"""`scaffold explain`."""

from typing import Annotated

import typer


def explain(
    rule: Annotated[
        str | None, typer.Argument(help="A rule's name. Default: list them all.")
    ] = None,
) -> None:
    """Say why a rule of `check` exists, and how to satisfy it."""
    from scaffolder.check import manual

    print(manual.explain(rule) if rule else manual.index())
