"""A snapshot's `.git`: a repository of its own, at the arm's commit.

It borrows the user's objects as alternates, and has copies of the refs. Whatever git writes
therefore stays in the snapshot. It has no remotes and no hooks, and of the user's settings only
the author's name and address, so it holds no credential.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from weakref import WeakKeyDictionary

from scaffolder.git.app_source import AppSource
from scaffolder.git.blobs import ObjectStore
from scaffolder.git.command import Git, as_records
from scaffolder.git.slots import remove
from scaffolder.git.tree import Tree

_RECORD = "scaffold-state"
"""Written last: hashes of the commit's state and of today's, then the names in the folder."""
_COMMITTED_INDEX = "scaffold-index"
_OFTEN_CHANGED = ("packed-refs", "info/exclude")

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

_started = WeakKeyDictionary[AppSource, dict[str, dict[Path, bytes]]]()
"""The files of each new `.git`, by the hash of its commit's state."""


def write_git_folder(folder: Path, source: AppSource, tree: Tree, untouched_before: int) -> bool:
    """Give a finished snapshot its `.git`, unless the right one is there and has not been touched.

    `untouched_before` is when, in nanoseconds, the folder was last handed to an app. Return whether
    git had to look at the files.
    """
    place, committed = folder / ".git", source.committed(tree)
    changed = {path: path in tree.files for path in committed.changed(tree)} if tree.dirty else {}
    texts, objects = _text_files(source, tree.commit), source.repository.shared_folder / "objects"
    recent = {name: texts.pop(name) for name in _OFTEN_CHANGED}
    keys = [_hash(texts, objects, committed.fingerprint), _hash(recent, changed)]
    recorded = _recorded_keys(place, untouched_before)
    if recorded == keys:
        return False
    git = Git(folder).using(GIT_DIR=".git", GIT_WORK_TREE=".")
    # The alternates come last: git touches an object that it would write and finds among them.
    if recorded[:1] == keys[:1]:
        (place / _RECORD).unlink()
        (place / "objects/info/alternates").unlink()
        _restore_index(git)
    else:
        _start(git, source, keys[0], texts, committed)
    for name, text in recent.items():
        _write(place / name, text)
    _update_index(git, committed, changed)
    _write(place / "objects/info/alternates", _lines(_object_folders(objects, committed)))
    _write(place / _RECORD, _lines([*keys, *sorted([*os.listdir(place), _RECORD])]))
    return True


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


def _start(git: Git, source: AppSource, key: str, texts: dict[str, str], committed: Tree) -> None:
    """Start a repository. Those of one commit start alike, so all but the first are copies."""
    if os.path.lexists(place := git.folder / ".git"):
        remove(place)
    for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags"):
        (place / name).mkdir(parents=True)
    started = _started.setdefault(source, {})
    if key in started:
        for path, content in started[key].items():
            _write(place / path, content)
        git.attempt("update-index", "-q", "--refresh")
        return
    _create(git, texts, committed)
    _hide_files_left_out(git, source.repository.git, committed.commit)
    _copy_author(source.repository.git, git)
    files = filter(Path.is_file, place.rglob("*"))
    started[key] = {file.relative_to(place): file.read_bytes() for file in files}


def _create(git: Git, texts: dict[str, str], committed: Tree) -> None:
    """Write the settings, and an index of the committed files. This hashes every file once."""
    place = git.folder / ".git"
    for name, text in texts.items():
        _write(place / name, text)
    entries = (f"{mode} {blob}\t{path}" for path, (mode, blob) in committed.files.items())
    git.run("update-index", "--force-write-index", "-z", "--index-info", stdin=as_records(entries))
    git.attempt("update-index", "-q", "--refresh")
    shutil.copyfile(place / "index", place / _COMMITTED_INDEX)


def _hide_files_left_out(own: Git, users: Git, commit: str) -> None:
    """Have git read the index as the commit's tree. Eval folders would else show as deleted."""
    staged = own.ask("write_tree", missing_ok=True)
    if staged != (whole := users.ask("rev_parse", f"{commit}^{{tree}}")):
        _write(own.folder / ".git/refs/replace" / whole, f"{staged}\n")


def _restore_index(git: Git) -> None:
    """Bring the index back to where `_create` leaves it."""
    shutil.copyfile(git.folder / ".git" / _COMMITTED_INDEX, git.folder / ".git/index")
    git.attempt("update-index", "-q", "--refresh")


def _update_index(git: Git, committed: Tree, changed: dict[str, bool]) -> None:
    """Make `ls-files` list the snapshot's files, and `status` the uncommitted changes.

    `changed` tells for each such path whether the snapshot has it.
    """
    # Git LFS files are here in full, where the commit has pointers.
    if large := set(git.records("diff-files", "--name-only")).difference(changed):
        git.run("update-index", "--assume-unchanged", "-z", "--stdin", stdin=as_records(large))
    if deleted := [path for path, is_there in changed.items() if not is_there]:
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


def _recorded_keys(place: Path, untouched_before: int) -> list[str]:
    """Read what `.git` was made from. If it is missing or has been touched, that is nothing."""
    try:
        lines = os.fsdecode((place / _RECORD).read_bytes()).splitlines()
        # The folder's own time says nothing: `git status` makes and removes a lock file there.
        is_whole = not place.is_symlink() and lines[2:] == sorted(os.listdir(place))
        return lines[:2] if is_whole and _is_older(str(place), untouched_before) else []
    except OSError:
        return []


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


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _write(file: Path, text: str | bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(os.fsencode(text))
