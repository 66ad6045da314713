"""What writing a project would do to each file that is already there."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from difflib import unified_diff
from enum import Enum
from itertools import islice
from pathlib import Path

from scaffolder.generate.manifest import digest

MAX_DIFF_LINES = 200
MAX_DIFF_BYTES = 200_000


class State(Enum):
    WRITTEN = "written"
    UNCHANGED = "unchanged"
    EDITED = "edited"
    """Generated once, and changed by the user since."""
    DELETED = "deleted"
    """Generated once, and deleted by the user since."""
    FOREIGN = "foreign"
    """The user's own file, under a name that the project wants."""


@dataclass(frozen=True)
class Change:
    name: str
    state: State
    wanted: bytes
    found: bytes = b""

    def diff(self) -> str:
        """From the file that is there to the one that would be generated."""
        if max(len(self.found), len(self.wanted)) > MAX_DIFF_BYTES:
            return f"{self.name} is too large to show as a diff"
        old, new = (
            each.decode(errors="replace").splitlines() for each in (self.found, self.wanted)
        )
        names = f"{self.name} (yours)", f"{self.name} (generated)"
        lines = unified_diff(old, new, *names, lineterm="")
        shown = list(islice(lines, MAX_DIFF_LINES))
        return "\n".join(shown + (["..."] if next(lines, None) else []))


def compare(
    folder: Path,
    wanted: Mapping[str, bytes],
    recorded: Mapping[str, str],
    *,
    essential: Container[str],
    force: bool,
) -> Iterator[Change]:
    """Say what becomes of each wanted file. A deleted one comes back only if it is `essential`.

    `force` gives up edits and deletions. It never reaches a file that was not generated.
    """
    for name, content in wanted.items():
        path = folder / name
        if not path.is_file():
            if path.exists() or path.is_symlink():
                state = State.FOREIGN
            elif name in recorded and name not in essential and not force:
                state = State.DELETED
            else:
                state = State.WRITTEN
            yield Change(name, state, content)
            continue
        found = path.read_bytes()
        if digest(found) == digest(content):
            state = State.UNCHANGED
        elif name not in recorded or path.is_symlink():
            state = State.FOREIGN
        else:
            state = State.WRITTEN if force or digest(found) == recorded[name] else State.EDITED
        yield Change(name, state, content, found)
