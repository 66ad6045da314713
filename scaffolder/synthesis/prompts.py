"""What the model is asked to write, and how its replies are read."""

import json
import re
from collections.abc import Sequence
from typing import Any

from scaffolder.cases.case import Record
from scaffolder.cases.labels import as_text
from scaffolder.model_calls import Prompt
from scaffolder.models.judge_reply import after_thinking
from scaffolder.phrases import counted, excerpt
from scaffolder.synthesis.design import Kind
from scaffolder.synthesis.recipe import CaseField, Recipe

VALUES_EACH = 4
"""How many values the model chooses for something that varies."""

_MOST_RECALLED = 8
_SCHEMA_TYPES = {"int": "integer", "float": "number", "bool": "boolean"}
_WORDS = {"int": "a whole number", "float": "a number", "bool": "true or false", "json": "JSON"}
_INTRODUCTION = "You write test cases for an app that uses a language model.\n\n{brief}\n\n"
_VALUES = """\
The cases should differ in: {name}.
List {count} clearly different values of it that real use of this app would show, each in one to \
three words. Reply with one JSON object and nothing else: {{"values": [...]}}"""
_CASES = """\
Write inputs as real users would, each with specifics of its own, and with another opening and \
wording than the rest. Copy no example from above, and never give the answer away. {distinct}

Each case has:
{fields}

Reply with one JSON object and nothing else: {{"cases": [{{{keys}}}, ...]}}

{recalled}Write {count} (request {mark}). {kind}"""
_CONTROL = (
    "Each must be a control: something that a person might send, but which has nothing to do with "
    "what the app is for, so that it should not act."
)
_IDEA = "_idea"
"""A field that is thrown away. A model that first names a situation repeats itself far less."""


def values_prompt(recipe: Recipe, name: str) -> Prompt:
    text = _INTRODUCTION.format(brief=recipe.brief) + _VALUES.format(name=name, count=VALUES_EACH)
    return Prompt(text, _object({"values": {"type": "array", "items": {"type": "string"}}}))


def cases_prompt(
    recipe: Recipe, kind: Kind, count: int, written: Sequence[Record], mark: str
) -> Prompt:
    """Ask for cases of one kind, unlike the inputs `written`. `mark` tells repeats apart."""
    fields = fields_to_write(recipe, kind)
    recalled = "".join(
        f"- {excerpt(' | '.join(map(as_text, inputs.values())))}\n"
        for inputs in written[-_MOST_RECALLED:]
    )
    idea = "a subject that the app does not deal with" if kind.is_control else "its situation"
    described = {_IDEA: f"{idea}, in a few words"} | {x.name: _described(x, kind) for x in fields}
    # Made to repeat these values before each case, even a small model keeps to them.
    fixed = {name: as_text(value) for name, value in kind.values.items()}
    keys = {name: json.dumps(text, ensure_ascii=False) for name, text in fixed.items()}
    keys |= dict.fromkeys(described, "...")
    text = _INTRODUCTION.format(brief=recipe.brief) + _CASES.format(
        distinct=recipe.given.distinct or "",
        fields="\n".join(f"- {name}: {words}" for name, words in described.items()),
        kind=_requirements(recipe, kind),
        recalled=recalled and f"We have these, so write about something else:\n{recalled}\n",
        count=counted(count, "case"),
        mark=mark,
        keys=", ".join(f'"{name}": {value}' for name, value in keys.items()),
    )
    case: dict[str, Any] = {
        name: {"type": "string", "enum": [text]} for name, text in fixed.items()
    }
    case |= {_IDEA: {"type": "string"}} | {field.name: _schema(field, kind) for field in fields}
    cases = {"type": "array", "items": _object(case), "minItems": count, "maxItems": count}
    return Prompt(text, _object({"cases": cases}))


def fields_to_write(recipe: Recipe, kind: Kind) -> list[CaseField]:
    """List what the model writes. Of a control, that is only what the app or a column reads."""
    return [
        field
        for field in recipe.fields.values()
        if field.name not in kind.values
        and (field.is_input or field.is_answer or not kind.is_control)
    ]


def read_list(reply: str, key: str) -> list[Any]:
    """Read the list in a reply, which may have thinking, words or a code fence around its JSON."""
    answer = reply if reply.lstrip().startswith("{") else after_thinking(reply)
    start = re.search(r'\{\s*"|\[\s*[{"]', answer)
    try:
        found, _ = json.JSONDecoder(strict=False).raw_decode(answer, start.start() if start else 0)
    except (ValueError, RecursionError):
        return []
    found = found.get(key, [found]) if isinstance(found, dict) else found
    return found if isinstance(found, list) else []


def read_case(recipe: Recipe, kind: Kind, written: Any) -> Record | None:
    """Return a case's values by dotted name, or None if it is not what was asked for."""
    values = dict(kind.values)
    for field in fields_to_write(recipe, kind):
        try:
            value = values[field.name] = field.typed(written[field.name])
            json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
        except (KeyError, TypeError, ValueError, RecursionError):
            return None
        may_be_empty = kind.is_control and not field.is_input
        choices = _choices(field, kind)
        if (value in ("", "...") and not may_be_empty) or (choices and value not in choices):
            return None
    if recipe.control_test and recipe.is_control(values) != kind.is_control:
        return None
    return values


def _requirements(recipe: Recipe, kind: Kind) -> str:
    lines = [_CONTROL] if kind.is_control else []
    if recipe.control_test and recipe.is_control(kind.values) is None:
        lines.append(f"`{recipe.control_test.text}` must be {str(kind.is_control).lower()}.")
    if kind.values:
        lines.append("Every one of them must clearly fit all of this:")
    for name, value in kind.values.items():
        role = " (the right answer)" if recipe.fields[name].is_answer else ""
        lines.append(f"- {name}{role}: {as_text(value)}")
    return "\n".join(lines) or "Each must be an ordinary case, on which the app should act."


def _described(field: CaseField, kind: Kind) -> str:
    said = "describes the case"
    if field.is_goal and field.kind == "text":
        said = "what a user who will chat with the app wants and knows, addressed to them as 'you'"
    elif field.is_input:
        said = "an input to the app"
    elif field.is_answer:
        said = "the right answer, exactly as the app should give it"
    if choices := _choices(field, kind):
        return f"{said}; one of {', '.join(choices)}"
    return f"{said}; {_WORDS[field.kind]}" if field.kind in _WORDS else said


def _choices(field: CaseField, kind: Kind) -> Sequence[str]:
    return () if kind.is_control else field.choices


def _schema(field: CaseField, kind: Kind) -> dict[str, Any]:
    # A strict schema has no type for any JSON, so that comes as text.
    schema: dict[str, Any] = {"type": _SCHEMA_TYPES.get(field.kind, "string")}
    return schema | {"enum": list(choices)} if (choices := _choices(field, kind)) else schema


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
