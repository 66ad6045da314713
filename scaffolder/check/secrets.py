"""Finding secrets in a plan, and keeping them out of everything that `check` says.

A plan with a secret is parsed again with the secret overwritten, so no rule ever sees it and no
message can repeat it, whole or in part.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address
from itertools import accumulate
from pathlib import Path

from scaffolder.errors import Location
from scaffolder.plan.document import Document, parse_plan, read_plan

_BLANK = "x"
_EDGE = r"(?<![\w-])"
_KEY = re.compile(
    rf"""{_EDGE}(
      sk-(?=[\w-]{{0,40}}[A-Z\d])[\w-]{{20,}} | [sr]k_(?:live|test)_\w{{16,}}
    | (?:gsk|hf|r8|fw|npm|gh[opusr])_[A-Za-z\d]{{20,}} | (?:github_pat|lsv2)_\w{{20,}}
    | (?:xai|pplx|csk|tvly|nvapi)-[A-Za-z\d_]{{20}}[\w-]* | (?:glpat|xox[abeprs])-[\w-]{{16,}}
    | AIza[\w-]{{30,}} | ya29\.[\w.-]{{20,}} | (?:AKIA|ASIA)[A-Z\d]{{16}}\b
    | eyJ[\w-]{{8,}}\.[\w-]{{8,}}\.[\w-]*
    )""",
    re.VERBOSE,
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----((?:[\w+/=\s]|\\n)*)")
_URL_PASSWORD = re.compile(r"://[^\s/:@]{0,200}:([^\s/]{1,200})@|://([\w-]{20,200})@")
_BEARER = re.compile(r"\b(?:Bearer|Basic) +((?=[A-Za-z._~+/-]{0,60}\d)[\w.~+/=-]{16,})")
_ASSIGNED = re.compile(
    r"""(?:api[_ -]?key|[_-]key|secret|token|passw(?:or)?d|[?&](?:key|sig))
    ["']?(?:[ ]{0,4}=[ ]{0,4}|:[ \t]{1,40})["']?([^\s"',&\]}]{6,})""",
    re.VERBOSE | re.IGNORECASE,
)
_HOST = re.compile(
    r"(?:://|@)((?:[\w-]{1,63}\.){1,9}(?:internal|local|corp|lan|intranet|svc))(?![\w-]|\.\w)"
    r"|(?<![\w./-])((?:[\w-]{1,63}\.){1,9}(?:internal|corp|intranet|cluster\.local))"
    r"(?![\w-]|[.:][A-Za-z_])"
    r"|://((?:[\w-]{1,63}\.){1,9}(?:internal|corp|intranet)\.[\w.-]{1,200})",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"://((?:\d{1,3}\.){3}\d{1,3})\b|(?<![\w.])((?:\d{1,3}\.){3}\d{1,3}):\d")
_REFERENCE = re.compile(r"[$<{%@*.].*|[A-Z]+(_[A-Z\d]+)+\.?|(?i:x+|pass(word)?|os\.environ.*)")
_LONG_WORD = re.compile(r"[A-Za-z\d+]{20,}")


@dataclass(frozen=True)
class Secret:
    """`what` says what kind it is. The value is kept nowhere."""

    what: str
    at: Location


def read_concealed(path: Path) -> tuple[Document, list[Secret]]:
    """The plan with its secrets overwritten, and where they were. No position moves."""
    document = read_plan(path)
    spans = _apart(sorted(_spans(document.text)))
    if not spans:
        return document, []
    starts = [0, *accumulate(map(len, re.findall(r"[^\r\n]*(?:\r\n|\r|\n)", document.text)))]
    secrets = []
    for start, end, what in spans:
        line = bisect_right(starts, start)
        secrets.append(
            Secret(what, Location(path, line, start - starts[line - 1] + 1, end - start))
        )
    return parse_plan(_overwrite(document.text, spans), path), secrets


def conceal(text: str) -> str:
    """For text that is shown: also hides what only might be a secret. The length is kept."""
    text = _overwrite(text, _apart(sorted(_spans(text))))
    return _LONG_WORD.sub(lambda word: blanked(word[0]) if looks_random(word[0]) else word[0], text)


def blanked(text: str) -> str:
    return re.sub(r"\S", _BLANK, text)


def looks_random(text: str) -> bool:
    """Whether letters and digits alternate as they do in a key, and not in a name."""
    longest = max(re.split(r"[^A-Za-z\d+]", text), key=len)
    return len(longest) >= 16 and len(re.findall(r"\d[A-Za-z]", longest)) >= 2


def _spans(text: str) -> Iterator[tuple[int, int, str]]:
    searches = (
        (_KEY, "a key or token", bool),
        (_PRIVATE_KEY, "a private key", bool),
        (_BEARER, "a key or token", bool),
        (_URL_PASSWORD, "a password in a URL", _is_literal),
        (_ASSIGNED, "a key or password", _is_credential),
        (_HOST, "an internal host name", _is_another_machine),
        (_ADDRESS, "an internal address", _is_internal),
    )
    for pattern, what, counts in searches:
        for match in pattern.finditer(text):
            group = match.lastindex or 0
            if counts(match[group]):
                yield *match.span(group), what


def _is_literal(value: str) -> bool:
    return not _REFERENCE.fullmatch(value)


def _is_credential(value: str) -> bool:
    """`token: output.token` and `key: unused` are not."""
    if not _is_literal(value):
        return False
    is_name = re.fullmatch(r"[a-z]+\d{0,2}([._/:(\[-]+[a-z\d]+)+\W*|[\d.]+", value)
    mixed = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return looks_random(value) or bool(mixed and not is_name)


def _is_another_machine(host: str) -> bool:
    return host.lower() != "host.docker.internal"


def _is_internal(address: str) -> bool:
    try:
        parsed = ip_address(address)
    except ValueError:
        return False
    return parsed.is_private and not (parsed.is_loopback or parsed.is_unspecified)


def _apart(spans: list[tuple[int, int, str]]) -> list[tuple[int, int, str]]:
    """Overlapping spans joined into one."""
    joined: list[tuple[int, int, str]] = []
    for start, end, what in spans:
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1]), joined[-1][2]
        else:
            joined.append((start, end, what))
    return joined


def _overwrite(text: str, spans: list[tuple[int, int, str]]) -> str:
    pieces, done = [], 0
    for start, end, _ in spans:
        pieces += [text[done:start], blanked(text[start:end])]
        done = end
    return "".join([*pieces, text[done:]])
