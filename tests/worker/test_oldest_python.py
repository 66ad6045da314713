"""The worker's promise to apps: Python 3.9, with nothing installed."""

import subprocess
from pathlib import Path

from scaffolder import worker
from support.evals import CLIENT, MODEL
from support.server import ModelServer
from support.workers import Checkout, oldest_python

APP = """
import sys
from client import ask

def run(x):
    return [sys.version_info[:2], ask(x)]
"""


def test_an_arm_runs_in_it_and_its_requests_and_reads_are_observed(tmp_path):
    checkout = Checkout(tmp_path, old={"app.py": APP, "client.py": CLIENT}, new={})
    with ModelServer() as server, checkout.session(python=oldest_python(), env=server.env()) as arm:
        [answer] = arm.ask("hello")
    assert (answer.failure, answer.output) == (None, '[[3,9],"ok"]')
    assert [(each.answered, each.output_tokens) for each in arm.host.requests[0]] == [(MODEL, 5)]
    assert "OPENAI_BASE_URL" in arm.read("variables")


def test_every_module_of_the_worker_imports_with_its_standard_library_alone():
    folder = Path(worker.__file__).parent
    modules = [
        ".".join(file.relative_to(folder.parent).with_suffix("").parts)
        for file in folder.rglob("*.py")
    ]
    script = f"import sys; sys.path.append({str(folder.parent)!r}); import {', '.join(modules)}"
    subprocess.run([oldest_python(), "-I", "-S", "-B", "-c", script], check=True)
