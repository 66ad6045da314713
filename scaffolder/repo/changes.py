"""A variant's change to one file of the app."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from scaffolder.errors import ScaffoldError
from scaffolder.experiment.app import Edit, Replacement
from scaffolder.repo.blobs import blob_id, for_hashing
from scaffolder.repo.command import Git
from scaffolder.repo.tree import Tree


class OldTextAbsentError(ScaffoldError):
    """An edit's `old` is not in the file."""


class OldTextRepeatedError(ScaffoldError):
    """An edit's `old` is in the file more than once."""


class EmptyEditError(ScaffoldError):
    """An edit's `old` equals its `new`."""


class MissingReplacementError(ScaffoldError):
    """The file that should take another's place cannot be read."""


def edited(tree: Tree, edit: Edit) -> Tree:
    """A line break in `old` matches either kind, and `new` gets the kind that the file has."""
    data = tree.read(edit.file)
    old, new = (text.replace("\r\n", "\n").encode() for text in (edit.old, edit.new))
    if old == new:
        raise EmptyEditError(
            f"`old` and `new` are the same, so {edit.file} would not change",
            help="put the text to try in `new`",
        )
    start, end = _only_match(data, old, edit.file)
    line = data[start : data.find(b"\n", end) + 1]
    if b"\r\n" in (line if b"\n" in line else data):
        new = new.replace(b"\n", b"\r\n")
    return tree.with_file(edit.file, data[:start] + new + data[end:])


def replaced(tree: Tree, replacement: Replacement, folder: Path) -> Tree:
    """The new file gets the line endings that it would be committed with in the old one's place."""
    tree.read(replacement.file)
    source = folder / replacement.source
    try:
        data = source.read_bytes()
    except OSError as error:
        raise MissingReplacementError(
            f"cannot read {source}: {error.strerror}",
            help="give the replacement's path from the plan's folder",
        ) from error
    unix = data.replace(b"\r\n", b"\n")
    if unix != data:
        with TemporaryDirectory() as scratch:
            git = for_hashing(Git(tree.root), scratch)
            blob = git.run("hash-object", "--stdin", f"--path={replacement.file}", stdin=data).text
        if blob == blob_id(unix, like=blob):
            data = unix
    return tree.with_file(replacement.file, data)


def _only_match(data: bytes, old: bytes, file: str) -> tuple[int, int]:
    pattern = re.compile(rb"(?:\r\n|(?<!\r)\n)".join(map(re.escape, old.split(b"\n"))))
    first = pattern.search(data) if old else None
    if first is None:
        words = b" ".join(old.split())
        respaced = words and words in b" ".join(data.split())
        raise OldTextAbsentError(
            f"the text in `old` is not in {file}",
            help="it is there with other spaces or line breaks; copy those exactly too"
            if respaced
            else "copy it exactly from the candidate's version of the file",
        )
    if second := pattern.search(data, first.start() + 1):
        lines = [data.count(b"\n", 0, match.start()) + 1 for match in (first, second)]
        where = f"line {lines[0]}" if lines[0] == lines[1] else f"lines {lines[0]} and {lines[1]}"
        raise OldTextRepeatedError(
            f"the text in `old` is in {file} more than once, on {where}",
            help="add the words around it to `old` and `new`, so that only one place matches",
        )
    return first.span()
