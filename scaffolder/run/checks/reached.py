"""Did the change reach the model? The edit to a prompt file is looked for in the requests."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cache
from typing import Literal, NamedTuple, get_args

from scaffolder.environments.comparison import lists_libraries
from scaffolder.models.exchange import TOOL, Exchange
from scaffolder.run.checks.variation import texts_in
from scaffolder.store.row import Row
from scaffolder.store.table import ArmRows

Evidence = Literal["identical", "unknown", "only through tools", "other difference", "edit"]
"""What two arms' requests show, weakest first. Only the `edit` proves that the change was sent."""

_TOKEN = re.compile(r"\w+|[^\w\s]|\s+")
_LONGEST_PHRASE = 3
_ANCHOR_WORDS, _ANCHOR_REACH, _PLACE = 3, 60, 80
_MOST_PHRASES = 600
_MOST_TOKENS_ALIGNED = 4000


class _Edit(NamedTuple):
    """One changed stretch of a file, as tokens, with those on either side."""

    before: list[str]
    old: list[str]
    new: list[str]
    after: list[str]


def changed_prompts(old: ArmRows, new: ArmRows) -> list[str]:
    # A plan for an upgrade may name its lock file, whose text no request holds.
    paths = [path for path in {**old.prompts, **new.prompts} if not lists_libraries(path)]
    return [p for p in paths if _meaning(p, old.prompts.get(p)) != _meaning(p, new.prompts.get(p))]


def evidence_of(
    old: ArmRows,
    new: ArmRows,
    changed: Sequence[str],
    others: Sequence[tuple[str, str]] = (),
    earlier: Evidence = "unknown",
) -> Evidence:
    """Compare the arms' requests row by row, until one shows the edit.

    `others` are the old and new text of each other file that differs. What they add or remove too
    is no evidence. What the arms showed `earlier` stands for the rows whose traces are gone.
    """
    edits = [x for path in changed for x in _edits(old.prompts.get(path), new.prompts.get(path))]
    phrases = _phrases(edits)

    @cache
    def is_only_in_the_prompts(phrase: str) -> bool:
        gains = (_occurrences(phrase, now) - _occurrences(phrase, then) for then, now in others)
        return all(gain * phrases[phrase] <= 0 for gain in gains)

    @cache
    def sent_by_both() -> set[str]:
        then, now = ({x for row in arm.rows for x in _digests(row)} for arm in (old, new))
        return then & now

    def shown_by(one: Row, other: Row) -> Evidence:
        if (pair := _exchanges(one, other)) is None:
            return earlier
        then, now = map(_text_sent, pair)
        is_shown = any(map(is_only_in_the_prompts, _phrases_shown(phrases, then, now)))
        if is_shown or any(_differs_at(x, then, now) for x in edits):
            return "edit"
        if _only_moved(one, other, sent_by_both()):
            return "identical"
        return "only through tools" if first_tool_to_differ(*pair) else "other difference"

    found: Evidence = "identical"
    for one, other in zip(old.rows, new.rows, strict=True):
        if found != "edit" and one.id and other.id and one.usage.sent != other.usage.sent:
            found = stronger(found, shown_by(one, other))
    return found


def stronger(one: Evidence, other: Evidence) -> Evidence:
    return max(one, other, key=get_args(Evidence).index)


def first_tool_to_differ(then: Sequence[Exchange], now: Sequence[Exchange]) -> Exchange | None:
    """Find a service that gave two calls other answers before their requests to models parted."""
    for one, other in zip(then, now, strict=False):
        if one.task != TOOL or other.task != TOOL:
            if one.identity != other.identity:
                return None
        elif one.response and other.response and one.response.body != other.response.body:
            return other if one.identity == other.identity else None
    return None


def _only_moved(one: Row, other: Row, sent_by_both: set[str]) -> bool:
    """Tell whether two rows differ only in requests that the other arm sent for another row.

    An app that caches a step asks for it in whichever call comes first.
    """
    then, now = _digests(one), _digests(other)
    moved = (set(then) ^ set(now)) & sent_by_both
    return [x for x in then if x not in moved] == [x for x in now if x not in moved]


def _digests(row: Row) -> list[str]:
    return (row.usage.sent or "").split()


def _exchanges(one: Row, other: Row) -> tuple[Sequence[Exchange], Sequence[Exchange]] | None:
    then, now = one.trace, other.trace
    if (one.stored_trace and not then) or (other.stored_trace and not now):
        return None
    return then.exchanges if then else (), now.exchanges if now else ()


