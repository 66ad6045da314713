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


class Ref(NamedTuple):
    """A branch or tag, as `git for-each-ref` describes it."""

    commit: str
    upstream: str
    target: str
    """What a symbolic ref such as `origin/HEAD` points at."""


@dataclass(frozen=True)
class Repository:
    """A checkout and its git folders.

    Example:
        repository = Repository.find(Path.cwd())
        repository.merge_base(repository.resolve("main"), repository.resolve("HEAD"))
    """

    root: Path
    git: Git
    git_folder: Path
    shared_folder: Path
    """What linked worktrees share. Without any, it is `git_folder`."""

    @classmethod
    def find(cls, start: Path) -> "Repository":
        """Find the repository whose checkout holds the folder `start`."""
        if not os.path.isdir(start := Path(os.path.normpath(start))):
            raise ScaffoldError(f"there is no folder {start}", help=_POINT_AT_IT)
        start = start.resolve()
        if "\n" in str(start):
            raise ScaffoldError(f"{str(start)!r} has a line break in it", help="rename the folder")
        reply = Git(start).attempt("rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir")
        if not reply.ok:
            raise _not_found(start, reply.stderr)
        root, own, shared = ((start / line).resolve() for line in reply.text.split("\n"))
        return cls(root, Git(root), own, shared)

    @cached_property
    def objects(self) -> ObjectStore:
        return ObjectStore(self.git, self.shared_folder)

    @cached_property
    def head(self) -> str:
        """Return the commit that was checked out when this was first asked."""
        return self.resolve("HEAD")

    def resolve(self, ref: str) -> str:
        """Find the id of the commit that `ref` names. `main` may exist only as `origin/main`."""
        commit = self._lookup(ref) or self._lookup(f"refs/remotes/origin/{ref}")
        if commit is None:
            raise self._unknown(ref)
        return commit

    def refs(self) -> dict[str, Ref]:
        """List the branches, remote branches and tags, by full name."""
        fields = "%(refname) %(objectname) %(upstream) %(symref)"
        listed = self.git.ask(
            "for_each_ref", "refs/heads", "refs/remotes", "refs/tags", format=fields
        )
        rows = (line.split(" ") for line in listed.split("\n") if line)
        return {name: Ref(*rest) for name, *rest in rows}

    def checked_out(self) -> list[str]:
        """List the commits that the working tree is made from: two during a merge."""
        is_merging = (self.git_folder / "MERGE_HEAD").exists()
        return [self.head, self.resolve("MERGE_HEAD")] if is_merging else [self.head]

    def default_branch(self) -> str:
        """Name the default branch, or else the one that is checked out."""
        return self._default_branch(self.refs()) or self.current_branch() or "HEAD"

    def current_branch(self) -> str | None:
        """Name the branch that is checked out. A detached HEAD has none."""
        ref: str = self.git.commands.symbolic_ref("HEAD", quiet=True, with_exceptions=False)
        return ref.removeprefix("refs/heads/") or None

    def default_branch_tips(self, ref: str) -> dict[str, str]:
        """Give the commits, by short name, of the copies of the default branch that `ref` means.

        `main` means the local branch and its upstream, and `origin/main` only itself.
        Any other ref means none.
        """
        refs = self.refs()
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
        return self.git.commands.merge_base(commit, *others, with_exceptions=False) or None

    def latest(self, commits: Sequence[str]) -> Sequence[str]:
        """Drop the commits that are ancestors of another."""
        if len(commits) == 1:
            return commits
        return self.git.ask("merge_base", *commits, independent=True).split()

    def commits_since(self, base: str, *tips: str) -> list[str]:
        """List the commits that `tips` have and `base` lacks."""
        return self.git.ask("rev_list", *tips, f"^{base}").split()

    def parents(self, commit: str) -> list[str]:
        """List a commit's parents, also those that a shallow clone hides."""
        header = self.git.ask("cat_file", "commit", commit).partition("\n\n")[0]
        return re.findall(r"^parent (\w+)$", header, re.MULTILINE)

    @property
    def shallow_commits(self) -> set[str]:
        """Return the commits at which a shallow clone's history is cut. A full clone has none."""
        file = self.shared_folder / "shallow"
        return set(file.read_text(encoding="ascii").split()) if file.exists() else set()

    def is_tracked(self, path: str | Path) -> bool:
        """Tell whether git tracks `path`, which is absolute or starts at the root."""
        return self.git.attempt("ls-files", "--error-unmatch", "--", f":(literal){path}").ok

    def is_ignored(self, path: str | Path) -> bool:
        """Tell whether `path` is untracked and matches an ignore rule. It need not exist."""
        return self.git.attempt("check-ignore", "--quiet", "--", str(path)).ok

    def ignored_paths(self) -> list[str]:
        """List the ignored files, and the ignored folders without their contents."""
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
        status, commit, warning = self.git.commands.rev_parse(
            f"{ref}^{{commit}}",
            verify=True,
            end_of_options=True,  # A ref such as `--output=x` must not be taken for an option.
            with_extended_output=True,
            with_exceptions=False,
        )
        if status or not _COMMIT_ID.fullmatch(commit):
            return None
        # Git would take the tag, where people mostly mean the branch.
        branch = self._lookup(f"refs/heads/{ref}") if "ambiguous" in warning else None
        if branch not in (None, commit):
            raise UnknownRefError(
                f"`{ref}` names both a branch and a tag, at different commits",
                help=f"write `heads/{ref}` or `tags/{ref}`",
            )
        return str(commit)

    def _default_branch(self, refs: dict[str, Ref]) -> str | None:
        """Pick the remote's HEAD, else a usual name, else git's own setting."""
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
        configured = self.git.commands.config("init.defaultBranch", with_exceptions=False)
        return configured if configured in branches else None

    def _ref_names(self) -> list[str]:
        names = (_short(name).removeprefix("origin/") for name in self.refs())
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


def _not_found(start: Path, stderr: str) -> ScaffoldError:
    if "not a git repository" in stderr:
        return ScaffoldError(
            f"{start} is not inside a git repository",
            help=f"{_POINT_AT_IT}, or run `git init` in the app's folder and commit it",
        )
    return ScaffoldError(
        f"git cannot open a checkout at {start}: {stderr}",
        help=f"fix what git reports, or {_POINT_AT_IT}",
    )
