"""`run_eval.py export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from scaffolder.cli.console import say
from scaffolder.errors import ScaffoldError
from scaffolder.experiment.columns import Judged
from scaffolder.experiment.whole import Experiment

RunId = Annotated[
    str | None, typer.Option("--run", metavar="ID", help="A stored run. Default: the latest.")
]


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
    from scaffolder.store.tables import stored_table

    experiment: Experiment = context.obj
    table = stored_table(experiment.folder, run)
    names, rows = export_rows(table)
    if out:
        refuse_own_file(experiment, out)
        write_records(out, names, rows)
    else:
        sys.stdout.buffer.writelines(f"{to_json(row)}\n".encode() for row in rows)
        sys.stdout.flush()
    count = len(table.cases) * len(table.arms) * table.repeats
    say(f"Wrote {count:,} rows of run {table.run.id}{f' to {out}' if out else ''}.")
    if table.sealed:
        say("The holdout is sealed, so they hold only passes and fails, under no case's name.")


def refuse_own_file(experiment: Experiment, out: Path) -> None:
    """`--out cases.csv` is one slip of the tab key away."""
    from scaffolder.generate.manifest import read_manifest
    from scaffolder.store.records import FILE

    judged = [column for column in experiment.columns if isinstance(column, Judged)]
    names = [FILE, *experiment.cases.files, *experiment.cases.fixtures]
    names += [each.human.file for each in judged if each.human and each.human.file]
    names += [each.question[1:] for each in judged if each.question.startswith("@")]
    if manifest := read_manifest(experiment.folder):
        names += [manifest.plan, *manifest.files]
    if out.resolve() in {(experiment.folder / name).resolve() for name in names}:
        raise ScaffoldError(f"{out} is one of the eval's own files", help="choose another name")
