"""`scaffold cases refresh`."""

from collections import Counter

from scaffolder.cli.cases.printing import REGENERATE, listing, print_table
from scaffolder.curation.groups import stratum
from scaffolder.curation.refreshing import Refresh
from scaffolder.errors import ScaffoldError
from scaffolder.phrases import counted


def print_refresh(done: Refresh) -> None:
    """A refresh that could swap nothing ends as an error, which says why."""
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
    print(REGENERATE)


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
