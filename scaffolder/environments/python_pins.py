"""Reading the versions that Python's lock files, requirements and manifests ask for."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from scaffolder.environments.listing import Pin

Document = dict[str, Any]

_INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[ =]*(\S+)")
_EDITABLE = re.compile(r"^(?:-e|--editable)[ =]*")
_ARCHIVE = re.compile(r"([\w.-]+?)-\d[^/]*\.(?:whl|tar\.gz|zip)(?:#.*)?$")
_ONE_COMMIT = re.compile(r"@(?:[0-9a-f]{7,40}|v?\d[\w.]*)(?:#.*)?$")
_NAMED = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(\[[^\]]*\])?\s*\(?([^;]*?)\)?\s*(;.*)?")
_EXACT = re.compile(r"(?:^|,)===?[^*,]+(?:,|$)")
_INSTALL_REQUIRES = re.compile(
    r"install_requires\s*=\s*(\[.*?\](?![\"'=<>~])|.*?(?=\n\S|\Z))", re.DOTALL
)


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@dataclass
class Requirements:
    """A requirements file, with those that it includes. Paths start at the tree's root."""

    files: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    local: list[str] = field(default_factory=list)
    """The archives and the folders that it names by their paths."""
    has_hashes: bool = False

    @classmethod
    def read(cls, path: str, text_of: Callable[[str], str], start: str) -> "Requirements":
        """Follow the includes. `start` is the folder that the installer runs in."""
        found, waiting = cls(), [path]
        while waiting:
            if (path := waiting.pop()) in found.files:
                continue
            found.files.append(path)
            for line in re.sub(r"\\\r?\n", " ", text_of(path)).splitlines():
                line = _EDITABLE.sub("", re.sub(r"(^|\s)#.*", "", line).strip())
                found.has_hashes |= "--hash" in line
                if include := _INCLUDE.match(line):
                    waiting.append(_join(posixpath.dirname(path), include[1]))
                elif line.startswith("-"):
                    found.options.append(line)
                elif line:
                    found._add(line.partition(" --")[0].strip(), start)
        return found

    def _add(self, line: str, start: str) -> None:
        path = re.split(r"[\[; ]", line.rpartition(" @ ")[2].removeprefix("file:"))[0]
        is_local = "://" not in line and (path.startswith(".") or "/" in path)
        if is_local or ("://" not in line and _ARCHIVE.search(path)):
            self.local.append(_join(start, path))
        if not is_local or _ARCHIVE.search(path):
            self.lines.append(line)


def requirement_pins(lines: Iterable[str]) -> dict[str, Pin]:
    """Read requirements as pip does. A library may have several, such as a range and a pin."""
    asked: dict[str, set[Pin]] = defaultdict(set)
    for line in lines:
        name, pin = _requirement(line)
        asked[canonical(name)].add(pin)
    return {
        name: Pin(" ".join(sorted(pin.text for pin in pins)), any(pin.is_exact for pin in pins))
        for name, pins in asked.items()
    }


def _requirement(line: str) -> tuple[str, Pin]:
    address = line.partition(" ;")[0].partition("; ")[0].strip()
    archive, named = _ARCHIVE.search(address), _NAMED.fullmatch(line)
    if archive or "://" in address or not named:
        given = re.search(r"^([\w.-]+)(?:\[.*\])?\s*@|[#&]egg=([\w.-]+)", address)
        project = _ONE_COMMIT.sub("", address) if "://" in address else address
        name = (given[1] or given[2]) if given else archive[1] if archive else project
        return name, Pin(line, bool(archive or _ONE_COMMIT.search(address)))
    extras, versions, marker = ("".join((part or "").split()) for part in named.groups()[1:])
    text = extras + ",".join(sorted(versions.split(","))) + marker.replace("'", '"')
    return named[1], Pin(text, bool(_EXACT.search(versions)))


