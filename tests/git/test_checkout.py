import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import App, Arm
from scaffolder.git.app_source import AppSource
from scaffolder.git.snapshots import snapshot
from support.repos import commit, git, write

PROMPT = "router/routes.md"


def test_the_working_tree_has_edits_and_new_files_but_not_deleted_or_ignored_ones(root, tree_of):
    head = commit(root, {".gitignore": ".env\n", "gone.txt": ""})
    assert not tree_of(root).dirty
    write(root, {PROMPT: "new", "added.txt": "added", "gone.txt": None, ".env": ""})
    tree = tree_of(root)
    assert (tree.commit, tree.dirty) == (head, True)
    assert tree.changed(tree_of(root, "main")) == ["added.txt", "gone.txt", PROMPT]
    assert (tree.read(PROMPT), tree.read("added.txt")) == (b"new", b"added")


def test_bytecode_and_environments_that_nobody_ignored_are_no_change(root, tree_of):
    write(root, {"router/__pycache__/triage.pyc": "", "env/pyvenv.cfg": "", "env/lib/a.py": ""})
    assert not tree_of(root).dirty


def test_an_edit_that_keeps_size_and_time_is_seen(root, tree_of):
    before = (root / PROMPT).stat()
    write(root, {PROMPT: "new prompt\n"})
    os.utime(root / PROMPT, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert tree_of(root).read(PROMPT) == b"new prompt\n"


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_changes_that_git_was_told_to_overlook_are_seen(root, tree_of, flag):
    commit(root, {"gone.txt": ""})
    git(root, "update-index", flag, PROMPT, "gone.txt", "router/triage.py")
    write(root, {PROMPT: "new", "gone.txt": None})
    assert git(root, "status", "--porcelain") == ""
    assert tree_of(root).changed(tree_of(root, "main")) == ["gone.txt", PROMPT]


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_files_outside_a_sparse_checkout_are_in_both_arms(root, tree_of, index):
    commit(root, {"elsewhere/data.txt": "data"})
    git(root, "sparse-checkout", "set", index, "router")
    write(root, {PROMPT: "new"})
    assert not (root / "elsewhere").exists()
    assert tree_of(root).read("elsewhere/data.txt") == b"data"
    assert tree_of(root).changed(tree_of(root, "main")) == [PROMPT]


def test_a_linked_worktree_has_its_own_files_and_is_no_part_of_the_main_one(root, tree_of):
    git(root, "worktree", "add", "--quiet", "linked")
    write(root / "linked", {PROMPT: "new"})
    assert tree_of(root / "linked").read(PROMPT) == b"new"
    assert tree_of(root / "linked", "main").read(PROMPT) == b"old prompt\n"
    assert not tree_of(root).dirty


def test_a_file_in_conflict_is_taken_as_it_is_on_disk(root, tree_of):
    git(root, "switch", "--quiet", "--create", "other")
    commit(root, {PROMPT: "theirs"})
    git(root, "switch", "--quiet", "main")
    commit(root, {PROMPT: "ours"})
    git(root, "read-tree", "-m", "main~1", "main", "other")
    write(root, {PROMPT: "settled"})
    assert git(root, "ls-files", "--unmerged")
    assert tree_of(root).read(PROMPT) == b"settled"


def test_a_crlf_checkout_does_not_differ_from_its_commit(root, tree_of):
    git(root, "config", "core.autocrlf", "true")
    git(root, "config", "core.safecrlf", "true")
    write(root, {"router/triage.py": b"ROUTE = 1\r\n"})
    assert not tree_of(root).dirty
    write(root, {PROMPT: b"new\r\nprompt\r\n"})
    working = tree_of(root)
    assert working.read(PROMPT) == b"new\nprompt\n"
    commit(root, {})
    assert tree_of(root, "main").fingerprint == working.fingerprint


def test_a_file_committed_with_crlf_keeps_it_when_conversion_is_switched_on(root, tree_of):
    commit(root, {PROMPT: b"old\r\n"})
    git(root, "config", "core.autocrlf", "input")
    write(root, {PROMPT: b"old\r\nand new\r\n"})
    assert tree_of(root).read(PROMPT) == b"old\r\nand new\r\n"


def test_an_edited_file_passes_through_its_clean_filter_as_the_committed_one_did(root, tree_of):
    git(root, "config", "filter.upper.clean", "tr a-z A-Z")
    commit(root, {".gitattributes": "*.md filter=upper\n"})
    write(root, {PROMPT: "new"})
    assert tree_of(root).read(PROMPT) == b"NEW"


@pytest.mark.parametrize("later", ["other", None])
def test_a_file_that_changes_after_it_was_listed_is_an_error(root, source_of, later):
    write(root, {PROMPT: "new"})
    source = source_of(root)
    tree = source.tree(Arm("candidate"))
    write(root, {PROMPT: later})
    with pytest.raises(ScaffoldError, match=r"routes\.md changed while"), snapshot(source, tree):
        pass


def test_edits_during_a_run_do_not_reach_what_was_read(root, source_of):
    write(root, {PROMPT: "new"})
    source = source_of(root)
    source.tree(Arm("candidate")).read(PROMPT)
    write(root, {PROMPT: "newer", "router/triage.py": "ROUTE = 2\n"})
    tree = source.tree(Arm("variant"))
    assert (tree.read(PROMPT), tree.read("router/triage.py")) == (b"new", b"ROUTE = 1\n")


def test_a_sha256_repository_works(tmp_path, tree_of):
    git(tmp_path, "init", "--quiet", "--object-format=sha256")
    commit(tmp_path, {PROMPT: "old"})
    edited = tree_of(tmp_path).with_file(PROMPT, b"new")
    write(tmp_path, {PROMPT: "new"})
    assert tree_of(tmp_path).read(PROMPT) == b"new"
    assert tree_of(tmp_path).fingerprint == edited.fingerprint


NAMES = ["a", "a/b", "a/b/c", "-n", "sp ace", 'q"uote', "new\nline", "tab\t", "日本語", "[*]"]
LAYOUTS = st.dictionaries(
    st.sampled_from(NAMES), st.sampled_from([b"", b"one", b"two\r\n", b"#!", "-n", "nowhere"])
).map(lambda all: {p: v for p, v in all.items() if not any(p.startswith(f"{o}/") for o in all)})


@settings(max_examples=12)
@given(LAYOUTS, LAYOUTS)
def test_any_working_tree_is_what_git_would_commit(tmp_path_factory, contents, before, after):
    """Files turn into folders and symlinks and back, and one snapshot follows each step."""
    root = tmp_path_factory.mktemp("any")
    commit(root, {})
    app = App(entry_point="a:b", model="local")
    for layout in (before, after):
        shutil.rmtree(root / "files", ignore_errors=True)
        for name, content in layout.items():
            path = root / "files" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.symlink_to(content)
            else:
                path.write_bytes(content)
                path.chmod(0o755 if content == b"#!" else 0o644)
        source = AppSource(app, root)
        working = source.tree(Arm("candidate"))
        with snapshot(source, working) as folder:
            assert contents(folder / "files") == layout
        committed = AppSource(app, root).tree(Arm("baseline", ref=commit(root, {})))
        assert (committed.files, committed.fingerprint) == (working.files, working.fingerprint)


def test_a_file_that_grows_after_it_was_listed_gives_the_listed_bytes(root, tree_of):
    write(root, {"out.txt": "first run\n"})
    tree = tree_of(root)
    write(root, {"out.txt": "first run\nsecond run\n"})
    assert tree.read("out.txt") == b"first run\n"


def test_an_untracked_log_is_no_part_of_the_app_unless_the_plan_names_it(root, tree_of):
    commit(root, {"sample.log": "committed"})
    write(root, {"sample.log": "edited", "run.log": "", "nohup.out": "", "shots.log": ""})
    changed = tree_of(root, "main").changed(tree_of(root, files=["shots.log"]))
    assert changed == ["sample.log", "shots.log"]
