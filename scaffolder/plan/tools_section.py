"""`prompts.tools`, as pydantic types."""

from typing import Annotated, Any

from pydantic import AfterValidator, PlainValidator, WithJsonSchema

from scaffolder.errors import suggest
from scaffolder.experiment import script_of
from scaffolder.plan.values import invalid, is_import_path, refuse_placeholder
from scaffolder.tools import OTHERS, WORDS, Action, Fake, Returns, kind_of
from scaffolder.yaml_text import native

_FORMS = "write `live`, `replay`, `block`, `{returns: VALUE}` or `{function: module:name}`"


def _name(name: str) -> str:
    if name.lower() in ("other", "others", "default", "*") and name != OTHERS:
        raise invalid("names no tool", "write `others` for every host that is not listed")
    if script_of(name):
        raise invalid("is a JavaScript function", "name the host that it reaches")
    if kind_of(name) is None or ".py:" in name:
        raise invalid(
            "is no function, variable or host",
            "write a function as `shop.mail:send`, a variable as `SEARCH_URL`, and a host as "
            "`api.example.com` or `*.example.com`, with a port or a path if need be",
        )
    return str(name)


def _action(typed: Any) -> Action:
    refuse_placeholder(typed)
    match native(typed):
        case str(word) if word.strip().lower() in WORDS:
            return word.strip().lower()  # type: ignore[return-value]
        case str(word):
            raise invalid("is not a rule", suggest(word, [*WORDS[:3], "returns"], "rules"))
        case {"returns": value, **rest} if not rest:
            return Returns(value)
        case {"function": str(function), **rest} if not rest and is_import_path(function):
            return Fake(function)
    raise invalid("is not a rule", _FORMS)


def _others_has_a_word(tools: dict[str, Action]) -> dict[str, Action]:
    if not isinstance(tools.get(OTHERS, "live"), str):
        raise invalid(
            "gives `others` a result", "write `others: stop`, `block`, `replay` or `live`"
        )
    return tools


def _only_key(name: str, value: dict[str, Any]) -> dict[str, Any]:
    return {"properties": {name: value}, "required": [name], "additionalProperties": False}


_ACTION_SCHEMA = {
    "anyOf": [
        {"enum": list(WORDS)},
        {"type": "object", **_only_key("returns", {"description": "What the app gets."})},
        {
            "type": "object",
            **_only_key("function", {"type": "string", "description": "What runs in its place."}),
        },
    ]
}

Tools = Annotated[
    dict[
        Annotated[str, AfterValidator(_name)],
        Annotated[Any, PlainValidator(_action), WithJsonSchema(_ACTION_SCHEMA)],
    ],
    AfterValidator(_others_has_a_word),
]
