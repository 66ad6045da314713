import pytest

from scaffolder.experiment import Edit, Replacement
from scaffolder.git import tree
from scaffolder.git.tree import MissingFileError
from support.repos import git, write

PROMPT = "router/routes.md"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"Be (very) kind.\n", "(very)", r"\1 é", "Be \\1 é kind.\n".encode()),
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb", "\nb", "\nc", b"a\r\nc"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\nb\n", "a\r\nb", "c\r\nd", b"c\nd\n"),
        (b"\xef\xbb\xbfcaf\xe9 old", "old", "", b"\xef\xbb\xbfcaf\xe9 "),
    ],
)
def test_an_edit_changes_its_text_and_no_other_byte(root, tree_of, before, old, new, after):
    write(root, {PROMPT: before})
    assert tree_of(root, change=Edit(PROMPT, old=old, new=new)).read(PROMPT) == after


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (Edit("nope.md", old="a", new="b"), MissingFileError, "no file nope.md"),
        (Edit(PROMPT, old="three", new="b"), tree.OldTextAbsentError, "copy it exactly"),
        (Edit(PROMPT, old="", new="b"), tree.OldTextAbsentError, "is not in"),
        (Edit(PROMPT, old="two one", new="b"), tree.OldTextAbsentError, "other spaces"),
        (Edit(PROMPT, old="one", new="b"), tree.OldTextRepeatedError, "lines 1 and 2"),
        (Edit(PROMPT, old="aa", new="b"), tree.OldTextRepeatedError, "line 2"),
        (Edit(PROMPT, old="two", new="two"), tree.EmptyEditError, "the same"),
        (Replacement("nope.md", source="x.md"), MissingFileError, "no file nope.md"),
        (Replacement(PROMPT, source="x.md"), tree.MissingReplacementError, "routes/x.md"),
    ],
)
def test_each_change_that_cannot_be_made_has_its_own_error(root, tree_of, change, error, words):
    write(root, {PROMPT: "one two\none aaa\n"})
    with pytest.raises(error, match=words):
        tree_of(root, change=change)


@pytest.mark.parametrize(("autocrlf", "expected"), [("false", b"new\r\n"), ("true", b"new\n")])
def test_a_replacement_is_what_committing_it_would_give(root, tree_of, autocrlf, expected):
    git(root, "config", "core.autocrlf", autocrlf)
    write(root, {"evals/routes/terse.md": b"new\r\n"})
    assert tree_of(root, change=Replacement(PROMPT, source="terse.md")).read(PROMPT) == expected
