"""`scaffold cases sample`."""

import os
from collections.abc import Sequence
from pathlib import Path

from scaffolder.cases.fields import flatten
from scaffolder.cases.formats.reading import is_table
from scaffolder.cases.formats.writing import separator_for, write_records
from scaffolder.cli.cases.printing import listing, print_table
from scaffolder.curation.sampling import SIDES, Sample, sample_traces
from scaffolder.errors import ScaffoldError
from scaffolder.plan.editing import as_yaml


def write_sample(
    traces: Path,
    out: Path | None,
    *,
    inputs: Sequence[str],
    category: str,
    family: str | None,
    each: int,
    seed: int,
) -> None:
    out = out or Path("cases.csv" if is_table(traces) else "cases.jsonl")
    if os.path.lexists(out):
        raise ScaffoldError(f"{out} is there already", help="name a new file with --out")
    as_table = separator_for(out) is not None
    drawn = sample_traces(
        traces, inputs=inputs, category=category, family=family, each=each, seed=seed
    )
    rows = [flatten(row, inputs) for row in drawn.rows] if as_table else drawn.rows
    write_records(out, list(dict.fromkeys(name for row in rows for name in row)), rows)
    print(f"Wrote {len(rows):,} cases to {out}.")
    _print_counts(drawn, each)
    print(f"Fill in `{'` and `'.join(drawn.to_fill)}`, and put this under `data` in the plan:")
    by = f", by: {as_yaml(family)}" if family else ""
    print(f"  cases: {as_yaml(out.name)}")
    print(f"  inputs: {as_yaml(inputs)}")
    print(f"  labels: {as_yaml(drawn.to_fill)}")
    print(f"  category: {as_yaml(category)}")
    print(f"  splits: {{field: {drawn.split_field}{by}}}")
    print("  diagnostic: true")
    typed = [name for name in inputs if any(not isinstance(r.get(name), str | None) for r in rows)]
    if as_table and typed:
        print(f"  types: {{{', '.join(f'{as_yaml(name)}: json' for name in typed)}}}")


def _print_counts(drawn: Sample, each: int) -> None:
    rows = [(name, *(n[side] for side in SIDES)) for name, n in drawn.counts.items()]
    print_table([("category", *SIDES), *rows])
    if drawn.uncategorised:
        print(f"Traces left out for having no category: {drawn.uncategorised:,}.")
    lacking = {name: 2 * each - n.total() for name, n in drawn.counts.items()}
    if short := [f"{name} ({n})" for name, n in lacking.items() if n]:
        print(f"Short of {each} in each split, and by how many in all: {listing(short)}.")
        print("Write cases to fill them, with `synthetic` set to true.")
