"""What a secret looks like in text. A match is an error, so each shape is drawn narrowly."""

import re
from collections.abc import Iterator
from ipaddress import ip_address

_KEY = re.compile(
    r"""(?<![A-Za-z\d])(
      sk-(?=[\w-]{0,60}?(?:[A-Za-z\d]{16}|[a-z\d][A-Z]))[\w-]{16,} | [sr]k_(?:live|test)_\w{16,}
    | (?:gsk|hf|r8|fw|npm|gh[opusr])_[A-Za-z\d]{20,} | (?:github_pat|lsv2)_\w{20,}
    | (?:xai|pplx|csk|tvly|nvapi)-[A-Za-z\d_]{20}[\w-]* | (?:glpat|xox[abeprs])-[\w-]{16,}
    | AIza[\w-]{30,} | ya29\.[\w.-]{20,} | (?:AKIA|ASIA)[A-Z\d]{16}\b
    | eyJ[\w-]{8,500}\.[\w-]{8,}(?:\.[\w-]*)?
    )""",
    re.VERBOSE,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----((?:(?:\s|\\n){0,80}[A-Za-z\d+/=]{16,})*)"
)
_URL_PASSWORD = re.compile(r"://[^\s/:@]{0,200}:([^\s/]{1,200})@|://([\w-]{20,200})@")
_BEARER = re.compile(r"\b(?:Bearer|Basic) ((?=[A-Za-z._~+/-]{0,60}\d)[\w.~+/=-]{16,})")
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

_REFERENCE = re.compile(r"(\$?\{|<|os\.environ).*|\$?[A-Z]+(_[A-Z\d]+)+\.?|\$[A-Z]+|[*.]+")
_STAND_IN = re.compile(
    r"(?<![a-z])(x{3,}|not?|none|dummy|fake|unused|empty|local|ollama|studio|any(thing)?"
    r"|placeholder|example|your|redacted|unknown|required|pass(word)?|test|api.key)(?![a-z\d])",
    re.IGNORECASE,
)
_NAME = re.compile(r"[a-z]+\d{0,2}([._/:(\[-]{1,3}[a-z]+\d{0,2}|[./-]\d+)+\W{0,9}|[\d.]+")


def secret_spans(text: str) -> Iterator[tuple[int, int, str]]:
    """The start and end of each secret, and what kind it is. Spans may overlap."""
    searches = (
        (_KEY, "a key or token", lambda key: not re.search(r"[-_][xX]{16,}$", key)),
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


def looks_random(text: str) -> bool:
    """Whether letters and digits alternate as they do in a key, and not in a name."""
    longest = max(re.split(r"[^A-Za-z\d+]", text), key=len)
    return len(longest) >= 16 and len(re.findall(r"\d[A-Za-z]", longest)) >= 2


def _is_real(value: str) -> bool:
    """`${KEY}` refers to a secret and `not-needed` stands in for one."""
    if looks_random(value):
        return True
    return not (_REFERENCE.fullmatch(value) or _STAND_IN.search(value))


def _is_made_up(value: str) -> bool:
    """After the word `key` or `token`, prose and names such as `output.token` are common."""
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
