"""What the `scaffold cases` commands do and print."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from scaffolder.cases.case import Case, flatten
from scaffolder.cases.formats.reading import is_table
from scaffolder.cases.formats.writing import separator_for, write_records
from scaffolder.cases.loader import SPLITS
from scaffolder.curation.grouping import stratum
from scaffolder.curation.refreshing import Refresh
from scaffolder.curation.sampling import SIDES, TraceSample, sample_traces
from scaffolder.curation.splitting import split_plan
from scaffolder.errors import ScaffoldError
from scaffolder.phrases import counted, excerpt
from scaffolder.plan.editing import as_yaml


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[excerpt(str(cell), 60) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *counts in cells:
        print("  ".join(["", name.ljust(first), *map(str.rjust, counts, widths)]))


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(excerpt(name, 60) for name in names[:10]) + more


def write_sample(
    traces: Path,
    out: Path | None,
    *,
    inputs: Sequence[str],
    category: str | None,
    family: str | None,
    each: int | None,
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
    _print_counts(drawn)
    category, family = drawn.spec.category, drawn.spec.resample
    print(f"Fill in `{'` and `'.join(drawn.to_fill)}`, and put this under `data` in the plan:")
    by = f", by: {as_yaml(family)}" if family else ""
    print(f"  cases: {as_yaml(out.name)}")
    print(f"  inputs: {as_yaml(inputs)}")
    print(f"  labels: {as_yaml(drawn.to_fill)}")
    print(f"  splits: {{field: {drawn.split_field}{by}}}")
    if category:
        print(f"  category: {as_yaml(category)}")
        print("  diagnostic: true")
    typed = [name for name in inputs if any(not isinstance(r.get(name), str | None) for r in rows)]
    if as_table and typed:
        print(f"  types: {{{', '.join(f'{as_yaml(name)}: json' for name in typed)}}}")


def _print_counts(drawn: TraceSample) -> None:
    each = drawn.each
    if not drawn.spec.category:
        [sides] = drawn.counts.values()
        print(f"Drawn at random: {sides['dev']:,} for dev, {sides['holdout']:,} for the holdout.")
        return
    rows = [(name, *(n[side] for side in SIDES)) for name, n in drawn.counts.items()]
    print_table([("category", *SIDES), *rows])
    if drawn.uncategorised:
        print(f"Traces left out for having no category: {drawn.uncategorised:,}.")
    lacking = {name: 2 * each - n.total() for name, n in drawn.counts.items()}
    if short := [f"{name} ({n})" for name, n in lacking.items() if n]:
        print(f"Short of {each} in each split, and by how many in all: {listing(short)}.")
        print("Write cases to fill them, with `synthetic` set to true.")


def write_splits(plan: Path, by: str | None, shares: Sequence[float], seed: int) -> None:
    done = split_plan(plan, by, dict(zip(SPLITS, shares, strict=True)), seed)
    if column := done.sealed_by:
        print(
            f"The column `{column}` says which cases are sealed, and that comes before the shares."
        )
    if done.new_families:
        print(f"Families placed in {plan}: {done.new_families:,}.")
    else:
        print("Every family has its split.")
    _print_split_counts(done.cases, done.category)


def _print_split_counts(cases: Sequence[Case], category: str | None) -> None:
    scored = [case for case in cases if not case.withheld]
    members = {split: [case for case in scored if case.split == split] for split in SPLITS}
    rows = [
        (
            split,
            len({case.family for case in own}),
            len(own),
            f"{len(own) / max(len(scored), 1):.0%}",
            sum(case.control for case in own),
        )
        for split, own in members.items()
    ]
    print_table([("split", "families", "cases", "share", "controls"), *rows])
    for split, own in members.items():
        if own and (lacking := sorted(_kinds(scored, category) - _kinds(own, category))):
            print(f"Missing from {split}: {listing(lacking)}. Add some, in families of their own.")


def _kinds(cases: Sequence[Case], category: str | None) -> set[str]:
    names = {stratum(case, category)[0] for case in cases} - {""}
    return names | {"controls" for case in cases if case.control}


def print_refresh(done: Refresh) -> None:
    """Print what was swapped. If nothing could be, raise an error that says why."""
    rotation = done.rotation
    short = [_kind(*each) for each in sorted(rotation.short)]
    if done.incomplete:
        print(f"Traces left out for a blank in {listing(done.required)}: {done.incomplete:,}.")
    if shown := done.shown:
        print(f"Traces left out because a run has shown them, so they cannot be sealed: {shown:,}.")
    if not done.new_file:
        raise _nothing_swapped(short)
    moved = counted(len(rotation.leaving), "case")
    print(f"Moved {moved} to dev. The new ones are in {done.new_file}.")
    swapped = Counter(_kind(*stratum(case, done.category)) for case in rotation.arriving)
    print_table([("category", "swapped"), *sorted(swapped.items())])
    if short:
        print(f"Stale cases stayed for want of fresh traces: {listing(short)}.")
    if len(rotation.arriving) != done.aim:
        print(f"The aim was {done.aim:,}; only whole families that are stale can move.")
    print("The holdout is new, so its next score is not comparable with the last.")


def _nothing_swapped(short: list[str]) -> ScaffoldError:
    if short:
        return ScaffoldError(
            f"there are too few fresh traces of {listing(short)}",
            help="nothing was changed. A fresh trace has inputs and a family that no case has",
        )
    return ScaffoldError(
        "no holdout case is stale: each is new, or the arms last differed on it",
        help="nothing was changed; try again after the next holdout run",
    )


def _kind(category: str, control: bool) -> str:
    if category:
        return f"{category} (controls)" if control else category
    return "controls" if control else "ordinary cases"
