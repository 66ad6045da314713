import shlex
import subprocess
import sys

import pytest

from scaffolder.errors import ScaffoldError
from scaffolder.git.repository import Repository, UnknownRefError
from support.repos import commit, git, write


def clone(root, *options):
    git(root.parent, "clone", "--quiet", *options, root.as_uri(), "clone")
    return root.parent / "clone"


def test_the_repository_is_found_from_any_folder_and_through_a_symlink(root, tmp_path):
    (tmp_path / "alias").symlink_to(root / "router")
    assert Repository.find(root / "router").root == root
    assert Repository.find(tmp_path / "alias").root == root


def test_a_folder_with_no_checkout_says_why(tmp_path):
    git(tmp_path, "init", "--quiet", "--bare", "bare")
    causes = {"": "not inside a git", "gone": "no folder", "\0": "no folder", "bare": "work tree"}
    for folder, cause in causes.items():
        with pytest.raises(ScaffoldError, match=cause) as error:
            Repository.find(tmp_path / folder)
        assert "prompts.repo" in error.value.help


def test_a_machine_without_git_is_told_to_install_it(root):
    program = (
        "import pathlib; from scaffolder.git.repository import Repository\n"
        "Repository.find(pathlib.Path())"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=root, env={"PATH": ""}, capture_output=True, text=True
    )
    assert "ScaffoldError: git is not installed" in done.stderr


def test_branches_tags_and_short_ids_resolve_to_the_commit(root):
    first = git(root, "rev-parse", "HEAD")
    git(root, "tag", "--annotate", "1.10", "--message", "Release")
    git(root, "branch", "0123456")
    commit(root, {"router/routes.md": "new"})
    repository = Repository.find(root)
    assert {repository.resolve(ref) for ref in ("1.10", "0123456", "main~1", first[:7])} == {first}


@pytest.mark.parametrize("ref", ["--output=x", "--all", "-h", "^main", "main..main", "", "a\0b"])
def test_what_is_no_commit_is_an_unknown_ref_and_never_an_option(root, ref):
    with pytest.raises(UnknownRefError, match="no commit, branch or tag"):
        Repository.find(root).resolve(ref)
    assert git(root, "status", "--porcelain") == ""


def test_a_mistyped_branch_suggests_the_nearest(root):
    with pytest.raises(UnknownRefError, match="did you mean `main`"):
        Repository.find(root).resolve("mian")


def test_a_name_that_is_a_branch_and_another_commits_tag_is_refused(root):
    git(root, "tag", "main")
    assert Repository.find(root).resolve("main") == git(root, "rev-parse", "HEAD")
    newer = commit(root, {})
    with pytest.raises(UnknownRefError, match="heads/main"):
        Repository.find(root).resolve("main")
    assert Repository.find(root).resolve("heads/main") == newer


def test_a_branch_that_only_the_remote_has_resolves(root):
    main = git(root, "rev-parse", "HEAD")
    git(root, "switch", "--quiet", "--create", "change")
    commit(root, {"router/routes.md": "new"})
    assert Repository.find(clone(root)).resolve("main") == main


def test_a_shallow_clone_is_given_a_command_that_brings_the_ref(root):
    main = git(root, "rev-parse", "HEAD")
    git(root, "switch", "--quiet", "--create", "change")
    commit(root, {"router/routes.md": "new"})
    shallow = clone(root, "--depth=1")
    with pytest.raises(UnknownRefError, match="shallow clone") as error:
        Repository.find(shallow).resolve("main")
    git(shallow, *shlex.split(error.value.help.split("`")[1])[1:])
    assert Repository.find(shallow).resolve("main") == main


def test_a_partial_clone_fetches_nothing_and_is_given_a_command_that_does(root, tree_of):
    git(root, "config", "uploadpack.allowFilter", "true")
    commit(root, {"router/routes.md": "new"})
    partial = clone(root, "--filter=blob:none")
    with pytest.raises(ScaffoldError, match="partial clone") as error:
        tree_of(partial, "main~1").read("router/routes.md")
    git(partial, *shlex.split(error.value.help.split("`")[1])[1:])
    assert tree_of(partial, "main~1").read("router/routes.md") == b"old prompt\n"


@pytest.mark.parametrize("ref", [None, "main"])
def test_a_repository_with_no_commit_is_told_to_make_one(tmp_path, tree_of, ref):
    git(tmp_path, "init", "--quiet")
    with pytest.raises(UnknownRefError, match="no commit yet"):
        tree_of(tmp_path, ref)


def test_the_default_branch_is_the_remotes_then_a_usual_name_then_the_current(root):
    git(root, "switch", "--quiet", "--create", "release")
    assert Repository.find(clone(root)).default_branch() == "release"
    assert Repository.find(root).default_branch() == "main"
    git(root, "branch", "--delete", "main")
    assert Repository.find(root).default_branch() == "release"


def test_tracked_and_ignored_paths_are_told_apart(root):
    commit(root, {".gitignore": ".env\n*.bin\n"})
    write(root, {".env": "", "data/a.bin": "", "data/deep/b.bin": "", "notes.txt": ""})
    repository = Repository.find(root)
    assert repository.is_tracked("router/routes.md")
    assert repository.is_tracked(root / "router/routes.md")
    assert not any(map(repository.is_tracked, [".env", "notes.txt", "*.md", root.parent / "x"]))
    assert repository.is_ignored(".env")
    assert not repository.is_ignored("notes.txt")
    assert repository.ignored_paths() == [".env", "data"]


def test_the_variables_that_git_gives_a_hook_are_ignored(root, tmp_path, tree_of, monkeypatch):
    commit(tmp_path / "other", {"other.txt": ""})
    write(root, {"router/routes.md": "new"})
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "other/.git"))
    monkeypatch.setenv("GIT_WORK_TREE", str(tmp_path / "other"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "other/.git/index"))
    assert tree_of(root).changed(tree_of(root, "main")) == ["router/routes.md"]


def test_nothing_of_the_users_is_written_and_no_hook_runs(root, tmp_path, snapshot_of, contents):
    commit(root, {".gitattributes": "*.txt filter=upper\n", "router/routes.md": "second"})
    write(root, {"router/routes.md": "stashed"})
    git(root, "stash")
    write(root, {"router/routes.md": "staged"})
    git(root, "add", "--all")
    write(root, {"router/routes.md": "edited", "new.txt": "new", "router/triage.py": "ROUTE = 1\n"})
    status = git(root, "status", "--porcelain")
    for hook in ("post-index-change", "post-checkout", "reference-transaction", "watch"):
        write(root, {f".git/hooks/{hook}": f"#!/bin/sh\ntouch '{tmp_path}/hook-ran'\n"})
        (root / ".git/hooks" / hook).chmod(0o755)
    git(root, "config", "core.fsmonitor", ".git/hooks/watch")
    git(root, "config", "core.splitIndex", "true")
    git(root, "config", "filter.upper.clean", "tr a-z A-Z")
    before = contents(root, with_git=True)

    with snapshot_of(root, "main~1") as old, snapshot_of(root) as new:
        assert (old / "router/routes.md").read_text() == "old prompt\n"
        assert (new / "router/routes.md").read_text() == "edited"

    assert contents(root, with_git=True) == before
    assert not (tmp_path / "hook-ran").exists()
    assert git(root, "status", "--porcelain") == status
    assert (tmp_path / "hook-ran").exists()
