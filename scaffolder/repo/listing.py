"""The files of a commit, with each submodule's files at the commit that it records."""

from dataclasses import dataclass, field

from scaffolder.errors import ScaffoldError
from scaffolder.repo.blobs import Origin
from scaffolder.repo.command import Git
from scaffolder.repo.repository import Repository
from scaffolder.repo.tree import SUBMODULE, File, is_inside


@dataclass
class Listing:
    """A whole version of a repository. A submodule that cannot be read stays a single entry."""

    files: dict[str, File] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)

    def graft(self, folder: str, inner: "Listing") -> None:
        self.files.pop(folder, None)
        self.files.update({f"{folder}/{path}": file for path, file in inner.files.items()})
        self.origins = inner.origins | self.origins

    def graft_submodules(self, repository: Repository) -> None:
        for path in [path for path, file in self.files.items() if file.mode == SUBMODULE]:
            commit = self.files[path].blob
            if submodule := _submodule_with(commit, repository, path):
                self.graft(path, list_commit(submodule, commit))


def list_commit(repository: Repository, commit: str) -> Listing:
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
    listing = Listing(
        files, dict.fromkeys((blob for _, blob in files.values()), repository.objects)
    )
    listing.graft_submodules(repository)
    return listing


def nested_repository(outer: Repository, path: str) -> Repository | None:
    """The repository that is checked out at `path`, if there is one."""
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
