"""Finding cases that say nearly the same thing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain
from typing import Any

from scaffolder.cases.case import Case
from scaffolder.check.leaks.words import leaves, plain

ALIKE = 0.8
"""The share of their words that two inputs must have in common: nine words with one swapped."""
COMPARED_IN_FULL = 300
"""Up to this many cases, every alike pair is found. Above it, hashing proposes the pairs."""

_SAMPLE = 2000


class InputWords:
    """One input of every case. Words that most cases have are a template's, and do not count."""

    def __init__(self, values: Iterable[Any]) -> None:
        self._texts = [_as_words(value) for value in values]
        sample = self._texts[:: len(self._texts) // _SAMPLE + 1]
        counts = Counter(chain.from_iterable(set(text.split()) for text in sample))
        self._template = {word for word, n in counts.items() if n > max(5, len(sample) / 2)}

    def __len__(self) -> int:
        return len(self._texts)

    def words(self, row: int) -> set[bytes]:
        """Give a row's own words, or all its words if they are all the template's."""
        words = set(self._texts[row].split())
        return words - self._template or words


def near_duplicates(cases: Sequence[Case]) -> list[tuple[Case, Case]]:
    """Find pairs of cases that are alike in every input, but neither equal nor of one unit.

    A case is second in at most two pairs: one within its split, and one across. In a large set, a
    few pairs that are only just alike are missed.
    """
    by_inputs: dict[str, Case] = {}
    for case in cases:
        by_inputs.setdefault(case.inputs_hash, case)
    distinct = list(by_inputs.values())
    if len(distinct) < 2:
        return []
    columns = [InputWords(case.inputs[name] for case in distinct) for name in distinct[0].inputs]
    if len(distinct) <= COMPARED_IN_FULL:
        pairs = _every_pair(distinct, columns)
    else:
        pairs = _proposed_pairs(distinct, columns)
    return [(distinct[one], distinct[other]) for one, other in pairs]


def _every_pair(cases: list[Case], columns: list[InputWords]) -> Iterator[tuple[int, int]]:
    first, *others = ([column.words(row) for row in range(len(cases))] for column in columns)
    for row, candidates in enumerate(_earlier_candidates(first)):
        case = cases[row]
        partners = {
            case.split == cases[earlier].split: earlier
            for earlier in candidates
            if are_alike(first[earlier], first[row])
            and case.unit != cases[earlier].unit
            and all(are_alike(words[earlier], words[row]) for words in others)
        }
        yield from ((earlier, row) for earlier in partners.values())


def _earlier_candidates(rows: list[set[bytes]]) -> Iterator[list[int]]:
    """Yield, for each row, the earlier rows that could be alike to it.

    An alike row lacks at most a fifth of its words, so only its rarest fifth and one more need
    be looked up.
    """
    rows_with: dict[bytes, list[int]] = defaultdict(list)
    for row, words in enumerate(rows):
        enough = len(words) - int(ALIKE * len(words)) + 1
        rarest = sorted((rows_with[word] for word in words), key=len)[:enough]
        yield sorted(set(chain.from_iterable(rarest)))
        for word in words:
            rows_with[word].append(row)


def _proposed_pairs(cases: list[Case], columns: list[InputWords]) -> Iterator[tuple[int, int]]:
    # A small plan is checked in less time than numpy takes to import.
    from scaffolder.check.leaks.sketches import likely_pairs

    inputs = [map(column.words, range(len(column))) for column in columns]
    for one, other in likely_pairs(inputs, [c.unit for c in cases], [c.split for c in cases]):
        if all(are_alike(column.words(one), column.words(other)) for column in columns):
            yield one, other


def are_alike(one: Set[bytes], other: Set[bytes]) -> bool:
    common = len(one & other)
    return common / (len(one) + len(other) - common) >= ALIKE


def _as_words(value: Any) -> bytes:
    """Turn a value into words. One that has none, such as `?!`, becomes a single word."""
    text = value if type(value) is str else " ".join(leaves(value))
    words = plain(text)
    return words if words.strip() else b"=" + text.encode(errors="replace").hex().encode()
