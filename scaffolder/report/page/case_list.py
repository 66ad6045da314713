"""The cases and outputs that a page carries, within a budget, as data for `cases.js`."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from operator import attrgetter
from typing import Any

import orjson

from scaffolder.cases.formats.writing import to_json
from scaffolder.report.export import boolean_columns
from scaffolder.report.page.markup import shortened
from scaffolder.store.row import Row
from scaffolder.store.table import Table
from scaffolder.verdict.result import Result

MOST_OUTPUTS = 30_000
MOST_BYTES = 10_000_000
LONGEST_TEXT = 10_000

KINDS = ("worse", "error", "better", "changed", "varies")
"""What makes a case worth reading, the most pressing first.

`changed` is a flip that the metric does not see, such as one that breaks the guardrail.
"""

Marks = dict[int, list[tuple[str, str]]]
"""By case, its kinds, each with the arm that it is about."""


@dataclass(frozen=True)
class Listing:
    data: str
    """JSON that is safe inside a script element."""
    caveats: list[str]
    """What was left out or cut."""


def list_cases(table: Table, result: Result) -> Listing:
    """Only the outputs that fit are read, a few at a time. Never call it for a sealed table."""
    marks, columns = _marks(table, result), _columns(table)
    most = max(MOST_OUTPUTS // (len(table.arms) * table.repeats), 1)
    chosen = list(islice(_by_interest(marks, len(table.cases)), most))
    entries, listed, cut = bytearray(), 0, False
    for entry in _entries(table, chosen, marks, columns):
        encoded = _encode(entry)
        if len(encoded) > LONGEST_TEXT:
            short = _encode(_shortened(entry))
            encoded, cut = short, cut or short != encoded
        entries += b"," + encoded if listed else encoded
        listed += 1
        if len(entries) >= MOST_BYTES:
            break
    head = {"arms": list(table.arms), "columns": columns, "kinds": KINDS}
    data = b"".join([b'{"head":', _encode(head), b',"cases":[', entries, b"]}"])
    return Listing(data.decode(), _caveats(listed, len(table.cases), len(marks), cut))


def _caveats(listed: int, total: int, marked: int, cut: bool) -> list[str]:
    found = []
    if listed < total:
        found.append(
            f"{listed:,} of {total:,} cases are listed, to stay within {MOST_BYTES / 1e6:g} MB "
            f"and {MOST_OUTPUTS:,} outputs. Those that flipped, vary or had an error came first: "
            f"{min(listed, marked):,} of {marked:,} are here. The figures above use every case."
        )
    if cut:
        found.append(f"Texts are cut after {LONGEST_TEXT:,} characters.")
    return [*found, "`python run_eval.py export` writes every row in full."] if found else []


def _marks(table: Table, result: Result) -> Marks:
    named = [
        *(("worse", arm, each.flips.lost_ids) for arm, each in result.comparisons.items()),
        *(("better", arm, each.flips.gained_ids) for arm, each in result.comparisons.items()),
        *(("varies", arm, each.varying_ids) for arm, each in result.arms.items()),
    ]
    places = {case.id: index for index, case in enumerate(table.cases)}
    marks: Marks = defaultdict(list)
    for kind, arm, ids in named:
        for id in ids:
            marks[places[id]].append((kind, arm))
    for arm, rows in table.arms.items():
        for index in {row // table.repeats for row, errors in rows.errors.items() if errors}:
            marks[index].append(("error", arm))
    for arm, comparison in result.comparisons.items():
        flipped = {places[id] for id in (*comparison.flips.lost_ids, *comparison.flips.gained_ids)}
        for index in _changed(table, arm) - flipped:
            marks[index].append(("changed", arm))
    return dict(marks)


def _changed(table: Table, arm: str) -> set[int]:
    """The cases on which a boolean column is true more or less often than in the baseline."""
    found = set()
    for name in boolean_columns(table):
        gains: Counter[int] = Counter()
        pairs = zip(table.baseline.cells[name], table.arms[arm].cells[name], strict=True)
        for row, (old, new) in enumerate(pairs):
            if old != new and old is not None and new is not None:
                gains[row // table.repeats] += 1 if new else -1
        found |= {index for index, gain in gains.items() if gain}
    return found


def _by_interest(marks: Marks, total: int) -> Iterator[int]:
    """The kinds take turns, so that a flood of one does not push out the others."""
    by_kind: dict[str, list[int]] = {kind: [] for kind in KINDS}
    for index in sorted(marks):
        for kind, _ in marks[index]:
            by_kind[kind].append(index)
    turns = dict.fromkeys(chain.from_iterable(zip_longest(*by_kind.values())))
    yield from (index for index in turns if index is not None)
    yield from (index for index in range(total) if index not in marks)


def _columns(table: Table) -> list[str]:
    """The plan's own, then the measurements that were observed."""
    arms = table.arms.values()
    names = dict.fromkeys(name for arm in arms for name in arm.cells)
    spent = [name for name in ("seconds", "tokens", "cost") if name in names]
    seen = [n for n in spent if any(cell is not None for arm in arms for cell in arm.cells[n])]
    return [*(name for name in names if name not in spent), *seen]


def _entries(
    table: Table, chosen: Sequence[int], marks: Marks, columns: Sequence[str]
) -> Iterator[tuple[Any, ...]]:
    """`(id, marks, inputs, other fields, *rows)`, with the rows by repeat and then by arm."""
    for index in chosen:
        rows = sorted(table.rows_of(index), key=attrgetter("repeat"))
        case = table.cases[index]
        fields = {name: value for name, value in case.fields.items() if name not in case.inputs}
        if case.control:
            fields.setdefault("control", True)
        if case.synthetic:
            fields.setdefault("synthetic", True)
        yield case.id, marks.get(index, ()), case.inputs, fields, *(_row(x, columns) for x in rows)


def _row(row: Row, columns: Sequence[str]) -> tuple[Any, ...]:
    """Return `(output, errors, reasons, *cells)`."""
    errors = [(error.kind, error.column, error.message, error.detail) for error in row.errors]
    return row.output, errors or None, row.reasons or None, *map(row.value, columns)


def _shortened(entry: tuple[Any, ...]) -> tuple[Any, ...]:
    id, marks, inputs, fields, *rows = entry
    rows = [
        (
            _short(output),
            errors and [list(map(_short, error)) for error in errors],
            reasons and _short_values(reasons),
            *map(_short, cells),
        )
        for output, errors, reasons, *cells in rows
    ]
    return _short(id), marks, _short_values(inputs), _short_values(fields), *rows


def _short_values(record: dict[str, Any]) -> dict[str, Any]:
    return {name: _short(value) for name, value in record.items()}


def _short(value: Any) -> Any:
    text = value if isinstance(value, str) else to_json(value)
    return shortened(text, LONGEST_TEXT) if len(text) > LONGEST_TEXT else value


def _encode(value: Any) -> bytes:
    try:
        # A decimal goes as text, or the browser would show 0.30 as 0.3.
        data = orjson.dumps(value, default=str)
    except TypeError:
        # Integers beyond 64 bits and halves of characters. A browser would refuse a bare NaN.
        data = json.dumps(json.loads(json.dumps(value), parse_constant=str)).encode()
    return data.replace(b"<", b"\\u003c")
