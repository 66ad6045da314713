"""Taking keys and passwords out of imported text, quickly enough for gigabytes of it."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from scaffolder.cases.case import Record
from scaffolder.secret_detection import PLACES, Secrecy, secrecy, secret_spans, secrets_in

REMOVED = "[removed key]"
DEEPEST = 60

_SHORTEST_KNOWN = 8
_UNBROKEN = bytes(
    ord("x" if re.fullmatch(r"[\w./+=~-]", chr(code), re.ASCII) else " ") for code in range(256)
)
_LONG_RUN = b"x" * 16
_AROUND = 100


class Scrubber:
    """Knows a secret by its shape, by the name of its field, or as a value in the environment."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.removed = 0
        keys = [(x, y) for x, y in environment.items() if secrecy(x, y) is Secrecy.KEY]
        known = {text for name, value in keys for _, text in secrets_in(name, value)}
        self._known = sorted((x for x in known if len(x) >= _SHORTEST_KNOWN), key=len, reverse=True)

    def scrubbed_case(self, case: Record) -> Record:
        """Scrub a case. Its `input` is its last message again, and is done, and counted, once."""
        copy: Record = self.scrubbed(case | {"input": None})
        copy["input"] = copy["messages"][-1]["content"]
        return copy

    def scrubbed(self, value: Any, depth: int = 0) -> Any:
        """Return a copy with no secret. Raise a RecursionError if a case could not hold it."""
        if type(value) is str:
            return self._text(value)
        if depth > DEEPEST:
            raise RecursionError
        if type(value) is list:
            return [self.scrubbed(item, depth + 1) for item in value]
        if type(value) is not dict:
            return value
        copy = {}
        for name, item in value.items():
            if type(item) is not str:
                copy[name] = self.scrubbed(item, depth + 1) if item else item
            elif item and _names_a_key(name):
                copy[name], self.removed = REMOVED, self.removed + 1
            else:
                copy[name] = self._text(item)
        return copy

    def _text(self, text: str) -> str:
        if not text.isascii():
            text = text.encode(errors="replace").decode()  # Half of a character cannot be stored.
        for secret in self._known:
            if secret in text:
                self.removed += text.count(secret)
                text = text.replace(secret, REMOVED)
        pieces, done = [], 0
        for start, end in _secrets(text) if len(text) >= _SHORTEST_KNOWN else ():
            if start >= done:
                pieces += [text[done:start], REMOVED]
                self.removed += 1
            done = max(done, end)
        return "".join([*pieces, text[done:]]) if pieces else text


@lru_cache(maxsize=4096)
def _names_a_key(name: str) -> bool:
    """Tell whether a field of this name holds a key, whatever its value."""
    return secrecy(name, "a value") is Secrecy.KEY


def _secrets(text: str) -> list[tuple[int, int]]:
    """Search only around what could be one: the patterns take far longer than all else."""
    data = text.encode("ascii", errors="replace")  # One byte for each character.
    runs, lower = data.translate(_UNBROKEN), data.lower()
    if _LONG_RUN not in runs and b"passw" not in lower and b"://" not in data:
        return []
    if "-----BEGIN" in text:
        return sorted(_secrets_in(text))
    found = [*_windows(runs, runs, _LONG_RUN), *_windows(runs, lower, b"passw")]
    found += _windows(runs, data, b"://")
    spans = ((at + x, at + y) for at, end in found for x, y in _secrets_in(text[at:end]))
    return sorted(spans)


def _windows(runs: bytes, data: bytes, sign: bytes) -> Iterator[tuple[int, int]]:
    """Yield the text around each sign, as far as the end of an unbroken run of characters."""
    at = data.find(sign)
    while at >= 0:
        end = runs.find(b" ", at + _AROUND)
        end = len(runs) if end < 0 else end
        yield max(at - _AROUND, 0), min(end + _AROUND, len(runs))
        at = data.find(sign, end - len(sign) + 1) if end < len(runs) else -1


def _secrets_in(text: str) -> tuple[tuple[int, int], ...]:
    return _remembered(text) if len(text) < 10 * _AROUND else _remembered.__wrapped__(text)


@lru_cache(maxsize=4096)
def _remembered(text: str) -> tuple[tuple[int, int], ...]:
    # A host's name is no key, and a case about it would lose its sense.
    return tuple((start, end) for start, end, what in secret_spans(text) if what not in PLACES)
