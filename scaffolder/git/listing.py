"""Listing the files of a commit, or of the working tree as `git add --all` would stage it."""

import os
import posixpath
import re
import stat
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory

from scaffolder.errors import ScaffoldError
from scaffolder.git.blobs import BlobSource, LiveFile, for_hashing
from scaffolder.git.command import Git, as_records
from scaffolder.git.repository import Repository
from scaffolder.git.tree import SUBMODULE, File, is_inside

# The user may have told git to look less closely. Git LFS would store each file that it compares.
_COMPARING = (
    "core.checkStat=default",
    "core.trustctime=true",
    "filter.lfs.clean=",
    "filter.lfs.process=",
    "filter.lfs.required=false",
)
_PLAIN_INDEX = (
    "core.ignoreStat=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "index.sparse=false",
)
_ORDINARY, _SKIP_WORKTREE = "H", "S"
_LOG = re.compile(r"\.log(?:\.[\d_-]+)?\Z|(?:^|/)nohup\.out\Z")


@dataclass
class FileListing:
    """A whole version of a repository. A submodule that cannot be read stays a single entry."""

    files: dict[str, File] = field(default_factory=dict)
    origins: dict[str, BlobSource] = field(default_factory=dict)

    def graft(self, folder: str, inner: "FileListing") -> None:
        """Add the files of a nested repository under `folder`."""
        self.files.pop(folder, None)
        self.files.update({f"{folder}/{path}": file for path, file in inner.files.items()})
        self.origins = inner.origins | self.origins

    def graft_submodules(self, repository: Repository) -> None:
        for path in [path for path, file in self.files.items() if file.mode == SUBMODULE]:
            commit = self.files[path].blob
            if submodule := _submodule_with(commit, repository, path):
                self.graft(path, list_commit(submodule, commit))


def list_commit(repository: Repository, commit: str) -> FileListing:
    """List every file of a commit, with those of its submodules."""
    files = {}
    for record in repository.git.records("ls-tree", "-r", "--full-tree", commit):
        details, path = record.split("\t", 1)
        if not is_inside(path):
            raise ScaffoldError(
                f"commit {commit[:12]} holds the path {path}, which cannot be checked out",
                help="use another commit; `git fsck` describes what is wrong with this one",
            )
        mode, _, blob = details.split(" ")
        files[path] = File(mode, blob)
    listing = FileListing(
        files, dict.fromkeys((blob for _, blob in files.values()), repository.objects)
    )
    listing.graft_submodules(repository)
    return listing


def nested_repository(outer: Repository, path: str) -> Repository | None:
    """Find the repository that is checked out at `path`, if there is one."""
    folder = outer.root / path
    if folder.is_symlink() or not (folder / ".git").exists():
        return None
    inner = Repository.find(folder)
    return inner if inner.root == folder else None


def _submodule_with(commit: str, outer: Repository, path: str) -> Repository | None:
    # A submodule that has since been moved or removed leaves its objects under its first path.
    kept = [folder / "modules" / path for folder in {outer.git_folder, outer.shared_folder}]
    candidates = [nested_repository(outer, path)] + [
        Repository(outer.root / path, Git(each).using(GIT_DIR=".", GIT_WORK_TREE="."), each, each)
        for each in kept
        if each.is_dir()
    ]
    for candidate in filter(None, candidates):
        if candidate.git.attempt("cat-file", "-e", commit).ok:
            return candidate
    return None


