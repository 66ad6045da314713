"""Environments that uv and npm really build, from wheels and tarballs made here."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from scaffolder.environments import cache
from scaffolder.environments.arms import Environments, Libraries, upgrades
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import App, Arm, Edit
from scaffolder.git.app_source import AppSource
from support.libraries import offline, tarball, tool, wheel
from support.repos import commit, git, write

ARMS = [Arm("baseline", ref="HEAD"), Arm("candidate")]
CODE = {"app.py": "", "prompt.txt": "a", ".gitignore": ".venv\nnode_modules\n"}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SCAFFOLD_SNAPSHOTS", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for version in ("1.0", "2.0"):
        wheel(folder, "sorter", version, requires=["inner"])
        wheel(folder, "inner", version)
        wheel(folder, "fancy", version)
    return offline(folder)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "app").mkdir()
    return tmp_path / "app"


def prepared(root, variables, arms=ARMS, **app):
    """Return each arm's environment, and what was said meanwhile."""
    app, said = app if "command" in app else {"entry_point": "app:run"} | app, []
    source = AppSource(App(model="m", **app), root, arms)
    return Environments(source, os.environ | variables, said.append).for_arms(arms), said


def imported(environment, *names):
    code = f"for name in {names}: print(__import__(name).VERSION)"
    return subprocess.check_output([environment.python, "-c", code], text=True).split()


