"""`run_eval.py label`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from scaffolder.errors import ScaffoldError, suggest
from scaffolder.experiment.columns import Judged
from scaffolder.experiment.experiment import Experiment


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
    """Write a blind sheet of outputs for people to pass or fail. No call is made."""
    from scaffolder.cases.label_sheet import CASE_ID, LABEL, REASON
    from scaffolder.judge.question import question_text
    from scaffolder.judge.sheet import draw, write_sheet
    from scaffolder.plan.editing import as_yaml
    from scaffolder.store.tables import stored_ids, stored_table

    experiment: Experiment = context.obj
    folder = experiment.folder
    judged = {each.name: each for each in experiment.columns if isinstance(each, Judged)}
    chosen = _choose(judged, column)
    path = out or folder / ("labels.csv" if len(judged) == 1 else f"labels-{chosen.name}.csv")
    table = stored_table(folder, run or next(reversed(stored_ids(folder, "dev")), None))
    rows = draw(table, chosen, question_text(chosen, folder), cases=cases, seed=seed)
    write_sheet(path, rows)
    from_plan = os.path.relpath(path.resolve(), folder.resolve())
    drawn = len({row[CASE_ID] for row in rows})
    print(
        f"Wrote {path}: {len(rows):,} to label, from {drawn:,} of the {len(table.cases):,} cases "
        f"of run {table.run.id}.\n"
        f"From the top down, write pass or fail under `{LABEL}`, and why under `{REASON}`.\n"
        f"Then add this to the column `{chosen.name}` in the plan, and run `scaffold generate`:\n\n"
        f"  human: {{file: {as_yaml(from_plan)}, reason: {REASON}}}"
    )


def _choose(judged: dict[str, Judged], name: str | None) -> Judged:
    if not judged:
        raise ScaffoldError(
            "no column is judged, so there is nothing to label",
            help="add `{judge: QUESTION, sees: [fields]}` under `measure.columns`",
        )
    if name is None and len(judged) > 1:
        help = f"choose one with --column: {', '.join(judged)}"
        raise ScaffoldError("several columns are judged", help=help)
    if name is not None and name not in judged:
        help = suggest(name, judged, "judged columns")
        raise ScaffoldError(f"no judged column is called `{name}`", help=help)
    return judged[name or next(iter(judged))]
