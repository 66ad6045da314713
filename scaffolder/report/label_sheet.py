"""A blind sheet of outputs for people to label."""

from collections import defaultdict
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path

from scaffolder.cases import labels
from scaffolder.cases.case import Record
from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.formats.writing import separator_for, write_records
from scaffolder.cases.labels import as_text, normalised, seen_fields
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Judged
from scaffolder.store.table import Table


def draw(table: Table, column: Judged, question: str, *, cases: int, seed: int) -> list[Record]:
    """Every arm's distinct outputs for a random sample of cases, with no sign of the arm.

    A case's rows stay together, so whoever stops early has still labelled a random sample.
    With one seed, a larger sample begins with the smaller one.
    """
    _require_dev(table)
    order = sorted(range(len(table.cases)), key=lambda n: _shuffle_key(seed, table.cases[n].id))[
        :cases
    ]
    outputs = _distinct_outputs(table, set(order))
    rows = []
    for n in order:
        case = table.cases[n]
        seen = seen_fields(case.fields, column.sees)
        rows += [
            {
                labels.CASE_ID: case.id,
                labels.QUESTION: question,
                **{labels.heading(name): text for name, text in seen.items()},
                labels.OUTPUT: output,
                labels.LABEL: "",
                labels.REASON: "",
                labels.COLUMN: column.name,
                labels.STAMP: labels.stamp(seen),
            }
            for output in sorted(
                outputs[n].values(), key=lambda text: _shuffle_key(seed, case.id, text)
            )
        ]
    if not rows:
        raise ScaffoldError(
            f"run {table.run.id} has no output for the cases drawn",
            help="fix the errors that it reported, and run again",
        )
    return rows


def write_sheet(path: Path, rows: list[Record]) -> None:
    """Replaces nothing but a sheet that nobody has written in."""
    separator_for(path)
    if path.exists() and any(_written_rows(path)):
        raise ScaffoldError(
            f"{path} has labels or other work in it, and is left as it is",
            help="name a new file with --out",
        )
    write_records(path, list(rows[0]), rows)


def _require_dev(table: Table) -> None:
    if table.run.split != "dev":
        why = "is sealed" if table.sealed else "scored cases that are not the plan's"
        raise ScaffoldError(
            f"the {table.run.split} run {table.run.id} {why}, so its outputs cannot be labelled",
            help="name a dev run with --run, or run `python run_eval.py` first",
        )


def _shuffle_key(*parts: object) -> bytes:
    return blake2b(repr(parts).encode(), digest_size=8).digest()


def _distinct_outputs(table: Table, drawn: set[int]) -> defaultdict[int, dict[str, str]]:
    found: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for case in drawn:
        for row in table.rows_of(case):
            if not row.error:
                text = as_text(row.output)
                found[case].setdefault(normalised(text), text)
    return found


def _written_rows(path: Path) -> Iterator[bool]:
    """For each row, whether it is anything but blank as `draw` left it."""
    try:
        records = read_records(path, [labels.OUTPUT, labels.LABEL, labels.REASON, labels.STAMP])
    except ScaffoldError:
        yield True
        return
    yield not records.rows and path.stat().st_size > 0
    for row in records.rows:
        ours = labels.stamp_version(str(row.get(labels.STAMP))) and list(row)[-1] == labels.STAMP
        yield not ours or row.get(labels.LABEL) != "" or row.get(labels.REASON) != ""
