"""What a secret is, for `check` and for runs: by its shape in text, or by its variable.

A match in a plan is an error, so each shape is drawn narrowly.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from functools import cache
from ipaddress import ip_address
from urllib.parse import unquote

# How each well-known key starts, and what follows.
_KEY_SHAPES = {
    "sk-": r"(?=[\w-]{0,60}?(?:[A-Za-z\d]{16}|[a-z\d][A-Z]))[\w-]{16,}",
    "sk_live_ sk_test_ rk_live_ rk_test_": r"\w{16,}",
    "gsk_ hf_ r8_ fw_ npm_ ghp_ gho_ ghu_ ghs_ ghr_ whsec_ shpat_ sbp_": r"[A-Za-z\d]{20,}",
    "github_pat_ lsv2_ pcsk_ dop_v1_ lin_api_ sb_secret_": r"\w{20,}",
    "xai- pplx- csk- tvly- tvly-dev- tvly-prod- nvapi-": r"[A-Za-z\d_]{20}[\w-]*",
    "glpat- GOCSPX- pypi-AgE": r"[\w-]{16,}",
    "xox": r"[abeprs]-[\w-]{16,}",
    "xapp-": r"\d-[\w-]{16,}",
    "AIza": r"[\w-]{30,}",
    "ya29.": r"[\w.-]{20,}",
    "SG.": r"[\w-]{22}\.[\w-]{30,}",
    "AKIA ASIA": r"[A-Z\d]{16}\b",
    "eyJ": r"[\w-]{8,500}\.[\w-]{8,}(?:\.[\w-]*)?",
    "hooks.slack.com/": r"[a-z]{1,20}/[\w/-]{20,}",
    "discord.com/api/webhooks/ discordapp.com/api/webhooks/": r"\d{1,30}/[\w-]{20,}",
}
_KEY_ENDS = {start: end for starts, end in _KEY_SHAPES.items() for start in starts.split()}
_SHORTEST_KEY = len("sk-") + 16
# In JSON or in a URL, the letter or digit before a key may be the end of an escape.
_WORD_START = r"(?:(?<![A-Za-z\d])|(?<=\\[nrt])|(?<=%[\dA-F]{2})|(?<=\\u[\da-f]{4}))"
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----((?:(?:\s|\\{1,2}[nr]){0,80}[A-Za-z\d+/=]{16,})*)"
)
_URL_PASSWORD = re.compile(r"""://(?:[^\s/:@"\\]{0,200}:([^\s/"\\]{1,200})|([\w-]{20,200}))@""")
_BEARER = re.compile(r"\b(?:Bearer|Basic) ((?=[A-Za-z._~+/-]{0,60}\d)[\w.~+/=-]{16,})")
_QUERY_PARAMETER = re.compile(
    r"""(?:[?&;]|%3F|%26|\\u0026)([A-Za-z][\w.-]{0,60}+)(?:=|%3D)
    ((?:[\w.~+/=:!*$@-]|%(?!2[0267]|3F)[\dA-Fa-f]{2})++)""",
    re.VERBOSE | re.ASCII,
)
_URL_LOGIN = re.compile(r"""://([^\s/:@"\\]{0,200}+):([^\s/"\\]{0,200})@""")
_AUTHORIZATION = re.compile(r"\b(?:Bearer|Basic|Token) ([\w.~+/=-]{16,}+)")
_ASSIGNED = re.compile(
    r"""(?:key|secret|token|[?&]sig)["']?(?:\ ?=\ ?|:[ \t]{1,40}|\ is\ )["']?([^\s"',&\]}]{12,})
    | passw(?:or)?d["']?(?:\ ?=\ ?|:[ \t]{1,40}|\ is\ )["']?([^\s"',&\]}]{6,})""",
    re.VERBOSE | re.IGNORECASE,
)
_SETTING = re.compile(
    r"""(?:(?<![\w.])(?:api_key|password)|_(?:API_KEY|SECRET|SECRET_KEY|PASSWORD))
    ["']?(?:=|:[ \t]{1,40})["']?([^\s"',\]}]{6,500})(?=["']?[ \t]{0,40}(?:$|[\r\n,\]}#]))""",
    re.VERBOSE,
)
_LABELS = r"(?:[\w-]{1,63}\.){1,9}"
_HOST = re.compile(
    rf"""(?:://|@)({_LABELS}(?:internal|local|corp|lan|intranet|svc))(?![\w-]|\.\w)
    | (?<![\w.-])({_LABELS}(?:internal|corp|intranet)\.{_LABELS}(?:com|net|org|io))\b
    | (?<![\w./-])(?!case\.|output\.)(
        {_LABELS}(?:corp|intranet|cluster\.local) | {_LABELS}[\w-]{{1,63}}\.internal
        | [\w-]{{1,63}}\.internal(?=:\d|/)
      )(?![\w-]|[.:][A-Za-z_])""",
    re.VERBOSE | re.IGNORECASE,
)
_ADDRESS = re.compile(r"[/@]((?:\d{1,3}\.){3}\d{1,3})\b|(?<![\w.])((?:\d{1,3}\.){3}\d{1,3}):\d")
_VARIABLE = re.compile(
    r"""(?<![\w.])([A-Z][A-Z\d_]{2,80})["']?(?:=|:[ \t]{1,40})["']?([^\s"',\]}]{16,500})"""
)

