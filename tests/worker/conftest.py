import pytest

from scaffolder.apps import child
from support.warm_workers import forking_subprocess


@pytest.fixture
def forked_workers(monkeypatch):
    """For tests of what a worker does once it has started. Another Python still starts anew."""
    monkeypatch.setattr(child, "subprocess", forking_subprocess)
    monkeypatch.setenv("PYTHONHASHSEED", "0")
