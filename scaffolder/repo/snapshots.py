"""A folder in which one arm runs: a tree's files, and the checkout's ignored ones."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from scaffolder.errors import ScaffoldError
from scaffolder.repo.arms import AppSource
from scaffolder.repo.mirror import mirror
from scaffolder.repo.slots import hold_slot, remove
from scaffolder.repo.tree import Tree

_MARKER = ".scaffold-seal"
"""Written when a snapshot is complete. Its time counts; its text only helps to pick a slot."""


@contextmanager
def snapshot(source: AppSource, tree: Tree) -> Iterator[Path]:
    """A folder with the tree's bytes and modes, which is the caller's alone until the block ends.

    It has the checkout's name. Symlinks that lead into the checkout lead into the snapshot instead.
    """
    ids = [tree.commit, tree.fingerprint]
    family = "\0".join([str(tree.root), *source.app.paths])
    with ExitStack() as held:
        try:
            slot = held.enter_context(hold_slot(family, lambda slot: _closeness(slot, ids)))
            folder, marker = slot / (tree.root.name or "app"), slot / _MARKER
            for stray in set(slot.iterdir()) - {folder, marker}:
                remove(stray)
            mirror(folder, tree, source.extras, marker.stat().st_mtime_ns if marker.exists() else 0)
            _mark_complete(marker, ids)
        except OSError as error:
            raise ScaffoldError(
                f"cannot write a snapshot of the app: {error}",
                help="set SCAFFOLD_SNAPSHOTS to a folder with room that you can write to, or "
                "check out less with `prompts.paths`",
            ) from error
        yield folder


def _closeness(slot: Path, ids: list[str]) -> int:
    try:
        held = (slot / _MARKER).read_bytes()
    except OSError:
        return 0
    return sum(weight for weight, id in enumerate(ids, 1) if id.encode() in held)


def _mark_complete(marker: Path, ids: list[str]) -> None:
    marker.write_text(" ".join(ids), encoding="utf-8")
    # File times advance in ticks. Files of the marker's own tick could not be told from the app's
    # edits, and would be written again next time.
    written = marker.stat().st_mtime_ns
    for _ in range(20):
        marker.touch()
        if marker.stat().st_mtime_ns > written:
            return
        time.sleep(0.001)
