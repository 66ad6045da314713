"""How many cases of each kind are wanted: every combination in turn, and a fifth controls."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from math import lcm, prod
from typing import Any

from scaffolder.cases.case import Record
from scaffolder.cases.formats.writing import to_json
from scaffolder.errors import ScaffoldError
from scaffolder.synthesis.recipe import MOST_CASES, SETTINGS, Recipe

_USUAL_COUNT = 60
_MOST_BY_DEFAULT = 500


@dataclass(frozen=True, eq=False)
class Kind:
    """One kind of case: the values that it is to have, and whether it is a control."""

    values: Record
    is_control: bool


@dataclass(frozen=True)
class Design:
    count: int
    missing: Counter[Kind]
    """What the cases that were generated earlier leave to write."""
    combinations: int
    covered: int


def combinations(varies: Mapping[str, Sequence[Any]]) -> Iterator[Record]:
    """Yield each combination once, in an order whose every start spreads the values evenly."""
    for n in range(prod(map(len, varies.values()))):
        chosen, period = {}, 1
        for name, values in varies.items():
            # Each field steps at every turn, and skips one where the pattern would repeat.
            place = n % (period * len(values))
            chosen[name] = values[(place + place // lcm(period, len(values))) % len(values)]
            period *= len(values)
        yield chosen


def design(recipe: Recipe, varies: Mapping[str, Sequence[Any]]) -> Design:
    """Share the recipe's count among the kinds of case. `varies` has every field's values."""
    ordinary = {
        name: [value for value in values if not recipe.is_control({name: value})]
        for name, values in varies.items()
    }
    if empty := [name for name, values in ordinary.items() if not values]:
        raise ScaffoldError(
            f"every value of `{empty[0]}` makes a control",
            help="add the values that ordinary cases have",
            at=recipe.document.locate((*SETTINGS, "varies")),
        )
    total, has_controls = prod(map(len, ordinary.values())), bool(recipe.spec.control)
    count = recipe.given.count
    if count is None:
        count = max(_USUAL_COUNT, min(count_to_cover(total, has_controls), _MOST_BY_DEFAULT))
    controls = round(count / 5) if has_controls else 0
    kinds = [Kind(values, False) for values in islice(combinations(ordinary), MOST_CASES)]
    wanted = list(islice(cycle(kinds), count - controls))
    wanted += islice(cycle(_control_kinds(recipe, varies)), controls)
    return Design(count, _missing(recipe, wanted), total, min(total, count - controls))


def count_to_cover(combinations: int, has_controls: bool) -> int:
    return -(-5 * combinations // 4) if has_controls else combinations


def _control_kinds(recipe: Recipe, varies: Mapping[str, Sequence[Any]]) -> list[Kind]:
    """Vary only a control's inputs. One that was asked to be about refunds would be no control."""
    inputs = {name: values for name, values in varies.items() if recipe.fields[name].is_input}
    return [
        Kind(values | marks, True)
        for values in islice(combinations(inputs), MOST_CASES)
        for marks in recipe.control_values() or [{}]
    ]


def _missing(recipe: Recipe, wanted: list[Kind]) -> Counter[Kind]:
    """Take the cases that exist off those wanted, and never go past the count."""
    missing, generated = Counter(wanted), recipe.generated
    kinds = {(kind.is_control, to_json(kind.values)): kind for kind in missing}
    shapes = {(kind.is_control, tuple(kind.values)) for kind in missing}
    for case in generated:
        for names in (names for is_control, names in shapes if is_control == case.control):
            if kind := kinds.get((case.control, to_json({x: case.get(x) for x in names}))):
                missing[kind] -= 1
    return Counter(islice(missing.elements(), max(len(wanted) - len(generated), 0)))
