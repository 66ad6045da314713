"""`scaffold demo`."""

import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from scaffolder.errors import ScaffoldError

LOCAL_EXAMPLE = "ticket-router"
_DEMO_EXTRA = ("huggingface_hub", "onnxruntime", "tokenizers")
_PROGRAMS = {"scaffold": [sys.executable, "-m", "scaffolder"], "python": [sys.executable]}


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
    from scaffolder.check.report import shown_path
    from scaffolder.starter.examples import build_example

    if example == LOCAL_EXAMPLE:
        _require_demo_extra()
    plan = build_example(example, folder)
    runner = shown_path(plan.with_name("run_eval.py"))
    print(f"The app is in {folder}. Its branch `candidate` changes the prompt on `main`.")
    _show_and_run("scaffold", "check", shown_path(plan))
    _show_and_run("scaffold", "generate", shown_path(plan))
    if example != LOCAL_EXAMPLE:
        print(f"\n{shown_path(plan.with_name('README.md'))} says what a run needs.")
        return
    _show_and_run("python", runner, "--check")
    _show_and_run("python", runner)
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


def _show_and_run(program: str, *arguments: str) -> None:
    print(f"\n$ {shlex.join([program, *arguments])}", flush=True)
    if status := subprocess.run([*_PROGRAMS[program], *arguments]).returncode:
        raise typer.Exit(status)
