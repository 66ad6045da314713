"""Slips on the command line of a generated project."""

import os
import subprocess
import sys

import pytest

from scaffolder.generate.project import generate_project
from scaffolder.plan.document import read_plan
from support.commands import run_eval
from support.projects import PLAN, app_with_plan


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    variant = "  variants: {wide: {file: router/routes.txt, from: wide.txt}}\n  baseline:"
    text = PLAN.replace("  baseline:", variant).replace("[]}", "[], env_file: keys.txt}")
    files = {"wide.txt": "card loan weather", "keys.txt": "NAME=value", "scorers.py": "# Mine."}
    plan = app_with_plan(tmp_path_factory.mktemp("app"), text, files)
    generate_project(read_plan(plan))
    run_eval(plan.parent)
    return plan.parent


@pytest.mark.parametrize("option", [("--dry-run",), ("--max-cost", "0"), ("--split", "dev")])
def test_an_option_before_a_command_is_refused_and_not_ignored(folder, option):
    said = run_eval(folder, *option, "optimize", expect=2).stderr
    assert f"`{option[0]}` comes before `optimize`" in said


@pytest.mark.parametrize("name", ["wide.txt", "keys.txt", "scorers.py", "../../router/routes.txt"])
def test_a_report_never_replaces_a_file_that_the_plan_names(folder, name):
    before = (folder / name).read_bytes()
    done = run_eval(folder, "report", "--format", "text", "--out", name, expect=2)
    assert "own files" in done.stderr
    assert (folder / name).read_bytes() == before


@pytest.mark.parametrize("arguments", ["", "history", "report --format text"])
def test_a_closed_pipe_is_not_taken_for_a_verdict_and_loses_no_report(folder, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "run_eval.py", *arguments.split()]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    with open(writer, "wb") as pipe:
        done = subprocess.run(
            command, cwd=folder, env=buffered, stdout=pipe, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 141
    assert "BrokenPipeError" not in done.stderr
    assert (folder / ".scaffold" / "latest" / "report.html").exists()
