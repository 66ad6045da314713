"""`scaffold run`: from plans to verdicts, through each eval's own `run_eval.py`."""

import json
import os
import runpy
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from scaffolder.cli.console import (
    CANNOT_START,
    CLOSED_PIPE,
    INTERRUPTED,
    print_json,
    say,
    say_error,
)
from scaffolder.cli.plan_commands import find_plans, up_to_date_project
from scaffolder.errors import ScaffoldError

_MEANINGS = {
    INTERRUPTED: "interrupted",
    CLOSED_PIPE: "its output was closed",
    1: "does not pass",
    CANNOT_START: "could not run",
    3: "no verdict",
    0: "no harm shown",
}
"""Exit codes, the gravest first. Harm outranks a fault, which a script may retry or excuse."""

_JUNIT = "scaffolder.junit"
_MARKER = "<!-- plan-to-eval summary -->"


@dataclass(frozen=True)
class EvalOutcome:
    """How one eval ended. `summary` is its Markdown, if this run wrote any."""

    plan: Path
    code: int
    summary: str | None = None
    printed: bytes | None = None
    junit: str | None = None


class WithRunOptions(TyperCommand):
    """A command that also takes `run_eval.py`'s options, which it gets in `context.obj`."""

    @cached_property
    def _run_options(self) -> list[Any]:
        from scaffolder.cli.run_eval import app

        return list(typer.main.get_command(app).params)

    def get_params(self, ctx: Any) -> list[Any]:
        return [*self._run_options, *super().get_params(ctx)]

    def invoke(self, ctx: Any) -> Any:
        ctx.obj = []
        ctx.meta[_JUNIT] = ctx.params.pop("junit")
        for option in (each for each in self._run_options if each.name != "junit"):
            value = ctx.params.pop(option.name)
            if ctx.get_parameter_source(option.name).name == "COMMANDLINE":
                name = (option.secondary_opts if value is False else option.opts)[0]
                ctx.obj.append(name if option.is_flag else f"{name}={value}")
        return super().invoke(ctx)


def run(
    context: typer.Context,
    plans: Annotated[
        list[Path] | None,
        typer.Argument(help="Plans, their folders or their names. Default: all in the repository."),
    ] = None,
    summary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write one Markdown summary of them all.")
    ] = None,
) -> None:
    """Check, generate if need be, and run one eval or all.

    Exits with the gravest of the evals' codes: 1 for harm, then 2 if one could not run, then 3 for
    no verdict, then 0.
    """
    from scaffolder.generate.discovery import every_eval, without_copies
    from scaffolder.git.repository import Repository

    if summary:
        _clear_summary(summary)
    # `--check` and `--dry-run` have no verdict to write.
    junit = None if {"--check", "--dry-run"} & set(context.obj) else context.meta[_JUNIT]
    if junit:
        from scaffolder.report.junit import withdraw

        withdraw(Path(junit))
    named = without_copies(plan for given in plans or () for plan in find_plans(given))
    chosen = named or every_eval(Repository.find(Path.cwd()))
    if len(chosen) == 1 and not summary:
        _become(_command(up_to_date_project(chosen[0]), context.obj, junit))
    outcomes = _run_all(chosen, context.obj, with_junit=bool(junit))
    if junit:
        _write_junit(Path(junit), outcomes)
    if summary:
        from scaffolder.files import write_text

        write_text(summary, _summary_text(outcomes))
    raise typer.Exit(min((each.code for each in outcomes), key=list(_MEANINGS).index))


def _command(project: Path, options: Sequence[str], junit: Path | None) -> list[str]:
    options = [*options, f"--junit={junit}"] if junit else options
    return [str(project / "run_eval.py"), *options]


def _become(command: list[str]) -> NoReturn:
    """Run a script as Python would, but in this process, which has done half of its imports."""
    sys.argv, script = command, command[0]
    sys.path[: 0 if sys.flags.safe_path else 1] = [os.path.dirname(script)]
    runpy.run_path(script, run_name="__main__")
    raise typer.Exit


def _write_junit(path: Path, outcomes: Sequence[EvalOutcome]) -> None:
    from scaffolder.files import write_text
    from scaffolder.report.junit import merged, without_verdict

    suites = (x.junit or without_verdict(_shown(x.plan), _MEANINGS[x.code]) for x in outcomes)
    write_text(path, merged(suites))


