"""`run_eval.py export`."""

from pathlib import Path
from typing import Annotated

import typer

from scaffolder.cli.console import print_document, say
from scaffolder.cli.run_eval.flags import RunId
from scaffolder.experiment.experiment import Experiment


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
    from scaffolder.cli.run_eval.own_files import refuse_own_file
    from scaffolder.report.export import export_rows
    from scaffolder.store.tables import stored_table

    experiment: Experiment = context.obj
    table = stored_table(experiment.folder, run)
    names, rows = export_rows(table)
    if out:
        refuse_own_file(experiment, out)
        write_records(out, names, rows)
    else:
        print_document(f"{to_json(row)}\n" for row in rows)
    count = len(table.cases) * len(table.arms) * table.repeats
    say(f"Wrote {count:,} rows of run {table.run.id}{f' to {out}' if out else ''}.")
    if table.sealed:
        say("The holdout is sealed, so they hold only passes and fails, under no case's name.")
