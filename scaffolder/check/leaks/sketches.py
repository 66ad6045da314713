"""MinHash: which of many sets of words are worth comparing, in time that grows with their number.

Sets that agree on a band of hashes are sorted next to each other, and only neighbours are paired.
So a thousand copies of one sentence give a thousand pairs, not half a million.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

_BANDS, _ROWS = 14, 3
_LEAST_AGREEMENT = 0.6
_MIX = np.uint64(0x9E3779B97F4A7C15)


def likely_pairs(
    inputs: Sequence[Iterable[set[bytes]]], units: Sequence[str], splits: Sequence[str]
) -> Iterator[tuple[int, int]]:
    """Pair each row with the likeliest earlier row of another unit, in its split and outside it.

    Each of `inputs` gives a set of words for every row.
    """
    sketches = [_sketch(sets) for sets in inputs]
    unit, split = _numbered(units), _numbered(splits)
    partner = np.full((len(units), 2), -1)
    best = np.zeros((len(units), 2))
    for band in range(_BANDS):
        one, other = _neighbours(sketches, band)
        agreement = np.min([(each[one] == each[other]).mean(axis=1) for each in sketches], axis=0)
        across = (split[one] != split[other]).astype(int)
        wins = agreement > np.maximum(best[other, across], _LEAST_AGREEMENT)
        wins &= unit[one] != unit[other]
        best[other[wins], across[wins]] = agreement[wins]
        partner[other[wins], across[wins]] = one[wins]
    found = partner >= 0
    return zip(partner[found].tolist(), np.nonzero(found)[0].tolist(), strict=True)


def _sketch(sets: Iterable[set[bytes]]) -> NDArray[np.uint32]:
    """Compute each set's MinHash signature: its least hash under each of several mixings."""
    words, starts = array("I"), []
    for each in sets:
        starts.append(len(words))
        words.extend(map(crc32, each))
    hashes, at = np.array(words, dtype=np.uint32), np.array(starts)
    sketch = np.empty((_BANDS * _ROWS, len(starts)), dtype=np.uint32)
    for row in sketch:
        hashes *= np.uint32(0x85EBCA6B)
        hashes ^= hashes >> np.uint32(15)
        hashes *= np.uint32(0xC2B2AE35)
        np.minimum.reduceat(hashes, at, out=row)
    return np.ascontiguousarray(sketch.T)


def _neighbours(
    sketches: list[NDArray[np.uint32]], band: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    keys = np.zeros(len(sketches[0]), dtype=np.uint64)
    for sketch in sketches:
        for row in range(band * _ROWS, (band + 1) * _ROWS):
            keys = (keys + sketch[:, row]) * _MIX
    order = np.argsort(keys, kind="stable")
    same = keys[order[1:]] == keys[order[:-1]]
    return order[:-1][same], order[1:][same]


def _numbered(names: Sequence[str]) -> NDArray[np.int64]:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names])
