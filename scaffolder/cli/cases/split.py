"""`scaffold cases split`."""

from collections.abc import Sequence
from pathlib import Path

from scaffolder.cases.case import Case
from scaffolder.cases.splits import SPLITS
from scaffolder.cli.cases.printing import REGENERATE, listing, print_table
from scaffolder.curation.groups import stratum
from scaffolder.curation.splitting import split_plan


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
    _print_counts(done.cases, done.category)
    if done.new_families:
        print(REGENERATE)


def _print_counts(cases: Sequence[Case], category: str | None) -> None:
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
