"""Which commit the baseline is, and how the other arms' files differ from it.

The default branch moves on, and a local copy of it falls behind. Compared with its tip, a candidate
would be credited or blamed for other people's commits. So that branch stands for its merge base
with the candidate, as in a pull request's diff. Every other ref is exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from scaffolder.errors import ScaffoldError
from scaffolder.git.repository import DEEPEN, Repository, UnknownRefError
from scaffolder.git.tree import Tree


@dataclass(frozen=True)
class Baseline:
    """The commit that `prompts.baseline` stands for."""

    ref: str
    commit: str
    why: str | None = None
    """How the commit was chosen, where the ref could be taken for another one."""

    def __str__(self) -> str:
        return f"{self.commit[:12]}, {self.why or f'which is `{self.ref}`'}"


def find_baseline(repository: Repository, ref: str, candidate: str | None) -> Baseline:
    """Choose the commit to compare `candidate` with. None is the working tree."""
    exact, tips = repository.resolve(ref), repository.default_branch_tips(ref)
    if not tips:
        return Baseline(ref, exact)
    try:
        heads = [repository.resolve(candidate)] if candidate else repository.checked_out()
    except UnknownRefError:  # The candidate's own arm reports this.
        return Baseline(ref, exact)
    commits = list(dict.fromkeys(tips.values()))
    bases = [base for head in heads if (base := _fork_point(repository, ref, head, commits))]
    if not bases:
        return Baseline(ref, exact, f"the tip of `{ref}`, as the candidate shares no history")
    base = repository.latest(bases)[0]
    if commits == [base]:
        return Baseline(ref, base)
    holders = (name for name, tip in tips.items() if repository.merge_base(base, tip) == base)
    why = f"where the candidate left `{next(holders, ref)}`"
    if base != exact:
        why += f" (`{ref}` is at {exact[:12]}; `baseline: {ref}~0` asks for that)"
    return Baseline(ref, base, why)


def _fork_point(repository: Repository, ref: str, head: str, tips: Sequence[str]) -> str | None:
    """Find the latest commit that `head` shares with any of `tips`, or raise if it is hidden."""
    if head in tips:
        return head
    base = repository.merge_base(head, *tips)
    if base == head or not repository.shallow_commits:
        return base
    latest = repository.latest(tips)
    # A pull request's merge commit names its base even in a clone of depth 1.
    if len(latest) == 1 and latest[0] in (base, *repository.parents(head)):
        return latest[0]
    if base and repository.shallow_commits.isdisjoint(repository.commits_since(base, head, *tips)):
        return base
    raise ScaffoldError(
        f"this shallow clone does not show where the candidate left `{ref}`",
        help=f"{DEEPEN}; or write `baseline: {ref}~0` to compare with the branch's tip",
    )


def changes_without_a_prompt(baseline: Tree, candidate: Tree, prompts: Sequence[str]) -> list[str]:
    """List the files that differ, if both versions have the same prompt files. Otherwise none."""
    before, after = ([_blob(tree, file) for file in prompts] for tree in (baseline, candidate))
    return baseline.changed(candidate) if prompts and before == after and all(before) else []


def _blob(tree: Tree, file: str) -> str | None:
    found = tree.find(file)
    return found and tree.files[found].blob
