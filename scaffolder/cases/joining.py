"""Grouping cases that are tied to one another, directly or through others."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

T = TypeVar("T")


def joined(marked: Iterable[tuple[T, Hashable, Hashable]]) -> list[list[T]]:
    """Group items that share either of their two marks. Groups and items keep their order."""
    parents: dict[Hashable, Hashable] = {}

    def root(node: Hashable) -> Hashable:
        while (parent := parents.setdefault(node, node)) != node:
            parents[node] = node = parents[parent]
        return node

    marked = list(marked)
    for _, one, other in marked:
        parents[root(one)] = root(other)
    groups = defaultdict(list)
    for item, one, _ in marked:
        groups[root(one)].append(item)
    return list(groups.values())
