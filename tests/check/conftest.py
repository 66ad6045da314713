from itertools import count

import pytest

from check.harness import APP, Project
from support.repos import commit


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    root = tmp_path_factory.mktemp("template")
    commit(root, APP)
    return root


@pytest.fixture
def project(tmp_path, template):
    """Builds the sound project with the changes that `Project` takes. Returns the plan's path."""
    numbers = count()

    def build(plan=None, **changes):
        return Project(plan or {}, **changes).build(tmp_path / f"app{next(numbers)}", template)

    return build
