"""The kinds of value that a plan holds, each read from the text that was typed."""

import keyword
import re
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema
from pydantic_core import PydanticCustomError

from scaffolder.files.yaml import native

_AMOUNT = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE]-?\d\d?)?)\s*(%|pp)?", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"(?i:todo|tbd|fixme)\W*|(TODO|TBD|FIXME)\s*[:(-].*|\?\?\?+", re.DOTALL)


def invalid(message: str, help: str, rule: str = "invalid-value") -> PydanticCustomError:
    """A validation error that carries its help and its rule."""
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
    """The value may be a key, so it is not repeated."""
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
    parts = re.findall(r"\w+", re.sub(r"\.py\b", "", text))
    guess = f"{'.'.join(parts[:-1])}:{parts[-1]}" if len(parts) > 1 else "package.module:function"
    raise invalid("is not an import path", f"write `module:name`, as in `{guess}`", "import-path")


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
Threshold = Annotated[Amount, PlainValidator(Amount.parse, json_schema_input_type=float | str)]
Options = Annotated[dict[str, Any], BeforeValidator(native)]
Count = Annotated[int, Field(ge=0, le=10**9)]
Choice = Annotated[T, BeforeValidator(_lower)]
Texts = Annotated[list[Typed], BeforeValidator(_listed, json_schema_input_type=list[Typed] | Typed)]
Variables = Annotated[
    list[Variable], BeforeValidator(_names_only, json_schema_input_type=list[str] | str)
]


def or_unknown(known: Any) -> BeforeValidator:
    """Lets the word `unknown` stand for None. `model_fields_set` tells it from a missing key."""
    return BeforeValidator(_unknown, json_schema_input_type=known | Literal["unknown"])
