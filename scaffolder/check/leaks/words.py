"""Text as words, whatever its spacing, letter case and punctuation.

Words are UTF-8 bytes, because `bytes.translate` is several times as fast as any pattern.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

_APOSTROPHES = "'\u2018\u2019\u02bc"
_UNSPACED = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
"""Scripts that put no space between words. Each character is taken for half a word."""

_ASCII = bytes(
    ord(char.lower()) if char.isascii() and (char.isalnum() or char == "\n") else ord(" ")
    for char in map(chr, range(256))
)


class _Characters(dict[int, str]):
    def __missing__(self, code: int) -> str:
        char = chr(code)
        kind = unicodedata.category(char)
        if char in _APOSTROPHES or kind == "Cf":
            self[code] = ""
        elif kind[0] in "LMN" or char == "\n":
            self[code] = f" {char} " if _is_unspaced(char) else char
        else:
            self[code] = " "
        return self[code]


_CHARACTERS = _Characters()


def plain(text: str) -> bytes:
    """Reduce text to lower-case words between blanks, ready for `split`. Keep line breaks."""
    if text.isascii():
        return text.encode().translate(_ASCII, b"'")
    return unicodedata.normalize("NFKC", text).casefold().translate(_CHARACTERS).encode()


def length(words: Sequence[bytes]) -> float:
    """Count words. A character of a script without spaces counts as half a word."""
    halves = sum(len(word) == 3 and _is_unspaced(word.decode()) for word in words)
    return len(words) - halves / 2


def leaves(value: Any) -> Iterator[str]:
    """Yield each text or number in a value, such as the messages of a conversation."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield str(value)


def _is_unspaced(text: str) -> bool:
    # The pattern is slow to compile, so ASCII text never asks for it.
    return not text.isascii() and bool(re.match(_UNSPACED, text))
