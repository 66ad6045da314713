"""What a judged column asks, and how its judge is reached."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from scaffolder.errors import ScaffoldError
from scaffolder.experiment.columns import Judged
from scaffolder.experiment.experiment import Judge
from scaffolder.files.text import read_text

SETTINGS_VARIABLE = "SCAFFOLD_JUDGE"


def question_text(column: Judged, folder: Path) -> str:
    """The question, or the rubric that it names, whatever line endings git gave that file."""
    text = column.question
    if text.startswith("@"):
        text = read_text(folder / text[1:]).replace("\r\n", "\n")
    if not text.strip():
        raise ScaffoldError(
            f"the judge of `{column.name}` is asked nothing",
            help=f"say what passes in {column.question[1:] or 'its `judge`'}",
        )
    return text.strip()


def with_settings(environment: Mapping[str, str], judge: Judge) -> dict[str, str]:
    """The environment of the judge's worker."""
    return {**environment, SETTINGS_VARIABLE: json.dumps(asdict(judge))}
