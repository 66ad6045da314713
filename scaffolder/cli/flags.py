"""Options that several of `run_eval.py`'s commands take."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Concurrency = Annotated[
    int | None,
    typer.Option(min=1, max=1024, metavar="N", help="The most calls in flight. Default: adapts."),
]
Timeout = Annotated[
    float, typer.Option(min=0.01, max=86400, metavar="S", help="Seconds that one call may take.")
]
MaxCost = Annotated[
    float | None, typer.Option(min=0, metavar="X", help="Stop before spending X US dollars.")
]
RunId = Annotated[
    str | None, typer.Option("--run", metavar="ID", help="A stored run. Default: the latest.")
]
