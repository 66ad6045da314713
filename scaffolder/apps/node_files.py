"""What a Node app needs in its snapshot beside its own files: the adapter, and Yarn's map."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from scaffolder.experiment import SCRIPT_SUFFIXES, Experiment
from scaffolder.git.app_source import AppSource
from scaffolder.git.slots import scratch_root

_IMPORTABLE = (*SCRIPT_SUFFIXES, ".json")
_ELSEWHERE = ".scaffold-eval"
"""In a snapshot, the place of an eval's folder that is outside the repository."""

_YARN_MAPS = (".pnp.cjs", ".pnp.data.json")
_YARN_LOCATION = re.compile(r'(?<="packageLocation": ")[^"]+')
_YARN_VIRTUAL = re.compile(r"(.*)/__virtual__/([^/]+)/(\d+)/(.*)")


@dataclass(frozen=True)
class Export:
    """A name in a file, whose path starts at a snapshot's root."""

    file: str
    name: str

    def __str__(self) -> str:
        return f"{self.file}:{self.name}"


@dataclass(frozen=True)
class Script:
    """What Node's loader imports."""

    entry: Export
    adapter: Export | None
    setup: Export | None
    checkout: str
    scratch: str
    """Where the folders that an adapter asks for are made."""
    has_user: bool


class Glue:
    """The adapter and the set-up, from the working tree.

    They are copied to the eval's own place in each snapshot. So their imports of the app, its
    packages and its path aliases all lead to that arm's.
    """

    def __init__(self, experiment: Experiment, source: AppSource) -> None:
        self._app, self._source, self._folder = experiment.app, source, source.folder
        self._cases = {posixpath.normpath(file) for file in experiment.cases.files}
        root = source.repository.root
        is_inside = self._folder.is_relative_to(root)
        self._place = self._folder.relative_to(root).as_posix() if is_inside else _ELSEWHERE

    @cached_property
    def script(self) -> Script:
        app = self._app
        file, _, name = (app.entry_point or "").rpartition(":")
        entry, root = Export(posixpath.normpath(file), name), str(self._source.repository.root)
        adapter, setup = self._export(app.adapter), self._export(app.setup)
        scratch = str(scratch_root(self._folder))
        return Script(entry, adapter, setup, root, scratch, app.conversation is not None)

    @cached_property
    def files(self) -> dict[str, bytes]:
        """Return each file by its path in a snapshot. They are read once, for all arms alike."""
        app = self._app
        if not (app.kind == "javascript" and app.adapter):
            return {}
        named = [each.rpartition(":")[0] for each in (app.adapter, app.setup) if each]
        paths = {self._in_snapshot(x): x for x in named if (self._folder / x).is_file()}
        # Where the eval shares its folder with the app, the other scripts there are each arm's own.
        own = {*self._source.app_files} - {*map(posixpath.normpath, app.files)}
        if self._place != "." and not any(path.startswith(f"{self._place}/") for path in own):
            paths |= {self._in_snapshot(x): x for x in scripts_beside(self._folder)}
        kept = {self.script.entry.file, *map(posixpath.normpath, app.files)}
        return {
            path: (self._folder / name).read_bytes()
            for path, name in sorted(paths.items())
            if path not in kept and name not in self._cases and not path.startswith("../")
        }

    @property
    def digests(self) -> dict[str, str]:
        return {path: hashlib.sha256(data).hexdigest()[:16] for path, data in self.files.items()}

    def write(self, snapshot: Path) -> None:
        for path, data in self.files.items():
            (snapshot / path).parent.mkdir(parents=True, exist_ok=True)
            _replace(snapshot / path, data)

    def _export(self, reference: str | None) -> Export | None:
        """Look beside the plan first, and then in each arm's own code."""
        if reference is None:
            return None
        file, _, name = reference.rpartition(":")
        return Export(self._in_snapshot(file) if (self._folder / file).is_file() else file, name)

    def _in_snapshot(self, file: str) -> str:
        return posixpath.normpath(f"{self._place}/{file}")


def scripts_beside(folder: Path) -> Iterator[str]:
    """List the files in an eval's folder that a script can import."""
    for at, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name != "node_modules"]
        for name in files:
            if name.endswith(_IMPORTABLE) and name[0] != "." and os.path.isfile(f"{at}/{name}"):
                yield Path(at, name).relative_to(folder).as_posix()


def node_options(snapshot: Path) -> list[str]:
    """Return what `yarn node` would add, if the app uses Yarn's Plug'n'Play."""
    runtime, hooks = snapshot / ".pnp.cjs", snapshot / ".pnp.loader.mjs"
    if not runtime.is_file():
        return []
    for_modules = ["--no-warnings", "--experimental-loader", hooks.as_uri()]
    return ["--require", str(runtime), *(for_modules if hooks.is_file() else [])]


def point_yarn_at_its_cache(snapshot: Path, checkout: Path) -> None:
    """Mend the map of Plug'n'Play, whose paths to a cache outside the app start at the checkout."""

    def moved(location: str, start: str) -> str:
        target = os.path.normpath(checkout / start / location)
        if Path(target).is_relative_to(checkout):
            return location
        return f"{os.path.relpath(target, snapshot / start)}/"

    def mended(match: re.Match[str]) -> str:
        if not (virtual := _YARN_VIRTUAL.fullmatch(match[0])):
            return moved(match[0], ".")
        # The number counts the steps up, from the folder that holds `__virtual__`.
        start, name, steps, rest = virtual.groups()
        way = moved("../" * int(steps) + rest, start)
        return f"{start}/__virtual__/{name}/{way.count('../')}/{way.replace('../', '')}"

    for file in (snapshot / name for name in _YARN_MAPS):
        if file.is_file():
            _replace(file, _YARN_LOCATION.sub(mended, file.read_text("utf-8")).encode())


def _replace(file: Path, data: bytes) -> None:
    """Write a new file, since the old one may be a link to the user's own."""
    file.unlink(missing_ok=True)
    file.write_bytes(data)
