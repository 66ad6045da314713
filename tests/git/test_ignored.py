import os

import pytest

from scaffolder.experiment import MANIFEST
from scaffolder.git import ignored
from support.repos import commit, write

APP = {"router/triage.py", "router/routes.md"}


@pytest.fixture
def ignoring(root):
    """Write files that git ignores."""

    def add(*names):
        write(root, {".git/info/exclude": "*\n"} | {name: name for name in names})

    return add


@pytest.mark.parametrize("ref", [None, "main"])
def test_ignored_files_reach_every_arm_as_links(root, ignoring, snapshot_of, contents, ref):
    needed = [".env", "router/_version.py", "data/deep/index.bin", "build/model.onnx"]
    ignoring(*needed)
    with snapshot_of(root, ref) as folder:
        assert {name: contents(folder)[name] for name in needed} == {
            name: str(root / name) for name in needed
        }


def test_caches_environments_evals_logs_and_copies_stay_out(root, ignoring, snapshot_of, contents):
    ignoring(
        *("router/__pycache__/triage.cpython-311.pyc", "router/old.pyc", ".mypy_cache/x"),
        *(".venv/pyvenv.cfg", ".venv/lib/x.py", "envs/two/pyvenv.cfg", "envs/two/bin/python"),
        *("evals/routes/.env", f"scratch/eval/{MANIFEST}", "scratch/eval/cases.csv"),
        *(
            "app.log",
            "app.log.1",
            "logs/calls.jsonl",
            "build/lib/router/triage.py",
            "dist/router/routes.md",
        ),
        *("worktrees/try/.git", "worktrees/try/router/triage.py"),
    )
    with snapshot_of(root) as folder:
        assert set(contents(folder)) == APP
        assert (folder / "logs").is_dir()


@pytest.mark.parametrize("own_rules", ["*", ""])
def test_an_environment_that_the_app_does_not_ignore_stays_out(root, snapshot_of, own_rules):
    inside = {".gitignore": own_rules, "pyvenv.cfg": "", "lib/site-packages/fast/a.so": ""}
    write(root / "env", inside | {"lib/site-packages/fast/a.py": ""})
    write(root, {".git/info/exclude": "*.so"})
    with snapshot_of(root) as folder:
        assert not (folder / "env").exists()


def test_new_files_in_ignored_folders_stay_out_of_the_checkout(
    root, ignoring, snapshot_of, contents
):
    ignoring("data/deep/index.bin", "app.log")
    (root / "output").mkdir()
    before = contents(root, with_git=True)
    with snapshot_of(root) as folder:
        for name in ("data/deep/new.bin", "output/new.txt", "app.log"):
            (folder / name).write_text("from the app")
    assert contents(root, with_git=True) == before


def test_a_file_that_was_committed_then_wins_over_the_one_ignored_now(root, ignoring, snapshot_of):
    old = commit(root, {"config.json": "committed", "data": "a file then"})
    commit(root, {"config.json": None, "data": None})
    ignoring("config.json", "data/index.bin")
    with snapshot_of(root, old) as folder:
        assert (folder / "config.json").read_text() == "committed"
        assert (folder / "data").read_text() == "a file then"


def test_an_ignored_symlink_to_a_tracked_file_leads_to_the_arms_own(root, ignoring, snapshot_of):
    ignoring()
    (root / "current.md").symlink_to(root / "router/routes.md")
    write(root, {"router/routes.md": "new"})
    with snapshot_of(root, "main") as folder:
        assert (folder / "current.md").read_text() == "old prompt\n"


def test_narrowed_arms_get_the_ignored_files_on_their_way(root, ignoring, snapshot_of, contents):
    commit(root, {"web/index.js": ""})
    ignoring(".env", "router/_version.py", "web/bundle.js")
    with snapshot_of(root, paths=["router"]) as folder:
        assert set(contents(folder)) == APP | {".env", "router/_version.py"}


def test_the_part_of_a_huge_folder_that_does_not_fit_is_linked_whole(
    root, ignoring, snapshot_of, monkeypatch
):
    monkeypatch.setattr(ignored, "MOST_LINKS", 4)
    ignoring("data/small/a", *(f"data/huge/{n}" for n in range(5)))
    with snapshot_of(root) as folder:
        assert (folder / "data/huge").is_symlink()
        assert not (folder / "data/small").is_symlink()
        assert (folder / "data/huge/4").read_text() == "data/huge/4"


def test_a_database_is_copied_and_is_copied_again_once_either_side_changes(
    root, ignoring, snapshot_of
):
    ignoring("data/a.duckdb", "data/b.db", "data/b.db-wal", "data/b.db-shm")
    with snapshot_of(root) as folder:
        assert sorted(os.listdir(folder / "data")) == ["a.duckdb", "b.db", "b.db-wal"]
        (folder / "data/a.duckdb").write_text("the arm's")
    write(root, {"data/b.db": "the user's"})
    with snapshot_of(root) as folder:
        assert (folder / "data/a.duckdb").read_text() == "data/a.duckdb"
        assert (folder / "data/b.db").read_text() == "the user's"
        copied = (folder / "data/b.db-wal").lstat().st_ctime_ns
    with snapshot_of(root) as folder:
        assert (folder / "data/b.db-wal").lstat().st_ctime_ns == copied


def test_the_databases_that_do_not_fit_are_linked(root, ignoring, snapshot_of, monkeypatch):
    monkeypatch.setattr(ignored, "MOST_COPIED", 10)
    ignoring("a-large-one.db", "small.db")
    with snapshot_of(root) as folder:
        assert (folder / "a-large-one.db").is_symlink()
        assert not (folder / "small.db").is_symlink()
