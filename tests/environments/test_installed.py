import platform
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from scaffolder.environments.installed import installed
from scaffolder.errors import ScaffoldError
from support.repos import write
from support.workers import dist_info, virtual_environment


def test_it_agrees_with_the_standard_library():
    found = installed(Path(sys.executable))
    assert found["python"] == platform.python_version()
    for name in ("pytest", "ruamel-yaml", "python-dotenv"):
        assert found[name] == version(name)


def test_the_same_version_from_another_source_or_build_differs(tmp_path):
    python, site = virtual_environment(tmp_path / "venv")
    write(site, {"noisy.pth": "import sys; print('hello', end='')"})
    seen = []
    for source, files in [(None, ["a.py"]), (tmp_path, ["a.py"]), (tmp_path, ["b.py"])]:
        write(site, dist_info("Some_Lib", source, files=files))
        seen.append(installed(python)["some-lib"])
    assert seen[0] == "1.0"
    assert len(set(seen)) == 3


def test_something_that_is_not_python_is_explained(tmp_path):
    for python in (tmp_path / "absent", Path("/bin/sh")):
        with pytest.raises(ScaffoldError, match=r"prompts\.python"):
            installed(python)
