import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Arm
from scaffolder.git import slots
from scaffolder.git.snapshots import snapshot

HOLDER = """
import pathlib, sys
from scaffolder.experiment import App, Arm
from scaffolder.git.app_source import AppSource
from scaffolder.git.snapshots import snapshot

source = AppSource(App(entry_point="router.triage:route", model="local"), pathlib.Path())
with snapshot(source, source.tree(Arm("candidate"))) as folder:
    (folder / "router/routes.md").write_text("spoiled")
    print(folder, flush=True)
    sys.stdin.read()
"""


def hold(family):
    return slots.hold_slot(family, lambda slot: 0)


def test_identical_arms_never_share_a_folder_even_when_taken_at_once(root, source_of):
    source = source_of(root)
    tree = source.tree(Arm("candidate"))
    with ExitStack() as held, ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: held.enter_context(snapshot(source, tree)), range(4)))
        assert [(each / "router/routes.md").read_text() for each in folders] == ["old prompt\n"] * 4


def test_another_runs_folder_is_left_alone_until_that_run_is_killed(root, snapshot_of):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLDER], cwd=root, **pipes) as other:
        theirs = other.stdout.readline().strip()
        with snapshot_of(root) as ours:
            assert str(ours) != theirs
            other.kill()
            other.wait()
            with snapshot_of(root) as freed:
                assert str(freed) == theirs
                assert (freed / "router/routes.md").read_text() == "old prompt\n"


def test_the_count_is_bounded_but_a_held_slot_is_never_removed():
    with hold("held") as held:
        os.utime(held, (0, 0))
        for number in range(slots.MOST_KEPT + 5):
            with hold(str(number)):
                pass
        assert held.exists()
        assert sum(each.is_dir() for each in slots.store().iterdir()) == slots.MOST_KEPT + 1
        assert len(list(slots.store().glob("*.lock"))) == slots.MOST_KEPT + 1


def test_slots_that_have_long_been_unused_are_removed():
    with hold("old") as old, hold("recent") as recent:
        os.utime(old, (0, time.time() - (slots.DAYS_KEPT + 1) * 86_400))
    with hold("new"):
        assert (old.exists(), recent.exists()) == (False, True)


def test_the_store_is_private_and_leaves_the_rest_of_its_folder_alone(snapshots_folder):
    (snapshots_folder / "mine").mkdir(parents=True)
    os.utime(snapshots_folder / "mine", (0, 0))
    with hold("any") as slot:
        assert slot.parent.stat().st_mode & 0o777 == 0o700
    assert (snapshots_folder / "mine").exists()


def test_the_default_is_the_users_cache_unless_that_is_in_a_repository(root, tmp_path, monkeypatch):
    monkeypatch.delenv("SCAFFOLD_SNAPSHOTS")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert slots.store().is_relative_to(tmp_path / "cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(root / ".cache"))
    assert slots.store().is_relative_to(tmp_path / "temporary")


@pytest.mark.parametrize("place", ["app/snapshots", "a-file"])
def test_an_unusable_place_names_the_variable(root, tmp_path, snapshot_of, monkeypatch, place):
    (tmp_path / "a-file").touch()
    monkeypatch.setenv("SCAFFOLD_SNAPSHOTS", str(tmp_path / place))
    with pytest.raises(ScaffoldError, match="SCAFFOLD_SNAPSHOTS"), snapshot_of(root):
        pass
