"""The bundled examples, each laid out as a repository with a change that is ready to evaluate.

An example is three folders. `app` is committed to `main`. `change` holds the files that differ,
and is committed to the branch `candidate` together with `eval`, which becomes `evals/NAME`.
"""

import os
import shutil
import tempfile
from importlib.resources import files
from pathlib import Path

from scaffolder.errors import ScaffoldError, suggest
from scaffolder.git.command import Git

_MARKER = Path(".git", "scaffold-example")
_OWN_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "scaffold demo"),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "demo@example.invalid"),
}


def example_names() -> list[str]:
    return sorted(plan.parents[1].name for plan in _examples().glob("*/eval/plan.yaml"))


def build_example(name: str, root: Path) -> Path:
    """Make the example's repository in `root`, and return the path of its plan.

    A folder that already holds this example is left as it is, with whatever was edited there.
    """
    if name not in example_names():
        help = suggest(name, example_names(), "examples")
        raise ScaffoldError(f"no example is called `{name}`", help=help)
    plan = Path("evals", name, "plan.yaml")
    if (root / _MARKER).exists() and (root / plan).exists():
        return root / plan
    try:
        if root.exists() and any(root.iterdir()):
            raise ScaffoldError(
                f"{root} is not empty, and does not hold the {name} example",
                help="name a new or empty folder",
            )
        with tempfile.TemporaryDirectory() as scratch:
            built = Path(scratch, name)
            _commit_versions(_examples() / name, built, plan.parent)
            shutil.copytree(built, root, dirs_exist_ok=True)
        (root / _MARKER).touch()
    except OSError as error:
        raise ScaffoldError(
            f"cannot build the example in {root}: {error.strerror or error}",
            help="name a new or empty folder that you can write to",
        ) from error
    return root / plan


def _commit_versions(example: Path, root: Path, eval_folder: Path) -> None:
    git = Git(root).using("commit.gpgSign=false", **_OWN_SETTINGS)

    def commit(message: str) -> None:
        git.run("add", "--all", "--force")
        git.run("commit", "--quiet", "--message", message)

    _copy(example / "app", root)
    (root / ".gitignore").write_bytes(b"__pycache__/\n.venv/\n")
    git.run("init", "--quiet", "--template=", "--initial-branch=main")
    commit("Add the app")
    git.run("switch", "--quiet", "--create", "candidate")
    _copy(example / "change", root)
    _copy(example / "eval", root / eval_folder)
    commit("Change the prompt, and plan its eval")


def _copy(source: Path, target: Path) -> None:
    """Copy files without their modes or bytecode, since an installed package may be read-only."""
    for path in source.rglob("*"):
        if path.is_file() and "__pycache__" not in path.parts:
            copy = target / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)


def _examples() -> Path:
    return Path(str(files("scaffolder") / "examples"))
