"""Telling uv where pip looks. Otherwise a private package would be sought on the public index."""

import configparser
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

NAMES_AN_INDEX = re.compile(r"^(UV|PIP)_(\w*INDEX(_URL)?|FIND_LINKS)$")

_SETTINGS = {
    "index-url": ("UV_DEFAULT_INDEX", " "),
    "extra-index-url": ("UV_INDEX", " "),
    "find-links": ("UV_FIND_LINKS", ","),
}
"""uv's variable for each of pip's settings, and what it puts between several values."""


def as_pip_is_set(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to add for uv. There are none if the user has set its own."""
    if any(name.startswith("UV_") and NAMES_AN_INDEX.search(name) for name in variables):
        return {}
    # Like pip, go on to the next index if the first that has a library lacks its version.
    found = {"UV_INDEX_STRATEGY": variables.get("UV_INDEX_STRATEGY", "unsafe-first-match")}
    files = _read_files(variables)
    for key, (name, between) in _SETTINGS.items():
        stated = [variables.get(f"PIP_{key.upper().replace('-', '_')}")]
        stated += [files.get(part, key, fallback="") for part in ("install", "global")]
        places = next(filter(None, stated), "").split()
        # pip passes over a folder that is not there, and uv stops.
        if places := [each for each in places if "://" in each or os.path.exists(each)]:
            found[name] = between.join(places)
    return found


def _read_files(variables: Mapping[str, str]) -> configparser.RawConfigParser:
    settings, named = configparser.RawConfigParser(), variables.get("PIP_CONFIG_FILE", "")
    home = Path(variables.get("HOME") or os.path.expanduser("~"))
    own = Path(variables.get("XDG_CONFIG_HOME") or home / ".config") / "pip"
    places = ["/etc/xdg/pip", "/etc", home / ".pip", home / "Library/Application Support/pip", own]
    if named != os.devnull:
        with suppress(configparser.Error, UnicodeError):
            settings.read([*(f"{place}/pip.conf" for place in places), named])
    return settings