_REFERENCE = re.compile(r"(\$?\{|<|os\.environ).*|\$?[A-Z]+(_[A-Z\d]+)+\.?|\$[A-Z]+|[*.]+")
_STAND_IN = re.compile(
    r"(?<![a-z])(x{3,}|not?|none|dummy|fake|unused|empty|local|ollama|studio|any(thing)?"
    r"|placeholder|example|your|redacted|unknown|required|pass(word)?|test|api.key)(?![a-z\d])",
    re.IGNORECASE,
)
_NAME = re.compile(r"[a-z]+\d{0,2}([._/:(\[-]{1,3}[a-z]+\d{0,2}|[./-]\d+)+\W{0,9}|[\d.]+")

# Names of variables, as upper-case words. The last word says most: TOKEN_LIMIT is a setting.
_KEY_NAME = re.compile(
    r"(API_?KEY|ACCESS_KEY(_ID)?|SECRET(_KEY)?|PASSWORD|PASSWD"
    r"|(API|AUTH|ACCESS|SESSION|BEARER|HF|HUB|GH|GITLAB)_TOKEN)$"
)
_SECRET_WORD = (
    r"(KEYS?|TOKENS?|SECRETS?|PASS(WORD|WD|PHRASE|CODE)|_PWD?"
    r"|(^|_)(PASS|PAT|AUTH|AUTHORIZATION|BEARER|JWT|CREDS|CREDENTIALS?|COOKIE|SALT))"
)
_SECRET_LAST = re.compile(rf"{_SECRET_WORD}_?\d*$")
_SECRET_WITHIN = re.compile(rf"{_SECRET_WORD}_")
_SETTING_NAME = re.compile(
    r"(^|_)(LIMIT|MAX|MIN|COUNT|BUDGET|SIZE|LENGTH|TTL|TIMEOUT|EXPIRY|PREFIX|SUFFIX|SEPARATOR|MODE"
    r"|TYPE|FORMAT|PATTERN|TEMPLATE|METHOD|PROVIDER|SCHEME|SCOPES?|ALGORITHM|ENCODING|ENABLED|NAME"
    r"|FIELD|COLUMN|FILE|PATH|DIR|SOCK|DOMAIN|AUDIENCE|ISSUER|MODEL|REGION|VERSION|DEPLOYMENT"
    r"|LOCATION)$"
)
_SETTING_WORD = re.compile(r"(^|_)(MODEL|REGION|VERSION|DEPLOYMENT|LOCATION)(_|$)")
# The keys of data structures, and the tokens of language models.
_OTHER_KIND_OF_KEY = re.compile(
    r"(^|_)(SORT|ORDER|GROUP|CACHE|PARTITION|PRIMARY|FOREIGN|HASH|RANGE|INDEX|LOOKUP|ROUTING|SHARD"
    r"|OBJECT|S3|ID|TEXT|INPUT|OUTPUT|RESULT|ANSWER|LABEL|CONTENT|METADATA|MEMORY|PROMPT|TEMPLATE"
    r"|DATASET|EXPERIMENT|FEATURE|FLAG|PROJECT|PUBLIC|PUBLISHABLE)_KEYS?$"
    r"|(^|_)(STOP|START|END|BOS|EOS|PAD|SEP|UNK|MASK|SPECIAL)_TOKENS?$"
)
# What a service may call its key in a query, and the tokens that only turn a page.
_KEY_PARAMETER = re.compile(r"KEY|APP_?(ID|KEY)|SUBSCRIPTION_KEY")
_SIGNATURE_PARAMETER = re.compile(r"(^|_)(SIG|SIGNATURE)$|^CODE$")
_PAGE_TOKEN = re.compile(r"(^|_)(PAGE|PAGINATION|NEXT|CONTINUATION|SYNC|IDEMPOTENCY)_?(TOKEN|KEY)$")
# What stands beside a key in a file, and does not open anything.
_IDENTIFIER = re.compile(
    r"(^|_)(ID|USER|USERNAME|LOGIN|EMAIL|HOST|ACCOUNT|PROJECT|HEADER|ENV|ARN|HASH|SHA\d+)$"
)
_SECRETS_ALONE = re.compile(r"(API_?KEYS|PASSWORDS|SECRETS)$")
_SECRET_ADDRESS_NAME = re.compile(r"HOOK|(^|_)(DSN|RPC)(_|$)")
_URL = re.compile(r"[A-Za-z][\w+.-]{0,30}://[^/?#\s]*(/\S*)?")
_LOGIN = re.compile(r"(?<=://)[^/@\s:]*:([^/\s]+)@")
_PLAIN_WORD = re.compile(
    r"[A-Za-z][a-z]{0,15}([A-Z][a-z]{1,15}){0,5}\d{0,2} | [A-Z]{1,15} | \d{0,8}"
    r"| [a-z]{0,2}\d{1,3}[bkmo]  # As in gpt-4o and cl100k_base.",
    re.VERBOSE,
)
_SWITCH = re.compile(r"true|false|yes|no|on|off|0|1|", re.IGNORECASE)
_LONG_PART = re.compile(r"[\w+/.~-]{16,}=*")
_LONG = 16
SHORTEST_SECRET = 8
PLACES = ("an internal host name", "an internal address")


