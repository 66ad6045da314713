"""Computing with values that are not known.

A failed call leaves cells unknown, and before a run every output is. A result counts only if it
is the same whatever the unknown values are: `acted and control` is false for a case that is no
control, whether or not the app acted. `check` and the verdict both go by this rule.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

MOST_ENUMERATED = 8
"""A function with more unknown arguments than this has an unknown result."""


class _Unusable:
    """Stands in for an unknown number or text. A function that uses it fails."""

    def _fail(self, *_: object) -> Any:
        raise TypeError

    __bool__ = __eq__ = __ne__ = __hash__ = __repr__ = _fail


@dataclass(frozen=True, eq=False)
class Unknown:
    """Takes the place of an unknown argument. Each of `values` is tried for it."""

    values: tuple[Any, ...]


UNKNOWN_BOOLEAN = Unknown((False, True))
# The last three catch a test by `is` or `isinstance`.
UNKNOWN_OTHER = Unknown((_Unusable(), None, 0.0, True))

Guess = Callable[[Hashable, Unknown], Any]
"""Gives the value that is being tried for the unknown with this name."""


def settle(function: Callable[..., T], arguments: Sequence[Any]) -> T | None:
    """Call a function whose arguments may be `Unknown`. Give None if the result depends on them.

        settle(lambda a, b: a and b, [UNKNOWN_BOOLEAN, False])   # False
        settle(lambda a, b: a and b, [UNKNOWN_BOOLEAN, True])    # None

    The function's errors are raised, unless a stand-in for a number or text may be their cause.
    """
    unknown = [each for each in arguments if isinstance(each, Unknown)]
    if len(unknown) > MOST_ENUMERATED:
        return None

    def call(guess: Guess) -> T:
        numbered = enumerate(arguments)
        return function(*(guess(n, a) if isinstance(a, Unknown) else a for n, a in numbered))

    try:
        return agreed(list(possible_results(call)))
    except Exception:
        if UNKNOWN_OTHER in unknown:
            return None
        raise


def possible_results(compute: Callable[[Guess], T]) -> Iterator[T]:
    """Run `compute` once for each way that the unknowns which it asks for could turn out.

    Only those that it asks for are tried, so `a or b or c` takes four runs and not eight.
    """
    pending: list[dict[Hashable, Any]] = [{}]

    def guess(chosen: dict[Hashable, Any], name: Hashable, unknown: Unknown) -> Any:
        if name not in chosen:
            first, *others = unknown.values
            pending.extend(chosen | {name: value} for value in reversed(others))
            chosen[name] = first
        return chosen[name]

    while pending:
        yield compute(partial(guess, pending.pop()))


def agreed(results: Iterable[T]) -> T | None:
    """Give the result if they are all equal, and otherwise None. There must be at least one."""
    others = iter(results)
    first = next(others)
    return first if all(first == other for other in others) else None
