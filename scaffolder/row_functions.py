"""What a row function reads, and whether it grows or falls with what a call used.

A row function names what it reads by its parameters: `case`, `output`, `trace`, a built-in column
or an earlier one. So `lambda acted, control: acted and not control` is a filter, and the runtime
knows without calling it which rows an error leaves in doubt.

Less usage is better, so `mean(cost * 1000)` should fall and `sum(right) / sum(cost)` should rise.
A number is built from arbitrary functions, so its direction is found by trying them on made-up
rows. Only functions that rest on `cost`, `tokens`, `seconds` or `trace` are ever tried.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise, product
from math import isclose, isfinite
from typing import Any, Literal, Self

RowFunction = Callable[..., Any]
Direction = Literal["higher", "lower", "unknown"]
_Cells = Mapping[str, Any]

USAGE = ("seconds", "tokens", "cost")
TRACE_FIELDS = ("steps", "tools", "tool_calls", "messages")
TALK_FIELDS = ("conversation", "ended")
"""The further fields that `trace` has with `prompts.conversation`."""
OF_THE_CASE = ("case", "control", "synthetic")
"""What a row function can read before any call, and is the same in every arm."""
GIVEN = (*OF_THE_CASE, "output", "trace", *USAGE)
"""All that a row function can read without a column that defines it."""
_AMOUNTS = [2.0**power for power in range(-24, 25)]
_HELD_AMOUNTS = (0.0001, 1.0, 10_000.0)
_LEVELS = (False, True, 100)


class _Data(float):
    """Stands for a case or an output. Every field and every method gives the same number."""

    def __getitem__(self, key: object) -> Self:
        return self

    def __getattr__(self, name: str) -> Callable[..., Self]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *_: self

    def __len__(self) -> int:
        return int(self)

    def __iter__(self) -> Iterator[Self]:
        return iter([self] * len(self))


def reads(function: RowFunction) -> tuple[str, ...]:
    """List the names that a row function is called with, in order."""
    parameters = inspect.signature(function).parameters.values()
    return tuple(each.name for each in parameters if each.default is each.empty)


def names_read(
    sources: Iterable[str | RowFunction], through: Mapping[str, Sequence[str]]
) -> list[str]:
    """List the names that these columns or row functions read, directly or not, each once.

    `through` has what each computed column reads.
    """
    direct = (name for x in sources for name in ([x] if isinstance(x, str) else reads(x)))
    found = list(dict.fromkeys(direct))
    for name in found:
        found.extend(each for each in through.get(name, ()) if each not in found)
    return found


def direction_of(
    value: str | RowFunction, computed: Mapping[str, RowFunction], *, over_lists: bool = False
) -> Direction | None:
    """Find which way is better for a value that rests on usage. Return None for any other.

    `computed` has the computed columns, each after those that it reads. With `over_lists`, the
    function takes whole columns.
    """
    names = (value,) if isinstance(value, str) else reads(value)
    steps, inputs = _chain(names, computed)
    if not any(name in USAGE for name in inputs):
        return "lower" if not over_lists and _counts_steps(value, computed) else None

    def compute(row: _Cells, scale: float = 1) -> list[Any]:
        cells = {name: _cell(name, level, scale) for name, level in row.items()}
        for name, function in steps.items():
            cells[name] = function(*(cells[each] for each in reads(function)))
        return [cells[name] for name in names]

    def evaluate(row: _Cells) -> float:
        if isinstance(value, str):
            return float(compute(row)[0])
        if over_lists:
            rows = [compute(row, scale) for scale in (1, 2, 4)]
            return float(value(*map(list, zip(*rows, strict=True))))
        return float(value(*compute(row)))

    moves = {name: _moves(evaluate, name, inputs) for name in inputs if name not in OF_THE_CASE}
    with_usage = {move for name in USAGE for move in moves.get(name, ())}
    if with_usage == {"down"}:
        return "higher"
    # `right and tokens > 10` grows with usage, but also with something that should grow.
    grows_otherwise = any("up" in found for name, found in moves.items() if name not in USAGE)
    return "lower" if with_usage == {"up"} and not grows_otherwise else "unknown"


def _counts_steps(value: str | RowFunction, computed: Mapping[str, RowFunction]) -> bool:
    """Tell whether a value grows with every step or tool call of an agent, which are usage too."""
    names = (value,) if isinstance(value, str) else reads(value)
    steps, inputs = _chain(names, computed, ("trace",))
    if "trace" in computed or inputs != ["trace"]:
        return False

    def evaluate(count: int) -> float:
        trace = {name: count if name == "steps" else [""] * count for name in TRACE_FIELDS}
        trace |= {"conversation": [""] * count}
        cells: dict[str, Any] = {"trace": trace}
        for name, function in steps.items():
            cells[name] = function(*(cells[each] for each in reads(function)))
        return float(cells[value] if isinstance(value, str) else value(*map(cells.get, names)))

    with suppress(Exception):
        return evaluate(1) < evaluate(2) < evaluate(3) < evaluate(100)
    return False


def _chain(
    names: Sequence[str], computed: Mapping[str, RowFunction], usage: Sequence[str] = USAGE
) -> tuple[dict[str, RowFunction], list[str]]:
    """List the columns that lead from usage to these names, and all else that they read."""
    on_usage, needed = set(usage), set(names)
    for name, function in computed.items():
        if not on_usage.isdisjoint(reads(function)):
            on_usage.add(name)
    for name in reversed(list(computed)):
        if name in needed and name in on_usage:
            needed.update(reads(computed[name]))
    steps = {name: each for name, each in computed.items() if name in needed and name in on_usage}
    return steps, sorted(needed - steps.keys())


def _cell(name: str, level: float, scale: float) -> float:
    if name in USAGE:
        return level * scale
    return _Data(level) if name in ("case", "output", "trace") else level


def _moves(evaluate: Callable[[_Cells], float], varied: str, inputs: Sequence[str]) -> set[str]:
    """Collect the ways in which the value moves as one input grows and the others are held."""
    found = set()
    for amount, level in product(_HELD_AMOUNTS, _LEVELS):
        row, values = {name: amount if name in USAGE else level for name in inputs}, []
        for step in _AMOUNTS if varied in USAGE else _LEVELS:
            # A made-up row may divide by zero, or lack the shape of a real output.
            with suppress(Exception):
                values.append(evaluate(row | {varied: step}))
        for before, after in pairwise(filter(isfinite, values)):
            if not isclose(before, after):
                found.add("up" if after > before else "down")
    return found