def _text_sent(exchanges: Sequence[Exchange]) -> list[str]:
    """Return the text of each distinct request to a model."""
    bodies = dict.fromkeys(each.request for each in exchanges if each.task != TOOL)
    return ["\0".join(texts_in(body.decode(errors="replace"))) for body in bodies]


def _phrases_shown(
    phrases: Mapping[str, int], then: Sequence[str], now: Sequence[str]
) -> Iterable[str]:
    """Find added text that is in the new arm's requests more often, and removed text less often."""
    then, now = ([x for x in one if x not in other] for one, other in [(then, now), (now, then)])
    if not (then and now):
        return ()
    # An arm may simply send more requests, so then the one that holds it most often counts.
    total = sum if len(then) == len(now) else max

    def times(texts: Sequence[str], phrase: str) -> int:
        return total([_occurrences(phrase, text) for text in texts])

    return (x for x, sign in phrases.items() if (times(now, x) - times(then, x)) * sign > 0)


def _occurrences(phrase: str, text: str) -> int:
    """Count a phrase where it is no part of a longer word."""
    if phrase not in text:
        return 0
    before, after = (r"\b" * bool(re.match(r"\w", end)) for end in (phrase[0], phrase[-1]))
    return len(re.findall(before + re.escape(phrase) + after, text))


def _phrases(edits: Sequence[_Edit]) -> dict[str, int]:
    """Map short runs of the edited text to 1 if they were added, and to -1 if removed."""
    phrases: dict[str, int] = {}
    for before, old, new, after in edits:
        left, right = before[-2:], after[:2]
        then, now = (set(_runs([*left, *middle, *right])) for middle in (old, new))
        phrases |= dict.fromkeys(now - then, 1) | dict.fromkeys(then - now, -1)
    # Digits and marks alone turn up in any clock or id.
    telling = (x for x in phrases if re.search(r"[^\W\d]", x))
    return {x: phrases[x] for x in sorted(telling, key=lambda x: (-len(x), x))[:_MOST_PHRASES]}


def _runs(tokens: Sequence[str]) -> Iterator[str]:
    for start in range(len(tokens)):
        for end in range(start + 1, min(start + 2 * _LONGEST_PHRASE, len(tokens) + 1)):
            yield "".join(tokens[start:end])


def _differs_at(edit: _Edit, then: Sequence[str], now: Sequence[str]) -> bool:
    """Tell whether two calls' requests differ where the edit is, as a template's would."""
    old, new = "\0".join(then), "\0".join(now)
    size = 2 * _ANCHOR_WORDS - 1
    before, after = edit.before[-_ANCHOR_REACH:], edit.after[:_ANCHOR_REACH]
    lefts = ("".join(before[end - size : end]) for end in range(len(before), size - 1, -1))
    rights = ("".join(after[start : start + size]) for start in range(len(after) - size + 1))
    left, right = (
        next((x for x in side if x in old and x in new), None) for side in (lefts, rights)
    )

    def place(text: str) -> str:
        if left is None:
            return text.partition(right)[0][-_PLACE:].rpartition("\0")[2] if right else ""
        rest = text.partition(left)[2]
        return rest.partition(right)[0] if right else rest[:_PLACE].partition("\0")[0]

    return place(old) != place(new)


def _edits(old: str | None, new: str | None) -> Iterator[_Edit]:
    """Find the lines that differ, and within those the tokens."""
    ones, others = ((text or "").splitlines(keepends=True) for text in (old, new))
    for tag, a, b, c, d in SequenceMatcher(None, ones, others, autojunk=False).get_opcodes():
        if tag == "equal":
            continue
        before, after = (
            _TOKEN.findall("".join(x)) for x in (ones[max(a - 5, 0) : a], ones[b : b + 5])
        )
        then, now = _TOKEN.findall("".join(ones[a:b])), _TOKEN.findall("".join(others[c:d]))
        if len(then) + len(now) > _MOST_TOKENS_ALIGNED:
            yield _Edit(before, then, now, after)
            continue
        for tag, i, j, k, m in SequenceMatcher(None, then, now, autojunk=False).get_opcodes():
            if tag != "equal":
                yield _Edit(before + then[:i], then[i:j], now[k:m], then[j:] + after)


def _meaning(path: str, text: str | None) -> str | None:
    """Return a prompt file's text. A Python file's comments and layout are no part of it."""
    try:
        return ast.dump(ast.parse(text)) if text and path.endswith(".py") else text
    except (SyntaxError, ValueError, RecursionError):
        return text
