"""`run_eval.py status`."""

from pathlib import Path
from typing import Annotated

import typer

from scaffolder.cli.console import print_json
from scaffolder.cli.run_eval.flags import Json


def status(
    context: typer.Context,
    as_json: Json = False,
    cases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Show the drift that this sample showed.")
    ] = None,
) -> None:
    """Say what has changed since a result was cleared to ship. No call is made."""
    from scaffolder.cases.fingerprints import dataset_fingerprint
    from scaffolder.history.drift import drift_on_record
    from scaffolder.history.entries import read_entries, runs_among
    from scaffolder.history.status import find_status
    from scaffolder.report.status import status_json, status_text
    from scaffolder.run.options import Listener, Options
    from scaffolder.run.recording import present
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
        print_json(status_json(found, drift, cases, baseline))
    else:
        print(status_text(experiment.name, found, drift, cases, baseline))
