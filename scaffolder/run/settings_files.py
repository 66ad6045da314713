"""Finding the secrets in a file of settings that the app reads, such as `config.json`."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from scaffolder.secret_detection import Secrecy, setting_secrecy

LARGEST_FILE = 1024 * 1024
_LARGEST_PARSED_YAML = 100 * 1024
"""The parser is slow, so a larger file is read line by line."""
_MOST_ALIKE = 20
"""A name with more values than this is a field of some records, such as their `key`."""

Setting = tuple[tuple[str, ...], str]
"""The names that lead to a value, and the value."""

# A file with none of these has no secret that a name or a login would give away.
_SIGNS = (
    *("key", "token", "secret", "pass", "pw", "_pat", "auth", "bearer", "jwt", "cred", "cookie"),
    *("salt", "hook", "dsn", "rpc", "://"),
)
_ADDRESS_OR_CONNECTION = re.compile(r"[\w+.:-]++//\S++|[\w ]++=[^;\n]*+;.*+")
_SECTION = re.compile(r"[ \t]*\[+([^\]\n]{1,200})\]+[ \t]*")
_QUOTED_PAIR = re.compile(
    r"""(?<![\w.-])([\w.-]++)["']?\]?(?::\ ?\w++\ (?==))?[ \t]*+[:=][ \t]*+
    (?:"((?:[^"\\\n]|\\.){0,8000}+)"|'([^'\n]{0,8000}+)')""",
    re.VERBOSE,
)
_BARE_PAIR = re.compile(
    r"""[ \t-]*+(?:export\ |//\S*:)?(\w[\w.\s-]*+)[:=][ \t]*+([^\s"'{\[].*)""", re.VERBOSE
)
_COMMENT = re.compile(r"[ \t][#;]")


def has_settings_name(path: str) -> bool:
    """Say whether a file is named like one that only holds settings."""
    name = Path(path).name.lower()
    return Path(name).suffix in _READERS or name in _READERS


def secrets_of(path: Path) -> Iterator[tuple[str, str, Secrecy]]:
    """Yield the name, the value and the secrecy of each setting that may hold a secret."""
    settings = list(dict.fromkeys(_settings(path)))
    counts = Counter(names[-1] for names, _ in settings)
    for names, value in settings:
        if not _is_text(value):
            continue
        kind = setting_secrecy(names, value, file=path.stem)
        if kind is not Secrecy.KEY and counts[names[-1]] > _MOST_ALIKE:
            continue
        name = ".".join(names)
        if kind is not Secrecy.SETTING or _ADDRESS_OR_CONNECTION.fullmatch(value):
            yield name, value, kind


def _is_text(value: str) -> bool:
    """Rule out half of a surrogate pair, which JSON can spell and no request can carry."""
    return not re.search("[\ud800-\udfff]", value)


def _settings(path: Path) -> list[Setting]:
    """Read a file that may be anything, and complain of nothing."""
    name = path.name.lower()
    # As in `config.json.local`, the last suffix need not be the format's.
    endings = [name, *reversed(Path(name).suffixes)]
    read = next((_READERS[each] for each in endings if each in _READERS), None)
    read = read or _OTHER_READERS.get(Path(name).suffix)
    try:
        if not (read and path.is_file() and path.stat().st_size <= LARGEST_FILE):
            return []
        text = path.read_text("utf-8-sig", "replace")
    except OSError:
        return []
    lowered = f"{path.parent.name} {name} {text}".lower()
    if "\0" in text or not any(sign in lowered for sign in _SIGNS):
        return []
    # Each parser has errors of its own, and the app's may allow more: comments in JSON, say.
    with suppress(Exception):
        return list(read(text, path))
    return list(_lines(text, path))


def _flattened(tree: Any) -> Iterator[Setting]:
    seen: set[int] = set()  # YAML's aliases may repeat a part without end.
    pending: list[tuple[tuple[str, ...], Any]] = [((), tree)]
    while pending:
        names, value = pending.pop()
        if isinstance(value, dict | list) and id(value) not in seen:
            seen.add(id(value))
            pending += reversed(_children(names, value))
        elif names and type(value) in (str, int):
            yield names, str(value).strip()


def _children(names: tuple[str, ...], part: Any) -> list[tuple[tuple[str, ...], Any]]:
    if isinstance(part, list):
        return [(names, item) for item in part]
    own = {str(name): value for name, value in part.items()}
    # As in `{name: API_KEY, value: ...}`.
    if "value" in own and isinstance(name := own.get("name", own.get("key")), str):
        own[name] = own.pop("value")
    return [((*names, name), value) for name, value in own.items()]


