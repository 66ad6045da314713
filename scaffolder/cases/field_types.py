"""Turning a file's records into cases' fields, with the types that the plan declares."""

import json
import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import orjson

from scaffolder.cases.case import ABSENT, column, put_field
from scaffolder.cases.fixtures import MAX_CASE_BYTES, Fixtures
from scaffolder.cases.formats.records import Records
from scaffolder.cases.named_fields import flags, naming_fields
from scaffolder.cases.problems import Problems
from scaffolder.experiment import Cases, FieldType
from scaffolder.phrases import quoted

_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0", ""), False),
}
_WHOLE = re.compile(r"([-+]?\d{1,20})(\.0{1,2})?")
_SCIENTIFIC = re.compile(r"[-+]?\d(\.(?P<decimals>\d{1,20}))?[eE]\+?(?P<power>\d{1,2})")
_DECIMAL = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")

MAX_DEPTH = 64


def parse_boolean(value: object) -> bool:
    """Read `TRUE`, `no`, `0` and their like. Nothing is false; anything else is a ValueError."""
    if value is None:
        return False
    if (found := _BOOLEANS.get(str(value).strip().lower())) is None:
        raise ValueError("write true or false (or yes, no, 1, 0); an empty cell is false")
    return found


def _digits(value: object) -> str:
    return "" if value is None else str(value).strip().replace("\N{MINUS SIGN}", "-")


def _parse_int(value: object) -> int | None:
    if not (text := _digits(value)):
        return None
    if scientific := _SCIENTIFIC.fullmatch(text):
        text = _written_out(scientific)
    # `3.0` is how a data frame saves a whole number; `3.000` may be three thousand.
    match = _WHOLE.fullmatch(text)
    if not match or not -(2**63) <= int(match[1]) < 2**64:
        if text.lstrip("+-").isdecimal():
            raise ValueError("it is over 64 bits: leave the field as text, and read it with int()")
        raise ValueError("write only digits, with no unit and no mark between thousands")
    return int(match[1])


def _written_out(number: re.Match[str]) -> str:
    """Write `1.5E+01` as `15`. A spreadsheet saves 123456789012 as `1.23457E+11`, which is lost."""
    value = Decimal(number[0])
    if value != value.to_integral_value():
        raise ValueError("write a whole number, or declare the field as `float`")
    if number["decimals"] and len(number["decimals"]) < int(number["power"]):
        raise ValueError("a spreadsheet may have rounded it: write all of its digits")
    return str(int(value))


def _parse_float(value: object) -> float | None:
    if not (text := _digits(value)):
        return None
    if not _DECIMAL.fullmatch(text) or math.isinf(float(text)):
        raise ValueError("write it like 1234.5: a decimal point, no unit, no thousands mark")
    return float(text)


def _parse_json(value: object) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value, parse_constant=lambda _: None) if value.strip() else None
    except (ValueError, RecursionError):
        raise ValueError('write JSON, with double quotes: ["a", "b"] or {"a": 1}') from None


PARSERS: dict[FieldType, tuple[str, Callable[[object], Any]]] = {
    "int": ("a whole number", _parse_int),
    "float": ("a number", _parse_float),
    "bool": ("true or false", parse_boolean),
    "json": ("JSON", _parse_json),
}
"""What each type is called, and its parser, whose ValueError says what to write."""


def prepare(records: Records, spec: Cases, fixtures: Fixtures | None, problems: Problems) -> None:
    """Change the records in place. Those beyond the limits are reported and left out."""
    _settle_names_and_labels(records, spec)
    marked = _drop_unstorable(records, problems)
    if fixtures:
        for n in marked:
            fixtures.resolve(records.rows[n], records.at(n))
        for n, row in enumerate(records.rows) if spec.file_fields else ():
            fixtures.refer_to_files(row, records.at(n))
    for field, kind in spec.types.items():
        if kind in PARSERS:
            _convert(records, field, kind, problems)
    # A fixture or a parsed cell may have taken a row past the limits.
    if marked or "json" in spec.types.values():
        _drop_unstorable(records, problems)
    for flag in flags(spec).values():
        if isinstance(flag, str) and spec.types.get(flag) != "bool":
            _convert(records, flag, "bool", problems)