def test_each_arm_gets_its_pins_and_the_users_version_of_the_rest(root, index):
    commit(root, CODE | {"requirements.txt": "sorter==1.0\n-e ./libs/own\n"})
    own = '[project]\nname = "own"\nversion = "1"\ndependencies = ["fancy"]'
    commit(root, {"libs/own/pyproject.toml": own})
    tool(root, index, "uv", "venv", "--python", sys.executable)
    tool(root, index, "uv", "pip", "install", "--python=.venv", "sorter==2.0", "inner==1.0")
    write(root, {"requirements.txt": "sorter==2.0\n-e ./libs/own\n"})
    before = {path: path.lstat().st_mtime_ns for path in (root / ".venv").rglob("*.py")}
    arms = [*ARMS, Arm("terse", change=Edit("prompt.txt", old="a", new="b"))]
    active = index | dict.fromkeys(("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), str(root / ".venv"))

    found, said = prepared(root, active, arms)
    assert imported(found["baseline"], "sorter", "inner", "fancy") == ["1.0", "1.0", "2.0"]
    assert imported(found["candidate"], "sorter", "inner") == ["2.0", "1.0"]
    assert found["terse"] == found["candidate"]
    assert found["baseline"].fingerprint != found["candidate"].fingerprint
    assert upgrades(found["baseline"], found["candidate"]) == "`sorter` 1.0 to 2.0"
    assert sum(line.startswith("Installing") for line in said) == 2
    assert {path: path.lstat().st_mtime_ns for path in (root / ".venv").rglob("*.py")} == before
    assert git(root, "status", "--short").split() == ["M", "requirements.txt"]

    write(root, {"prompt.txt": "a, edited"})
    assert prepared(root, active, arms) == (found, [])


def test_a_uv_lock_is_installed_with_the_extras_that_the_user_has(root, index):
    project = (
        '[project]\nname = "app"\nversion = "0.7"\nrequires-python = ">=3.11"\n'
        'dependencies = ["sorter"]\noptional-dependencies = {fancy = ["fancy"]}\n'
        '[build-system]\nrequires = ["absent"]\nbuild-backend = "absent"\n'
    )
    write(root, {"pyproject.toml": project})
    tool(root, index, "uv", "lock", "--python", sys.executable, "--upgrade-package=fancy==1.0")
    commit(root, CODE)
    tool(root, index, "uv", "lock", "--python", sys.executable, "--upgrade-package=fancy")
    assert prepared(root, index) == (dict.fromkeys(("baseline", "candidate"), Libraries()), [])

    sync = ["sync", "--extra=fancy", "--no-install-project", "--python", sys.executable]
    tool(root, index, "uv", *sync)
    found, _ = prepared(root, index)
    assert [imported(each, "fancy", "sorter") for each in found.values()] == [
        ["1.0", "2.0"],
        ["2.0", "2.0"],
    ]
    code = "from importlib.metadata import version; print(version('app'))"
    assert subprocess.check_output([found["baseline"].python, "-c", code]).strip() == b"0.7"


def test_a_failed_install_is_explained_and_leaves_nothing_to_reuse(root, index, tmp_path):
    commit(root, CODE | {"requirements.txt": "sorter==0.9"})
    write(root, {"requirements.txt": "sorter==2.0"})
    with pytest.raises(
        ScaffoldError, match=r"(?s)baseline from requirements.txt.*sorter==0.9"
    ) as raised:
        prepared(root, index)
    assert "`environment: shared`" in raised.value.help
    assert not list((tmp_path / "cache").glob("environments*/*/"))

    found, said = prepared(root, index, environment="shared")
    assert (said, found["baseline"].python, found["candidate"].unmeasured) == (
        [],
        None,
        ["requirements.txt"],
    )
    assert found["baseline"].fingerprint != found["candidate"].fingerprint


def test_pips_own_index_is_used(root, tmp_path):
    for version in ("1.0", "2.0"):
        wheel(tmp_path / "private", "sorter", version)
    commit(root, CODE | {"requirements.txt": "sorter==1.0"})
    write(root, {"requirements.txt": "sorter==2.0"})
    write(tmp_path, {"pip.conf": f"[global]\nfind-links = {tmp_path}/private\n"})
    variables = offline(tmp_path / "empty") | {
        "PIP_FIND_LINKS": "",
        "PIP_CONFIG_FILE": str(tmp_path / "pip.conf"),
    }
    assert imported(prepared(root, variables)[0]["baseline"], "sorter") == ["1.0"]


def test_a_command_is_activated_or_refused(root, index):
    commit(root, CODE | {"requirements.txt": "sorter==1.0"})
    write(root, {"requirements.txt": "sorter==2.0"})
    own = prepared(root, index, command="python app.py")[0]["baseline"]
    line = "python -c 'import sorter; print(sorter.VERSION)'"
    assert subprocess.check_output(line, shell=True, env=own.activated(os.environ)) == b"1.0\n"
    with pytest.raises(ScaffoldError, match="would use the installed ones"):
        prepared(root, index, command=f"{sys.executable} app.py")


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_npm_installs_each_arms_lock_file(root, tmp_path):
    variables = offline(tmp_path / "npm")
    write(root, {"package.json": json.dumps({"name": "app"}), "app.mjs": ""})
    for version in ("1.0.0", "2.0.0"):
        commit(root, CODE)
        tool(root, variables, "npm", "install", tarball(root / "vendor", "sorter", version))
    found, _ = prepared(root, variables | {"NODE_ENV": "production"}, entry_point="app.mjs:run")
    assert upgrades(*found.values()) == "`sorter` 1.0.0 to 2.0.0"
    assert "1.0.0" in (found["baseline"].packages / "node_modules/sorter/index.js").read_text()
    assert "2.0.0" in (root / "node_modules/sorter/index.js").read_text()


def test_runs_at_once_build_once_and_what_is_in_use_is_kept():
    built = []

    def build(folder):
        built.append(folder.name)
        return {"name": folder.name}

    def use(key):
        with ExitStack() as held:
            return cache.hold(key, build, held)

    with ExitStack() as held, ThreadPoolExecutor(4) as pool:
        kept, _ = cache.hold("kept", build, held)
        assert {versions["name"] for _, versions in pool.map(use, ["first"] * 4)} == {"first"}
        assert built == ["kept", "first"]
        (kept.parent / "cut-short").mkdir()
        for number in range(cache.MOST_KEPT):
            os.utime(use(f"e{number}")[0], (2e9 + number, 2e9 + number))
        left = {each.name for each in kept.parent.glob("*/")}
    assert left == {"kept", *(f"e{number}" for number in range(cache.MOST_KEPT))}
