"""Moving cases from the holdout to dev inside a case file, and changing no other byte of it."""

import re
import tempfile
from collections.abc import Collection
from itertools import count
from pathlib import Path

from scaffolder.cases.fields import column
from scaffolder.cases.formats.reading import format_of, read_records
from scaffolder.cases.loading.roles import known_fields
from scaffolder.errors import Location, ScaffoldError
from scaffolder.experiment.data import Cases
from scaffolder.files.text import read_text, write_text

_WORD = re.compile(r"(?<![\w&*])holdout(?!\w)", re.IGNORECASE)


def moved_to_dev(path: Path, spec: Cases, field: str, positions: Collection[int]) -> str:
    """The file's text with `field` set to dev in the records at these positions.

    Every `holdout` in a copy of the text is numbered, and the copy is read. The numbers that turn
    up in the field say which words to replace, whatever the format and its quoting.
    """
    if format_of(path) == "workbook":
        raise ScaffoldError(
            f"cannot change `{field}` inside {path.name}",
            help="save it as CSV, or list the splits' families in the plan",
        )
    text, numbers = read_text(path, "utf-8"), count()
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, path.name)
        write_text(copy, _WORD.sub(lambda word: f"{word[0]}_{next(numbers)}", text))
        records = read_records(copy, known_fields(spec))
    cells = column(records.rows, field)
    wanted = [str(cells[n]).strip().rpartition("_")[2] for n in positions]
    if not all(map(str.isdigit, wanted)):
        raise ScaffoldError(
            f"cannot find where `{field}` is typed", help="write it plainly", at=Location(path)
        )
    chosen, numbers = set(map(int, wanted)), count()
    return _WORD.sub(lambda word: "dev" if next(numbers) in chosen else word[0], text)
