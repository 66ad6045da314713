"""`scaffold cases`: import, generate, sample, split and refresh."""

import math
import re
from pathlib import Path
from typing import Annotated

import typer

from scaffolder.cli.console import (
    INTERRUPTED,
    Concurrency,
    MaxCalls,
    MaxCost,
    Timeout,
    new_app,
    say,
)
from scaffolder.cli.plan_commands import PlanPath, nearest_plan, only_plan
from scaffolder.errors import ScaffoldError
from scaffolder.run.options import Options

cases = new_app("Import, generate, sample, split and refresh cases.")

Traces = Annotated[
    Path, typer.Argument(help="Records of real use: CSV, TSV, JSON Lines, JSON, YAML or xlsx.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same choice.")]


@cases.command("import")
def import_(
    files: Annotated[
        list[Path], typer.Argument(help="JSON, JSON Lines or CSV, gzipped or not; or Parquet.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new .jsonl file.")],
) -> None:
    """Make a case of each trace in exports of real use.

    Reads OpenTelemetry spans (OTLP JSON), Langfuse and LangSmith exports, and logs of chat
    messages. It removes keys, drops exact repeats, and never replaces a file.

    \b
    scaffold cases import spans.json --out traces.jsonl
    """
    from scaffolder.cli.cases_import import write_import

    write_import(files, out)


@cases.command()
def generate(
    plan: Annotated[Path | None, typer.Argument(help="The plan, or its folder.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be asked, and its cost, and stop.")
    ] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Replay no earlier answer.")] = False,
    concurrency: Concurrency = None,
    timeout: Timeout = None,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
) -> None:
    """Have a model write cases, by the plan's `data.source.generated`.

    They go at the end of the first case file, marked synthetic, until it has `count` of them. None
    enters the holdout. The app is never called.
    """
    from scaffolder.cli.cases_generate import generate_cases

    options = Options(
        concurrency=concurrency,
        timeout=timeout,
        max_calls=max_calls,
        max_cost=max_cost,
        fresh=fresh,
    )
    try:
        generate_cases(nearest_plan(plan), options, dry_run=dry_run)
    except KeyboardInterrupt:
        say("Interrupted. No case was added, and the answers so far are kept.")
        raise typer.Exit(INTERRUPTED) from None


@cases.command()
def sample(
    traces: Traces,
    inputs: Annotated[
        list[str],
        typer.Option(
            "--input", metavar="FIELD", help="A field that the app sees. Repeat for more."
        ),
    ],
    category: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="The kind of failure. Default: `category`, if any."),
    ] = None,
    family: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="Traces that share this field stay on one side."),
    ] = None,
    each: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Cases in each split: 8 of each category, or 50."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A new .csv, .tsv or .jsonl file. Default: cases.csv, or cases.jsonl for traces "
            "in JSON or YAML.",
        ),
    ] = None,
    seed: Seed = 0,
) -> None:
    """Draw as many traces for dev as for the holdout.

    It draws from each category, or else at random. Writes a case file with empty columns for a
    label and its reason, and says which categories ran short. It never replaces a file.

    \b
    scaffold cases sample traces.csv --input message --category failure --family customer
    """
    from scaffolder.cli.cases_output import write_sample

    write_sample(traces, out, inputs=inputs, category=category, family=family, each=each, seed=seed)


@cases.command()
def split(
    plan: PlanPath = Path(),
    by: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="The family's field. Default: `data.splits.by`."),
    ] = None,
    shares: Annotated[
        str, typer.Option(metavar="TRAIN/DEV/HOLDOUT", help="Shares of the cases. One may be 0.")
    ] = "20/40/40",
    seed: Seed = 0,
) -> None:
    """Divide whole families among train, dev and holdout, in the plan.

    Categories and controls are spread evenly. A family that the plan lists already never moves, so
    run this again to place new ones. The rest of the plan stays as it was typed.

    \b
    scaffold cases split plan.yaml --by customer --shares 0/50/50
    """
    from scaffolder.cli.cases_output import write_splits

    write_splits(only_plan(plan), by, _parse_shares(shares), seed)


@cases.command()
def refresh(
    traces: Traces,
    plan: PlanPath = Path(),
    count: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Cases to swap. Default: a quarter of the holdout."),
    ] = None,
    seed: Seed = 0,
) -> None:
    """Move the stalest holdout cases to dev, and seal fresh traces.

    The stalest are those whose results have been the same for longest in the stored holdout runs.
    Each is replaced by a labelled trace of its category, and families stay whole. The new cases go
    into a new file, which is added to the plan. Run it about once a month.

    \b
    scaffold cases refresh march.csv evals/router
    """
    from scaffolder.cli.cases_output import print_refresh
    from scaffolder.curation.refreshing import refresh_holdout

    print_refresh(refresh_holdout(only_plan(plan), traces, count, seed))


def _parse_shares(typed: str) -> list[float]:
    parts = [part.strip().removesuffix("%") for part in re.split("[/,:]", typed)]
    shares = [float(part) for part in parts if re.fullmatch(r"\d*\.?\d+", part)]
    # Percentages or fractions, with room for 33/33/33.
    adds_up = any(math.isclose(sum(shares), whole, rel_tol=0.011) for whole in (100, 1))
    if not (len(parts) == len(shares) == 3 and adds_up):
        raise ScaffoldError(
            f"`{typed}` is not three shares that add up to 100",
            help="give train, dev and holdout in that order, as in `--shares 20/40/40`",
        )
    if not shares[1]:
        raise ScaffoldError("dev would have no cases", help="give it a share: every run scores it")
    return shares