def _settle_names_and_labels(records: Records, spec: Cases) -> None:
    names = naming_fields(spec)
    for field in names - spec.types.keys():
        _keep_text(records, field, strip=True)
    for field in set(spec.labels) - names - spec.types.keys():
        if not _is_plain(records, column(records.rows, field)):
            _keep_text(records, field, strip=False)
    if records.header:
        for field in {*spec.labels, *spec.reads, *spec.slices} - set(spec.inputs.values()):
            _drop_stray_spaces(records, field)


def _keep_text(records: Records, field: str, *, strip: bool) -> None:
    for row, value in zip(records.rows, column(records.rows, field), strict=True):
        if isinstance(value, str):
            if strip and value != value.strip():
                put_field(row, field, value.strip())
        elif isinstance(value, int | float):
            put_field(row, field, records.as_typed(value))
            records.made_text.add(field)


def _drop_stray_spaces(records: Records, field: str) -> None:
    """Read `cards ` as `cards` if the column has both: nobody can see that in a spreadsheet."""
    cells = column(records.rows, field)
    seen = {cell for cell in cells if type(cell) is str}
    slips = {cell: bare for cell in seen if (bare := cell.strip(" \xa0")) != cell and bare in seen}
    if not slips:
        return
    for row, cell in zip(records.rows, cells, strict=True):
        if type(cell) is str and cell in slips:
            put_field(row, field, slips[cell])


def _is_plain(records: Records, values: Iterable[Any]) -> bool:
    """Tell whether labels can stay numbers: none is text, and none is spelled like `1.10`."""
    return not any(isinstance(value, str) or id(value) in records.numerals for value in values)


def _convert(records: Records, field: str, kind: FieldType, problems: Problems) -> None:
    noun, parse = PARSERS[kind]
    rule = "bad-boolean" if kind == "bool" else "bad-value"
    for n, value in enumerate(column(records.rows, field, ABSENT)):
        if value is ABSENT:
            continue
        try:
            value = parse(value)
        except ValueError as error:
            message = f"`{field}` must be {noun}, not {quoted(value)}"
            problems.add(rule, message, records.at(n), str(error), cause=field)
            value = parse(None)
        put_field(records.rows[n], field, value)


def _drop_unstorable(records: Records, problems: Problems) -> list[int]:
    """Drop the rows that cannot be stored, and return which of the rest may name a fixture."""
    marked, kept = [], []
    for n, row in enumerate(records.rows):
        try:
            data, fault = orjson.dumps(row), ""
        except TypeError as error:
            data, fault = b"", str(error)
        fits = not (fault or len(data) > MAX_CASE_BYTES or _is_too_deep(row, data))
        kept.append(fits)
        if fits:
            marked.append(b'"@' in data or b'"file://' in data)
        else:
            _refuse(records, n, fault, problems)
    records.keep(kept)
    return [n for n, mark in enumerate(marked) if mark]


def _is_too_deep(row: Any, data: bytes) -> bool:
    if data.count(b"{") + data.count(b"[") <= MAX_DEPTH:
        return False
    level = [row]
    for _ in range(MAX_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for values in inner for value in values if isinstance(value, dict | list)]
    return bool(level)


def _refuse(records: Records, index: int, fault: str, problems: Problems) -> None:
    if not fault or "recursion" in fault.lower():
        message = f"this case is over {MAX_CASE_BYTES >> 20} MiB, or nested over {MAX_DEPTH} deep"
        problems.add("case-too-large", message, records.at(index), "shorten or flatten it")
    else:
        help = "put quotes around a very long number, and remove half characters such as \\ud83d"
        problems.add("bad-value", f"this case cannot be stored: {fault}", records.at(index), help)
