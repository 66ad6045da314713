"""Finding cases whose input has been pasted into a prompt."""

import ast
import json
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain

from scaffolder.cases.case import Case
from scaffolder.check.code.modules import parse_source
from scaffolder.check.leaks.words import leaves, length, plain

LONG = 8
"""This many words in a row are no coincidence."""
SHORTEST = 3
"""A shorter input is a name or a label, which any prompt may mention."""

_TELLING_WORDS = 4
_EVERYDAY = frozenset(
    b"""a about after all also am an and any are as at be been but by can could did do does dont for
    forward from get had has have hearing help how i if im in is it its just know let like look make
    me more much my need no not of on or our out please should so some soon sure than thank thanks
    that the their them then there these they this time to up us very want was we were what when
    where which who why will with would you your""".split()
)

Words = tuple[bytes, ...]

_ESCAPE = re.compile(
    r"(?P<code>(?:\\+u[0-9a-fA-F]{4})+)|(?P<byte>\\x[0-9a-fA-F]{2})|\\+[nrt]|\\+(?=')"
)


@dataclass(frozen=True)
class Leak:
    """A case that a prompt quotes. The quoted text is not kept, since it may be the holdout's."""

    case: Case
    text: int
    """Which of the texts has it."""
    line: int
    words: int
    is_whole: bool
    is_certain: bool
    """False for an input so short that a prompt might have it by chance."""


def find_leaks(texts: Sequence[str], cases: Sequence[Case]) -> list[Leak]:
    """Find the scored cases whose input is in one of `texts`, whole or in a long part.

    Pass every case. Train and withheld ones are never reported, but they tell a template's
    wording, and a demonstration's, from a case's own.
    """
    prompts = _Prompts(texts)
    suspects = _suspects(prompts, cases)
    shared = _shared_runs(suspects, cases)
    quoted = {words for words, each in suspects.items() if prompts.has_whole(words, each.runs)}
    explained = shared.union(*(suspects[words].runs for words in quoted))
    leaks: dict[int, Leak] = {}
    for words, suspect in suspects.items():
        is_whole = words in quoted
        if not is_whole and suspect.runs <= explained:
            continue
        if _is_common_input(suspect, len(cases)):
            continue
        if found := words if is_whole else _own_passage(words, suspect.runs, explained):
            place, size = prompts.place(found if is_whole else found[:LONG]), length(found)
            if size < SHORTEST:
                continue
            for case in filter(_is_scored, suspect.cases):
                leak = Leak(case, *place, int(size), is_whole, is_certain=size >= LONG)
                leaks[id(case)] = max(leaks.get(id(case), leak), leak, key=lambda each: each.words)
    return list(leaks.values())


class _Prompts:
    def __init__(self, texts: Sequence[str]) -> None:
        self._plain = [plain(text) for text in texts]
        self._words = [text.split() for text in self._plain]
        self._spaced = [_spaced(words) for words in self._words]
        self.openings = self._runs(SHORTEST)
        self.long_runs = self._runs(LONG)

    def has_whole(self, words: Words, runs: frozenset[Words]) -> bool:
        if len(words) < LONG:
            return words in self._short_runs
        ends_match = words[:LONG] in runs and words[-LONG:] in runs
        return ends_match and any(_spaced(words) in text for text in self._spaced)

    def place(self, words: Words) -> tuple[int, int]:
        """Find the first text that has these words, and the line on which they start."""
        wanted = _spaced(words)
        n, text = next((n, text) for n, text in enumerate(self._spaced) if wanted in text)
        return n, bisect_right(self._line_ends[n], text.count(b" ", 0, text.index(wanted))) + 1

    @cached_property
    def _line_ends(self) -> list[list[int]]:
        lines = (text.split(b"\n") for text in self._plain)
        return [list(accumulate(len(line.split()) for line in each)) for each in lines]

    @cached_property
    def _short_runs(self) -> set[Words]:
        return self.openings.union(*map(self._runs, range(SHORTEST + 1, LONG)))

    def _runs(self, size: int) -> set[Words]:
        return {run for words in self._words for run in _runs(words, size)}


@dataclass(slots=True)
class _Suspect:
    runs: frozenset[Words]
    """Those of its long runs that a prompt has."""
    cases: list[Case]


def _suspects(prompts: _Prompts, cases: Sequence[Case]) -> dict[Words, _Suspect]:
    """Find the inputs that share words with a prompt. Every run waits for this, so it is tuned."""
    found: dict[Words, _Suspect] = {}
    interned: dict[frozenset[Words], frozenset[Words]] = {}  # Saves memory under a template.
    is_clear = prompts.openings.isdisjoint
    for case in cases:
        for value in case.inputs.values():
            for text in (value,) if type(value) is str else leaves(value):
                words = plain(text).split()
                # Any long run covers one of the triples into which the words are cut here.
                stream = iter(words)
                if is_clear(zip(stream, stream, stream)):  # noqa: B905
                    continue
                runs = frozenset(prompts.long_runs.intersection(_runs(words, LONG)))
                if runs or len(words) < LONG:
                    suspect = _Suspect(interned.setdefault(runs, runs), [])
                    found.setdefault(tuple(words), suspect).cases.append(case)
    return found


