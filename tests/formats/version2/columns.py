"""The plan's expressions as plain functions. A parameter names what a function reads.

Generated: to change it, edit the plan and run `scaffold generate` again.
"""

# A formatter's or a linter's fixes would count as edits by hand.
# fmt: off
# ruff: noqa

# The fields of a case or an output have no static type.
# mypy: no-warn-return-any

from typing import Any


def correct(case: Any, output: Any) -> bool:
    """`output == case.answer`"""
    return _equal(output, case['answer'])


def also_2_value(trace: Any) -> int:
    """`trace.steps`"""
    return trace['steps']


_FIX = "if a case's field is not text, declare it under `data.types`; or use int() or str()"


def _equal(left: Any, right: Any) -> bool:
    """Compare as `==` does, but raise where the types alone would make it false."""
    if left == right or None in (left, right):
        return bool(left == right)
    unlike = any(isinstance(left, t) != isinstance(right, t) for t in (str, set))
    if unlike or _spelled(left) == _spelled(right):
        raise TypeError(f"cannot compare {left!r:.40} with {right!r:.40}: {_FIX}")
    return False


def _spelled(value: Any) -> Any:
    """Turn numbers and booleans into text, which makes `[1]` and `["1"]` alike."""
    if isinstance(value, dict):
        return {key: _spelled(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spelled(item) for item in value]
    if isinstance(value, set):
        return {str(_spelled(item)) for item in value}
    return str(value).lower() if isinstance(value, int | float) else value
