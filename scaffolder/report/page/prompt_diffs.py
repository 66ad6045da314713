"""How each arm's prompt files differ from the baseline's, line by line and word by word."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile

from scaffolder.report.page.markup import Html, join, shortened, tag
from scaffolder.store.table import ArmRows, Table

# Matching takes quadratic time at worst.
MOST_LINES = 1500
MOST_WORDS = 1500
LONGEST_LINE = 20_000
_CONTEXT = 3
_WORD = re.compile(r"\s*\S+\s*|\s+")


def prompt_diffs(table: Table) -> Html:
    baseline, *others = table.arms.values()
    if not any(arm.prompts for arm in table.arms.values()):
        return Html()
    return join(part for arm in others for part in _arm(baseline, arm))


def _arm(baseline: ArmRows, arm: ArmRows) -> Iterator[Html]:
    if arm.prompts == baseline.prompts:
        yield tag("p.quiet", f"{arm.name} has the same prompt files as {baseline.name}.")
    for path in baseline.prompts | arm.prompts:
        old, new = baseline.prompts.get(path), arm.prompts.get(path)
        if old != new:
            what = "added in" if old is None else "deleted in" if new is None else "changed in"
            summary = tag("summary", tag("code", path), f" {what} {arm.name}")
            lines = _diff((old or "").splitlines(), (new or "").splitlines())
            yield tag("details.diff", summary, tag("div.lines", *lines, tabindex=0), open="")


def _diff(old: list[str], new: list[str]) -> Iterator[Html]:
    if old == new:
        yield tag("div.gap", "No line differs, except in how it ends.")
        return
    start = max(_shared(old, new) - _CONTEXT, 0)
    old, new = old[start:], new[start:]
    end = max(_shared(old[::-1], new[::-1]) - _CONTEXT, 0)
    old, new = old[: len(old) - end], new[: len(new) - end]
    if max(len(old), len(new)) > MOST_LINES:
        yield tag("div.gap", f"The changes span over {MOST_LINES:,} lines: use git diff.")
        return
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        yield tag("div.gap", f"line {start + group[0][3] + 1:,}")
        for kind, a, b, c, d in group:
            before, after = ([shortened(x, LONGEST_LINE) for x in y] for y in (old[a:b], new[c:d]))
            if kind == "equal":
                yield from (tag("div", line) for line in before)
            else:
                yield from _changed(before, after)


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    """Count the lines that both start with."""
    return sum(takewhile(bool, map(str.__eq__, old, new)))


def _changed(before: Sequence[str], after: Sequence[str]) -> Iterator[Html]:
    old, new = ([w for line in x for w in (*_WORD.findall(line), "\n")] for x in (before, after))
    kept_old, kept_new = set(range(len(old))), set(range(len(new)))
    if old and new and max(len(old), len(new)) <= MOST_WORDS:
        matcher = SequenceMatcher(None, [w.strip(" ") for w in old], [w.strip(" ") for w in new])
        blocks = matcher.get_matching_blocks()
        kept_old = {block.a + n for block in blocks for n in range(block.size)}
        kept_new = {block.b + n for block in blocks for n in range(block.size)}
    yield from _lines("del", old, kept_old)
    yield from _lines("ins", new, kept_new)


def _lines(name: str, words: Sequence[str], kept: set[int]) -> Iterator[Html]:
    line: list[str] = []
    for index, word in enumerate(words):
        if word == "\n":
            yield tag(name, *line)
            line = []
        else:
            line.append(word if index in kept else tag("mark", word))