class Secrecy(Enum):
    """What a variable holds."""

    SETTING = auto()
    """It is shown, and a new value makes cached answers stale."""
    UNSURE = auto()
    """It is hidden like a key, and a new value makes cached answers stale like a setting."""
    KEY = auto()
    """It is hidden, and may be rotated at no cost."""


def secrecy(name: str, value: str, *, declared: bool = False) -> Secrecy:
    """Judge a variable by its name and value. `declared` says that `credentials` lists it."""
    name = _as_variable(name)
    if _SWITCH.fullmatch(value):
        return Secrecy.SETTING
    if _KEY_NAME.search(name) or (0, len(value)) in key_spans(value):
        return Secrecy.KEY
    if _is_secret_address(name, value):
        return Secrecy.UNSURE
    if _SETTING_NAME.search(name) or (_OTHER_KIND_OF_KEY.search(name) and not looks_random(value)):
        return Secrecy.SETTING
    is_long = len(value) >= _LONG
    is_named = _SECRET_LAST.search(name) or (
        _SECRET_WITHIN.search(name) and is_long and not is_plain(value)
    )
    if not is_named or _URL.fullmatch(value):
        return Secrecy.UNSURE if declared and not _SETTING_WORD.search(name) else Secrecy.SETTING
    if is_plain(value):
        is_phrase = is_long and not value.startswith(("/", "./", "~/"))
        return Secrecy.UNSURE if declared or is_phrase else Secrecy.SETTING
    # Only a key is sure to leave the answers alone, and KB_KEY may well choose a knowledge base.
    is_key = name.endswith("TOKEN") or (declared and not _OTHER_KIND_OF_KEY.search(name))
    return Secrecy.KEY if is_key else Secrecy.UNSURE


