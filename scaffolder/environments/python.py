"""A Python app's libraries: the file that lists them, and a virtual environment made from it."""

import json
import os
import posixpath
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from scaffolder.environments import python_pins as read
from scaffolder.environments.installed import installed
from scaffolder.environments.installer import Installer, InstallError
from scaffolder.environments.listing import Listing, Pin, nearest, unreadable
from scaffolder.environments.pip_settings import NAMES_AN_INDEX, as_pip_is_set
from scaffolder.environments.python_pins import Document, Requirements
from scaffolder.files import write_text
from scaffolder.git.tree import Tree

LOCK_FILES = {
    "uv.lock": "uv sync --frozen --no-install-project",
    "poetry.lock": "poetry install --no-root --no-interaction",
    "pdm.lock": "pdm sync --no-self",
    "Pipfile.lock": "pipenv sync",
    "pylock.toml": "uv pip install -r pylock.toml",
}
"""The command that installs from each kind of lock file."""

UV_TOOL = ("uv", "tool", "run", "--no-config")
"""Runs an installer that the machine lacks."""
VENV = "venv"

_REQUIREMENTS = (
    *("requirements.txt", "requirements.lock", "requirements-prod.txt", "requirements.in"),
    *(f"requirements/{name}.txt" for name in ("production", "prod", "base")),
)
_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py", "Pipfile", "environment.yml")
_PYTHON_VERSION = ".python-version"


@dataclass(frozen=True)
class UsersPython:
    """The environment that the user has, which shows the Python, the extras and the versions."""

    find: Callable[[], Path]

    @cached_property
    def versions(self) -> dict[str, str]:
        return installed(self.find())


