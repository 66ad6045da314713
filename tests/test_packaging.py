"""What is built, and that it works away from this checkout."""

import json
import os
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import scaffolder
from support.commands import python
from support.projects import app_with_plan

ROOT = Path(__file__).resolve().parents[1]
DATA = ("templates", "schemas", "examples")


def files_in(folder):
    found = (path.relative_to(ROOT) for path in (ROOT / folder).rglob("*") if path.is_file())
    return {str(path) for path in found if "__pycache__" not in path.parts}


def uv(command, *arguments, cwd):
    options = ["--offline", "--no-cache", "--quiet"]
    python("-m", "uv", *command.split(), *options, *arguments, cwd=cwd, expect=0)


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The sdist, and a wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build --no-build-isolation", "--python", sys.executable, "--out-dir", folder, cwd=ROOT)
    return folder


def test_the_wheel_holds_the_package_with_its_data_and_nothing_else(dist):
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        names = sorted(name for name in wheel.namelist() if ".dist-info/" not in name)
    data = {f"scaffolder/{path}" for folder in DATA for path in files_in(folder)}
    assert names == sorted(files_in("scaffolder") | data)


def test_the_sdist_holds_what_is_needed_to_build_and_test(dist):
    with tarfile.open(next(dist.glob("*.tar.gz"))) as sdist:
        members = sdist.getmembers()
    names = {member.name.partition("/")[2] for member in members}
    needed = {path for folder in ("scaffolder", "tests", *DATA) for path in files_in(folder)}
    assert needed | {"Makefile", "constraints.txt", "LICENSE"} <= names
    assert all(member.isfile() for member in members)
    assert not [name for name in names if name.startswith((".venv", "scaffold-demo"))]


def test_the_installed_wheel_goes_from_plan_to_verdict(dist, tmp_path):
    wheel, venv = next(dist.glob("*.whl")), tmp_path / "venv"
    uv("venv", "--python", sys.executable, venv, cwd=tmp_path)
    uv("pip install --no-deps --compile-bytecode", "--python", venv, wheel, cwd=tmp_path)
    # This borrows the libraries, but not the editable install, which is a .pth file among them.
    (next(venv.glob("lib/*/site-packages")) / "libraries.pth").write_text(
        sysconfig.get_path("purelib")
    )
    plan = app_with_plan(tmp_path / "app")

    def run(program, *arguments):
        command = [venv / "bin" / program, *arguments]
        env = os.environ | {"PYTHONPATH": ""}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    assert str(venv) in run("python", "-c", "import scaffolder; print(scaffolder.__file__)")
    run("scaffold", "check", plan)
    run("scaffold", "generate", plan, "--out", "out")
    assert f"plan-to-eval @ {wheel.as_uri()}" in (tmp_path / "out/pyproject.toml").read_text()
    uv("build --wheel --no-build-isolation", "--python", sys.executable, "out", cwd=tmp_path)
    assert "router: preflight OK." in run("python", "out/run_eval.py", "--check")
    result, _ = json.JSONDecoder().raw_decode(run("python", "out/run_eval.py", "--json"))
    assert result["comparisons"]["candidate"]["verdict"] == "better"


def test_every_requirement_has_a_pin_that_satisfies_it():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for extra in project["optional-dependencies"].values() for each in extra]
    pins = map(Requirement, (ROOT / "constraints.txt").read_text().splitlines())
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    for wanted in map(Requirement, project["dependencies"] + extras):
        pinned = versions.get(canonicalize_name(wanted.name))
        assert pinned and pinned in wanted.specifier, f"run `make constraints` for {wanted}"


def test_every_public_name_can_be_imported():
    found = {name: getattr(scaffolder, name).__name__ for name in scaffolder.__all__}
    assert found == {name: name for name in scaffolder.__all__}
    assert not hasattr(scaffolder, "Expriment")


def test_importing_the_package_imports_nothing_more_of_it(tmp_path):
    code = "import sys, scaffolder; print(*(m for m in sys.modules if 'scaffolder' in m))"
    assert python("-c", code, cwd=tmp_path, expect=0).stdout.split() == ["scaffolder"]
