"""Running the command lines as a user would."""

import os
import subprocess
import sys


def python(*arguments, cwd, env=None, expect=None):
    """Run Python in a subprocess. Fails on a traceback, or on another exit code than `expect`."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    said = done.stdout + done.stderr
    assert not done.stderr.startswith("Traceback"), said
    assert expect is None or done.returncode == expect, said
    return done


def scaffold(*arguments, cwd, env=None, expect=None):
    return python("-m", "scaffolder", *arguments, cwd=cwd, env=env, expect=expect)


def run_eval(folder, *arguments, env=None, expect=None):
    return python("run_eval.py", *arguments, cwd=folder, env=env, expect=expect)
