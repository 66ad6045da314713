"""The kinds of value that a plan holds, and the base model in which a bad one spoils only itself.

A plan with errors is read a second time, tolerantly. Its bad and missing values are left out, and
touching one raises `UnreadableError`. So each rule of the checker runs as far as the plan allows,
and none has to ask what is there.
"""

import keyword
import re
import warnings
from collections import Counter
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from scaffolder.errors import Finding, Problem, suggest
from scaffolder.experiment import SCRIPT_SUFFIXES, script_of
from scaffolder.yaml_text import NO_BREAK_HELP, Entries, native

_AMOUNT = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE]-?\d\d?)?)\s*(%|pp)?", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"(?i:todo|tbd|fixme)\W*|(TODO|TBD|FIXME)\s*[:(-].*|\?\?\?+", re.DOTALL)
_UNRELATED_TEXTS = ("Sort this text", "Où est le 7?")
"""A pattern that leaves no word of either would hide any prompt."""

SPOILED = object()
"""Stands for a value whose fault has been reported. Reading it raises `UnreadableError`."""


def invalid(message: str, help: str, rule: str = "invalid-value") -> PydanticCustomError:
    """Make a validation error that carries its help and its rule."""
    return PydanticCustomError("plan", "{said}", {"said": message, "help": help, "rule": rule})


def refuse_placeholder(value: Any) -> None:
    if isinstance(value, str) and _PLACEHOLDER.fullmatch(value.strip()):
        asked = re.sub(r"^\w*\W*", "", value.strip())
        raise invalid("is only a placeholder", asked or "write the real value", "placeholder")


class Amount(float):
    """A threshold. `text` is kept because a bare `5` is sound for seconds but not for a rate."""

    text: str

    @classmethod
    def parse(cls, typed: Any) -> Self:
        match = _AMOUNT.fullmatch(str(typed).strip()) if len(str(typed)) < 40 else None
        if not match:
            raise invalid("is not a number", "write it as 0.05, 5% or 5pp, with a decimal point")
        # Dividing the float by 100 would turn 0.7% into 0.006999999999999999.
        amount = cls(f"{float(match[1]) / 100:.15g}" if match[2] else match[1])
        amount.text = match[0]
        return amount

    @property
    def is_percentage(self) -> bool:
        return self.text.lower().endswith(("%", "pp"))


def _text(value: str) -> str:
    refuse_placeholder(value)
    if not value.strip():
        raise invalid("is empty", "give it a value")
    if "\0" in value:
        raise invalid("holds a NUL character", "remove it")
    return str(value)


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", name):
        raise _not_a_name()
    return name


def _names_only(names: Any) -> Any:
    items = names if isinstance(names, list) else [names]
    if any(isinstance(item, dict) for item in items):
        raise _not_a_name()
    return _listed(names)


def _not_a_name() -> PydanticCustomError:
    """Make the error without quoting the value, which may be an API key."""
    return invalid(
        "holds something other than a variable's name",
        "write only a name, such as OPENAI_API_KEY, and keep the value out of the plan",
        "value-for-name",
    )


def is_identifier(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def is_import_path(text: str) -> bool:
    module, colon, name = text.partition(":")
    parts = [*module.split("."), *name.split(".")]
    return bool(colon) and all(part.isidentifier() for part in parts)


def _import_path(text: str) -> str:
    if is_import_path(text):
        return text
    # A folder with a hyphen is no package, so the module's name starts below it.
    importable = re.sub(r"^[^:]*-\w*[/.]", "", re.sub(r"\.py\b", "", text))
    parts = re.findall(r"\w+", importable)
    guess = f"{'.'.join(parts[:-1])}:{parts[-1]}" if len(parts) > 1 else "package.module:function"
    raise invalid("is not an import path", f"write `module:name`, as in `{guess}`", "import-path")


def _entry_point(text: str) -> str:
    file = script_of(text) if ":" in text else text
    if not (file and file.endswith(SCRIPT_SUFFIXES)):
        return _import_path(text)
    if not re.fullmatch(r":[\w$]+(\.[\w$]+)*", text.removeprefix(file)):
        help = f"write `{file}:name`, or `{file}:default` for the default export"
        raise invalid("does not name an export", help, "import-path")
    return text


def _volatile_pattern(text: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            pattern = re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        help = "put a backslash before a sign that stands for itself, in single quotes: '\\('"
        raise invalid(f"is not a regular expression: {error}", help) from None
    narrower = "match only what varies, with the words before it, as in 'System time: .*'"
    if pattern.search(""):
        raise invalid("matches the empty text", narrower)
    if not any(re.search(r"\w", pattern.sub("", each)) for each in _UNRELATED_TEXTS):
        raise invalid("matches any text, so no edit would make a request new", narrower)
    return text


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _unknown(value: Any) -> Any:
    return None if _lower(value) == "unknown" else value


T = TypeVar("T")
_SCALAR = {"type": ["string", "number", "boolean"]}

Text = Annotated[str, AfterValidator(_text)]
Typed = Annotated[Text, WithJsonSchema(_SCALAR)]
"""Text that an editor's YAML parser may take for a number or a boolean: a ref, an id, a label."""

Setting = Annotated[str, WithJsonSchema(_SCALAR)]
Variable = Annotated[Text, AfterValidator(_variable)]
ImportPath = Annotated[Text, AfterValidator(_import_path)]
EntryPoint = Annotated[Text, AfterValidator(_entry_point)]
Threshold = Annotated[Amount, PlainValidator(Amount.parse, json_schema_input_type=float | str)]
Options = Annotated[dict[str, Any], BeforeValidator(native)]
Count = Annotated[int, Field(ge=0, le=10**9)]
Choice = Annotated[T, BeforeValidator(_lower)]
Texts = Annotated[list[Typed], BeforeValidator(_listed, json_schema_input_type=list[Typed] | Typed)]
VolatilePatterns = Annotated[
    list[Annotated[Typed, AfterValidator(_volatile_pattern)]],
    BeforeValidator(_listed, json_schema_input_type=list[Typed] | Typed),
]
Variables = Annotated[
    list[Variable], BeforeValidator(_names_only, json_schema_input_type=list[str] | str)
]


def or_unknown(known: Any) -> BeforeValidator:
    """Let the word `unknown` stand for None. `model_fields_set` tells it from a missing key."""
    return BeforeValidator(_unknown, json_schema_input_type=known | Literal["unknown"])


class UnreadableError(Exception):
    """Something reads an invalid part of the plan, which has been reported already."""


@dataclass
class ValidationContext:
    """Whether invalid values are tolerated, and the problems found so far."""

    tolerant: bool = False
    problems: list[Problem] = field(default_factory=list)


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    @classmethod
    def keys(cls) -> dict[str, bool]:
        """Map each key, as users type it, to whether it is required."""
        return {each.alias or name: each.is_required() for name, each in cls.model_fields.items()}

    @classmethod
    def blank(cls) -> Self:
        """Make a part in which every field is unreadable."""
        part = cls.model_construct()
        vars(part).clear()
        return part

    def readable(self, name: str, default: Any = None) -> Any:
        """Return the field's value, or `default` if it is invalid."""
        return vars(self).get(name, default)

    def is_left_out(self, name: str) -> bool:
        """Tell whether an optional key was not given. An invalid one counts as given."""
        return name in vars(self) and name not in self.model_fields_set

    def values(self) -> dict[str, Any]:
        """Return every field by name. Raises `UnreadableError` if one is invalid."""
        return {name: getattr(self, name) for name in type(self).model_fields}

    @classmethod
    def settle(cls, given: dict[str, Any], problems: list[Problem]) -> dict[str, Any]:
        """Report keys that other keys require or forbid, and return the values to validate."""
        return given

    @model_validator(mode="before")
    @classmethod
    def _settle_keys(cls, data: Any, info: ValidationInfo) -> Any:
        refuse_placeholder(data)
        if not isinstance(data, Entries) or not isinstance(info.context, ValidationContext):
            return data
        keys = cls.keys()
        keys_on_line = Counter(at.line for at in data.keys_at.values())
        for key in [key for key in data if key not in keys]:
            in_braces = keys_on_line[data.keys_at[key].line] > 1
            info.context.problems.append(_take_unknown_key(data, key, keys, in_braces))
        # An optional key with nothing after it is as good as absent.
        given = {key: value for key, value in data.items() if value is not None or keys[key]}
        given = cls.settle(given, info.context.problems)
        if info.context.tolerant:
            return {key: SPOILED for key, required in keys.items() if required} | given
        return given

    @field_validator("*", mode="wrap")
    @classmethod
    def _tolerate(
        cls, value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        if value is SPOILED:
            return value
        try:
            refuse_placeholder(value)
            return validate(value)
        except (ValidationError, ValueError):
            if _is_tolerant(info):
                return SPOILED
            raise

    @model_validator(mode="after")
    def _drop_spoiled(self) -> Self:
        for name in [name for name, value in vars(self).items() if value is SPOILED]:
            del self.__dict__[name]
        return self

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in type(self).model_fields:
                raise UnreadableError(name)
            return super().__getattr__(name)


def spoils_alone(part: type[Part] | None = None) -> WrapValidator:
    """Validate an item of a list or mapping so that a bad one leaves the others readable.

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
    return isinstance(info.context, ValidationContext) and info.context.tolerant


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
