import pytest

from scaffolder.cases.loader import read_cases
from scaffolder.experiment import Cases


@pytest.fixture
def read(tmp_path):
    """Write a case file and read it. The input is `message` unless the settings say otherwise."""

    def read(content, name="cases.csv", **settings):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        spec = Cases(**{"files": [name], "inputs": {"message": "message"}} | settings)
        return read_cases(spec, tmp_path)

    return read


@pytest.fixture
def load(read):
    """The cases of a file that has no problem, in the file's order."""

    def load(*arguments, **settings):
        found = read(*arguments, **settings)
        assert found.problems == []
        return sorted(found.cases, key=lambda case: case.position)

    return load


@pytest.fixture
def fault(read):
    """A file's only problem, as its rule, its line or key path, and all that it says."""

    def fault(*arguments, **settings):
        (problem,) = read(*arguments, **settings).problems
        finding = problem.finding
        place = getattr(finding.at, "line", finding.at)
        return problem.rule, place, f"{finding.message}\n{finding.help}"

    return fault