def _json(text: str, _path: Path) -> Iterator[Setting]:
    return _flattened(json.loads(text))


def _toml(text: str, _path: Path) -> Iterator[Setting]:
    import tomllib

    return _flattened(tomllib.loads(text))


def _yaml(text: str, path: Path) -> Iterator[Setting]:
    if len(text) > _LARGEST_PARSED_YAML:
        return _lines(text, path)
    from ruamel.yaml import YAML

    # This loader keeps every value as text, and runs no tag.
    return _flattened(list(YAML(typ="base", pure=True).load_all(text)))


def _xml(text: str, _path: Path) -> Iterator[Setting]:
    from xml.etree import ElementTree

    def as_tree(element: ElementTree.Element) -> dict[str, Any]:
        inside = [element.text or "", dict(element.attrib), *map(as_tree, element)]
        return {element.tag.rpartition("}")[2]: inside}

    return _flattened(as_tree(ElementTree.fromstring(text)))


def _netrc(_text: str, path: Path) -> Iterator[Setting]:
    from netrc import netrc

    for host, (login, _, password) in netrc(path).hosts.items():
        yield (host, "password"), password
        if len(password) <= 1:  # Some services take the key as the login.
            yield (host, "key"), login


def _pgpass(text: str, _path: Path) -> Iterator[Setting]:
    for fields in (re.split(r"(?<!\\):", line, maxsplit=4) for line in text.splitlines()):
        yield (fields[0], "password"), re.sub(r"\\(.)", r"\1", "".join(fields[4:]))


def _lines(text: str, _path: Path) -> Iterator[Setting]:
    """Read `name = value` and `name: value`, under any `[section]`, as INI and its kin have them.

    `configparser` would refuse most of those kin: `.npmrc`, Java's properties, JSON with comments.
    """
    section: tuple[str, ...] = ()
    for line in text.splitlines():
        if heading := _SECTION.fullmatch(line):
            section = (heading[1],)
        elif line.startswith(("http://", "https://")):  # As in `.git-credentials`.
            yield ("address",), line.strip()
        elif pair := _BARE_PAIR.match(line):
            # Whether a comment is part of the value is up to the app's parser.
            for value in (_COMMENT.split(pair[2])[0], pair[2].replace("%%", "%")):
                yield (*section, pair[1].strip()), value.strip()
        yield from (((*section, *names), value) for names, value in _quoted(line, _path))


def _quoted(text: str, _path: Path) -> Iterator[Setting]:
    """Read `NAME = "value"`, as in a settings file that is code."""
    for name, double, single in _QUOTED_PAIR.findall(text):
        with suppress(ValueError):
            double = json.loads(f'"{double}"')
        yield (name,), double or single


def _one_value(text: str, path: Path) -> Iterator[Setting]:
    """Read a file that is a value, named by the file: `/run/secrets/crm_token`, or `key.txt`."""
    if len(text.split(maxsplit=1)) == 1:
        yield (path.parent.name, path.stem), text.strip()


def _any_format(text: str, path: Path) -> Iterator[Setting]:
    """Read a file whose name shows no format, such as `~/.aws/credentials`."""
    if text.lstrip().startswith("{"):
        return _json(text, path)
    if re.search(r"^[ \t]*machine\s", text, re.MULTILINE):
        return _netrc(text, path)
    settings = list(_lines(text, path))
    return (
        iter(settings) if any(value.strip("=") for _, value in settings) else _one_value(text, path)
    )


_Reader = Callable[[str, Path], Iterator[Setting]]
_READERS: dict[str, _Reader] = {
    **dict.fromkeys((".json", ".jsonc", ".json5"), _json),
    **dict.fromkeys((".yaml", ".yml"), _yaml),
    ".toml": _toml,
    **dict.fromkeys((".xml", ".config"), _xml),
    **dict.fromkeys((".ini", ".cfg", ".cnf", ".conf", ".properties", ".tfvars"), _lines),
    **dict.fromkeys((".netrc", "_netrc", "netrc"), _netrc),
    ".pgpass": _pgpass,
    **dict.fromkeys((".key", ".token", ".secret", ".secrets"), _any_format),
}
"""By a file's suffix or whole name."""
_OTHER_READERS: dict[str, _Reader] = {
    **dict.fromkeys(("", ".local"), _any_format),
    ".txt": _one_value,
    **dict.fromkeys((".py", ".js", ".mjs", ".cjs", ".ts"), _quoted),
}
"""By suffix, for files that only sometimes hold settings."""
