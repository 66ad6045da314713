import shlex

import pytest

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import App, Arm
from scaffolder.git.app_source import AppSource
from scaffolder.git.baseline import find_baseline
from scaffolder.git.repository import Repository
from support.repos import commit, git


def chosen(root, ref="main", candidate=None):
    return find_baseline(Repository.find(root), ref, candidate).commit


def clone(root, *options):
    git(root.parent, "clone", "--quiet", *options, root.as_uri(), "clone")
    return root.parent / "clone"


@pytest.fixture
def forked(root):
    """`feature` is checked out, and both it and `main` have a commit since the fork point."""
    fork = commit(root, {"fork.txt": ""})
    tip = commit(root, {"later.txt": ""})
    git(root, "switch", "--quiet", "--create", "feature", fork)
    commit(root, {"router/routes.md": "new"})
    return fork, tip


@pytest.mark.parametrize("name", ["main", "master", "trunk"])
def test_the_default_branch_stands_for_the_point_where_the_candidate_left_it(root, forked, name):
    git(root, "branch", "--move", "main", name)
    found = find_baseline(Repository.find(root), name, None)
    assert found.commit == forked[0]
    assert f"where the candidate left `{name}`" in found.why
    git(root, "switch", "--quiet", "--detach")
    assert chosen(root, name) == forked[0]


def test_tags_commits_other_branches_and_the_tip_are_exact(root, forked):
    tip = forked[1]
    git(root, "tag", "v1", tip)
    for branch in ("release", "team/main", "master"):
        git(root, "branch", branch, tip)
    refs = ["v1", tip, "release", "team/main", "master", "main~0", "refs/heads/main"]
    assert {chosen(root, ref) for ref in refs} == {tip}


def test_the_remotes_head_names_the_default_branch(root, forked):
    git(root, "branch", "production", "main")
    git(root, "switch", "--quiet", "production")
    copy = clone(root, "--branch=feature")
    for ref in ("production", "origin/production", "origin/HEAD"):
        assert chosen(copy, ref) == forked[0]
    assert {chosen(copy, ref) for ref in ("main", "production~0")} == {forked[1]}


@pytest.mark.parametrize(
    ("remote", "tracked"), [("origin", True), ("origin", False), ("upstream", False), ("hub", True)]
)
def test_a_local_branch_that_is_behind_gives_way_to_its_upstream(root, forked, remote, tracked):
    git(root, "remote", "add", remote, "../nowhere")
    git(root, "update-ref", f"refs/remotes/{remote}/main", "main")
    git(root, "branch", "--force", "main", "main~2")
    if tracked:
        git(root, "branch", f"--set-upstream-to={remote}/main", "main")
    assert chosen(root) == forked[0]
    git(root, "branch", "--delete", "--force", "main")
    assert chosen(root, f"{remote}/main") == forked[0]


def test_on_the_default_branch_unpushed_commits_are_in_the_baseline(root):
    copy = clone(root)
    pushed = git(copy, "rev-parse", "HEAD")
    assert find_baseline(Repository.find(copy), "main", None).why is None
    unpushed = commit(copy, {"mine.txt": ""})
    commit(root, {"theirs.txt": ""})
    git(copy, "fetch", "--quiet")
    assert (chosen(copy), chosen(copy, "origin/main")) == (unpushed, pushed)


def test_a_candidate_that_is_a_ref_decides_whatever_is_checked_out(root, forked):
    git(root, "switch", "--quiet", "main")
    arms = [Arm("before", ref="main"), Arm("after", ref="feature"), Arm("tip", ref="main")]
    source = AppSource(App(entry_point="router.triage:route", model="local"), root, arms)
    assert (source.tree(arms[0]).commit, source.tree(arms[2]).commit) == forked


def test_merging_the_default_branch_moves_the_baseline_before_the_merge_is_committed(root, forked):
    git(root, "merge", "--quiet", "--no-commit", "main")
    assert chosen(root) == forked[1]


@pytest.mark.parametrize("depth", [[], ["--depth=1"]])
def test_a_pull_requests_merge_commit_is_compared_with_its_base(root, forked, depth):
    git(root, "switch", "--quiet", "--create", "pull", "main")
    git(root, "merge", "--quiet", "--no-edit", "feature")
    git(root, "switch", "--quiet", "main")
    copy = clone(root, "--no-single-branch", *depth)
    git(copy, "switch", "--quiet", "--detach", "origin/pull")
    git(copy, "branch", "--delete", "main")
    assert chosen(copy) == forked[1]


def test_a_shallow_clone_that_hides_the_fork_point_stops_with_a_command(root, forked):
    git(root, "switch", "--quiet", "main")
    copy = clone(root, "--depth=1", "--no-single-branch", "--branch=feature")
    with pytest.raises(ScaffoldError, match="shallow clone does not show") as error:
        chosen(copy)
    assert chosen(copy, "main~0") == forked[1]
    git(copy, *shlex.split(error.value.help.split("`")[1])[1:])
    assert chosen(copy) == forked[0]


def test_a_shallow_clone_that_reaches_the_fork_point_is_enough(root, forked):
    git(root, "switch", "--quiet", "main")
    assert chosen(clone(root, "--depth=2", "--no-single-branch", "--branch=feature")) == forked[0]


def test_a_candidate_with_no_shared_history_is_compared_with_the_tip(root, forked):
    git(root, "checkout", "--quiet", "--orphan", "rewrite")
    commit(root, {})
    assert chosen(root) == forked[1]