class Checkout:
    """The working tree. Names are read at once, and contents only when `listing` asks for them.

    A file that git knows to be unchanged is taken from the index; every other is hashed.
    Saved output is no change to the app, unless it is in `keep`.
    """

    def __init__(self, repository: Repository, keep: Collection[str] = ()) -> None:
        self._repository = repository
        self._staged: dict[str, File] = {}
        self._to_hash: set[str] = set()
        self._nested: dict[str, Checkout] = {}
        self._read_index()
        self._read_untracked()
        self._to_hash -= self._saved_output().difference(keep)
        others = self._to_hash | self._nested.keys()
        self._unchanged = {path: file for path, file in self._staged.items() if path not in others}
        for path in [path for path in self._to_hash if not self._is_file(path)]:
            self._to_hash.remove(path)
            self._nest(path)

    @property
    def paths(self) -> set[str]:
        """Return every path that is not ignored."""
        inner = (f"{at}/{path}" for at, nested in self._nested.items() for path in nested.paths)
        return {*self._unchanged, *self._to_hash, *inner}

    def ignored_paths(self) -> list[str]:
        paths = self._repository.ignored_paths()
        for folder, nested in self._nested.items():
            paths += [f"{folder}/{path}" for path in nested.ignored_paths()]
        return paths

    def listing(self, wanted: Callable[[str], bool]) -> FileListing:
        """List every unchanged file, and the changed and untracked ones that are `wanted`."""
        git, objects = self._repository.git, self._repository.objects
        hashed = self._hash(sorted(filter(wanted, self._to_hash)))
        listing = FileListing(self._unchanged | hashed)
        listing.origins = {file.blob: LiveFile.of(git, path) for path, file in hashed.items()}
        listing.origins.update((blob, objects) for _, blob in self._staged.values())
        listing.graft_submodules(self._repository)
        for folder, nested in self._nested.items():
            listing.graft(folder, nested.listing(_below(folder, wanted)))
        return listing

    def _read_index(self) -> None:
        git = self._repository.git
        skipped = []
        for record in git.records("ls-files", "--stage", "-v"):
            details, path = record.split("\t", 1)
            flag, mode, blob, _ = details.split(" ")
            self._staged[path] = File(mode, blob)
            if mode == SUBMODULE:
                self._nest(path)
            elif flag.upper() == _SKIP_WORKTREE:
                skipped.append(path)
            elif flag != _ORDINARY:
                self._to_hash.add(path)
        if skipped and git.attempt("config", "--bool", "core.sparseCheckout").text == "true":
            # Outside a sparse checkout's folders, an absent file has not been deleted.
            skipped = list(filter(self._is_file, skipped))
        touched = git.using(*_COMPARING).records("diff-files", "--name-only", "--ignore-submodules")
        self._to_hash.update(skipped, touched)

    def _read_untracked(self) -> None:
        paths = self._repository.git.records(
            "ls-files", "--others", "--exclude-standard", "--exclude=__pycache__", "--exclude=*.pyc"
        )
        environments = tuple(
            path.removesuffix("pyvenv.cfg") for path in paths if path.endswith("/pyvenv.cfg")
        )
        for path in paths:
            if not path.startswith(environments):
                self._to_hash.add(path.removesuffix("/"))

    def _saved_output(self) -> set[str]:
        """Find the untracked logs, and the files that this command's own output is going to."""
        found = {path for path in self._to_hash - self._staged.keys() if _LOG.search(path)}
        for descriptor in (1, 2):
            with suppress(OSError):
                if stat.S_ISREG((stream := os.fstat(descriptor)).st_mode):
                    found.update(path for path in self._to_hash if self._is_same(path, stream))
        return found

    def _is_same(self, path: str, file: os.stat_result) -> bool:
        try:
            return os.path.samestat(os.lstat(self._repository.root / path), file)
        except OSError:
            return False

    def _nest(self, folder: str) -> None:
        """Include the repository at `folder`, if there is one."""
        inner = nested_repository(self._repository, folder)
        # A worktree of this same repository is another version of the app, not a part of it.
        if inner and inner.shared_folder != self._repository.shared_folder:
            self._nested[folder] = Checkout(inner)

    def _is_file(self, path: str) -> bool:
        """Tell whether `path` is a file or a symlink, and is not itself behind a symlink."""
        file = f"{self._repository.root}/{path}"
        if not (os.path.isfile(file) or os.path.islink(file)):
            return False
        folder = posixpath.dirname(file)
        return path not in self._staged or os.path.realpath(folder) == folder

    def _hash(self, paths: Sequence[str]) -> dict[str, File]:
        """Stage `paths` in a scratch index. What git stores depends on what was staged before."""
        if not paths:
            return {}
        before = (f"{' '.join(self._staged[p])}\t{p}" for p in paths if p in self._staged)
        with TemporaryDirectory() as scratch:
            git = for_hashing(self._repository.git, scratch)
            git = git.using(*_PLAIN_INDEX, GIT_INDEX_FILE=f"{scratch}/index")
            git.run("update-index", "-z", "--index-info", stdin=as_records(before))
            stage = ("--add", "--remove", "--replace", "--info-only", "-z", "--stdin")
            git.run("update-index", *stage, stdin=as_records(paths))
            records = [record.split("\t", 1) for record in git.records("ls-files", "--stage")]
        return {path: File(*details.split(" ")[:2]) for details, path in records}


def _below(folder: str, wanted: Callable[[str], bool]) -> Callable[[str], bool]:
    return lambda path: wanted(f"{folder}/{path}")
