"""The `scaffold` command."""

from typing import Annotated

import typer

from scaffolder.cli.commands.cases import cases
from scaffolder.cli.commands.check import check
from scaffolder.cli.commands.demo import demo
from scaffolder.cli.commands.explain import explain
from scaffolder.cli.commands.generate import generate
from scaffolder.cli.commands.init import init
from scaffolder.cli.commands.schema import schema
from scaffolder.cli.console import launch, new_app

app = new_app(
    "Turn a YAML plan into a prompt eval whose verdict can be trusted.\n\n"
    "The steps are init, check and generate. Then `python evals/NAME/run_eval.py` runs the eval."
)
app.command()(init)
app.command()(check)
app.command()(explain)
app.command()(generate)
app.command()(demo)
app.command()(schema)
app.add_typer(cases, name="cases")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"plan-to-eval {version('plan-to-eval')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    launch(app)
