"""Lists what is installed for an interpreter, as part of a cached answer's key."""

import hashlib
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from scaffolder.errors import ScaffoldError

# The empty entry is the working folder. The blank line ends anything that a .pth file printed.
_DESCRIBE = (
    "import sys; sys.path[:] = filter(None, sys.path);"
    "print(); print(sys.version.split()[0]); print(*sys.path, sep='\\0')"
)
_TIMEOUT = 60


def installed(python: Path) -> dict[str, str]:
    """Return the version of `python` itself and of each distribution, by normalised name.

    One that did not come from an index has a digest of its files after its version. An editable
    one has a digest of its address: its modules are reported as they are read.
    """
    version, folders = _describe(python)
    versions: dict[str, str] = {}
    for folder in folders:
        for name, release in _distributions(folder):
            versions.setdefault(name, release)
    return {**dict(sorted(versions.items())), "python": version}


def _describe(python: Path) -> tuple[str, list[str]]:
    try:
        done = subprocess.run(
            [python.absolute(), "-c", _DESCRIBE],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=_TIMEOUT,
        )
        *_, version, path = os.fsdecode(done.stdout).splitlines()
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it did not answer as Python"
        raise ScaffoldError(
            f"cannot run {python}: {reason}",
            help="set `prompts.python` to the app's interpreter, such as .venv/bin/python",
        ) from None
    return version, path.split("\0")


def _distributions(folder: str) -> Iterator[tuple[str, str]]:
    """Read the names of metadata folders, since importlib.metadata takes ten times as long."""
    for entry in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        stem, suffix = os.path.splitext(entry)
        name, _, release = stem.partition("-")
        if suffix in (".dist-info", ".egg-info") and release:
            yield name.lower().replace("_", "-").replace(".", "-"), release + _source(folder, entry)


def _source(folder: str, entry: str) -> str:
    try:
        with open(f"{folder}/{entry}/direct_url.json", "rb") as file:
            origin = json.load(file)
        if origin.get("dir_info", {}).get("editable"):
            return f" (editable, {_digest(origin['url'].encode())})"
        record = Path(folder, entry, "RECORD").read_bytes()
    except (OSError, ValueError):
        return ""
    files = [
        line for line in record.splitlines() if b".dist-info/" not in line and b".pyc," not in line
    ]
    return f" ({_digest(b''.join(sorted(files)))})"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
