"""What an eval's earlier name leaves behind, after a new `name` or a copy of its folder."""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from scaffolder.experiment.experiment import STATE
from scaffolder.generate.manifest import digest
from scaffolder.store.records import FILE

_WORKFLOW = re.compile(r"\.github/workflows/eval-([\w.-]+)\.yml")


@dataclass(frozen=True)
class Renaming:
    folder: Path
    old_name: str
    workflow: str
    is_untouched: bool

    @classmethod
    def find(
        cls, folder: Path, recorded: Mapping[str, str], wanted: Container[str]
    ) -> list["Renaming"]:
        """The workflow is the only generated file that bears the name."""
        found = []
        for name, generated in recorded.items():
            if name not in wanted and (match := _WORKFLOW.fullmatch(name)):
                path = folder / name
                is_untouched = path.is_file() and digest(path.read_bytes()) == generated
                found.append(cls(folder, match[1], name, is_untouched))
        return found

    def tidy(self) -> None:
        if self.is_untouched:
            (self.folder / self.workflow).unlink()

    def notes(self) -> Iterator[str]:
        if self.is_untouched:
            yield f"Removed {self.workflow}, the workflow for the old name."
        elif (self.folder / self.workflow).exists():
            yield f"Kept {self.workflow}, which you have edited. It is for the old name."
        if (self.folder / FILE).exists():
            yield (
                f"{FILE} holds the runs of `{self.old_name}`. If this is a copy that starts "
                f"another eval, delete it and {STATE}/, or they will count as this eval's history."
            )
