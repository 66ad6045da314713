"""Whether a call fits a function's parameters."""

from collections.abc import Collection
from dataclasses import dataclass

from scaffolder.check.code.reader import Reader
from scaffolder.check.code.values import Class, Function, Instance, Value


@dataclass(frozen=True)
class Misfit:
    unknown: tuple[str, ...] = ()
    """Keywords that no parameter takes."""
    unfilled: tuple[str, ...] = ()
    """Parameters that need a value and get none."""
    surplus: int = 0
    """Positional arguments beyond those that it takes."""


@dataclass(frozen=True)
class Parameters:
    """Without the one that a bound method is given."""

    by_position: tuple[str, ...]
    by_keyword: tuple[str, ...]
    required: tuple[str, ...]
    takes_more_positions: bool
    takes_more_keywords: bool

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.by_position, *self.by_keyword]))

    def misfit(self, positional: int, keywords: Collection[str]) -> Misfit | None:
        filled = self.by_position[:positional]
        named = [name for name in keywords if name in self.by_keyword and name not in filled]
        found = Misfit(
            tuple(
                name
                for name in keywords
                if name not in named and (name in self.by_keyword or not self.takes_more_keywords)
            ),
            tuple(name for name in self.required if name not in (*filled, *named)),
            0 if self.takes_more_positions else positional - len(filled),
        )
        return None if found == Misfit() else found


def called(reader: Reader, value: Value) -> Function | None:
    """The function that runs when `value` is called, if that can be told."""
    if isinstance(value, Instance):
        value = reader.attribute(value, "__call__")
    elif isinstance(value, Class) and not reader.defines(value, "__new__"):
        # A dataclass's own `__init__` would hide one that it inherits.
        is_generated = value.node.decorator_list and not value.scope.of("__init__")
        # A base that cannot be read may bring a metaclass.
        is_unknown = is_generated or None in reader.lineage(value)
        value = None if is_unknown else reader.attribute(Instance(value), "__init__")
    return value if isinstance(value, Function) else None


def parameters(function: Function) -> Parameters:
    """As they are written, whatever a decorator makes of them."""
    declared = function.node.args
    ordered = [each.arg for each in declared.posonlyargs + declared.args]
    named_only = dict(zip((a.arg for a in declared.kwonlyargs), declared.kw_defaults, strict=True))
    required = ordered[: len(ordered) - len(declared.defaults)]
    required += [name for name, default in named_only.items() if default is None]
    given = int(function.is_bound)
    return Parameters(
        by_position=tuple(ordered[given:]),
        by_keyword=(*ordered[max(given, len(declared.posonlyargs)) :], *named_only),
        required=tuple(name for name in required if name not in ordered[:given]),
        takes_more_positions=declared.vararg is not None,
        takes_more_keywords=declared.kwarg is not None,
    )
