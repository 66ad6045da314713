import os

import pytest

from scaffolder.experiment import App, Arm
from scaffolder.git.app_source import AppSource
from scaffolder.git.snapshots import snapshot
from support.repos import commit


@pytest.fixture(autouse=True)
def snapshots_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SCAFFOLD_SNAPSHOTS", str(tmp_path / "snapshots"))
    return tmp_path / "snapshots"


@pytest.fixture
def root(tmp_path):
    """A small app with one commit on `main`."""
    folder = tmp_path / "app"
    commit(folder, {"router/triage.py": "ROUTE = 1\n", "router/routes.md": "old prompt\n"})
    return folder


@pytest.fixture
def source_of():
    """A fresh reading of a repository, as a new run would make, from an eval's folder in it."""

    def read(root, folder="evals/routes", **app):
        (root / folder).mkdir(parents=True, exist_ok=True)
        app = {"entry_point": "router.triage:route", "files": ["router/routes.md"], **app}
        return AppSource(App(model="local", **app), root / folder)

    return read


@pytest.fixture
def tree_of(source_of):
    def read(root, ref=None, change=None, **app):
        return source_of(root, **app).tree(Arm("arm", ref=ref, change=change))

    return read


@pytest.fixture
def snapshot_of(source_of):
    def take(root, ref=None, **app):
        source = source_of(root, **app)
        return snapshot(source, source.tree(Arm("arm", ref=ref)))

    return take


@pytest.fixture(scope="session")
def contents():
    """Every file under a folder: its bytes, or a symlink's target as text."""

    def read(folder, with_git=False):
        return {
            path.relative_to(folder).as_posix(): (
                os.readlink(path) if path.is_symlink() else path.read_bytes()
            )
            for path in folder.rglob("*")
            if (path.is_symlink() or path.is_file()) and (with_git or ".git" not in path.parts)
        }

    return read
