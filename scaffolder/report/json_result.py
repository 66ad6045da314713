"""A result as data that `json.dumps` accepts in strict mode."""

from dataclasses import fields, is_dataclass, replace
from math import isfinite
from typing import Any

from scaffolder.verdict.result import NumberResult, Result

VERSION = 1

_COUNTS = ("numerator", "denominator")


def as_json(result: Result) -> dict[str, Any]:
    """Convert a result to plain data. An undefined number is None."""
    rest = _without(_plain(replace(result, case_values=[])), "case_names", "case_values")
    run = _without(rest.pop("run"), "dev_gain")
    figures, changes = _by_arm(result.numbers)
    synthetic_figures, synthetic_changes = _by_arm(result.synthetic)
    return {
        "version": VERSION,
        **run,
        **rest,
        "metric": result.metric.name,
        "must_pass": _plain(result.must_pass),
        "numbers": {
            number["name"]: _without(number, "name", "figures", "changes")
            for number in rest["numbers"]
        },
        "arms": {
            name: {**_without(arm, "name"), "numbers": figures[name]}
            for name, arm in rest["arms"].items()
        },
        "comparisons": {
            name: {
                **each["change"],
                **_without(each, "arm", "change", "pressing", "cost_change"),
                "numbers": changes[name],
            }
            for name, each in rest["comparisons"].items()
        },
        "synthetic": {"arms": synthetic_figures, "comparisons": synthetic_changes}
        if result.synthetic
        else None,
    }


def _by_arm(numbers: list[NumberResult]) -> tuple[dict[str, Any], dict[str, Any]]:
    figures: dict[str, Any] = {}
    changes: dict[str, Any] = {}
    for number in numbers:
        for arm, figure in number.figures.items():
            figures.setdefault(arm, {})[number.name] = _plain(figure)
        for arm, change in number.changes.items():
            changes.setdefault(arm, {})[number.name] = _plain(change)
    return figures, changes


def _without(data: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key not in keys}


def _plain(value: Any, name: str = "") -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        if not isfinite(value):
            return None
        whole = name in _COUNTS and abs(value - round(value)) < 1e-9
        return round(value) if whole else float(value)
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name), each.name) for each in fields(value)}
    return value
