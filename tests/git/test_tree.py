import pytest

from scaffolder.errors import ScaffoldError
from scaffolder.git.tree import MissingFileError
from support.repos import commit

PROMPT = "router/routes.md"


def test_the_fingerprint_follows_names_modes_and_content_but_not_commits(root, tree_of):
    first = tree_of(root, "main")
    assert tree_of(root, commit(root, {})).fingerprint == first.fingerprint
    others = [first.with_file(PROMPT, b"new"), first.with_file("empty", b"")]
    (root / PROMPT).chmod(0o755)
    assert len({tree.fingerprint for tree in [first, tree_of(root), *others]}) == 4


def test_an_edited_tree_equals_the_same_edit_committed_and_leaves_the_original(root, tree_of):
    (root / PROMPT).chmod(0o755)
    original = tree_of(root, commit(root, {}))
    edited = original.with_file(PROMPT, b"new")
    assert (edited.dirty, edited.read(PROMPT)) == (True, b"new")
    assert (original.dirty, original.read(PROMPT)) == (False, b"old prompt\n")
    assert edited.fingerprint == tree_of(root, commit(root, {PROMPT: "new"})).fingerprint


@pytest.mark.parametrize("path", ["../x", "/tmp/x", ".git/config", "router", f"{PROMPT}/x", "."])
def test_a_file_cannot_be_put_outside_the_app_or_in_anothers_way(root, tree_of, path):
    with pytest.raises(ScaffoldError, match="cannot have a file"):
        tree_of(root).with_file(path, b"")


def test_reading_and_editing_go_through_symlinks(root, tree_of):
    (root / "current").symlink_to("router")
    (root / "prompt.md").symlink_to(root / "current/routes.md")
    tree = tree_of(root)
    assert tree.read("./prompt.md") == tree.read("current/routes.md") == b"old prompt\n"
    assert tree.with_file("prompt.md", b"new").changed(tree) == [PROMPT]


@pytest.mark.parametrize("target", ["nowhere", "link", "../outside.md"])
def test_a_symlink_that_dangles_loops_or_leaves_has_no_content(root, tree_of, target):
    (root.parent / "outside.md").touch()
    (root / "link").symlink_to(target)
    tree = tree_of(root)
    assert tree.find("link") is None
    with pytest.raises(MissingFileError, match="link is a symlink"):
        tree.read("link")