def _shared_runs(suspects: dict[Words, _Suspect], cases: Sequence[Case]) -> set[Words]:
    """Find the runs of words that so many inputs have that they must be a template's."""
    counts: dict[Words, int] = defaultdict(int)
    for runs, inputs in Counter(suspect.runs for suspect in suspects.values()).items():
        for run in runs:
            counts[run] += inputs
    return {run for run, count in counts.items() if _is_widespread(count, len(cases))}


def _is_common_input(suspect: _Suspect, cases: int) -> bool:
    """Tell whether many different cases have this very text, as with a shared document."""
    if len(suspect.cases) == 1:
        return False
    return _is_widespread(len(set(map(_identity, suspect.cases))), cases)


def _is_widespread(count: int, cases: int) -> bool:
    """Tell whether `count` is too many cases to be a few paraphrases of one case."""
    return count >= 20 or count > max(5, cases / 20) or count > max(1, cases / 2)


def _own_passage(words: Words, matched: frozenset[Words], explained: set[Words]) -> Words | None:
    """Find the longest quoted passage that is this input's own, and is no stock phrase."""
    runs = list(enumerate(_runs(words, LONG)))
    others = {n for start, run in runs if run in explained for n in range(start, start + LONG)}
    stretches: list[list[int]] = []
    for start, run in runs:
        if run in matched and others.isdisjoint(range(start, start + LONG)):
            if stretches and stretches[-1][1] == start + LONG - 1:
                stretches[-1][1] += 1
            else:
                stretches.append([start, start + LONG])
    passages = (words[start:end] for start, end in stretches)
    telling = [
        passage
        for passage in passages
        if length(passage) >= LONG
        and (2 * len(passage) >= len(words) - len(others) or _is_telling(passage))
    ]
    return max(telling, key=len, default=None)


def _is_telling(words: Words) -> bool:
    return len(set(words) - _EVERYDAY) >= _TELLING_WORDS


def _is_scored(case: Case) -> bool:
    return case.split != "train" and not case.withheld


def _identity(case: Case) -> bytes:
    """Give a key that copies of one case share, so that they count as one."""
    return _spaced(chain.from_iterable(plain(text).split() for text in leaves(case.inputs)))


def _runs(words: Sequence[bytes], size: int) -> Iterator[Words]:
    return zip(*[words[start:] for start in range(size)], strict=False)


def _spaced(words: Iterable[bytes]) -> bytes:
    return b" %b " % b" ".join(words)


def readings(path: str, data: bytes) -> list[str]:
    """Give a file's text, and its unescaped text too if it has escapes, as JSON may."""
    syntax = parse_source(data) if path.endswith(".py") else None
    text = _strings(syntax) if syntax else data.decode(errors="replace")
    return list(dict.fromkeys([text, _ESCAPE.sub(_unescaped, re.sub(r"\\{3,}", r"\\\\", text))]))


def _unescaped(escape: re.Match[str]) -> str:
    if escape["code"]:
        return _one_line(json.loads('"' + re.sub(r"\\+", r"\\", escape[0]) + '"'))
    if escape["byte"]:
        return _one_line(chr(int(escape[0][2:], 16)))
    return " " if escape[0][-1].isalpha() else ""


def _strings(syntax: ast.Module) -> str:
    """Extract string literals, each on its line. DSPy sends docstrings, so they count too."""
    parts, line = [], 1
    for start, _, text in sorted(_literals(syntax), key=lambda each: each[:2]):
        parts.append("\n" * (start - line) + text)
        line = max(line, start) + text.count("\n")
    return " ".join(parts)


def _literals(syntax: ast.Module) -> Iterator[tuple[int, int, str]]:
    waiting: list[ast.AST] = [syntax]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.expr) and (text := _joined(node)) is not None:
            has_its_own_lines = text.count("\n") == (node.end_lineno or 0) - node.lineno
            yield node.lineno, node.col_offset, text if has_its_own_lines else _one_line(text)
        else:
            waiting += reversed(list(ast.iter_child_nodes(node)))


def _joined(node: ast.expr) -> str | None:
    """Give the text of a literal, or of a sum of literals, which may split a word."""
    terms = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        if not isinstance(node.right, ast.Constant):
            return None
        terms.append(node.right)
        node = node.left
    values = [getattr(term, "value", None) for term in (node, *reversed(terms))]
    texts = [value for value in values if isinstance(value, str)]
    return "".join(texts) if len(texts) == len(values) else None


def _one_line(text: str) -> str:
    return text.replace("\n", " ")
