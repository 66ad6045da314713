import pytest

from support.judged_project import Project, fair
from support.server import ModelServer


@pytest.fixture
def server():
    with ModelServer(fair, key="judge-key-7c1d9e") as server:
        yield server


@pytest.fixture
def project(tmp_path, server):
    return Project(tmp_path / "app", server)
