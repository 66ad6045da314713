"""Finding rows on which an arm gave up before asking its model, and hid that.

Skipping the model is often right, as with a filter or a rule. It is a doubt only where the baseline
did ask, and the arm either logged an error or has no other code that could explain it.
"""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from scaffolder.git.tree import Tree
from scaffolder.run.differences import answered_requests, comparable
from scaffolder.store.row import Row

_ROWS_READ = 200
_FEWEST_UNEXPLAINED = 3
_ERROR = re.compile(r"\w(?:Error|Exception)\b|\bTraceback\b|\bERROR\b")
_PROSE = {
    ".txt",
    ".md",
    ".rst",
    ".prompt",
    ".j2",
    ".jinja",
    ".jinja2",
    ".tmpl",
    ".hbs",
    ".mustache",
}


class Skip(NamedTuple):
    """A row that made fewer requests than the other arm's row for its case."""

    row: Row
    log: str


def hidden_failures(
    old: Sequence[Row], new: Sequence[Row], old_tree: Tree, new_tree: Tree
) -> list[Skip]:
    """Return the rows of the new arm that seem to have failed quietly, out of a sample."""
    pairs = [
        (one, other)
        for one, other in zip(old, new, strict=True)
        if one.usage.sent != other.usage.sent and not (one.error or other.error)
    ]
    # Those that asked nothing come first, then those that used the smallest share of tokens.
    pairs.sort(key=lambda pair: (pair[1].usage.tokens or 0) / (pair[0].usage.tokens or 1))
    logged, unexplained, by_the_baseline = [], [], 0
    for one, other in pairs[:_ROWS_READ]:
        traces = one.trace, other.trace
        if any(row.usage.sent and not each for row, each in zip((one, other), traces, strict=True)):
            continue
        then, now = map(answered_requests, traces)
        old_log, log = (trace.log if trace else "" for trace in traces)
        if len(now) > len(then):
            by_the_baseline += set(comparable(then)) < set(comparable(now))
        elif len(now) < len(then) and one.output != other.output:
            if _ERROR.search(log) and not _ERROR.search(old_log):
                logged.append(Skip(other, log))
            elif set(comparable(now)) < set(comparable(then)):  # No new answer led it astray.
                unexplained.append(Skip(other, log))
    # An app that skips at random does so in both arms.
    is_one_sided = len(unexplained) >= _FEWEST_UNEXPLAINED * (1 + by_the_baseline)
    return logged or (unexplained if is_one_sided and _same_code(old_tree, new_tree) else [])


def _same_code(one: Tree, other: Tree) -> bool:
    """Tell whether two trees differ only in prose and templates."""
    paths = one.files.keys() | other.files.keys()
    changed = (path for path in paths if one.files.get(path) != other.files.get(path))
    return all(PurePosixPath(path).suffix in _PROSE for path in changed)
