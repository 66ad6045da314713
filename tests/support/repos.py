"""Real git repositories for tests."""

import re
import subprocess
from textwrap import dedent


def git(root, *arguments):
    done = subprocess.run(["git", *arguments], cwd=root, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def write(root, files):
    """Write text (dedented) or bytes under `root`. None deletes the file."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())


def commit(root, files, message="Change the app"):
    """Write and commit `files`, in a new repository on `main` if there is none. Returns the id."""
    write(root, files)
    if not (root / ".git").exists():
        git(root, "init", "--quiet", "--initial-branch=main")
    git(root, "add", "--all")
    settings = "-c", "maintenance.auto=false", "-c", "core.abbrev=no"
    said = git(root, *settings, "commit", "--allow-empty", "-m", message)
    return re.search(r" ([0-9a-f]{40,64})\] ", said)[1]
