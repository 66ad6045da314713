"""What the reports of `scaffold cases` share."""

from collections.abc import Sequence

from scaffolder.phrases import excerpt

REGENERATE = "The plan has changed: run `scaffold generate` before the next run."


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[excerpt(str(cell), 60) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *counts in cells:
        print("  ".join(["", name.ljust(first), *map(str.rjust, counts, widths)]))


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(excerpt(name, 60) for name in names[:10]) + more
