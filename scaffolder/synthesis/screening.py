"""Which of the model's cases are kept: none that repeats a case, or an example in a prompt."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from scaffolder.cases.case import Case
from scaffolder.check.leaks.near_duplicates import are_alike, near_duplicates
from scaffolder.check.leaks.pasted_cases import SHORTEST, find_leaks
from scaffolder.check.leaks.words import leaves, plain

UNUSABLE = "not as asked"
IN_PROMPT = "like an example in a prompt"
REPEATED = "like another case"
SEALED = "of a holdout family"

_PASSAGE_ENDS = re.compile(r'[\n"“”`:|<>{}]|[-=]>|→|(?<=[.?!])\s')


class Screen:
    """Keeps new cases that differ from the plan's, from one another and from the prompts."""

    def __init__(self, prompts: Sequence[str], cases: Sequence[Case]) -> None:
        self.dropped = Counter[str]()
        """How many were not kept, by the reason."""
        self._prompts = prompts
        lines = [line for text in prompts for line in text.splitlines()]
        passages = [*lines, *(part for line in lines for part in _PASSAGE_ENDS.split(line))]
        self._passages = {words for words in map(_words, passages) if len(words) >= SHORTEST}
        self._known = list(cases)

    def new_among(self, cases: Sequence[Case]) -> list[Case]:
        """Return those that are worth keeping, in order."""
        own = [case for case in cases if not self._is_in_a_prompt(case)]
        self.dropped[IN_PROMPT] += len(cases) - len(own)
        # Each is a unit of its own here, since alike cases of one unit are never paired.
        every = [
            replace(case, unit=str(n), key=_wording(case), split="dev")
            for n, case in enumerate([*self._known, *own])
        ]
        repeats = {max(int(a.unit), int(b.unit)) for a, b in near_duplicates(every)}
        first: dict[str, int] = {}
        repeats |= {n for n, case in enumerate(every) if first.setdefault(case.key, n) != n}
        new = [case for n, case in enumerate(own, len(self._known)) if n not in repeats]
        self.dropped[REPEATED] += len(own) - len(new)
        return new

    def keep(self, case: Case) -> None:
        self._known.append(case)

    def _is_in_a_prompt(self, case: Case) -> bool:
        texts = filter(None, map(_words, leaves(case.inputs)))
        if any(are_alike(words, passage) for words in texts for passage in self._passages):
            return True
        # One at a time: a passage that many cases have copied would pass for a template.
        return bool(find_leaks(self._prompts, [case]))


def _words(text: str) -> frozenset[bytes]:
    return frozenset(plain(text).split())


def _wording(case: Case) -> str:
    texts = leaves([case.inputs[name] for name in sorted(case.inputs)])
    return b"|".join(b" ".join(plain(text).split()) or text.encode() for text in texts).hex()