def setting_secrecy(names: Sequence[str], value: str, *, file: str) -> Secrecy:
    """Judge a value in a file by the names that lead to it, such as `crm`, `auth` and `token`.

    Files also hold data and prose, so a name counts for less than a variable's does.
    """
    if len(value) < SHORTEST_SECRET or _REFERENCE.fullmatch(value):
        return Secrecy.SETTING
    *_, parent, own = map(_as_variable, (file, *names[-2:]))
    kind = secrecy(f"{parent}_{own}", value)
    if kind is Secrecy.KEY:
        may_be_words = _KEY_NAME.search(own) and not _STAND_IN.search(value)
        return kind if may_be_words or not is_plain(value) else Secrecy.SETTING
    if _IDENTIFIER.search(own) or _SETTING_NAME.search(own) or _PAGE_TOKEN.search(own):
        return Secrecy.SETTING
    if url := _URL.fullmatch(value):
        return Secrecy.SETTING if is_plain(url[1] or "") else kind
    is_prose = value.count(" ") > 1 and not looks_random(value)
    if is_plain(value) or is_prose or not value.isascii() or value.startswith(("/", "./", "~/")):
        return Secrecy.SETTING
    return Secrecy.UNSURE if _SECRETS_ALONE.search(parent) else kind


def _as_variable(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[ .-]", "_", name.strip()).upper()


def secrets_in(name: str, value: str, *, declared: bool = False) -> Iterator[tuple[str, str]]:
    """Yield a label and the text of each secret in a variable: its value, and parts of it."""
    return secret_parts(name, value, secrecy(name, value.strip(), declared=declared))


def secret_parts(name: str, value: str, kind: Secrecy) -> Iterator[tuple[str, str]]:
    """Do what `secrets_in` does, for a value that has been judged."""
    value = value.strip()
    parts = [value[start:end] for start, end, what in secret_spans(value) if what not in PLACES]
    parts += [part.partition(";")[0] for part in parts]  # As in a connection string.
    if kind is not Secrecy.SETTING:
        yield name, value
        # An app may quote one key of a list, one line of a PEM file, or just a webhook's path.
        if not (url := _URL.fullmatch(value)):
            parts += _LONG_PART.findall(value.replace("\\n", " "))
        elif url[1] and _is_secret_address(name, value):
            parts += [url[1], *_LONG_PART.findall(url[1].replace("/", " "))]
    passwords = []  # As a driver decodes them. They are secret even if they read like words.
    for number, login in enumerate(_LOGIN.finditer(value), 1):
        yield f"{name} password {number}", login[1]
        yield f"{name} login {number}", login[0]
        passwords.append(unquote(login[1]))
    parts += passwords
    parts += [unquote(value[start:end]) for start, end in _query_spans(value, _is_query_key)]
    for number, part in enumerate(dict.fromkeys(parts), 1):
        if part in passwords or not is_plain(part):
            yield f"{name} part {number}", part


def without_logins(value: str) -> str:
    """Drop the user and the password from each URL."""
    return _LOGIN.sub("", value)


def is_plain(value: str) -> bool:
    """Say whether a value is made of words and short numbers, as `created_at` is."""
    return all(map(_PLAIN_WORD.fullmatch, re.split(r"[^A-Za-z\d]", value)))


def key_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each key of a well-known shape. Spans may overlap."""
    if len(text) < _SHORTEST_KEY:
        return
    for start in _KEY_ENDS:
        # On long text, finding each start is several times quicker than one pattern for all.
        # Looking for one character is quicker still, and rules out most of them.
        at = text.find(start) if start[-1] in text else -1
        while at >= 0:
            match = _key_pattern(start).match(text, at)
            if match and not re.search(r"[-_/][xX]{16,}$", match[0][:200]):
                yield match.span()
            at = text.find(start, match.end() if match else at + 1)


def credential_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield what is a credential in any text, such as a log. Quick on megabytes."""
    yield from key_spans(text)
    for sign, pattern in (("-----BEGIN", _PRIVATE_KEY), ("://", _URL_PASSWORD)):
        for match in pattern.finditer(text) if sign in text else ():
            if (secret := match[match.lastindex or 0]) and _is_real(secret[:200]):
                yield match.span(match.lastindex or 0)
    yield from _query_spans(text, _is_query_key)


def access_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield what gives access in the addresses and headers that an error or a log quotes.

    This is more than `credential_spans`. In an output, a signed link may be the very answer.
    """
    yield from _query_spans(text, _gives_access)
    for login in _URL_LOGIN.finditer(text):
        if len(login[1]) >= _LONG and not is_plain(login[1]):  # The key is the user's name.
            yield login.span(1)
        if len(login[2]) > 1 and not _REFERENCE.fullmatch(login[2]):
            yield login.span(2)
    yield from (each.span(1) for each in _AUTHORIZATION.finditer(text) if not is_plain(each[1]))


def _query_spans(text: str, counts: Callable[[str, str], bool]) -> Iterator[tuple[int, int]]:
    for match in _QUERY_PARAMETER.finditer(text) if "=" in text or "%3D" in text else ():
        value = match[2].rstrip(".:")  # The sentence around an address may end there.
        if len(value) >= SHORTEST_SECRET and counts(_as_variable(match[1]), value[:200]):
            yield match.start(2), match.start(2) + len(value)


def _is_query_key(name: str, value: str) -> bool:
    if _KEY_PARAMETER.fullmatch(name):
        return looks_random(value)
    is_named = _KEY_NAME.search(name) and len(value) >= _LONG
    return bool(is_named) and not is_plain(value) and _is_real(value)


def _gives_access(name: str, value: str) -> bool:
    if _KEY_NAME.search(name):
        return not _REFERENCE.fullmatch(value)
    if _OTHER_KIND_OF_KEY.search(name) or _PAGE_TOKEN.search(name) or is_plain(value):
        return False
    if _SIGNATURE_PARAMETER.search(name):
        return len(value) >= _LONG
    return bool(_SECRET_LAST.search(name) or _KEY_PARAMETER.fullmatch(name))


@cache
def _key_pattern(start: str) -> re.Pattern[str]:
    return re.compile(_WORD_START + re.escape(start) + _KEY_ENDS[start])


def secret_spans(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, the end and the kind of each secret. Spans may overlap."""
    yield from ((*span, "a key or token") for span in key_spans(text))
    searches = (
        (_PRIVATE_KEY, "a private key", bool),
        (_BEARER, "a key or token", _is_real),
        (_URL_PASSWORD, "a password in a URL", _is_real),
        (_ASSIGNED, "a key or password", _is_made_up),
        (_SETTING, "a key or password", _is_setting),
        (_HOST, "an internal host name", lambda host: host.lower() != "host.docker.internal"),
        (_ADDRESS, "an internal address", _is_internal),
    )
    for pattern, what, counts in searches:
        for match in pattern.finditer(text):
            group = match.lastindex or 0
            if counts(match[group][:200]):
                yield *match.span(group), what
    for match in _VARIABLE.finditer(text):
        name, value = match.groups()
        is_hidden = secrecy(name, value) is not Secrecy.SETTING
        if is_hidden and not is_plain(value) and _is_setting(value) and "://" not in value:
            yield *match.span(2), "a key or password"


def looks_random(text: str) -> bool:
    """Tell whether letters and digits alternate as they do in a key, and not in a name."""
    longest = max(re.split(r"[^A-Za-z\d+]", text), key=len)
    return len(longest) >= 16 and len(re.findall(r"\d[A-Za-z]", longest)) >= 2


def _is_secret_address(name: str, value: str) -> bool:
    """Say whether this is a URL that lets anyone in who knows it, as a webhook's does."""
    if not _URL.fullmatch(value):
        return False
    return bool(_SECRET_ADDRESS_NAME.search(_as_variable(name))) or any(key_spans(value))


def _is_real(value: str) -> bool:
    """Rule out a reference such as `${KEY}`, and a stand-in such as `not-needed`."""
    if looks_random(value):
        return True
    return not (_REFERENCE.fullmatch(value) or _STAND_IN.search(value))


def _is_made_up(value: str) -> bool:
    """Tell a key from the prose or the name that often follows the word `key` or `token`."""
    mixed = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    is_ticket = re.fullmatch(r"[A-Z]+-\d+\W*", value)
    unlike_a_name = mixed and not is_ticket and not _NAME.fullmatch(value)
    return looks_random(value) or bool(unlike_a_name and _is_real(value))


def _is_setting(value: str) -> bool:
    return _is_real(value) and not value.startswith(("case.", "output."))


def _is_internal(address: str) -> bool:
    try:
        parsed = ip_address(address)
    except ValueError:
        return False
    return parsed.is_private and not (parsed.is_loopback or parsed.is_unspecified)
