import hashlib
import os
import shutil

import pytest

from git import Repo
from scaffolder.experiment import Arm, Edit
from scaffolder.git.snapshots import snapshot
from support.repos import commit, git, write

PROMPT = "router/routes.md"


def clone(root, *options):
    git(root, "config", "uploadpack.allowFilter", "true")
    git(root.parent, "clone", "--quiet", *options, root.as_uri(), "clone")
    return root.parent / "clone"


def as_sha256(root):
    shutil.rmtree(root / ".git")
    git(root, "init", "--quiet", "--object-format=sha256")
    commit(root, {})
    return root


CHECKOUTS = {
    "plain": lambda root: root,
    "shallow": lambda root: clone(root, "--depth=1"),
    "partial": lambda root: clone(root, "--filter=blob:none"),
    "shared": lambda root: git(root, "clone", "-qs", ".", "../clone") or root.parent / "clone",
    "worktree": lambda root: git(root, "worktree", "add", "-q", "../wt") or root.parent / "wt",
    "sha256": as_sha256,
}


@pytest.mark.parametrize("kind", CHECKOUTS)
def test_git_answers_for_the_arms_commit_and_writes_only_to_the_snapshot(
    root, kind, snapshot_of, contents
):
    commit(root, {PROMPT: "second", "evals/routes/cases.csv": ""})
    checkout = CHECKOUTS[kind](root)
    git(checkout, "tag", "--annotate", "v1", "--message", "Release")
    old, log = commit(checkout, {PROMPT: "third"}), git(checkout, "log", "--oneline")
    commit(checkout, {PROMPT: "fourth"})
    before = [contents(each, with_git=True) for each in (root, checkout)]
    with snapshot_of(checkout, old) as folder:
        assert git(folder, "rev-parse", "HEAD") == old
        assert git(folder / "router", "rev-parse", "--show-toplevel") == str(folder)
        assert git(folder, "log", "--oneline") == log
        assert git(folder, "describe", "--dirty") == f"v1-1-g{old[:7]}"
        assert git(folder, "ls-files").split() == [PROMPT, "router/triage.py"]
        assert git(folder, "status", "--porcelain") == ""
        commit(folder, {"new.txt": "from the app"})
        for command in ("tag v2", "gc --prune=now", "checkout v1", "switch -c other", "tag -d v1"):
            git(folder, *command.split())
    assert [contents(each, with_git=True) for each in (root, checkout)] == before


def test_gitpython_sees_the_branch_and_the_uncommitted_changes(root, snapshot_of):
    head = commit(root, {"gone.txt": "", ".gitignore": "node_modules/\n"})
    write(root, {PROMPT: "new", "gone.txt": None, "new [1].md": "new", "node_modules/a/b.js": ""})
    with snapshot_of(root, "main") as old, snapshot_of(root) as new:
        for folder in (old, new):
            with Repo(folder / "router", search_parent_directories=True) as repo:
                assert (repo.head.commit.hexsha, repo.active_branch.name) == (head, "main")
                assert (repo.is_dirty(), repo.untracked_files) == (folder == new, [])
        changes = git(new, "diff", "HEAD", "--name-status", "--no-renames").split("\n")
        assert changes == ["D\tgone.txt", "A\tnew [1].md", f"M\t{PROMPT}"]
        assert git(new, "ls-files", "*.md", "*.txt").split("\n") == ["new [1].md", PROMPT]


def test_a_variant_shows_as_an_edit(root, source_of):
    source = source_of(root)
    arm = Arm("variant", change=Edit(PROMPT, old="old", new="new"))
    with snapshot(source, source.tree(arm)) as folder:
        assert git(folder, "status", "--porcelain") == f"M {PROMPT}"


def test_a_submodules_files_are_listed_and_unchanged(root, tmp_path, snapshot_of):
    commit(tmp_path / "lib", {"a.txt": "a"})
    git(root, "-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "lib", "lib")
    with snapshot_of(root, commit(root, {})) as folder:
        assert git(folder, "status", "--porcelain") == ""
        assert git(folder, "show", ":lib/a.txt") == "a"


def test_no_credential_or_remote_is_copied(root, snapshot_of, contents):
    git(root, "remote", "add", "origin", "https://me:hunter2@example.invalid/app.git")
    git(root, "config", "http.extraHeader", "Authorization: Bearer hunter2")
    git(root, "config", "user.name", "The Author")
    with snapshot_of(root) as folder:
        assert not any(b"hunter2" in data for data in contents(folder, with_git=True).values())
        assert (git(folder, "remote"), git(folder, "config", "user.name")) == ("", "The Author")


def test_making_the_folder_does_not_touch_the_times_of_the_users_objects(root, snapshot_of):
    commit(root, {"empty": ""})
    write(root, {"new.txt": "new"})
    objects = list(root.glob(".git/objects/??/*"))
    for each in objects:
        os.utime(each, (1, 1))
    with snapshot_of(root):
        assert {each.stat().st_mtime for each in objects} == {1}


def link_it_to_the_users(folder, root):
    shutil.rmtree(folder / ".git")
    (folder / ".git").symlink_to(root / ".git")


@pytest.mark.parametrize(
    "change",
    [
        lambda folder, _: commit(folder, {"new.txt": ""}),
        lambda folder, _: git(folder, "tag", "theirs"),
        lambda folder, _: git(folder, "config", "user.name", "The App"),
        lambda folder, _: git(folder, "rm", "--cached", PROMPT),
        lambda folder, _: write(folder, {".git/index.lock": ""}),
        lambda folder, _: write(folder, {".git/packed-refs": None}),
        lambda folder, _: shutil.rmtree(folder / ".git"),
        link_it_to_the_users,
    ],
)
def test_what_the_app_did_to_git_is_gone_in_the_next_run(root, snapshot_of, contents, change):
    def state(folder):
        files = contents(folder / ".git", with_git=True)
        return files | dict.fromkeys(
            ["index", "scaffold-index"], git(folder, "ls-files", "--stage")
        )

    with snapshot_of(root) as folder:
        clean = state(folder)
        change(folder, root)
    with snapshot_of(root) as again:
        assert state(again) == clean
    assert git(root, "status", "--porcelain") == ""


def test_the_folder_is_reused_after_reading_and_follows_new_tags(root, snapshot_of):
    written = set()
    for prompt in ("one", "two"):
        write(root, {PROMPT: prompt})
        with snapshot_of(root) as folder:
            assert git(folder, "status", "--porcelain") == f"M {PROMPT}"
            written.add((folder / ".git/HEAD").stat().st_ctime_ns)
    git(root, "tag", "v1")
    write(root, {PROMPT: "old prompt\n", "new.txt": "new"})
    with snapshot_of(root) as folder:
        assert git(folder, "status", "--porcelain") == "A new.txt"
        assert git(folder, "describe", "--tags", "--dirty") == "v1-dirty"
        written.add((folder / ".git/HEAD").stat().st_ctime_ns)
    assert len(written) == 1


def test_an_lfs_file_is_no_change(root, snapshot_of):
    digest = hashlib.sha256(b"weights").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 7\n"
    commit(root, {"model.bin": pointer})
    write(root, {f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}": "weights"})
    with snapshot_of(root, "main") as folder:
        assert (folder / "model.bin").read_text() == "weights"
        assert git(folder, "status", "--porcelain") == ""
