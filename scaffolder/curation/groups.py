"""The cases that must share a split."""

from collections import defaultdict
from collections.abc import Iterable

from scaffolder.cases.case import Case
from scaffolder.curation.shuffling import content_key

Stratum = tuple[str, bool]
"""A category, and whether its cases are controls: what every split should have its share of."""


def stratum(case: Case, category: str | None) -> Stratum:
    return str(case.get(category) or "") if category else "", case.control


def inseparable(cases: Iterable[Case]) -> list[list[Case]]:
    """Families, joined where they have the same inputs. A case with no family stands alone."""
    parents: dict[str | bytes, str | bytes] = {}

    def root(node: str | bytes) -> str | bytes:
        while (parent := parents.setdefault(node, node)) != node:
            parents[node] = node = parents[parent]
        return node

    keyed = [(content_key(case.inputs), case) for case in cases]
    for inputs, case in keyed:
        if case.family:
            parents[root(inputs)] = root(case.family)
    groups = defaultdict(list)
    for inputs, case in keyed:
        groups[root(inputs)].append(case)
    return list(groups.values())
