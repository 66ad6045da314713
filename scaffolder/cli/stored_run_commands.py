"""The commands that read stored runs and make no call."""

import json
import os
from collections.abc import Iterator
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scaffolder.cli.console import Json, RunId, print_document, print_json, say
from scaffolder.cli.on_plan import store_of
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Experiment, Replacement
from scaffolder.measures import Compared, Judged

if TYPE_CHECKING:
    from scaffolder.store.table import Table
    from scaffolder.verdict.result import Result


class ReportFormat(StrEnum):
    HTML = "html"
    MARKDOWN = "markdown"
    TEXT = "text"
    JSON = "json"


_SUFFIXES = {
    ".html": ReportFormat.HTML,
    ".md": ReportFormat.MARKDOWN,
    ".txt": ReportFormat.TEXT,
    ".json": ReportFormat.JSON,
}


def report(
    context: typer.Context,
    run: RunId = None,
    format: Annotated[
        ReportFormat | None,
        typer.Option(case_sensitive=False, help="Printed, unless --out is given."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its ending sets the default format.")
    ] = None,
    no_traces: Annotated[
        bool, typer.Option("--no-traces", help="Leave requests, prompts and logs off the page.")
    ] = False,
) -> None:
    """Report on a stored run, with today's measure and no call.

    With no options, writes report.html and summary.md to .scaffold/latest.
    """
    from scaffolder.files import write_text
    from scaffolder.generate.manifest import current_plan
    from scaffolder.report.publishing import Reports
    from scaffolder.report.second_verdict import decide_again
    from scaffolder.store.stored_tables import stored_table

    experiment: Experiment = context.obj
    current_plan(experiment.folder)
    if out:
        _refuse_own_file(experiment, out)
        format = format or _format_of(out)
    reports, table = Reports(store_of(context)), stored_table(store_of(context), run)
    if run is None:
        reports.require_latest(table.run.id)
    result = decide_again(table, experiment)
    render = partial(_render, table=table, result=result, traces=not no_traces)
    if format and out:
        write_text(out, render(format))
        say(f"Report: {out}")
    elif format:
        print_document([render(format)])
    elif run:
        say(f"Report: {reports.keep(run, render(ReportFormat.HTML))}")
    else:
        reports.publish(table, result, traces=not no_traces)
        say(f"Report: {reports.page}\nSummary: {reports.summary}")


def _format_of(out: Path) -> ReportFormat:
    if out.suffix.lower() not in _SUFFIXES:
        raise ScaffoldError(
            f"cannot tell the format of {out} from its name",
            help=f"end it in one of {', '.join(_SUFFIXES)}, or add --format",
        )
    return _SUFFIXES[out.suffix.lower()]


def _render(format: ReportFormat, table: "Table", result: "Result", traces: bool) -> str:
    from scaffolder.report.json_result import as_json
    from scaffolder.report.markdown import render_markdown
    from scaffolder.report.page.html_page import render_html
    from scaffolder.report.text import render_text

    match format:
        case ReportFormat.HTML:
            return render_html(table, result, traces=traces)
        case ReportFormat.MARKDOWN:
            return render_markdown(result)
        case ReportFormat.TEXT:
            return render_text(result) + "\n"
        case ReportFormat.JSON:
            return json.dumps(as_json(result), indent=2, allow_nan=False) + "\n"


def export(
    context: typer.Context,
    run: RunId = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .csv, .tsv or .jsonl. Default: print JSON Lines."),
    ] = None,
) -> None:
    """Write a stored run's table: a row for each case, arm and repeat."""
    from scaffolder.cases.formats.writing import to_json, write_records
    from scaffolder.report.export import export_rows
    from scaffolder.store.stored_tables import stored_table

    experiment: Experiment = context.obj
    table = stored_table(store_of(context), run)
    names, rows = export_rows(table)
    if out:
        _refuse_own_file(experiment, out)
        write_records(out, names, rows)
    else:
        print_document(f"{to_json(row)}\n" for row in rows)
    count = len(table.cases) * len(table.arms) * table.repeats
    say(f"Wrote {count:,} rows of run {table.run.id}{f' to {out}' if out else ''}.")
    if table.sealed:
        say("The holdout is sealed, so they hold only passes and fails, under no case's name.")


