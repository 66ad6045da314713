"""The user's repository: where it is and what its refs mean. Nothing here writes to it."""

import os
import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from scaffolder.errors import ScaffoldError, suggest
from scaffolder.repo.blobs import ObjectStore
from scaffolder.repo.command import Git

_COMMIT_ID = re.compile(r"[0-9a-f]{40,64}")
_POINT_AT_IT = "set `prompts.repo` to the app's checkout"
_USUAL_BRANCHES = ("main", "master", "trunk", "develop")


class UnknownRefError(ScaffoldError):
    """A ref that does not name exactly one commit in this clone."""


@dataclass(frozen=True)
class Repository:
    root: Path
    git: Git
    git_folder: Path
    shared_folder: Path
    """What linked worktrees share. Without any, it is `git_folder`."""

    @classmethod
    def find(cls, start: Path) -> "Repository":
        """The repository whose checkout holds the folder `start`."""
        if not os.path.isdir(start := Path(os.path.normpath(start))):
            raise ScaffoldError(f"there is no folder {start}", help=_POINT_AT_IT)
        start = start.resolve()
        if "\n" in str(start):
            raise ScaffoldError(f"{str(start)!r} has a line break in it", help="rename the folder")
        reply = Git(start).attempt("rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir")
        if not reply.ok:
            raise _not_found(start, reply.complaint)
        root, own, shared = ((start / line).resolve() for line in reply.text.split("\n"))
        return cls(root, Git(root), own, shared)

    @cached_property
    def objects(self) -> ObjectStore:
        return ObjectStore(self.git, self.shared_folder)

    def resolve(self, ref: str) -> str:
        """The id of the commit that `ref` names. `main` may exist only as `origin/main`."""
        commit = self._lookup(ref) or self._lookup(f"refs/remotes/origin/{ref}")
        if commit is None:
            raise self._unknown(ref)
        return commit

    def default_branch(self) -> str:
        """The remote's default branch, else a usual name, else the one that is checked out."""
        remote = self.git.attempt("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD").text
        names = self._ref_names()
        for name in (remote.removeprefix("refs/remotes/origin/"), *_USUAL_BRANCHES):
            if name in names:
                return name
        return self.git.attempt("symbolic-ref", "--quiet", "--short", "HEAD").text or "HEAD"

    def is_tracked(self, path: str | Path) -> bool:
        """Whether git tracks `path`, which is absolute or starts at the root."""
        return self.git.attempt(
            "--literal-pathspecs", "ls-files", "--error-unmatch", "--", str(path)
        ).ok

    def is_ignored(self, path: str | Path) -> bool:
        """Whether `path` is untracked and matches an ignore rule. It need not exist."""
        return self.git.attempt("check-ignore", "--quiet", "--", str(path)).ok

    def ignored_paths(self) -> list[str]:
        """The ignored files, and the ignored folders without what is in them."""
        listed = self.git.records(
            "ls-files", "--others", "--ignored", "--exclude-standard", "--directory"
        )
        outermost: list[str] = []
        for path in sorted(listed):
            if not (outermost and outermost[-1].endswith("/") and path.startswith(outermost[-1])):
                outermost.append(path)
        return [path.removesuffix("/") for path in outermost]

    def _lookup(self, ref: str) -> str | None:
        if not ref or not ref.isprintable():
            return None
        reply = self.git.attempt("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        if not (reply.ok and _COMMIT_ID.fullmatch(reply.text)):
            return None
        # Git would take the tag, where people mostly mean the branch.
        branch = self._lookup(f"refs/heads/{ref}") if "ambiguous" in reply.complaint else None
        if branch not in (None, reply.text):
            raise UnknownRefError(
                f"`{ref}` names both a branch and a tag, at different commits",
                help=f"write `heads/{ref}` or `tags/{ref}`",
            )
        return reply.text

    def _ref_names(self) -> list[str]:
        reply = self.git.run(
            "for-each-ref",
            "--format=%(refname:lstrip=2)",
            "refs/heads",
            "refs/remotes",
            "refs/tags",
        )
        names = (name.removeprefix("origin/") for name in reply.text.splitlines())
        return [name for name in dict.fromkeys(names) if name != "HEAD"]

    def _unknown(self, ref: str) -> UnknownRefError:
        names = self._ref_names()
        if not names and self._lookup("HEAD") is None:
            return UnknownRefError(
                f"the repository at {self.root} has no commit yet",
                help="commit the app as it is today, so that there is a baseline to compare with",
            )
        message = f"no commit, branch or tag is called `{ref}` in {self.root}"
        nearest = suggest(ref, names, "branches and tags")
        if (self.shared_folder / "shallow").exists():
            everything = shlex.quote("+refs/heads/*:refs/remotes/origin/*")
            return UnknownRefError(
                f"{message}, which is a shallow clone",
                help=f"run `git fetch --unshallow --tags origin {everything}` (in GitHub Actions, "
                f"give the checkout step `fetch-depth: 0`). Otherwise: {nearest}",
            )
        return UnknownRefError(message, help=nearest)


def _not_found(start: Path, complaint: str) -> ScaffoldError:
    if "not a git repository" in complaint:
        return ScaffoldError(
            f"{start} is not inside a git repository",
            help=f"{_POINT_AT_IT}, or run `git init` in the app's folder and commit it",
        )
    return ScaffoldError(
        f"git cannot open a checkout at {start}: {complaint}",
        help=f"fix what git reports, or {_POINT_AT_IT}",
    )