@dataclass(frozen=True, eq=False)
class PythonListing(Listing):
    user: UsersPython
    peers: list["PythonListing"]
    """The listings of all the arms, which must get the same extras."""

    ecosystem = "python"

    @staticmethod
    def find(tree: Tree, starts: Sequence[str]) -> str | None:
        """Find the nearest listing. A workspace's lock file lies above its members' manifests."""
        if pinned := next(iter(nearest(tree, starts, [*LOCK_FILES, *_REQUIREMENTS])), None):
            return pinned
        declares = rb"dependencies|install_requires|\[packages\]"
        manifests = nearest(tree, starts, _MANIFESTS)
        return next((path for path in manifests if re.search(declares, tree.read(path))), None)

    @property
    def folder(self) -> str:
        folder = super().folder
        return posixpath.dirname(folder) if posixpath.basename(folder) == "requirements" else folder

    @cached_property
    def files(self) -> list[str]:
        named = self._requirements.files + self._requirements.local
        projects = [f"{path}/pyproject.toml" for path in self._requirements.local]
        manifests = map(self.beside, (*_MANIFESTS, _PYTHON_VERSION))
        return [*map(posixpath.normpath, [self.path, *named, *projects, *manifests])]

    @cached_property
    def pins(self) -> dict[str, Pin]:
        try:
            pins = self._read_pins()
        except (AttributeError, KeyError, TypeError) as error:
            raise unreadable(self.path, ValueError(f"its layout is unknown ({error})")) from None
        return pins | ({"python": Pin(self._python_version)} if self._picks_its_python else {})

    @property
    def direct(self) -> set[str]:
        return set(self._declared or self.pins)

    def why_stale(self, other: Listing) -> str | None:
        if not isinstance(other, PythonListing) or self.name in _MANIFESTS:
            return None
        old, new = other._declared, self._declared
        changed = [name for name in new if new[name] != old.get(name)]
        if self.name in LOCK_FILES:
            is_same = self.blobs([self.path]) == other.blobs([self.path])
        else:
            is_same = self.pins == other.pins
            # A range may change and still fit. A new pin must show in the requirements.
            changed = [n for n in changed if new[n].is_exact and new[n] != self.pins.get(n)]
        if changed and is_same:
            return f"pyproject.toml changes `{changed[0]}`, and {self.path} does not"
        return None

    def key(self, installer: Installer) -> object:
        python = os.path.realpath(self.user.find())
        archives = [path for path in self.tree.files if path.endswith((".whl", ".tar.gz"))]
        inputs = self.blobs([*self.files, *archives, self.beside("uv.toml")])
        preferred = None if self.name in LOCK_FILES else self.user.versions
        indexes = {n: v for n, v in sorted(installer.variables.items()) if NAMES_AN_INDEX.search(n)}
        own_python = self._picks_its_python or (python, os.path.getmtime(python))
        return self.path, inputs, own_python, self._extras, preferred, indexes

    def install(self, installer: Installer, copy: Path, target: Path) -> dict[str, str]:
        folder, venv = copy / self.folder, target / VENV
        python, uv = venv / "bin" / "python", _uv(installer)
        variables = {
            # A Python that uv fetched would stay on the machine.
            "UV_PYTHON_DOWNLOADS": installer.variables.get("UV_PYTHON_DOWNLOADS", "never"),
            **dict.fromkeys(("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), str(venv)),
            "UV_PYTHON": str(python),
            **({} if self.name in LOCK_FILES else as_pip_is_set(installer.variables)),
        }

        def run(program: str, *words: str) -> None:
            start = [uv] if program == "uv" else [installer.find(program) or ""]
            start = start if all(start) else [uv, *UV_TOOL[1:], program]
            installer.run([*start, *words], folder, variables)

        base = self._python_version if self._picks_its_python else str(self.user.find())
        run("uv", "venv", "--quiet", "--no-project", "--python", base, str(venv))
        if self.name in LOCK_FILES:
            run(*LOCK_FILES[self.name].split(), *self._lock_options())
        elif self.name in ("Pipfile", "environment.yml"):
            raise InstallError(f"{self.name} is not a lock file, and uv cannot read it")
        else:
            self._install_requirements(run, copy, installer.variables)
        versions = installed(python)
        record_version(self._pyproject, venv)
        return versions

    def _lock_options(self) -> list[str]:
        if self.name == "uv.lock":
            own = [f"--no-install-package={name}" for name in sorted(read.own_packages(self._lock))]
            return ["--all-packages", *own, *(f"--extra={name}" for name in self._extras)]
        option = {"poetry.lock": "--extras", "pdm.lock": "--group"}.get(self.name)
        return [f"{option}={name}" for name in self._extras] if option else []

    def _install_requirements(
        self, run: Callable[..., None], copy: Path, variables: Mapping[str, str]
    ) -> None:
        """Resolve, then install. What is left open gets the user's own version, in every arm."""
        listing, wanted = str(copy / self.path), self._requirements
        offline = variables.get("PIP_NO_INDEX", "").lower() in ("1", "true", "yes", "on")
        no_index = ["--no-index"] if offline else []
        if wanted.has_hashes:
            run("uv", "pip", "install", *no_index, "-r", listing)
            return
        resolved = (copy / self.path).with_name("resolved-requirements.txt")
        users = self.user.versions.items()
        write_text(resolved, "".join(f"{n}=={v}\n" for n, v in users if " " not in v))
        extras = [f"--extra={name}" for name in self._extras]
        plain = ["--quiet", "--no-header", "--no-annotate", f"--output-file={resolved}"]
        run("uv", "pip", "compile", listing, *no_index, *extras, *plain)
        # The repository's own packages are imported from the arm's snapshot.
        lines = resolved.read_text(encoding="utf-8").splitlines()
        libraries = [line for line in lines if not _is_a_folder(line, copy / self.folder)]
        write_text(resolved, "\n".join([*wanted.options, *libraries]))
        run("uv", "pip", "install", *no_index, "--no-deps", "-r", str(resolved))

    def _read_pins(self) -> dict[str, Pin]:
        if self.name == "uv.lock":
            return read.uv_lock_pins(self._lock, self._extras)
        if self.name in LOCK_FILES:
            return read.other_lock_pins(self._lock)
        if self.name == "pyproject.toml":
            return read.declared_pins(self._pyproject, self._extras)
        if self.name.startswith("setup."):
            return read.setup_pins(self.text(self.path))
        if self.name in _MANIFESTS:
            lines = {line.partition("#")[0].strip() for line in self.text(self.path).splitlines()}
            return {self.name: Pin("\n".join(sorted(lines - {""})), is_exact=False)}
        pins: dict[str, Pin] = {}
        for path in self._requirements.local:
            pins |= read.declared_pins(self._document(f"{path}/pyproject.toml"))
            pins |= {file: Pin(blob) for file, blob in self.blobs([path]).items()}
        listed = read.requirement_pins(self._requirements.lines)
        return pins | {n: pin for n, pin in listed.items() if pin.is_exact or n not in pins}

    @cached_property
    def _extras(self) -> list[str]:
        """Name the extras that the user has installed, as some arm defines them."""
        own = {name for name, _ in self._offered_extras}
        offered = [each for peer in self.peers for each in peer._offered_extras if each[0] in own]
        has: Collection[str] = self.user.versions if offered else ()
        return sorted({name for name, needs in offered if needs and needs.issubset(has)})

    @cached_property
    def _offered_extras(self) -> list[tuple[str, set[str]]]:
        if self.name not in (*LOCK_FILES, "pyproject.toml"):
            return []
        return list(read.extras_of(self._lock if self.name == "uv.lock" else {}, self._pyproject))

    @property
    def _picks_its_python(self) -> bool:
        stated = {peer._python_version for peer in self.peers} - {""}
        return len(stated) > 1 and bool(self._python_version)

    @cached_property
    def _python_version(self) -> str:
        found = re.search(r"^\d[\w.]*", self.text(self.beside(_PYTHON_VERSION)), re.MULTILINE)
        return found[0] if found else ""

    @cached_property
    def _requirements(self) -> Requirements:
        if self.name in (*LOCK_FILES, *_MANIFESTS):
            return Requirements()
        return Requirements.read(self.path, self.text, self.folder)

    @cached_property
    def _declared(self) -> dict[str, Pin]:
        return read.declared_pins(self._pyproject)

    @cached_property
    def _lock(self) -> Document:
        return self._document(self.path)

    @cached_property
    def _pyproject(self) -> Document:
        return self._document(self.beside("pyproject.toml"))

    def _document(self, path: str) -> Document:
        import tomllib  # Slow to import, and needed only if such a file changed.

        parse = json.loads if path.endswith("Pipfile.lock") else tomllib.loads
        try:
            return dict(parse(self.text(path)))
        except (ValueError, TypeError, RecursionError) as error:
            raise unreadable(path, error) from None


def record_version(pyproject: Document, venv: Path) -> None:
    """Give the app its name and version, which many apps ask `importlib.metadata` for."""
    project = pyproject.get("tool", {}).get("poetry", {}) | pyproject.get("project", {})
    if "name" not in project:
        return
    name, version = re.sub(r"\W+", "_", project["name"]), project.get("version", "0")
    for packages in venv.glob("lib/*/site-packages"):
        write_text(
            packages / f"{name}-{version}.dist-info" / "METADATA",
            f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {version}\n",
        )


def _uv(installer: Installer) -> str:
    """Prefer the user's own uv, which wrote their lock file."""
    from uv import find_uv_bin

    return installer.find("uv") or find_uv_bin()


def _is_a_folder(requirement: str, start: Path) -> bool:
    path = requirement.removeprefix("-e ").rpartition(" @ ")[2].removeprefix("file://")
    return bool(path) and (requirement.startswith("-e .") or (start / path).is_dir())
