"""A snapshot's `.git`: a repository of its own, at the arm's commit.

It borrows the user's objects as alternates, and has copies of the refs. Whatever git writes
therefore stays in the snapshot. It has no remotes and no hooks, and of the user's settings only
the author's name and address, so it holds no credential.
"""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from scaffolder.git.app_source import AppSource
from scaffolder.git.blobs import ObjectStore
from scaffolder.git.command import Git, as_records
from scaffolder.git.slots import remove
from scaffolder.git.tree import Tree

_RECORD = "scaffold-state"
"""Written last: a hash of what the folder was made from, then the names in the folder."""

# A file's time comes from its content, so time and size tell git all that it needs.
_CONFIG = f"""\
[core]
repositoryformatversion = 1
bare = false
checkStat = minimal
trustctime = false
fsmonitor = false
splitIndex = false
sparseCheckout = false
hooksPath = {os.devnull}
[index]
version = 2
[gc]
auto = 0
[maintenance]
auto = false
"""
# Tells git that objects may be missing, without saying where to fetch them.
_PARTIAL = "[extensions]\npartialClone = none\n"
_SHA256 = "[extensions]\nobjectFormat = sha256\n"
# A snapshot holds the committed bytes, which must not be converted again.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"


def write_git_folder(folder: Path, source: AppSource, tree: Tree, untouched_before: int) -> None:
    """Give a finished snapshot its `.git`, unless the right one is there and has not been touched.

    `untouched_before` is when, in nanoseconds, the folder was last handed to an app.
    """
    place, committed = folder / ".git", source.committed(tree)
    changed = committed.changed(tree) if tree is not committed else []
    texts, objects = _text_files(source, tree.commit), source.repository.shared_folder / "objects"
    changes = [(path, path in tree.files) for path in changed]
    key = hashlib.sha256(ascii([texts, objects, committed.fingerprint, changes]).encode())
    if _is_intact(place, key.hexdigest(), untouched_before):
        return
    if os.path.lexists(place):
        remove(place)
    for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags"):
        (place / name).mkdir(parents=True)
    for name, text in texts.items():
        _write(place / name, text)
    git = Git(folder).using(GIT_DIR=".git", GIT_WORK_TREE=".")
    _stage(git, committed, changed)
    _hide_files_left_out(git, source.repository.git, tree.commit)
    _note_changes(git, committed, tree, changed)
    _copy_author(source.repository.git, git)
    # Last, because git touches an object that it would write and finds among the alternates.
    _write(place / "objects/info/alternates", _lines(_object_folders(objects, committed)))
    _write(place / _RECORD, _lines([key.hexdigest(), *sorted([*os.listdir(place), _RECORD])]))


def _text_files(source: AppSource, commit: str) -> dict[str, str]:
    """Work out HEAD, the refs and the settings, by path from `.git`."""
    repository, (refs, branch) = source.repository, source.refs
    is_partial = any((repository.shared_folder / "objects/pack").glob("*.promisor"))
    ignored = (re.sub(r"([\\*?[ ])", r"\\\1", path) for path in source.extras.outermost)
    texts = {
        "HEAD": f"{commit}\n",
        "config": _CONFIG + _SHA256 * (len(commit) == 64) + _PARTIAL * is_partial,
        "packed-refs": _lines(f"{ref.commit} {name}" for name, ref in refs.items()),
        "info/attributes": _ATTRIBUTES,
        # An older .gitignore may not name them, and `data/` does not match a link.
        "info/exclude": _lines(["__pycache__/", *(f"/{p}" for p in ignored if "\n" not in p)]),
    }
    texts |= {name: f"ref: {ref.target}\n" for name, ref in refs.items() if ref.target}
    if branch:  # The same name in every arm, so that only the commit differs.
        texts |= {"HEAD": f"ref: refs/heads/{branch}\n", f"refs/heads/{branch}": f"{commit}\n"}
    if shallow := repository.shallow_commits:
        texts["shallow"] = _lines(sorted(shallow))
    return texts


def _stage(git: Git, committed: Tree, changed: list[str]) -> None:
    """Fill the index with the committed files, so that `status` shows only the `changed` ones."""
    entries = (f"{mode} {blob}\t{path}" for path, (mode, blob) in committed.files.items())
    git.run("update-index", "-z", "--index-info", stdin=as_records(entries))
    git.attempt("update-index", "-q", "--refresh")
    # Git LFS files are here in full, where the commit has pointers.
    if large := set(git.records("diff-files", "--name-only")).difference(changed):
        git.run("update-index", "--assume-unchanged", "-z", "--stdin", stdin=as_records(large))


def _hide_files_left_out(own: Git, users: Git, commit: str) -> None:
    """Have git read the index as the commit's tree. Eval folders would else show as deleted."""
    staged = own.ask("write_tree", missing_ok=True)
    if staged != (whole := users.ask("rev_parse", f"{commit}^{{tree}}")):
        _write(own.folder / ".git/refs/replace" / whole, f"{staged}\n")


def _note_changes(git: Git, committed: Tree, tree: Tree, changed: list[str]) -> None:
    """Make `ls-files` list the files that the snapshot has, new ones included."""
    if deleted := [path for path in changed if path not in tree.files]:
        git.run("update-index", "--force-remove", "-z", "--stdin", stdin=as_records(deleted))
    if any(path not in committed.files for path in changed):
        git.attempt("add", "--intent-to-add", ".")


def _copy_author(users: Git, own: Git) -> None:
    """Let the app commit where the user's identity is set for this repository alone."""
    listed = users.attempt("config", "--local", "--get-regexp", r"^user\.(name|email)$").text
    for name, _, value in (line.partition(" ") for line in listed.splitlines()):
        own.attempt("config", "--local", "--", name, value)


def _object_folders(objects: Path, committed: Tree) -> list[str]:
    """List the repository's object folder, then those of its submodules."""
    stores = {id(each): each for each in committed.origins.values()}.values()
    inner = (each.folder / "objects" for each in stores if isinstance(each, ObjectStore))
    return list(dict.fromkeys(map(str, [objects, *inner])))


def _is_intact(place: Path, key: str, untouched_before: int) -> bool:
    try:
        # The folder's own time says nothing: `git status` makes and removes a lock file there.
        expected = _lines([key, *sorted(os.listdir(place))])
        return (
            not place.is_symlink()
            and (place / _RECORD).read_bytes() == os.fsencode(expected)
            and _is_older(str(place), untouched_before)
        )
    except OSError:
        return False


def _is_older(folder: str, moment: int) -> bool:
    """Tell whether nothing below `folder` has changed since `moment`."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.stat(follow_symlinks=False).st_ctime_ns >= moment:
                return False
            # Loose objects are only ever added or removed, which their folder's time shows.
            is_loose = len(entry.name) == 2 and folder.endswith("/.git/objects")
            if entry.is_dir() and not is_loose and not _is_older(entry.path, moment):
                return False
    return True


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(os.fsencode(text))
