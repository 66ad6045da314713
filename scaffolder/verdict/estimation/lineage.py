"""Which columns a number reads, directly and through computed columns."""

from collections.abc import Sequence

from scaffolder.experiment.columns import Column, Computed, reads
from scaffolder.experiment.measure import Mean, Number, Pooled, Statistic
from scaffolder.table.table import Table
from scaffolder.verdict.estimation.cells import Source


def value_sources(number: Number) -> Sequence[Source]:
    """What a number takes from each row that it selects."""
    match number.value:
        case Mean(of=source):
            return [source]
        case Pooled(formula=function) | Statistic(function=function):
            return reads(function)
        case source:
            return [source]


class Lineage:
    """Follows computed columns back to what they read."""

    def __init__(self, table: Table, columns: Sequence[Column]) -> None:
        self._judged = table.judged
        self._given = {c.name: reads(c.function) for c in columns if isinstance(c, Computed)}
        self._reads = {**table.reads, **self._given}

    def of_value(self, number: Number) -> list[str]:
        return self._behind(value_sources(number))

    def columns(self, number: Number) -> list[str]:
        """Those behind the value and the filter."""
        return self._behind([*value_sources(number), *([number.where] if number.where else [])])

    def judged(self, number: Number) -> list[str]:
        """The judged columns that a number rests on."""
        return [name for name in self.columns(number) if name in self._judged]

    def rests_on_answers(self, source: Source) -> bool:
        """Whether it reads more than the case, so that it can differ between arms."""
        of_the_case = {"case", "control", "synthetic", *self._reads}
        return not of_the_case.issuperset(self._behind([source]))

    def not_recomputable(self, number: Number) -> list[str]:
        """The columns between a number and the judge whose functions were not given."""
        return [
            name
            for name in self.columns(number)
            if name in self._reads.keys() - self._given.keys()
            and self._judged.keys() & self._behind([name])
        ]

    def _behind(self, sources: Sequence[Source]) -> list[str]:
        names = (n for each in sources for n in ([each] if isinstance(each, str) else reads(each)))
        found = list(dict.fromkeys(names))
        for name in found:
            found.extend(each for each in self._reads.get(name, ()) if each not in found)
        return found