def declared_pins(pyproject: Document, extras: Collection[str] = ()) -> dict[str, Pin]:
    """Read what a pyproject.toml asks for, in the standard's table or in Poetry's."""
    project, tools = pyproject.get("project", {}), pyproject.get("tool", {})
    optional, uv = project.get("optional-dependencies", {}), tools.get("uv", {})
    pins = requirement_pins(
        [
            *project.get("dependencies", []),
            *(line for extra in extras for line in optional.get(extra, [])),
            *uv.get("constraint-dependencies", []),
            *uv.get("override-dependencies", []),
        ]
    )
    for name, source in uv.get("sources", {}).items():
        if (name := canonical(name)) in pins:
            is_fixed = bool(re.search(r"'(rev|tag|url)'|\.(whl|tar\.gz)'", str(source)))
            pins[name] = Pin(f"{pins[name].text} {source}", pins[name].is_exact or is_fixed)
    for name, wanted in tools.get("poetry", {}).get("dependencies", {}).items():
        version = str(wanted.get("version", "") if isinstance(wanted, dict) else wanted)
        if name != "python":
            pins[canonical(name)] = Pin(str(wanted), bool(re.fullmatch(r"=*\d[\w.]*", version)))
    return pins


def setup_pins(text: str) -> dict[str, Pin]:
    """Read `install_requires` from a setup.py or a setup.cfg, if it is written out there."""
    listed = "\n".join(_INSTALL_REQUIRES.findall(text))
    quoted = [each[1] for each in re.findall(r"""(["'])(.+?)\1""", listed)]
    lines = quoted if listed.startswith("[") else map(str.strip, listed.splitlines())
    return requirement_pins(line for line in lines if line and not line.startswith("#"))


def uv_lock_pins(lock: Document, extras: Collection[str]) -> dict[str, Pin]:
    """Follow the dependencies of the workspace's own packages. Groups such as `dev` are left."""
    packages = defaultdict(list)
    for package in lock.get("package", []):
        packages[package["name"]].append(package)
    own = own_packages(lock)
    waiting = [(name, extra) for name in own for extra in ("", *extras)]
    reached = set()
    while waiting:
        if (step := waiting.pop()) in reached:
            continue
        reached.add(step)
        for package in packages[step[0]]:
            optional = package.get("optional-dependencies", {}).get(step[1], [])
            for each in optional if step[1] else package.get("dependencies", []):
                waiting += [(each["name"], extra) for extra in ("", *each.get("extra", []))]
    return _locked(each for name in {name for name, _ in reached} - own for each in packages[name])


def own_packages(lock: Document) -> set[str]:
    """Name the packages that are folders of the repository, which each arm's snapshot has."""
    return {
        package["name"]
        for package in lock.get("package", [])
        if {"editable", "virtual", "directory"} & package.get("source", {}).keys()
    }


def extras_of(lock: Document, pyproject: Document) -> Iterator[tuple[str, set[str]]]:
    """Yield each extra of the project, with the libraries that it adds."""
    for extra, lines in pyproject.get("project", {}).get("optional-dependencies", {}).items():
        yield extra, set(requirement_pins(lines))
    for extra, names in pyproject.get("tool", {}).get("poetry", {}).get("extras", {}).items():
        yield extra, set(map(canonical, names))
    own = own_packages(lock)
    for package in (each for each in lock.get("package", []) if each["name"] in own):
        for extra, listed in package.get("optional-dependencies", {}).items():
            yield extra, {each["name"] for each in listed} - own


def other_lock_pins(lock: Document) -> dict[str, Pin]:
    """Read the lock file of Poetry, PDM or Pipenv, or a pylock.toml."""
    if "_meta" in lock:
        return _locked({"name": name, **each} for name, each in lock.get("default", {}).items())
    return _locked(
        package
        for package in lock.get("package") or lock.get("packages", [])
        if set(package.get("groups", ["main"])) - {"dev", "test", "lint", "docs"}
        and package.get("category") != "dev"
    )


def _locked(packages: Iterable[Document]) -> dict[str, Pin]:
    """Pin each to its version. One that is not from an index also needs its commit or its hash."""
    versions = defaultdict(set)
    for package in packages:
        source = package.get("source", {})
        is_listed = not source or "registry" in source or source.get("type") == "legacy"
        origin = [package.get(key) for key in ("ref", "revision", "vcs", "archive", "file")]
        origin += [] if is_listed else [source, package.get("wheels"), package.get("files")]
        text = f"=={package.get('version', '').lstrip('=')}"
        versions[canonical(package["name"])].add(f"{text} {origin}" if any(origin) else text)
    return {name: Pin(" ".join(sorted(texts))) for name, texts in versions.items()}


def _join(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))
