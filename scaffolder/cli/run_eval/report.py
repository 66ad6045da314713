"""`run_eval.py report`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scaffolder.cli.console import print_document, say
from scaffolder.cli.run_eval.flags import RunId
from scaffolder.errors import ScaffoldError
from scaffolder.experiment.experiment import Experiment

if TYPE_CHECKING:
    from scaffolder.table.table import Table
    from scaffolder.verdict.result import Result


class Format(StrEnum):
    HTML = "html"
    MARKDOWN = "markdown"
    TEXT = "text"
    JSON = "json"


_SUFFIXES = {
    ".html": Format.HTML,
    ".md": Format.MARKDOWN,
    ".txt": Format.TEXT,
    ".json": Format.JSON,
}


def report(
    context: typer.Context,
    run: RunId = None,
    format: Annotated[
        Format | None, typer.Option(case_sensitive=False, help="Printed, unless --out is given.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its ending sets the default format.")
    ] = None,
) -> None:
    """Report on a stored run, with today's measure and no call.

    With no options, writes report.html and summary.md to .scaffold/latest.
    """
    from scaffolder.cli.run_eval.own_files import refuse_own_file
    from scaffolder.files.text import write_text
    from scaffolder.generate.manifest import current_plan
    from scaffolder.report.files import Reports
    from scaffolder.report.second_verdict import decide_again
    from scaffolder.store.tables import stored_table

    experiment: Experiment = context.obj
    current_plan(experiment.folder)
    if out:
        refuse_own_file(experiment, out)
        format = format or _format_of(out)
    reports, table = Reports(experiment.folder), stored_table(experiment.folder, run)
    if run is None:
        reports.require_latest(table.run.id)
    result = decide_again(table, experiment)
    if format and out:
        write_text(out, _render(format, table, result))
        say(f"Report: {out}")
    elif format:
        print_document([_render(format, table, result)])
    elif run:
        say(f"Report: {reports.keep(run, _render(Format.HTML, table, result))}")
    else:
        reports.publish(table, result)
        say(f"Report: {reports.page}\nSummary: {reports.summary}")


def _format_of(out: Path) -> Format:
    if out.suffix.lower() not in _SUFFIXES:
        raise ScaffoldError(
            f"cannot tell the format of {out} from its name",
            help=f"end it in one of {', '.join(_SUFFIXES)}, or add --format",
        )
    return _SUFFIXES[out.suffix.lower()]


def _render(format: Format, table: "Table", result: "Result") -> str:
    from scaffolder.report.html.page import render_html
    from scaffolder.report.json import as_json
    from scaffolder.report.markdown import render_markdown
    from scaffolder.report.text import render_text

    match format:
        case Format.HTML:
            return render_html(table, result)
        case Format.MARKDOWN:
            return render_markdown(result)
        case Format.TEXT:
            return render_text(result) + "\n"
        case Format.JSON:
            return json.dumps(as_json(result), indent=2, allow_nan=False) + "\n"
