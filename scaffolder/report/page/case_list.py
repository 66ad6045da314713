"""The cases and outputs that a page carries, within a budget, as data for the page's script."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from operator import attrgetter
from typing import Any

from scaffolder.cases.case import Case, flatten
from scaffolder.git.slots import with_short_paths
from scaffolder.report import grids
from scaffolder.report.export import boolean_columns
from scaffolder.report.page.markup import script_json, shortened_data
from scaffolder.row_functions import USAGE
from scaffolder.store.row import Row
from scaffolder.store.table import Table
from scaffolder.verdict.breakdown import slice_value
from scaffolder.verdict.result import CaseValues, Result

MOST_OUTPUTS = 60_000
MOST_BYTES = 15_000_000
LONGEST_TEXT = 10_000

KINDS = ("pinned", "failing", "worse", "error", "better", "changed", "varies")
"""What makes a case worth reading, the most pressing first."""

Mark = tuple[str, str, str]
"""A kind, the arm that it is about, and the cause: a number, a column or a kind of error."""


@dataclass(frozen=True)
class Listing:
    data: str
    """JSON that is safe inside a script element."""
    cases: Sequence[int]
    """The places in the table of the cases that are in `data`, in its order."""
    caveats: list[str]
    """What was left out or cut."""
    counts: Counter[tuple[str, str]]
    """How many of the table's cases have each kind of mark, by kind and arm."""
    causes: Counter[Mark]
    """The same, by cause as well."""


