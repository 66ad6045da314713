"""A blind sheet of outputs for people to label."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from pathlib import Path

from scaffolder.cases import labels
from scaffolder.cases.case import Record
from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.formats.writing import separator_for, write_records
from scaffolder.cases.labels import ShownOutput, seen_fields, split_sees
from scaffolder.errors import ScaffoldError, suggest
from scaffolder.measures import Compared, Judged
from scaffolder.store.row import Row
from scaffolder.store.row_values import UnknownValueError, arms_seen, shown_output
from scaffolder.store.table import Table

DEFAULT_CASES = 100


def choose_column(judged: Mapping[str, Judged], name: str | None) -> Judged:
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


def sheet_name(column: Judged, judged: Mapping[str, Judged]) -> str:
    return "labels.csv" if len(judged) == 1 else f"labels-{column.name}.csv"


def draw(table: Table, column: Judged, question: str, *, cases: int, seed: int) -> list[Record]:
    """Collect the arms' distinct outputs for a random sample of cases, hiding the arm.

    A case's rows stay together, so whoever stops early has still labelled a random sample.
    With one seed, a larger sample begins with the smaller one.
    """
    _require_dev(table)
    order = sorted(range(len(table.cases)), key=lambda n: _shuffle_key(seed, table.cases[n].id))[
        :cases
    ]
    is_pair, rows = isinstance(column, Compared), []
    headings = labels.PAIR if is_pair else [labels.OUTPUT]
    of_case, of_row = split_sees(column.sees, table.cases)
    arms = arms_seen(row for arm in table.arms.values() for row in arm.rows)
    show = partial(shown_output, names=of_row, seen=arms)
    for n in order:
        case = table.cases[n]
        seen = seen_fields(case.fields, of_case)
        outputs = _distinct_outputs(table, n, seed, show, is_pair=is_pair)
        rows += [
            {
                labels.CASE_ID: case.id,
                labels.QUESTION: question,
                **{labels.heading(name): text for name, text in seen.items()},
                **dict(
                    cell for pair in zip(headings, shown, strict=True) for cell in _cells(*pair)
                ),
                labels.LABEL: "",
                labels.REASON: "",
                labels.COLUMN: column.name,
                labels.STAMP: labels.stamp(seen, population(table)),
            }
            for shown in sorted(outputs, key=lambda shown: _place(seed, case.id, *shown))
        ]
    if not rows:
        raise ScaffoldError(
            f"run {table.run.id} has no output for the cases drawn",
            help="fix the errors that it reported, and run again",
        )
    return rows


def population(table: Table) -> int:
    """Count the cases that a sheet speaks for. A run that stops early takes them at random."""
    return table.run.stopped_early["of"] if table.run.stopped_early else len(table.cases)


def write_sheet(path: Path, rows: list[Record]) -> None:
    """Write the sheet. It replaces only a sheet that nobody has written in."""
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
            help="name a dev run with --run, or run `scaffold run` first",
        )


def _shuffle_key(*parts: object) -> bytes:
    return blake2b(repr(parts).encode(), digest_size=8).digest()


def _place(seed: int, case: str, *shown: ShownOutput) -> bytes:
    return _shuffle_key(
        seed, case, *(x for each in shown for x in (each.text, *each.beside.values()))
    )


def _cells(heading: str, shown: ShownOutput) -> Iterator[tuple[str, str]]:
    yield from ((labels.heading_beside(heading, x), text) for x, text in shown.beside.items())
    yield heading, shown.text


def _distinct_outputs(
    table: Table, case: int, seed: int, show: Callable[[Row], ShownOutput], *, is_pair: bool
) -> list[list[ShownOutput]]:
    """List what each of a case's lines shows: an output, or one and the baseline's, shuffled."""
    rows, id = table.rows_of(case), table.cases[case].id
    groups = [[row] for row in rows]
    if is_pair:
        groups = [[row, rows[row.repeat]] for row in rows[table.repeats :]]
    found: dict[object, list[ShownOutput]] = {}
    for group in groups:
        if not any(row.error for row in group):
            with suppress(UnknownValueError):  # The judge could not be shown it either.
                shown = sorted(map(show, group), key=partial(_place, seed, id))
                found.setdefault(tuple(sorted(each.key for each in shown)), shown)
    return list(found.values())


def _written_rows(path: Path) -> Iterator[bool]:
    """Tell for each row whether it differs from the blank one that `draw` made."""
    try:
        records = read_records(path, [labels.OUTPUT, labels.LABEL, labels.REASON, labels.STAMP])
    except ScaffoldError:
        yield True
        return
    yield not records.rows and path.stat().st_size > 0
    for row in records.rows:
        ours = labels.is_stamp(str(row.get(labels.STAMP))) and list(row)[-1] == labels.STAMP
        yield not ours or row.get(labels.LABEL) != "" or row.get(labels.REASON) != ""
