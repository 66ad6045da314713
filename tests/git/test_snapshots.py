import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Arm
from scaffolder.git.snapshots import snapshot
from support.repos import commit, git, write

PROMPT = "router/routes.md"


def test_a_baseline_has_a_since_deleted_file_and_the_committed_modes(root, snapshot_of):
    (root / "router/triage.py").chmod(0o755)
    old = commit(root, {})
    commit(root, {PROMPT: None})
    with snapshot_of(root, old) as folder:
        assert (folder / PROMPT).read_text() == "old prompt\n"
        assert (folder / PROMPT).stat().st_mode & 0o777 == 0o644
        assert (folder / "router/triage.py").stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize(
    ("attribute", "in_worktree_too"),
    [("export-ignore", False), ("export-subst", False), ("eol=crlf", True), ("filter=up", True)],
)
def test_a_snapshot_has_the_committed_bytes_where_gits_own_exports_do_not(
    root, tmp_path, snapshot_of, contents, attribute, in_worktree_too
):
    committed = b"Route $Format:%H$\nwell.\n"
    git(root, "config", "filter.up.smudge", "tr a-z A-Z")
    commit(root, {".gitattributes": f"*.md {attribute}\n", PROMPT: committed})

    git(root, "archive", "--output", tmp_path / "app.tar", "main")
    with tarfile.open(tmp_path / "app.tar") as archive:
        assert PROMPT not in archive.getnames() or archive.extractfile(PROMPT).read() != committed
    git(root, "worktree", "add", "--quiet", "--detach", tmp_path / "worktree")
    assert (contents(tmp_path / "worktree")[PROMPT] != committed) == in_worktree_too

    with snapshot_of(root, "main") as old, snapshot_of(tmp_path / "worktree", "main") as other:
        assert contents(old)[PROMPT] == contents(other)[PROMPT] == committed


def test_symlinks_into_the_checkout_lead_into_the_snapshot(root, tmp_path, snapshot_of):
    (tmp_path / "alias").symlink_to(root)
    inward = {
        "relative": PROMPT,
        "absolute": root / PROMPT,
        "out-and-back": f"../app/{PROMPT}",
        "by-another-name": tmp_path / "alias" / PROMPT,
    }
    for name, target in (inward | {"outside": "../shared.txt", "dangling": "nowhere"}).items():
        (root / name).symlink_to(target)
    commit(root, {})
    write(tmp_path, {f"app/{PROMPT}": "new", "shared.txt": "shared"})
    with snapshot_of(root, "main") as folder:
        assert {(folder / name).read_text() for name in inward} == {"old prompt\n"}
        assert (folder / "outside").read_text() == "shared"
        assert os.readlink(folder / "dangling") == "nowhere"


def test_editing_one_file_rewrites_that_file_alone(root, source_of):
    source = source_of(root)
    tree = source.tree(Arm("candidate"))
    with snapshot(source, tree) as first:
        written = (first / "router/triage.py").stat().st_ctime_ns
    with snapshot(source, tree.with_file(PROMPT, b"new")) as second:
        assert (second / PROMPT).read_text() == "new"
        assert (second / "router/triage.py").stat().st_ctime_ns == written


def test_each_arm_gets_back_the_folder_that_it_had(root, snapshot_of):
    write(root, {PROMPT: "new"})
    with snapshot_of(root, "main") as old, snapshot_of(root) as new:
        pass
    with snapshot_of(root) as new_again, snapshot_of(root, "main") as old_again:
        assert (old_again, new_again) == (old, new)


def edit_and_hide_it(folder):
    before = (folder / PROMPT).stat()
    (folder / PROMPT).write_text("bad prompt\n")
    os.utime(folder / PROMPT, ns=(before.st_atime_ns, before.st_mtime_ns))


def link_the_package_to_the_checkout(folder, root):
    shutil.rmtree(folder / "router")
    (folder / "router").symlink_to(root / "router")


def add_a_read_only_folder(folder):
    write(folder, {"out/deep/result.txt": ""})
    (folder / "out/deep").chmod(0)


@pytest.mark.parametrize(
    "mischief",
    [
        lambda folder, _: write(folder, {PROMPT: "bad prompt\n", "router/new.py": "", "../up": ""}),
        lambda folder, _: (folder / "router/triage.py").replace(folder / PROMPT),
        lambda folder, _: (folder / PROMPT).chmod(0o400),
        lambda folder, _: shutil.rmtree(folder),
        lambda folder, _: edit_and_hide_it(folder),
        lambda folder, _: add_a_read_only_folder(folder),
        link_the_package_to_the_checkout,
    ],
    ids=["writes", "renames", "chmod", "deletes", "hides", "read-only", "symlink"],
)
def test_what_the_app_did_last_time_is_undone(root, snapshot_of, contents, mischief):
    with snapshot_of(root, "main") as folder:
        clean = contents(folder.parent)
        mischief(folder, root)
    with snapshot_of(root, "main") as again:
        assert again == folder
        assert contents(again.parent) == clean
        assert (again / PROMPT).stat().st_mode & 0o777 == 0o644
    assert git(root, "status", "--porcelain") == ""


def route_in(folder, **env):
    program = "import router.triage, steady; print(router.triage.ROUTE)"
    return int(subprocess.check_output([sys.executable, "-S", "-c", program], cwd=folder, env=env))


@pytest.mark.parametrize("ignored", ["", "triage.py"])
def test_an_edit_of_the_same_size_and_time_never_runs_stale_bytecode(root, snapshot_of, ignored):
    git(root, "rm", "--cached", "router/triage.py")
    commit(root, {".gitignore": ignored, "steady.py": ""})
    compiled = set()
    for route in (2, 3):
        write(root, {"router/triage.py": f"ROUTE = {route}\n"})
        os.utime(root / "router/triage.py", (1e9, 1e9))
        with snapshot_of(root) as folder:
            assert route_in(folder) == route
            compiled |= {each.stat().st_ctime_ns for each in folder.glob("__pycache__/steady.*")}
    assert len(compiled) == 1


def test_bytecode_kept_in_another_folder_is_not_stale_either(root, tmp_path, snapshot_of):
    for route in (2, 3):
        write(root, {"router/triage.py": f"ROUTE = {route}\n", "steady.py": ""})
        with snapshot_of(root) as folder:
            assert route_in(folder, PYTHONPYCACHEPREFIX=str(tmp_path / "bytecode")) == route


def test_a_snapshot_that_was_left_half_written_is_completed(root, source_of, snapshot_of):
    write(root, {"a.txt": "first", "z.txt": "last"})
    source = source_of(root)
    tree = source.tree(Arm("candidate"))
    write(root, {"z.txt": "later"})
    with pytest.raises(ScaffoldError), snapshot(source, tree):
        pass
    with snapshot_of(root) as folder:
        assert [(folder / name).read_text() for name in ("a.txt", "z.txt")] == ["first", "later"]


def test_the_callers_own_errors_pass_through(root, snapshot_of):
    with pytest.raises(FileNotFoundError), snapshot_of(root) as folder:
        (folder / "missing").read_text()
