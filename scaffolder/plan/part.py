"""The base of every model in a plan, which lets one bad value spoil only itself.

A plan with errors is read a second time, tolerantly. Its bad and missing values are left out, and
touching one raises `UnreadableError`. So each rule of the checker runs as far as the plan allows,
and none has to ask what is there.
"""

from collections import Counter
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from scaffolder.errors import Finding, Problem, suggest
from scaffolder.files.yaml import NO_BREAK_HELP, Entries
from scaffolder.plan.values import refuse_placeholder

_SPOILED = object()


class UnreadableError(Exception):
    """This depends on a part of the plan whose fault has been reported already."""


@dataclass
class Reading:
    """The validation context."""

    tolerant: bool = False
    problems: list[Problem] = field(default_factory=list)


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    @classmethod
    def keys(cls) -> dict[str, bool]:
        """Each key as users type it, and whether it is required."""
        return {each.alias or name: each.is_required() for name, each in cls.model_fields.items()}

    @classmethod
    def blank(cls) -> Self:
        """One in which nothing can be read."""
        part = cls.model_construct()
        vars(part).clear()
        return part

    def readable(self, name: str, default: Any = None) -> Any:
        """The field's value, or `default` if it cannot be read."""
        return vars(self).get(name, default)

    def is_left_out(self, name: str) -> bool:
        """False for a key that is there but wrong, and for one that this part does not have."""
        return name in vars(self) and name not in self.model_fields_set

    def values(self) -> dict[str, Any]:
        """Every field by name. This raises if one cannot be read."""
        return {name: getattr(self, name) for name in type(self).model_fields}

    @model_validator(mode="before")
    @classmethod
    def _settle_keys(cls, data: Any, info: ValidationInfo) -> Any:
        refuse_placeholder(data)
        if not isinstance(data, Entries) or not isinstance(info.context, Reading):
            return data
        keys = cls.keys()
        keys_on_line = Counter(at.line for at in data.keys_at.values())
        for key in [key for key in data if key not in keys]:
            in_braces = keys_on_line[data.keys_at[key].line] > 1
            info.context.problems.append(_take_unknown_key(data, key, keys, in_braces))
        # An optional key with nothing after it is as good as absent.
        given = {key: value for key, value in data.items() if value is not None or keys[key]}
        if info.context.tolerant:
            return {key: _SPOILED for key, required in keys.items() if required} | given
        return given

    @field_validator("*", mode="wrap")
    @classmethod
    def _tolerate(
        cls, value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        try:
            refuse_placeholder(value)
            return validate(value)
        except (ValidationError, ValueError):
            if _is_tolerant(info):
                return _SPOILED
            raise

    @model_validator(mode="after")
    def _drop_spoiled(self) -> Self:
        for name in [name for name, value in vars(self).items() if value is _SPOILED]:
            del self.__dict__[name]
        return self

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in type(self).model_fields:
                raise UnreadableError(name)
            return super().__getattr__(name)


def spoils_alone(part: type[Part] | None = None) -> WrapValidator:
    """For an item of a list or mapping, so that a bad one leaves the others readable.

    A bad `part` becomes a blank one. Without `part` this is for a key, and a bad one is kept.
    """

    def tolerate(value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        try:
            return validate(value)
        except ValidationError:
            if _is_tolerant(info):
                return part.blank() if part else value
            raise

    return WrapValidator(tolerate)


def _is_tolerant(info: ValidationInfo) -> bool:
    return isinstance(info.context, Reading) and info.context.tolerant


def _take_unknown_key(data: Entries, key: str, known: dict[str, bool], in_braces: bool) -> Problem:
    """Remove the key. A misspelt one is renamed, so that it is not also reported as missing."""
    at, value = data.keys_at[key], data.pop(key)
    nearest = get_close_matches(key[:100].lower(), known, n=1)
    if nearest and nearest[0] not in data and value is not None:
        data.put(nearest[0], value, at, data.values_at[key])
    help = suggest(key, known, "keys here")
    if "\xa0" in key:
        help = NO_BREAK_HELP
    elif in_braces and value is None and not nearest:
        help = f"inside braces, put quotes around text that holds a comma. Otherwise, {help}"
    return Problem("unknown-key", Finding(f"unknown key `{key}`", at, help))