def label(
    context: typer.Context,
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The judged column, if there are several.")
    ] = None,
    cases: Annotated[int, typer.Option(min=1, metavar="N", help="How many cases to draw.")] = 100,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .csv, .tsv or .jsonl file. Default: beside the plan."),
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="A stored dev run. Default: the latest.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed draws other cases.")] = 0,
) -> None:
    """Write a blind sheet of outputs for people to label. No call is made."""
    from scaffolder.cases.labels import CASE_ID, LABEL, REASON
    from scaffolder.models.judge_prompt import question_text
    from scaffolder.plan.editing import as_yaml
    from scaffolder.report.label_sheet import choose_column, draw, sheet_name, write_sheet
    from scaffolder.store.stored_tables import stored_ids, stored_table

    experiment: Experiment = context.obj
    folder = experiment.folder
    judged = {each.name: each for each in experiment.columns if isinstance(each, Judged)}
    chosen = choose_column(judged, column)
    path = out or folder / sheet_name(chosen, judged)
    store = store_of(context)
    table = stored_table(store, run or next(reversed(stored_ids(store, "dev")), None))
    rows = draw(table, chosen, question_text(chosen, folder), cases=cases, seed=seed)
    write_sheet(path, rows)
    from_plan = os.path.relpath(path.resolve(), folder.resolve())
    choices = "first, second or tie" if isinstance(chosen, Compared) else "pass or fail"
    drawn = len({row[CASE_ID] for row in rows})
    print(
        f"Wrote {path}: {len(rows):,} to label, from {drawn:,} of the {len(table.cases):,} cases "
        f"of run {table.run.id}.\n"
        f"From the top down, write {choices} under `{LABEL}`, and why under `{REASON}`.\n"
        f"Then add this to the column `{chosen.name}` in the plan:\n\n"
        f"  human: {{file: {as_yaml(from_plan)}, reason: {REASON}}}"
    )


def history(context: typer.Context, as_json: Json = False) -> None:
    """List the runs, optimisations and looks at the holdout. No call is made."""
    from scaffolder.history.entries import entries_with_records
    from scaffolder.report.history_text import history_json, history_text

    recorded = entries_with_records(store_of(context))
    if as_json:
        print_json(history_json(recorded))
    else:
        print(history_text([entry for entry, _ in recorded]))


def status(
    context: typer.Context,
    as_json: Json = False,
    cases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Show the drift that this sample showed.")
    ] = None,
) -> None:
    """Say what has changed since a result was cleared to ship. No call is made."""
    from scaffolder.cases.case import dataset_fingerprint
    from scaffolder.history.drift import drift_on_record
    from scaffolder.history.entries import read_entries, runs_among
    from scaffolder.history.status import find_status
    from scaffolder.report.history_text import status_json, status_text
    from scaffolder.run.history_record import present
    from scaffolder.run.options import Listener, Options
    from scaffolder.run.selection import select
    from scaffolder.run.session import open_session

    experiment = context.obj
    entries = read_entries(experiment.folder)
    with open_session(experiment, Options(), Listener()) as session:
        found = find_status(experiment, entries, present(session))
        baseline = session.source.baseline
        sample = dataset_fingerprint(select(session, "dev", None, cases).source) if cases else None
    drift = drift_on_record(runs_among(entries), sample)
    if as_json:
        print_json(status_json(experiment.name, found, drift, cases, baseline))
    else:
        print(status_text(experiment.name, found, drift, cases, baseline))


def _refuse_own_file(experiment: Experiment, out: Path) -> None:
    """Refuse to write over a file that the eval is made of, as `--out cases.csv` would."""
    own = {(experiment.folder / name).resolve() for name in _own_files(experiment)}
    # Adapters and scorers import other modules, so no list of them would be complete.
    is_code = out.suffix == ".py" and out.exists()
    if is_code or out.resolve() in own | _prompt_files(experiment):
        raise ScaffoldError(f"{out} is one of the eval's own files", help="choose another name")


def _prompt_files(experiment: Experiment) -> set[Path]:
    from scaffolder.git.app_source import AppSource

    try:
        root = AppSource(experiment.app, experiment.folder).repository.root
    except ScaffoldError:  # Stored runs can be read without the app.
        return set()
    return {(root / name).resolve() for name in experiment.app.files}


def _own_files(experiment: Experiment) -> Iterator[str]:
    from scaffolder.generate.manifest import read_manifest
    from scaffolder.store.run_records import FILE

    yield FILE
    yield from experiment.cases.files
    yield from experiment.cases.fixtures
    if experiment.cases.reviews:
        yield experiment.cases.reviews
    if experiment.credentials.env_file:
        yield os.path.expanduser(experiment.credentials.env_file)
    for arm in experiment.arms:
        if isinstance(arm.change, Replacement):
            yield arm.change.source
    for column in experiment.columns:
        if isinstance(column, Judged):
            if column.human and column.human.file:
                yield column.human.file
            if column.question.startswith("@"):
                yield column.question[1:]
    if manifest := read_manifest(experiment.folder):
        yield manifest.plan
        yield from manifest.files
