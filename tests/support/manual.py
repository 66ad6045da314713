"""Reading the manual's pages, and running their commands in a shell."""

import os
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

from support.commands import shell_functions

ROOT = Path(__file__).parents[2]
FENCED = re.compile(r"^ *```(\w*).*?\n(.*?)^ *```", re.M | re.S)


def blocks(page, *kinds):
    """The page's fenced blocks of these kinds, in order. It must have one."""
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    found = [dedent(body) for kind, body in FENCED.findall(text) if kind in kinds]
    assert found, f"{page}.md has no {' or '.join(kinds)} block"
    return found


def commands(page):
    return [re.sub(r"(?m)^\$ ", "", block) for block in blocks(page, "sh", "console")]


def shell(script, *, cwd, env=None, expect=0):
    """What it prints. `python` and `scaffold` are those that run the tests, mostly in forks."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", shell_functions(env) + script],
        cwd=cwd,
        env=os.environ | (env or {}) | {"PATH": path},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert done.returncode == expect, script + done.stdout + done.stderr
    return done.stdout
