"""Making the app's virtual environment in CI, from the app's own lock file if it has one.

The app itself is never installed. Each arm imports it from a snapshot, and a flat layout cannot
even be built once `evals/` stands beside its package.
"""

import os
import re
import shlex
import shutil
import subprocess
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from scaffolder.environments.comparison import uses_python
from scaffolder.environments.python import LOCK_FILES, UV_TOOL, record_version
from scaffolder.errors import Location, ScaffoldError
from scaffolder.files import read_text
from scaffolder.plan.prompts_section import Prompts
from scaffolder.plan.schema import Plan
from scaffolder.plan.wiring import wire_app

_LISTINGS = (*LOCK_FILES, "requirements.txt", "pyproject.toml", "setup.py")
"""The files that can list an app's libraries. The first that exists is used."""

_APP_ITSELF = re.compile(r"^(?:(?:-e|--editable)[ =]*)?\./?(?:\[(.*)\])?[ \t\r]*(?:#.*)?$", re.M)
_OWN_STEP = "fix that, or make the app's environment in a step of your own before this one"


@dataclass(frozen=True)
class AppEnvironment:
    """A virtual environment to make in `folder`, with the libraries that `listing` names."""

    folder: Path
    listing: Path

    @classmethod
    def for_app(cls, root: Path, prompts: Prompts) -> "AppEnvironment | None":
        """Find what a plan's app needs. None if it lists no libraries or names a fixed Python."""
        python = Path(prompts.python or ".venv")
        if python.is_absolute() or re.fullmatch(r"~.*|python[\d.]*", str(python)):
            return None
        folder = root / (python.parents[1] if python.parent.name == "bin" else python)
        # In a monorepo, the app's project is beside its environment, or else around its prompt.
        places = [*folder.parents, *(root / prompts.files[0]).parents]
        files = (each / name for each in places if each.is_relative_to(root) for name in _LISTINGS)
        return next((cls(folder, file) for file in files if _lists_libraries(file)), None)

    @property
    def exists(self) -> bool:
        # An empty `.venv` is sometimes committed, to tell Pipenv where to go.
        return (self.folder / "bin" / "python").exists()

    def create(self) -> None:
        self._run(
            ["uv", "venv", "--quiet", "--allow-existing", *self._python_option(), str(self.folder)]
        )
        if command := LOCK_FILES.get(self.listing.name, "").split():
            self._run(command if command[0] == "uv" else [*UV_TOOL, *command])
        else:
            self._install_requirements()
        record_version(_pyproject(self.listing.parent), self.folder)

    def _python_option(self) -> list[str]:
        """Pass on Poetry's range of Pythons. uv reads `.python-version` and `requires-python`."""
        poetry = _pyproject(self.listing.parent).get("tool", {}).get("poetry", {})
        wanted = poetry.get("dependencies", {}).get("python", "*").rpartition("|")[2].strip()
        if wanted == "*" or self.listing.with_name(".python-version").exists():
            return []
        wanted = re.sub(r"^~(\d+\.\d+).*|^(\d+\.\d+)\.\*$", r"\1\2", wanted).replace("^", ">=")
        return ["--python", re.sub(r"(?<=\d) +(?=[<>!])", ",", wanted)]

    def _install_requirements(self) -> None:
        """Install a requirements file, or what the project declares. `-e .` stands for that."""
        install, text, extras = ["uv", "pip", "install"], "", []
        if self.listing.name == "requirements.txt":
            text = self.listing.read_bytes().decode("utf-8-sig", errors="replace")
            if not (line := _APP_ITSELF.search(text)):
                self._run([*install, "-r", self.listing.name])
                return
            extras = [f"--extra={name}" for name in re.findall(r"[\w.-]+", line[1] or "")]
        with _declaration(self.listing.parent) as declared:
            command = [*install, "-r", "-", "-r", str(declared), *extras]
            self._run(command, _APP_ITSELF.sub("", text).encode())

    def _run(self, command: list[str], stdin: bytes = b"") -> None:
        target = dict.fromkeys(("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), str(self.folder))
        run_installer(command, self.listing.parent, target, stdin)


def run_installer(
    command: list[str], folder: Path, variables: dict[str, str], stdin: bytes = b""
) -> None:
    try:
        done = subprocess.run(command, cwd=folder, env=os.environ | variables, input=stdin)
    except FileNotFoundError:
        help = "run `pip install uv`" if command[0] == "uv" else "install Node"
        raise ScaffoldError(f"{command[0]} is not installed", help=help) from None
    if done.returncode:
        raise ScaffoldError(f"`{shlex.join(command)}` failed in {folder}", help=_OWN_STEP)


def needs_python(plan: Plan) -> bool:
    """Tell whether the app or a scorer runs in an environment of the repository's."""
    has_scorer = any(column.function for column in plan.measure.columns.values())
    return has_scorer or uses_python(wire_app(plan))


@contextmanager
def _declaration(folder: Path) -> Iterator[Path]:
    """Yield the file that declares a project's libraries, in a place where uv can read it."""
    project = _pyproject(folder).get("project")
    name = "pyproject.toml" if _lists_libraries(folder / "pyproject.toml") else "setup.py"
    if project is not None and "dependencies" not in project.get("dynamic", ()):
        yield folder / name
        return
    # A build has to work them out, and setuptools would take `evals` for a second package.
    with TemporaryDirectory() as view:
        for entry in folder.iterdir():
            if entry.is_file():  # uv would follow a link back to the real folder.
                shutil.copy(entry, view)
            elif entry.name != "evals":
                Path(view, entry.name).symlink_to(entry)
        yield Path(view, name)


def _lists_libraries(file: Path) -> bool:
    if file.name != "pyproject.toml":
        return file.is_file()
    # One that only configures tools is no project.
    document = _pyproject(file.parent)
    return bool({"project", "build-system"} & document.keys())


def _pyproject(folder: Path) -> dict[str, Any]:
    path = folder / "pyproject.toml"
    try:
        return tomllib.loads(read_text(path)) if path.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise ScaffoldError(
            f"this is not valid TOML: {error}", help=_OWN_STEP, at=Location(path)
        ) from error
