"""Imports the entry point, the adapter or the scorers, as one function of a call's inputs."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from ..failures import StartError, traceback_tail
from ..values.decimals import ScorerDecimal, loads
from ..values.outputs import Score
from ..values.records import CaseRecord, Record, wrap
from .arguments import argument_builder
from .search_path import Helpers
from .signatures import is_async, misfit

Target = Callable[[dict[str, Any]], object]


class Loader:
    """`announce` hears of each import before it begins, in case it never ends."""

    def __init__(self, helpers: Helpers, announce: Callable[[str], object]) -> None:
        self._helpers = helpers
        self._announce = announce

    def app(self, entry_point: str, adapter: str | None, inputs: list[str]) -> tuple[Target, bool]:
        """The function to call, and whether it is declared async."""
        entry = self._load("entry point", entry_point)
        given = ", ".join(inputs) or "no inputs"
        if adapter is None:
            _require_fit(
                f"the entry point `{entry_point}` cannot be called with {given}",
                misfit(entry, 0, inputs),
                "name its parameters in `data.inputs` (`{parameter: field}` renames), or call it"
                " from an adapter (`prompts.adapter`), as a method needs",
            )
            arguments = argument_builder(entry, inputs)
            return lambda values: entry(**arguments(values)), is_async(entry)
        call = self._load("adapter", adapter)
        _require_fit(
            f"the adapter `{adapter}` cannot be called with the entry point and {given}",
            misfit(call, 1, inputs),
            f"define it as `def call({', '.join(['entry', *inputs])})`",
        )
        arguments = argument_builder(call, inputs)
        return lambda values: call(entry, **arguments(values)), is_async(call)

    def scorers(self, references: list[str]) -> Target:
        functions = {reference: self._load("scorer", reference) for reference in references}
        for reference, function in functions.items():
            _require_fit(
                f"the scorer `{reference}` cannot be called with a case and an output",
                misfit(function, 2, ()),
                "give it the parameters `(case, output)`",
            )

        def score(values: dict[str, Any]) -> object:
            output = wrap(loads(values["output"], ScorerDecimal), Record)
            result = functions[values["function"]](wrap(values["case"], CaseRecord), output)
            return _awaited_score(result) if hasattr(type(result), "__await__") else Score(result)

        return score

    def _load(self, role: str, reference: str) -> Any:
        module, _, attributes = reference.partition(":")
        step = f"importing the {role} `{reference}`"
        self._announce(step)
        try:
            found: object = import_module(
                module if role == "entry point" else self._helpers.name(module)
            )
            for attribute in attributes.split("."):
                found = _attribute(found, attribute, step)
        except StartError:
            raise
        except BaseException as error:
            # The judge's program raises the product's own errors, which need no traceback.
            if type(error).__module__ == "scaffolder.errors":
                raise StartError(vars(error)["message"], vars(error)["help"]) from None
            raise StartError(
                f"{step} failed\n{traceback_tail(error)}", _import_fix(error, module)
            ) from None
        return found


async def _awaited_score(result: Any) -> Score:
    return Score(await result)


def _require_fit(subject: str, problem: str | None, fix: str) -> None:
    if problem:
        raise StartError(f"{subject}: {problem}", fix)


def _attribute(owner: object, name: str, step: str) -> object:
    try:
        return getattr(owner, name)
    except AttributeError:
        known = [each for each in dir(owner) if not each.startswith("_")]
        raise StartError(
            f"{step} failed: there is no `{name}`",
            "it must exist in every version that is compared; the names there are: "
            + (", ".join(known[:30]) or "none"),
        ) from None


def _import_fix(error: BaseException, module: str) -> str:
    if isinstance(error, SystemExit):
        return 'move what exits, such as argument parsing, under `if __name__ == "__main__":`'
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        return (
            "fix the error above; a variable that it needs goes in `prompts.env` or `credentials`"
        )
    if f"{module}.".startswith(f"{error.name}."):
        return (
            f"check that `{module}` exists in this version, and that `prompts.import_roots` names"
            " the folder that holds it"
        )
    return (
        f"if `{error.name}` is a library, install it for {sys.executable} or set `prompts.python`;"
        " if it is the app's, check that this version has it, and `prompts.import_roots`"
    )
