"""A rubric's text, and the footer in which `scaffold align` lists the cases that it learned from.

The list is kept in the rubric's own file, so that it lasts through edits, copies and renamings.
"""

import re
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from scaffolder.errors import ScaffoldError
from scaffolder.files import read_text
from scaffolder.measures import Judged

_FOOTER = re.compile(r"<!--\s*learned-from v1\b[^<>]*?:([0-9a-f\s]*)-->")
_EXPLANATION = (
    "<!-- learned-from v1. Keep this comment when you edit the rubric. The judge never sees it.\n"
    "Labels on these cases shaped the rubric, so they cannot test it:"
)


class Rubric(NamedTuple):
    text: str
    learned_from: frozenset[str] = frozenset()
    """The marks of the cases whose labels shaped it."""

    def as_file(self) -> str:
        if not self.learned_from:
            return f"{self.text}\n"
        return f"{self.text}\n\n{_EXPLANATION}\n{_wrapped(self.learned_from)}\n-->\n"


def read_rubric(column: Judged, folder: Path) -> Rubric:
    """Get a judged column's question, or read the file that it names."""
    whole = column.question
    if whole.startswith("@"):
        whole = read_text(folder / whole[1:]).replace("\r\n", "\n")
    text, place = _FOOTER.sub("", whole).strip(), column.question[1:] or "its `judge`"
    if not text:
        message = f"the judge of `{column.name}` is asked nothing"
        raise ScaffoldError(message, help=f"say what passes in {place}")
    if re.search(r"<!--\s*learned-from\b", text):
        raise ScaffoldError(
            f"the `learned-from` comment in the rubric of `{column.name}` cannot be read",
            help="restore it from git, or upgrade plan-to-eval if a newer release wrote it",
        )
    return Rubric(text, frozenset(" ".join(_FOOTER.findall(whole)).split()))


def _wrapped(marks: Iterable[str]) -> str:
    return textwrap.fill(" ".join(sorted(marks)), width=100)
