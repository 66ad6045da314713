"""Stock checks on text: `is_json`, `json` and `matches` in a plan, and the same in Python."""

import json
import re
from functools import lru_cache
from typing import Any, NoReturn

from pydantic_core import SchemaError, SchemaValidator, core_schema

from scaffolder.cases.unicode import composed

# Without an `r` before its quotes, Python turns `\b` and `\1` into control characters.
_AS_TYPED = {8: r"\b", **{group: f"\\{group}" for group in range(1, 8)}}
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_NOTHING = r"[^\s\S]"
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


def is_json(value: Any) -> bool:
    """Tell whether text is one JSON value, with nothing around it but white space.

    An output that is data already, such as a mapping, counts as JSON. `None` does not.
    """
    try:
        parse_json(value)
    except ValueError:
        return False
    return True


def parse_json(value: Any) -> Any:
    """Return the data that JSON text holds, or raise a ValueError. Data is returned as it is."""
    if value is not None and not isinstance(value, str):
        return value
    try:
        return composed(json.loads(value or "", parse_constant=_refuse_constant))
    except (ValueError, RecursionError):
        raise ValueError(f"{value!r:.40} is not JSON: test it with is_json() first") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)


def matches(text: Any, pattern: str) -> bool:
    """Tell whether a regular expression matches anywhere in the text. `None` matches nothing.

    The time grows in step with the text, whatever the pattern. For that, there is no lookahead,
    lookbehind or backreference.
    """
    if not isinstance(pattern, str) or not isinstance(text, str | None):
        wrong = text if isinstance(pattern, str) else pattern
        raise TypeError(f"matches() takes text, not {wrong!r:.40}: read a field, or use str()")
    found = compile_pattern(pattern).isinstance_python
    if text is None:
        return False
    text = _HALF_CHARACTER.sub("\ufffd", text)
    if found(text):
        return True
    # As in Python, `$` also matches before a last line break. `\z` does not.
    loose = _ESCAPE.sub(lambda each: _NOTHING if each[0] == r"\z" else each[0], pattern)
    return text.endswith("\n") and compile_pattern(loose).isinstance_python(text[:-1])


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> SchemaValidator:
    """Compile with pydantic's engine, which never backtracks. A ValueError says what is wrong."""
    schema = core_schema.str_schema(pattern=pattern.translate(_AS_TYPED), regex_engine="rust-regex")
    try:
        return SchemaValidator(schema)
    except (SchemaError, UnicodeError) as error:
        reason = str(error).rpartition("rror: ")[2].strip().rstrip(".")
        raise ValueError(f"the pattern {pattern!r:.60} cannot be used: {reason}") from None