def list_cases(table: Table, result: Result) -> Listing:
    """List the cases that fit, reading a few outputs at a time. Never pass a sealed table."""
    marks, columns = _marks(table, result), _columns(table)
    most = max(MOST_OUTPUTS // (len(table.arms) * table.repeats), 1)
    chosen = list(islice(_by_interest(marks, len(table.cases)), most))
    entries, listed, cut = bytearray(), 0, False
    for entry in _entries(table, result, chosen, marks, columns):
        encoded = script_json(entry)
        if len(encoded) > LONGEST_TEXT:
            short = script_json(_shortened(entry))
            encoded, cut = short, cut or short != encoded
        entries += b"," + encoded if listed else encoded
        listed += 1
        if len(entries) >= MOST_BYTES:
            break
    chosen = chosen[:listed]
    drawn = [*grids.headline_numbers(result), *grids.synthetic_numbers(result)]
    head = {
        "arms": list(table.arms),
        "subject": result.subject.arm if result.subject else table.baseline.name,
        "repeats": table.repeats,
        "columns": columns,
        "compared": table.compared,
        "answersTitle": "Right answer" if table.answer_fields else "Checked against",
        "kinds": _kinds(table, result),
        "numbers": [_number(each, chosen) for each in result.case_values if each.number in drawn],
    }
    data = b"".join([b'{"head":', script_json(head), b',"cases":[', entries, b"]}"])
    counts = Counter(pair for own in marks.values() for pair in {mark[:2] for mark in own})
    caveats = _caveats(listed, len(table.cases), len(marks), cut)
    causes = Counter(chain.from_iterable(marks.values()))
    return Listing(data.decode(), chosen, caveats, counts, causes)


def number_label(name: str, *, synthetic: bool) -> str:
    """Name a number as the page's filter and its address do."""
    return f"{name}, on synthetic cases" if synthetic else name


def _kinds(table: Table, result: Result) -> list[str]:
    """List the kinds of mark that this run could have given."""
    absent = {"worse", "better", "changed"} if result.score else {"failing"}
    if not result.must_pass:
        absent.add("pinned")
    if table.repeats == 1:
        absent.add("varies")
    return [kind for kind in KINDS if kind not in absent]


def _caveats(listed: int, total: int, marked: int, cut: bool) -> list[str]:
    found = []
    if listed < total:
        found.append(
            f"{listed:,} of {total:,} cases are listed, to stay within {MOST_BYTES / 1e6:g} MB "
            f"and {MOST_OUTPUTS:,} outputs. Those that flipped, vary or failed came first: "
            f"{min(listed, marked):,} of {marked:,} are here. The figures above use every case."
        )
    if cut:
        found.append(f"Texts are cut after {LONGEST_TEXT:,} characters.")
    return [*found, "`scaffold export` writes every row in full."] if found else []


def _number(values: CaseValues, chosen: Sequence[int]) -> dict[str, Any]:
    number = values.number
    return {
        "name": number_label(number.name, synthetic=values.synthetic),
        "style": number.style,
        "sign": (1 if number.rises else -1) * number.direction_known,
        "column": values.column,
        "values": [[own[index] for index in chosen] for own in values.arms.values()],
    }


def _marks(table: Table, result: Result) -> dict[int, list[Mark]]:
    places = {case.id: index for index, case in enumerate(table.cases)}
    marks: dict[int, list[Mark]] = defaultdict(list)
    if score := result.score:
        for id in score.failing_ids:
            marks[places[id]].append(("failing", score.arm, ""))
    for arm, comparison in result.comparisons.items():
        flips, metric = comparison.flips, result.metric.name
        moves = [
            *((places[id], "worse", metric) for id in flips.lost_ids),
            *((places[id], "better", metric) for id in flips.gained_ids),
            *_failure_moves(table, arm),
            *_limit_moves(result, arm),
        ]
        moved = {index for index, _, _ in moves}
        moves += [(n, "changed", name) for n, name in _changed(table, arm) if n not in moved]
        for index, kind, cause in moves:
            marks[index].append((kind, arm, cause))
    for arm, rows in table.arms.items():
        errors = {(n // table.repeats, x.kind) for n, own in rows.errors.items() for x in own}
        for index, kind in sorted(errors):
            marks[index].append(("error", arm, kind))
        for id in pinned.failed if (pinned := result.must_pass_of(arm)) else ():
            marks[places[id]].insert(0, ("pinned", arm, ""))
        for id in result.arms[arm].varying_ids:
            marks[places[id]].append(("varies", arm, result.metric.name))
    return dict(marks)


def _failure_moves(table: Table, arm: str) -> Iterator[tuple[int, str, str]]:
    """Find the cases on which the app itself fails more or less often than in the baseline."""
    for kind, more, fewer in (
        ("app", "new crash", "crash fixed"),
        ("timeout", "new timeout", "timeout fixed"),
    ):
        old, new = (
            Counter(n // table.repeats for n, own in rows.errors.items() if own[0].kind == kind)
            for rows in (table.baseline, table.arms[arm])
        )
        yield from ((index, "worse", more) for index in new - old)
        yield from ((index, "better", fewer) for index in old - new)


def _limit_moves(result: Result, arm: str) -> Iterator[tuple[int, str, str]]:
    """Find the cases that moved a share with a limit, such as a control that is now acted on."""
    for values in result.case_values:
        number = values.number
        is_limited = number.at_most is not None or number.at_least is not None
        if not (is_limited and number.percent) or number.role == "metric":
            continue
        pairs = zip(next(iter(values.arms.values())), values.arms[arm], strict=True)
        for index, (old, new) in enumerate(pairs):
            if old != new and isinstance(old, float) and isinstance(new, float):
                yield index, "better" if (new > old) == number.rises else "worse", number.name


def _changed(table: Table, arm: str) -> Iterator[tuple[int, str]]:
    """Find the cases on which a boolean column is true more or less often than in the baseline."""
    for name in boolean_columns(table):
        gains: Counter[int] = Counter()
        pairs = zip(table.baseline.cells[name], table.arms[arm].cells[name], strict=True)
        for row, (old, new) in enumerate(pairs):
            if old != new and old is not None and new is not None:
                gains[row // table.repeats] += 1 if new else -1
        yield from ((index, name) for index, gain in gains.items() if gain)


def _by_interest(marks: dict[int, list[Mark]], total: int) -> Iterator[int]:
    """Order the cases. The kinds take turns, so that a flood of one leaves room for the others."""
    by_kind: dict[str, list[int]] = {kind: [] for kind in KINDS}
    # A score lists its failing cases from the worst down.
    failing = [index for index, own in marks.items() if any(x[0] == "failing" for x in own)]
    for index in dict.fromkeys([*failing, *sorted(marks)]):
        for kind, _, _ in marks[index]:
            by_kind[kind].append(index)
    turns = dict.fromkeys(chain.from_iterable(zip_longest(*by_kind.values())))
    yield from (index for index in turns if index is not None)
    yield from (index for index in range(total) if index not in marks)


def _columns(table: Table) -> list[str]:
    """List the plan's columns, and then the measurements that were observed."""
    arms = table.arms.values()
    names = dict.fromkeys(name for arm in arms for name in arm.cells)
    seen = [name for name in USAGE if any(x is not None for a in arms for x in a.cells[name])]
    return [*(name for name in names if name not in USAGE), *seen]


def _entries(
    table: Table,
    result: Result,
    chosen: Sequence[int],
    marks: dict[int, list[Mark]],
    columns: Sequence[str],
) -> Iterator[tuple[Any, ...]]:
    """Yield `(id, marks, slices, inputs, answers, other fields, *rows)`, rows by repeat and arm."""
    metric = next(each for each in result.case_values if each.number.role == "metric")
    labels: dict[tuple[str, int], list[tuple[str, float, str]]] = defaultdict(list)
    for label in table.labels:
        for arm, rows in label.rows.items():
            for n in rows:
                labels[arm, n].append((label.column, label.passed, label.reason))
    fields = table.slice_fields
    for index in chosen:
        case = table.cases[index]
        # A slice's figure covers only the cases that the metric counts, and so must its list.
        is_counted = any(own[index] is not None for own in metric.arms.values())
        aside = "" if is_counted else " (not in the metric)"
        slices = [f"{field}: {slice_value(case, field)}{aside}" for field in fields]
        own_rows = (
            _row(row, labels.get((row.arm, index * table.repeats + row.repeat)), columns)
            for row in sorted(table.rows_of(index), key=attrgetter("repeat"))
        )
        answers, others = _fields(case, table.answer_fields or table.checked_fields)
        yield case.id, marks.get(index, ()), slices, case.inputs, answers, others, *own_rows


def _fields(case: Case, answer_fields: Sequence[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split what the app did not see into the right answer and the rest."""
    others = flatten({k: v for k, v in case.fields.items() if k not in case.inputs}, answer_fields)
    answers = {name: others.pop(name) for name in answer_fields if name in others}
    if case.control:
        others.setdefault("control", True)
    if case.synthetic:
        others.setdefault("synthetic", True)
    return answers, others


def _row(row: Row, labels: object, columns: Sequence[str]) -> tuple[Any, ...]:
    """Return `(output, errors, reasons, people's labels, *cells)`."""
    errors = [
        (each.kind, each.column, with_short_paths(each.message), with_short_paths(each.detail))
        for each in row.errors
    ]
    return row.output, errors or None, row.reasons or None, labels, *map(row.value, columns)


def _shortened(entry: tuple[Any, ...]) -> list[Any]:
    """Cut each input, field, output and cell apart, so that the entry keeps its shape."""

    def short(value: Any) -> Any:
        return shortened_data(value, LONGEST_TEXT)

    records = [{name: short(value) for name, value in each.items()} for each in entry[3:6]]
    rows = [
        (
            short(output),
            errors and [list(map(short, each)) for each in errors],
            reasons and {name: short(reason) for name, reason in reasons.items()},
            labels and [list(map(short, each)) for each in labels],
            *map(short, cells),
        )
        for output, errors, reasons, labels, *cells in entry[6:]
    ]
    return [*entry[:3], *records, *rows]
