"""What the worker does for DSPy apps: turning the cache off, and tracing predictors."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

from .outputs import UnusableOutputError, to_json
from .patching import around, when_imported
from .traffic.ownership import owner

TRACES = "SCAFFOLD_TRACES"
"""The variable that names a file, to which each call of a predictor adds a line of JSON."""


def disable() -> None:
    when_imported("dspy.clients.cache", _empty_every_cache)
    when_imported("dspy.clients.lm", _ignore_cache_argument)


def _empty_every_cache(module: Any) -> None:
    """Make every cache keep nothing. Embeddings use one too, whatever `configure_cache` says."""
    create = module.Cache.__init__

    def create_empty(cache: Any, *arguments: Any, **keywords: Any) -> None:
        keywords.pop("enable_disk_cache", None)
        keywords.pop("enable_memory_cache", None)
        create(cache, False, False, *arguments[2:], **keywords)

    module.Cache.__init__ = create_empty


def _ignore_cache_argument(module: Any) -> None:
    """Turn off `LM.cache`, for versions that cache in LiteLLM and apps with their own cache."""
    module.LM.cache = property(lambda lm: False, lambda lm, wanted: None)


def describe(program: Any, file: str) -> dict[str, Any]:
    """Load `file` into the program and list each predictor's fields. It is run as an adapter."""
    import dspy

    module = program.deepcopy() if isinstance(program, dspy.Module) else program()
    module.load(file)
    return {
        name: {
            "inputs": list(each.signature.input_fields),
            "outputs": list(each.signature.output_fields),
        }
        for name, each in module.named_predictors()
    }


class Tracer:
    """Records the inputs and outputs of each predictor, for the optimiser's demonstrations.

    Make it before the app is watched, or its variable and its file would count as the app's.
    """

    def __init__(self) -> None:
        path = os.environ.get(TRACES)
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600) if path else None
        self._calls: dict[int, tuple[object, dict[str, str]]] = {}
        self._numbers = count()

    def wrap(self, target: Callable[[Any], object]) -> Callable[[Any], object]:
        """Trace the target's calls. Its output is untouched, so columns score it as usual."""
        if self._file is None:
            return target
        when_imported("dspy.predict.predict", self._watch)

        def traced(inputs: dict[str, Any]) -> object:
            call = {"call": f"{os.getpid()}/{next(self._numbers)}", "given": to_json(inputs)}
            self._calls[id(owner())] = owner(), call  # Holding the owner keeps its id unique.
            return target(inputs)

        return traced

    def _watch(self, module: Any) -> None:
        @around(module.Predict, "__call__")
        def call(original: Any, predictor: Any, /, *args: Any, **inputs: Any) -> Any:
            return self._note(predictor.signature, inputs, original(predictor, *args, **inputs))

        @around(module.Predict, "acall")
        async def acall(original: Any, predictor: Any, /, *args: Any, **inputs: Any) -> Any:
            return self._note(
                predictor.signature, inputs, await original(predictor, *args, **inputs)
            )

    def _note(self, signature: Any, inputs: dict[str, Any], prediction: Any) -> Any:
        """Write one step, unless it is not plain data and so could not be a demonstration."""
        if self._file is not None and id(owner()) in self._calls:
            with suppress(UnusableOutputError):
                step = {
                    **self._calls[id(owner())][1],
                    "instructions": signature.instructions,
                    "inputs": {
                        name: inputs[name] for name in signature.input_fields if name in inputs
                    },
                    "outputs": {name: prediction.get(name) for name in signature.output_fields},
                }
                os.write(self._file, to_json(step).encode() + b"\n")
        return prediction
