"""The app's own environment, made by the real uv from wheels on disk."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from scaffolder.ci.app_environment import AppEnvironment
from scaffolder.plan.document import read_plan
from support.commands import Started, scaffold
from support.projects import PLAN, app_with_plan
from support.repos import commit, git, write

PROJECT = """\
[project]
name = "my-router"
version = "2.5"
dependencies = ["pinned==1.0"]
[build-system]
requires = ["setuptools"]
"""


@pytest.fixture
def offline(tmp_path):
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    for version in ("1.0", "2.0"):
        with zipfile.ZipFile(wheels / f"pinned-{version}-py3-none-any.whl", "w") as wheel:
            about = f"pinned-{version}.dist-info"
            metadata = f"Metadata-Version: 2.1\nName: pinned\nVersion: {version}\n"
            wheel.writestr(f"{about}/METADATA", metadata)
            wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{about}/RECORD", "")
    (tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = ['{wheels}']\n")
    return {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "UV_CONFIG_FILE": str(tmp_path / "uv.toml"),
        "UV_CACHE_DIR": str(tmp_path / "cache"),
        "UV_OFFLINE": "1",
    }


def install(root, env, expect=0):
    """Run `scaffold ci install` in a fork, which will do: PATH is read only to find uv."""
    run = Started("-m", "scaffolder", "ci", "install", cwd=root, env=env)
    _, said = run.communicate()
    assert run.returncode == expect, said
    return said


def version(root, name):
    code = f"from importlib.metadata import version; print(version({name!r}))"
    return subprocess.check_output([root / ".venv/bin/python", "-c", code], text=True).strip()


@pytest.mark.parametrize("requirements", [None, "pinned==1.0\n", "# The app\r\n-e .\r\npinned\r\n"])
def test_a_flat_layout_gets_its_libraries_and_its_version(tmp_path, offline, requirements):
    root = tmp_path / "app"
    app_with_plan(root)
    write(root, {"pyproject.toml": PROJECT, ".venv/.gitignore": "*"})
    write(root, {"requirements.txt": requirements.encode()} if requirements else {})
    before = git(root, "status", "--short")
    install(root, offline)
    assert (version(root, "pinned"), version(root, "my-router")) == ("1.0", "2.5")
    assert git(root, "status", "--short") == before


def test_a_lock_file_outranks_the_newest_release(tmp_path, offline):
    root = tmp_path / "app"
    app_with_plan(root)
    write(root, {"pyproject.toml": PROJECT.replace("==1.0", ">=1"), "requirements.txt": "pinned"})
    lock = ["uv", "lock", "--upgrade-package", "pinned==1.0"]
    subprocess.run(lock, cwd=root, env=os.environ | offline, check=True)
    install(root, offline)
    assert version(root, "pinned") == "1.0"


def test_a_failed_install_is_named_and_an_existing_environment_is_left_alone(tmp_path, offline):
    root = tmp_path / "app"
    app_with_plan(root)
    write(root, {"requirements.txt": "pinned==3.0"})
    assert "requirements.txt` failed" in install(root, offline, expect=2)
    write(root, {".venv/mine": ""})
    assert "there already" in install(root, offline)
    assert (root / ".venv/mine").exists()


@pytest.mark.parametrize(
    ("python", "files", "expected"),
    [
        (None, ["poetry.lock", "requirements.txt"], (".venv", "poetry.lock")),
        (None, ["pyproject.toml", "router/uv.lock"], (".venv", "router/uv.lock")),
        ("api/env/bin/python", ["uv.lock", "api/setup.py"], ("api/env", "api/setup.py")),
        ("api/env", ["uv.lock"], ("api/env", "uv.lock")),
        ("python3.9", ["uv.lock"], None),
        ("/opt/env/bin/python", ["uv.lock"], None),
        (None, [], None),
    ],
)
def test_the_environment_goes_where_the_plan_looks(tmp_path, python, files, expected):
    typed = PLAN.replace("  baseline:", f"  python: {python}\n  baseline:") if python else PLAN
    write(tmp_path, {"plan.yaml": typed, **dict.fromkeys(files, "")})
    found = AppEnvironment.for_app(tmp_path, read_plan(tmp_path / "plan.yaml").plan.prompts)
    assert found == (expected and AppEnvironment(*(tmp_path / each for each in expected)))


@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node")
def test_a_typescript_app_gets_its_packages_and_no_python_environment(tmp_path):
    offline = {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    app_with_plan(tmp_path, PLAN.replace("router.triage:route", "router/triage.ts:route"))
    files = {
        "package.json": '{"name": "app", "dependencies": {"words": "file:words"}}',
        "words/package.json": '{"name": "words", "version": "1.0.0"}',
        "router/triage.ts": "export function route() {}",
        "requirements.txt": "mkdocs",
        ".nvmrc": "22",
    }
    commit(tmp_path, files)
    lock = ["npm", "install", "--package-lock-only", "--no-audit"]
    subprocess.run(lock, cwd=tmp_path, env=os.environ | offline, check=True)
    done = scaffold("ci", "install", cwd=tmp_path, env=offline, expect=0)
    assert "making node_modules from package-lock.json" in done.stderr
    assert (tmp_path / "node_modules/words").exists()
    assert not (tmp_path / ".venv").exists()
    scaffold("workflow", "--requirement", "https://example.com/a.whl", cwd=tmp_path, expect=0)
    assert 'node-version-file: ".nvmrc"' in (tmp_path / ".github/workflows/evals.yml").read_text()
