"""The user's repository: where it is and what its refs mean. Nothing here writes to it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from scaffolder.errors import ScaffoldError, suggest
from scaffolder.git.blobs import ObjectStore
from scaffolder.git.command import Git

_COMMIT_ID = re.compile(r"[0-9a-f]{40,64}")
_POINT_AT_IT = "set `prompts.repo` to the app's checkout"
_USUAL_BRANCHES = ("main", "master", "trunk", "develop")
_USUAL_REMOTES = ("origin", "upstream")

DEEPEN = (
    "run `git fetch --unshallow --tags origin '+refs/heads/*:refs/remotes/origin/*'` "
    "(in GitHub Actions, give the checkout step `fetch-depth: 0`)"
)
"""How to fetch what a shallow clone lacks."""


class UnknownRefError(ScaffoldError):
    """A ref that does not name exactly one commit in this clone."""


class _Ref(NamedTuple):
    commit: str
    upstream: str
    target: str
    """What a symbolic ref such as `origin/HEAD` points at."""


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

    def checked_out(self) -> list[str]:
        """List the commits that the working tree is made from: two during a merge."""
        is_merging = (self.git_folder / "MERGE_HEAD").exists()
        return [self.resolve(ref) for ref in (["HEAD", "MERGE_HEAD"] if is_merging else ["HEAD"])]

    def default_branch(self) -> str:
        """Name the default branch, or else the one that is checked out."""
        current = ("symbolic-ref", "--quiet", "--short", "HEAD")
        return self._default_branch(self._refs()) or self.git.attempt(*current).text or "HEAD"

    def default_branch_tips(self, ref: str) -> dict[str, str]:
        """Give the commits, by short name, of the copies of the default branch that `ref` means.

        `main` means the local branch and its upstream, and `origin/main` only itself.
        Any other ref means none.
        """
        refs = self._refs()
        default = self._default_branch(refs)
        if ref == default:
            local = f"refs/heads/{ref}"
            tracked = refs[local].upstream if local in refs else ""
            # In a fork, the local branch often tracks `origin`, while work starts from `upstream`.
            origin = tracked if tracked in refs else f"refs/remotes/origin/{ref}"
            names = [local, origin, f"refs/remotes/upstream/{ref}"]
        elif ref.partition("/")[2] in (default, "HEAD") and f"refs/heads/{ref}" not in refs:
            names = [f"refs/remotes/{ref}"]
        else:
            names = []
        return {_short(name): refs[name].commit for name in names if name in refs}

    def merge_base(self, commit: str, *others: str) -> str | None:
        """Find the latest commit that `commit` shares with any of `others`."""
        return self.git.attempt("merge-base", commit, *others).text or None

    def latest(self, commits: Sequence[str]) -> Sequence[str]:
        """Drop the commits that are ancestors of another."""
        if len(commits) == 1:
            return commits
        return self.git.run("merge-base", "--independent", *commits).text.split()

    def parents(self, commit: str) -> list[str]:
        """List a commit's parents, also those that a shallow clone hides."""
        header = self.git.run("cat-file", "commit", commit).text.partition("\n\n")[0]
        return re.findall(r"^parent (\w+)$", header, re.MULTILINE)

    @property
    def shallow_commits(self) -> set[str]:
        """The commits at which a shallow clone's history is cut. A full clone has none."""
        file = self.shared_folder / "shallow"
        return set(file.read_text(encoding="ascii").split()) if file.exists() else set()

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

    def _refs(self) -> dict[str, _Ref]:
        fields = "--format=%(refname) %(objectname) %(upstream) %(symref)"
        reply = self.git.run("for-each-ref", fields, "refs/heads", "refs/remotes", "refs/tags")
        rows = (line.split(" ") for line in reply.text.split("\n") if line)
        return {name: _Ref(*rest) for name, *rest in rows}

    def _default_branch(self, refs: dict[str, _Ref]) -> str | None:
        """Go by the remote's HEAD, else by the usual names, else by git's own setting."""
        heads = [f"refs/remotes/{remote}/HEAD" for remote in _USUAL_REMOTES]
        if not any(name.startswith("refs/remotes/origin/") for name in refs):
            heads += [name for name in refs if name.endswith("/HEAD")]
        for head in heads:
            if head in refs and refs[head].target:
                return refs[head].target.removeprefix(head.removesuffix("HEAD"))
        branches = {re.sub(r"^refs/(heads|remotes/[^/]+)/", "", name) for name in refs}
        for name in _USUAL_BRANCHES:
            if name in branches:
                return name
        configured = self.git.attempt("config", "init.defaultBranch").text
        return configured if configured in branches else None

    def _ref_names(self) -> list[str]:
        names = (_short(name).removeprefix("origin/") for name in self._refs())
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
        if self.shallow_commits:
            return UnknownRefError(
                f"{message}, which is a shallow clone", help=f"{DEEPEN}. Otherwise: {nearest}"
            )
        return UnknownRefError(message, help=nearest)


def _short(ref: str) -> str:
    return ref.split("/", 2)[2]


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
