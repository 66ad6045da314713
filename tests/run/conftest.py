from functools import partial

import pytest

from support.evals import Eval, new_is_better
from support.server import ModelServer


@pytest.fixture
def server():
    with ModelServer(new_is_better) as running:
        yield running


@pytest.fixture
def make_eval(tmp_path, server):
    return partial(Eval, tmp_path / "app", server)
