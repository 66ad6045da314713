"""The outputs of a table that can be judged or labelled."""

from collections.abc import Iterator
from typing import Any

from scaffolder.table.table import ArmRows


def failed_rows(rows: ArmRows) -> set[int]:
    """The rows whose call gave no output. A judge's or a scorer's error spoils only its column."""
    return {row for row, errors in rows.errors.items() if errors[0].column is None}


def answered(rows: ArmRows) -> Iterator[tuple[int, Any]]:
    """Each row that has an output, with it. None is an output too, if the app returned that."""
    failed = failed_rows(rows)
    return ((row, output) for row, output in enumerate(rows.outputs) if row not in failed)
