"""The `scaffold` command, and its subcommands that need no plan."""

import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from scaffolder.cli.align_command import align
from scaffolder.cli.cases_commands import cases
from scaffolder.cli.ci_commands import ci, workflow
from scaffolder.cli.console import launch, new_app, print_json
from scaffolder.cli.on_plan import OnPlan
from scaffolder.cli.plan_commands import check, generate
from scaffolder.cli.review_command import review
from scaffolder.cli.run_command import WithRunOptions, run
from scaffolder.cli.run_eval import EVAL_COMMANDS, score
from scaffolder.cli.try_command import try_
from scaffolder.errors import ScaffoldError
from scaffolder.phrases import listed

LOCAL_EXAMPLE = "ticket-router"
_DEMO_EXTRA = ("huggingface_hub", "onnxruntime", "tokenizers")

app = new_app(
    "Turn a YAML plan into a prompt eval whose verdict can be trusted.\n\n"
    "The steps are init, try and score, and then run to compare a change. `workflow` runs the "
    "evals on each pull request."
)


def init(
    name: Annotated[
        str | None, typer.Argument(help="The eval's name. Default: the entry point's.")
    ] = None,
    entry_point: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE:FUNCTION",
            help="The function that production calls. For TypeScript: src/file.ts:name.",
        ),
    ] = None,
    command: Annotated[
        str | None, typer.Option(help="Or a command. It reads JSON, unless it has {{fields}}.")
    ] = None,
    stdin: Annotated[
        str | None, typer.Option(metavar="FIELD", help="What the command reads as plain text.")
    ] = None,
    service: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Or what starts an HTTP server on {port} or $PORT."),
    ] = None,
    post: Annotated[
        str | None, typer.Option(metavar="PATH", help="The service's path that takes the inputs.")
    ] = None,
    prompt: Annotated[
        str | None, typer.Option(metavar="FILE", help="Or a prompt alone, with no app.")
    ] = None,
    build: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="What builds the app, in each arm.")
    ] = None,
    cases: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: evals/NAME/cases.csv, or a recipe for it."),
    ] = None,
) -> None:
    """Start a plan in evals/NAME from the app's code and cases.

    What only you can know is left as a TODO. `scaffold try` works without it. Nothing is replaced.
    """
    from scaffolder.check.diagnostics import shown_path
    from scaffolder.generate.starter.draft import Invocation
    from scaffolder.generate.starter.first_plan import first_edits, start_eval

    way = Invocation(
        command=command, stdin=stdin, service=service, post=post, prompt=prompt, build=build
    )
    written = start_eval(Path(), name, entry_point, cases, way)
    plan = shlex.quote(shown_path(written[0]))
    has_cases = cases or written[0].with_name("cases.csv").is_file()
    for path in written:
        print(f"Wrote {shown_path(path)}")
    print("Look it over: what is marked as a guess may be wrong.")
    if written[1:] and "TODO" in written[1].read_text(encoding="utf-8"):
        print("The adapter has a TODO, which comes first.")
    if command or service:
        print("Your app's tools really run, unless you list them under `prompts.tools`.")
    elif not prompt:
        print("Your app may reach no host but its model's, until it is under `prompts.tools`.")
        print("That is no sandbox: child processes, C libraries and writes to files really run.")
    typed = "" if has_cases else " --input NAME=VALUE"
    print(f"Next, to see some outputs: scaffold try {plan}{typed}")
    edits = f", fill in {listed(keys)}, then" if (keys := first_edits(written[0])) else ""
    if has_cases:
        print(f"For a score{edits}: scaffold score {plan}")
    else:
        print(f"The plan has a recipe for 60 cases. For a score{edits}:")
        print(
            "\n".join(f"  scaffold {step} {plan}" for step in ("cases generate", "review", "score"))
        )


def explain(
    rule: Annotated[
        str | None, typer.Argument(help="A rule's name. Default: list them all.")
    ] = None,
) -> None:
    """Say why a rule of `check` exists, and how to satisfy it."""
    from scaffolder.check import rule as manual

    print(manual.explain(rule) if rule else manual.index())


def schema() -> None:
    """Print the plan's JSON Schema, for an editor."""
    from scaffolder.plan.schema import json_schema

    print_json(json_schema())


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A new or empty folder for the example.")
    ] = Path("scaffold-demo"),
    example: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="Another example, such as `sentiment`. It needs a model server, so it is "
            "generated and not run.",
        ),
    ] = LOCAL_EXAMPLE,
) -> None:
    """Take a small app with a changed prompt to a verdict.

    The app routes bank customers' messages with a local model (a 23 MB download) and no key.
    """
    from scaffolder.check.diagnostics import shown_path
    from scaffolder.generate.starter.bundled_examples import build_example

    if example == LOCAL_EXAMPLE:
        _require_demo_extra()
    plan = build_example(example, folder)
    print(f"The app is in {folder}. Its branch `candidate` changes the prompt on `main`.")
    _show_and_run("check", shown_path(plan))
    _show_and_run("generate", shown_path(plan))
    if example != LOCAL_EXAMPLE:
        print(f"\n{shown_path(plan.with_name('README.md'))} says what a run needs.")
        return
    _show_and_run("run", shown_path(plan), "--check")
    _show_and_run("run", shown_path(plan))
    prompt = shown_path(folder / "router" / "routes.md")
    print(f"\nNow edit {prompt} and repeat the last command. Only the candidate runs again.")


def _require_demo_extra() -> None:
    from scaffolder.generate.requirement import direct_reference, installed_from

    if missing := [name for name in _DEMO_EXTRA if find_spec(name) is None]:
        url = installed_from()
        wanted = shlex.quote(direct_reference(url, "demo") if url else ".[demo]")
        raise ScaffoldError(
            f"the demo's model needs the `demo` extra, and {', '.join(missing)} cannot be imported",
            help=f"run `pip install {wanted}`{'' if url else ' in a clone of the project'}",
        )


def _show_and_run(*arguments: str) -> None:
    print(f"\n$ {shlex.join(['scaffold', *arguments])}", flush=True)
    if status := subprocess.run([sys.executable, "-m", "scaffolder", *arguments]).returncode:
        raise typer.Exit(status)


app.command()(init)
app.command("try")(try_)
app.command()(check)
app.command()(explain)
app.command()(generate)
app.command(cls=OnPlan)(score)
app.command(cls=WithRunOptions)(run)
for _command in EVAL_COMMANDS:
    app.command(cls=OnPlan)(_command)
app.command()(review)
app.command()(align)
app.command()(workflow)
app.command()(demo)
app.command()(schema)
app.add_typer(cases, name="cases")
app.add_typer(ci, name="ci")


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
