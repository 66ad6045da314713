"""Content that is not in the repository's own objects: submodules and Git LFS."""

import hashlib
import shutil

import pytest

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Arm
from scaffolder.git.app_source import MissingSubmoduleError
from support.repos import commit, git, write


@pytest.fixture
def with_submodule(root, tmp_path):
    commit(tmp_path / "library", {"tone.md": "first", ".gitignore": ".env\n"})
    git(root, "-c", "protocol.file.allow=always", "submodule", "add", "../library", "shared")
    commit(root, {})
    return root


def test_a_ref_has_the_recorded_commit_and_the_working_tree_has_the_edits(with_submodule, tree_of):
    root = with_submodule
    assert not tree_of(root).dirty
    commit(root / "shared", {"tone.md": "second"})
    write(root, {"shared/tone.md": "third"})
    assert tree_of(root, "main").read("shared/tone.md") == b"first"
    assert tree_of(root).read("shared/tone.md") == b"third"
    assert tree_of(root).dirty


def test_a_submodules_ignored_files_reach_the_arms(with_submodule, snapshot_of):
    write(with_submodule, {"shared/.env": "A=1"})
    with snapshot_of(with_submodule, "main") as folder:
        assert (folder / "shared/.env").read_text() == "A=1"


def test_a_submodule_that_has_since_been_removed_is_in_the_baseline(with_submodule, tree_of):
    git(with_submodule, "rm", "--quiet", "shared")
    commit(with_submodule, {})
    assert tree_of(with_submodule, "main~1").read("shared/tone.md") == b"first"


@pytest.mark.parametrize("ref", [None, "main"])
def test_an_absent_submodule_is_an_error_only_where_it_is_needed(with_submodule, tree_of, ref):
    git(with_submodule.parent, "clone", "--quiet", "app", "clone")
    clone = with_submodule.parent / "clone"
    for paths in ([], ["shared/tone.md"]):
        with pytest.raises(MissingSubmoduleError, match="git submodule update --init"):
            tree_of(clone, ref, paths=paths)
    assert len(tree_of(clone, ref, paths=["router"]).files) == 2
    for paths in (["!shared"], ["!./shared/"], ["!shared/**"], [".", "!sha*"]):
        assert len(tree_of(clone, ref, paths=paths).files) == 3
    assert list(tree_of(clone, ref, paths=["router", "!router"]).files) == ["router/routes.md"]


@pytest.mark.parametrize("was_a_file", [False, True])
def test_an_untracked_repository_inside_is_untracked_files(root, source_of, was_a_file):
    if was_a_file:
        commit(root, {"vendor/lib": ""})
        write(root, {"vendor/lib": None})
    write(root, {"vendor/lib/code.py": "code"})
    git(root / "vendor/lib", "init", "--quiet")
    source = source_of(root)
    assert source.tree(Arm("candidate")).read("vendor/lib/code.py") == b"code"
    assert "vendor/lib/code.py" in source.app_files


def test_an_lfs_pointer_gives_the_local_object_or_says_how_to_get_it(root, tree_of):
    digest = hashlib.sha256(b"weights").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 7\n"
    commit(root, {"model.bin": pointer})
    with pytest.raises(ScaffoldError, match="git lfs fetch"):
        tree_of(root, "main").read("model.bin")
    write(root, {f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}": "weights"})
    assert tree_of(root, "main").read("model.bin") == b"weights"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="Git LFS is not installed")
def test_real_lfs_files_are_read_without_storing_anything(root, tree_of, contents):
    git(root, "lfs", "install", "--local", "--skip-repo")
    commit(root, {".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "old", "b.bin": "same"})
    shutil.rmtree(root / ".git/hooks")
    write(root, {"a.bin": "new", "b.bin": "same"})
    before = contents(root, with_git=True)
    old, new = tree_of(root, "main"), tree_of(root)
    assert (old.read("a.bin"), new.read("a.bin"), new.read("b.bin")) == (b"old", b"new", b"same")
    assert new.changed(old) == ["a.bin"]
    assert contents(root, with_git=True) == before
    commit(root, {})
    assert tree_of(root, "main").fingerprint == new.fingerprint
