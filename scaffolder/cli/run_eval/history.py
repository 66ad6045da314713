"""`run_eval.py history`."""

import typer

from scaffolder.cli.console import print_json
from scaffolder.cli.run_eval.flags import Json


def history(context: typer.Context, as_json: Json = False) -> None:
    """List the runs, optimisations and looks at the holdout. No call is made."""
    from scaffolder.history.entries import entries_with_records
    from scaffolder.report.history import history_json, history_text

    recorded = entries_with_records(context.obj.folder)
    if as_json:
        print_json(history_json(recorded))
    else:
        print(history_text([entry for entry, _ in recorded]))