def _run_all(
    plans: Sequence[Path], options: Sequence[str], *, with_junit: bool
) -> list[EvalOutcome]:
    """Run the evals in turn. One that fails does not stop the others, but Ctrl-C does."""
    from tempfile import TemporaryDirectory

    is_several = len(plans) > 1
    gathers_json = is_several and "--json" in options
    tell = say if gathers_json else print
    outcomes: list[EvalOutcome] = []
    for plan in plans:
        if outcomes and outcomes[-1].code in (INTERRUPTED, CLOSED_PIPE):
            outcomes.append(EvalOutcome(plan, outcomes[-1].code))
            continue
        if is_several:
            tell(f"== {_shown(plan)}")
        with TemporaryDirectory() as scratch:
            junit = Path(scratch, "junit.xml") if with_junit else None
            outcomes.append(_run_one(plan, options, junit, capture=gathers_json))
        if is_several:
            tell("")
    if gathers_json:
        print_json({"evals": [_as_json(each) for each in outcomes]})
    if is_several:
        for each in outcomes:
            tell(f"{_shown(each.plan)}: {_meaning(each)}")
    return outcomes


def _run_one(
    plan: Path, options: Sequence[str], junit: Path | None, *, capture: bool
) -> EvalOutcome:
    from scaffolder.files import read_text
    from scaffolder.report.publishing import Reports

    try:
        project = up_to_date_project(plan)
    except ScaffoldError as error:
        say_error(error)
        return EvalOutcome(plan, CANNOT_START)
    # A run that cannot start leaves the last run's summary in place.
    latest = Reports(project).summary
    before = _modified(latest)
    code, printed = _wait_for([sys.executable, *_command(project, options, junit)], capture)
    summary = read_text(latest) if _modified(latest) not in (None, before) else None
    if code == 1 and summary is None and not printed:
        code = CANNOT_START  # Python's own code for a crash, as in a broken experiment.py.
    tests = read_text(junit) if junit and junit.exists() else None
    return EvalOutcome(plan, code if code in _MEANINGS else CANNOT_START, summary, printed, tests)


def _wait_for(command: list[str], capture: bool) -> tuple[int, bytes | None]:
    """Run a command to its end. The terminal sends it Ctrl-C too, and it has calls to finish."""
    received = []

    def on_signal(number: int, _frame: object) -> None:
        received.append(number)
        if number == signal.SIGTERM:
            child.terminate()

    with subprocess.Popen(command, stdout=subprocess.PIPE if capture else None) as child:
        usual = {each: signal.signal(each, on_signal) for each in (signal.SIGINT, signal.SIGTERM)}
        printed, _ = child.communicate()
    for number, handler in usual.items():
        signal.signal(number, handler)
    return INTERRUPTED if received else child.returncode, printed


def _modified(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def _shown(path: Path) -> str:
    return os.path.relpath(path)


def _meaning(outcome: EvalOutcome) -> str:
    # `--check` and `--dry-run` succeed without looking for harm.
    return (
        "ready to run" if (outcome.code, outcome.summary) == (0, None) else _MEANINGS[outcome.code]
    )


def _as_json(outcome: EvalOutcome) -> dict[str, Any]:
    result = None
    with suppress(ValueError):
        result = json.loads(outcome.printed or b"")
    return {"plan": _shown(outcome.plan), "exit_code": outcome.code, "result": result}


def _clear_summary(path: Path) -> None:
    """Remove the last summary, which could pass for this run's, or count as a file of the app."""
    if not path.exists():
        return
    if not path.is_file() or _is_users_own(path):
        raise ScaffoldError(f"{path} is not a summary", help="give --summary another name")
    try:
        path.resolve().unlink()
    except OSError as error:
        raise ScaffoldError(
            f"cannot replace {path}: {error.strerror}", help="check its permissions"
        ) from error


def _is_users_own(path: Path) -> bool:
    from scaffolder.git.repository import Repository

    if not path.stat().st_size or path.read_bytes().startswith(_MARKER.encode()):
        return False
    with suppress(ScaffoldError):
        if Repository.find(path.resolve().parent).is_tracked(path.resolve()):
            return True
    return path.suffix != ".md"


def _summary_text(outcomes: Sequence[EvalOutcome]) -> str:
    """Join the evals' summaries, the gravest first, under a list of how each one ended."""
    from scaffolder.generate.render import code
    from scaffolder.phrases import inert

    ordered = sorted(outcomes, key=lambda each: list(_MEANINGS).index(each.code))
    lines = [
        f"- {code(_shown(each.plan))}: **{_meaning(each)}**"
        + (". The run's log says why." if each.code and not each.summary else "")
        for each in ordered
    ]
    summaries = [each.summary for each in ordered if each.summary]
    overview = (
        [] if len(outcomes) == len(summaries) == 1 else ["# Evals\n", "\n".join(lines) + "\n"]
    )
    return "\n".join([_MARKER, *map(inert, overview), *summaries])
