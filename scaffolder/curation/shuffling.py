"""Seeded orders that depend on content alone, so that sorting a file changes no draw."""

from hashlib import blake2b
from typing import Any

import orjson


def content_key(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def shuffle_key(seed: int, value: Any) -> bytes:
    """Sorting by this gives a random order that the seed decides."""
    return blake2b(f"{seed} ".encode() + content_key(value), digest_size=8).digest()
