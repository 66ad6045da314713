import pytest

from support.server import ModelServer
from support.talks import Talks, respond


@pytest.fixture
def server():
    with ModelServer(respond) as running:
        yield running


@pytest.fixture
def make_talks(tmp_path, server):
    return lambda **settings: Talks(tmp_path / "app", server, **settings)
