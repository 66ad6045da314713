"""The libraries that each arm runs with: the installed ones, or its own if the arms' pins differ.

environments = Environments(source, os.environ, print)
own = environments.for_arms(experiment.arms)["baseline"]
own.python or source.python, own.packages, own.fingerprint
"""

import os
import re
import shutil
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from scaffolder.environments.cache import hold
from scaffolder.environments.comparison import Difference, differences
from scaffolder.environments.installer import Installer, InstallError
from scaffolder.environments.listing import SHARED, Listing, digest
from scaffolder.environments.python import VENV
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Arm
from scaffolder.git.app_paths import named_paths
from scaffolder.git.app_source import AppSource
from scaffolder.git.slots import remove
from scaffolder.git.tree import EXECUTABLE, SYMLINK, Tree, is_inside
from scaffolder.phrases import counted

_FORMAT = 1
_COPY = "app"
_SETTINGS = (".npmrc", ".yarnrc.yml", "uv.toml", "poetry.toml", "pdm.toml")
"""An installer's settings, which git often ignores since they hold a registry's token."""
_RUNS_IN_THE_ACTIVE_ENVIRONMENT = ("uv", "poetry", "pdm", "pipenv", "env")
_MOST_NAMED = 6


@dataclass(frozen=True)
class Libraries:
    """What one arm runs with. By default, that is what the user has installed."""

    python: Path | None = None
    python_listing: str = ""
    """The file from which that interpreter got its libraries."""
    packages: Path | None = None
    """A folder laid out like the repository, whose `node_modules` take the place of the user's."""
    versions: Mapping[str, str] = field(default_factory=dict)
    direct: frozenset[str] = frozenset()
    """Those of the `versions` that the app itself asks for."""
    fingerprint: str = ""
    """Equal for two arms of a run only if their libraries agree."""
    unmeasured: Sequence[str] = ()
    """The files in which the arms ask for different libraries, though they share the installed."""

    def activated(self, given: Mapping[str, str]) -> dict[str, str]:
        """Activate the environment, so that `python` and its scripts are the arm's own."""
        if not self.python:
            return dict(given)
        path = os.pathsep.join([str(self.python.parent), given.get("PATH", os.defpath)])
        venv = dict.fromkeys(("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), str(self.python.parents[1]))
        origin = {"SCAFFOLD_LIBRARIES_FROM": self.python_listing}  # For a failed import's message.
        # `uv run` would install the app into an environment that other runs share.
        return {**given, **venv, "PATH": path, "UV_NO_SYNC": "1", **origin}


class Environments:
    """Builds what the arms of one app need, and keeps it from being deleted while this lives."""

    def __init__(
        self, source: AppSource, variables: Mapping[str, str], say: Callable[[str], None]
    ) -> None:
        self._source, self._installer = source, Installer(variables, say)
        self._held = ExitStack()
        self._known: dict[tuple[str, ...], dict[str, Libraries]] = {}
        weakref.finalize(self, self._held.close)

    def for_arms(self, arms: Sequence[Arm]) -> dict[str, Libraries]:
        """Return each arm's environment by its name. The first arm is the baseline."""
        key = tuple(map(repr, arms))
        if key not in self._known:
            found = {arm.name: Libraries() for arm in arms}
            for difference in differences(self._source, arms):
                found = {name: self._add(own, name, difference) for name, own in found.items()}
            self._known[key] = found
        return self._known[key]

    def _add(self, own: Libraries, arm: str, difference: Difference) -> Libraries:
        """Add one ecosystem to an arm's environment."""
        listing, is_shared = difference.listings[arm], self._source.app.environment == "shared"
        if difference.fault and not is_shared:
            raise difference.fault
        if is_shared or not (listing and difference.needs_building):
            asked = listing and listing.blobs([*listing.files, *difference.files])
            fingerprint = digest([own.fingerprint, asked])
            unmeasured = [*own.unmeasured, *difference.files]
            return replace(own, fingerprint=fingerprint, unmeasured=unmeasured)
        folder, versions = self._hold(arm, listing)
        own = replace(
            own, versions={**own.versions, **versions}, direct=own.direct | listing.direct
        )
        if listing.ecosystem == "node":
            fingerprint = digest([own.fingerprint, sorted(listing.pins.items())])
            return replace(own, packages=folder / _COPY, fingerprint=fingerprint)
        python = folder / VENV / "bin" / "python"
        self._refuse_another_python(python, listing)
        fingerprint = digest([own.fingerprint, versions])
        return replace(own, python=python, python_listing=listing.path, fingerprint=fingerprint)

    def _hold(self, arm: str, listing: Listing) -> tuple[Path, dict[str, str]]:
        try:
            key = digest([_FORMAT, listing.key(self._installer)])
            return hold(key, partial(self._build, arm, listing), self._held)
        except (InstallError, OSError) as error:
            raise ScaffoldError(
                f"cannot install the libraries of {arm} from {listing.path}: {error}",
                help=f"make that install work, and run this again; or, {SHARED}",
            ) from None

    def _build(self, arm: str, listing: Listing, folder: Path) -> dict[str, str]:
        say, started, copy = self._installer.say, time.monotonic(), folder / _COPY
        say(f"Installing the libraries of {arm} from {listing.path}, apart from your own.")
        written = _write_tree(listing.tree, copy)
        for name in _SETTINGS:
            setting = listing.beside(name)
            if (live := listing.tree.root / setting).is_file() and setting not in written:
                shutil.copyfile(live, copy / setting)
                written.add(setting)
        versions = listing.install(self._installer, copy, folder)
        for path in written:
            with suppress(FileNotFoundError):
                remove(copy / path)
        say(f"Installed them in {time.monotonic() - started:.1f} s. Later runs reuse them.")
        return versions

    def _refuse_another_python(self, python: Path, listing: Listing) -> None:
        """Stop a command that would run on the installed libraries, whatever is activated."""
        app = self._source.app
        words = named_paths(app) if app.kind in ("command", "service") else []
        fixed = [word for word in words if re.fullmatch(r"[/~].*/python[\d.]*", word)]
        for program in words[:1]:
            is_own = python.with_name(program).exists() if "/" not in program else False
            found = self._installer.find(program) if not listing.tree.find(program) else None
            if found and not is_own and program not in _RUNS_IN_THE_ACTIVE_ENVIRONMENT:
                with open(found, "rb") as file:
                    fixed += [found] if re.match(rb"#!\S*/python", file.read(400)) else []
        if fixed:
            raise ScaffoldError(
                f"the arms pin different libraries, and {fixed[0]} would use the installed ones",
                help=f"start the app with plain `python`, as in `python -m app`; or, {SHARED}",
            )


def upgrades(old: Libraries, new: Libraries) -> str:
    """Say what differs between two built environments, as in "`openai` 1.9.0 to 2.1.0"."""
    if old.fingerprint == new.fingerprint or not (new.python or new.packages):
        return ""
    names = {name for name, _ in old.versions.items() ^ new.versions.items()}
    upgraded = names & old.versions.keys() & new.versions.keys()
    # What the author upgraded matters more than what came or went with it.
    named = sorted(names & (old.direct | new.direct) or upgraded or names)[:_MOST_NAMED]
    said = ", ".join(_changes(named, old.versions, new.versions))
    if not said:
        return "a change to what its packages depend on"
    others = len(names) - len(named)
    return said + (f", and {counted(others, 'other change')}" if others else "")


def _changes(names: list[str], old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    for name in names:
        before, after = (each.get(name, "").partition(" ")[0] for each in (old, new))
        if before and after:
            yield (
                f"`{name}` {before} to {after}" if before != after else f"another build of `{name}`"
            )
        else:
            yield f"`{name}` {after} added" if after else f"`{name}` removed"


def _write_tree(tree: Tree, folder: Path) -> set[str]:
    """Write an arm's files for its installer, with no link that leads to the user's own."""
    written = set()
    for path, file in tree.files.items():
        place = folder / path
        place.parent.mkdir(parents=True, exist_ok=True)
        if file.mode != SYMLINK:
            place.write_bytes(tree.stored(path))
            place.chmod(0o755 if file.mode == EXECUTABLE else 0o644)
        elif is_inside(target := tree.link_target(path)):
            place.symlink_to(folder / target)
        written.add(path)
    return written
