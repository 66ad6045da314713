"""Imports the entry point, the adapter or the scorers, as one function of a call's inputs."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

from . import lazy
from .arguments import argument_builder
from .conversation_names import USER, adapter_inputs
from .decimals import ScorerDecimal, loads
from .failures import StartError, traceback_tail
from .input_files import InputFiles
from .invoking import invoker
from .outputs import Score
from .paths import SCRATCH, below
from .records import CaseRecord, Record, partial_trace, watched, wrap
from .runners import Target
from .signatures import is_async, misfit, scratch_parameter, signature_of, takes_trace

if TYPE_CHECKING:
    from .adapters import AdapterSupport
    from .conversation import Conversations

_HELPERS = "_scaffold_helpers"


def hand_over(path: list[str], preloaded: set[str]) -> None:
    """Make `path` the search path. An app's own `queue.py` then wins, as it does in production.

    The worker keeps the standard modules that it has loaded, and first loads those it may need.
    """
    standard = os.path.dirname(os.__file__)
    ahead = path[: path.index(standard)] if standard in path else path
    reserved = _module_names([standard, os.path.join(standard, "lib-dynload")])
    shadowed = (_module_names(ahead) & reserved) - preloaded - {"test", "__pycache__"}
    shadowed = {name for name in shadowed if _is_importable(name, ahead)}
    if shadowed:
        lazy.load_all()
    for name in list(sys.modules):
        if name.partition(".")[0] in shadowed:
            del sys.modules[name]
    sys.path[:] = path


def _module_names(folders: Sequence[str]) -> set[str]:
    return {
        name.partition(".")[0]
        for folder in folders
        if os.path.isdir(folder)
        for name in os.listdir(folder)
    }


def _is_importable(name: str, folders: Sequence[str]) -> bool:
    spec = PathFinder.find_spec(name, folders) if name else None
    return bool(spec and spec.origin)


class Helpers:
    """Finds the eval's own modules. It is the last finder, so they hide none of the app's."""

    def __init__(self, folder: str | None) -> None:
        self._folders = [folder] if folder else []
        sys.meta_path.append(self)
        sys.modules[_HELPERS] = package = ModuleType(_HELPERS)
        package.__path__ = self._folders

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, self._folders) if path is None else None

    def name(self, module: str) -> str:
        """Choose an adapter's or scorer's import name: a private one if the app has that name."""
        stems = [os.path.join(folder, *module.split(".")) for folder in self._folders]
        if not any(os.path.isfile(stem + end) for stem in stems for end in (".py", "/__init__.py")):
            return module
        top = module.partition(".")[0]
        try:
            spec = find_spec(top)
        except (ImportError, ValueError):
            spec = None
        ours = (
            spec
            and spec.origin
            and below(spec.origin, self._folders[0]) in (f"{top}.py", f"{top}/__init__.py")
        )
        return module if ours else f"{_HELPERS}.{module}"


class Loader:
    """Imports the user's functions. `announce` is told before each import, in case it hangs."""

    def __init__(self, helpers: Helpers, announce: Callable[[str], object]) -> None:
        self._helpers = helpers
        self._announce = announce

    def app(
        self,
        settings: dict[str, Any],
        files: InputFiles,
        support: AdapterSupport,
        talks: Conversations,
    ) -> tuple[Target, bool]:
        """Load the app. Return the function to call, and whether it is declared async."""
        entry_point, adapter = settings["entry_point"], settings["adapter"]
        inputs = settings["parameters"]
        entry = self.load("entry point", entry_point)
        given = ", ".join(inputs) or "no inputs"
        if adapter is None:
            if misfit(entry, 0, inputs):
                entry = invoker(entry, inputs) or entry
            _require_fit(
                f"the entry point `{entry_point}` cannot be called with {given}",
                misfit(entry, 0, inputs),
                "name its parameters in `data.inputs` (`{parameter: field}` renames), or call it"
                " from an adapter (`prompts.adapter`), as a method needs",
            )
            arguments, opened = argument_builder(entry, inputs), files.opener(entry)

            def called(values: dict[str, Any]) -> object:
                return entry(**arguments(opened(values)))

            return talks.played(called, is_async=is_async(entry)), is_async(entry)
        call = self.load("adapter", adapter)
        folders = [] if SCRATCH in inputs else scratch_parameter(call)
        if talks.parameter and (signature := signature_of(call, follow_wrapped=True)):
            inputs = adapter_inputs(inputs, talks.parameter, signature.parameters)
        drives = inputs != settings["parameters"]
        _require_fit(
            f"the adapter `{adapter}` cannot be called with the entry point and {given}",
            misfit(call, 1, [*inputs, *folders]),
            f"define it as `def call({', '.join(['entry', *inputs])})`",
        )
        if settings["setup"]:
            entry = self._set_up(settings["setup"], entry, support)
        user = {USER: talks.user_for(call, is_async=is_async(call))} if drives else {}
        arguments = argument_builder(call, [name for name in inputs if name not in user])
        opened = files.opener(call)

        def adapted(values: dict[str, Any]) -> object:
            scratch = {name: support.folder_for_call() for name in folders}
            return call(entry, **arguments(opened(values)), **scratch, **user)

        return adapted if drives else talks.played(adapted, is_async=is_async(call)), is_async(call)

    def _set_up(self, reference: str, entry: Any, support: AdapterSupport) -> Any:
        """Run the set-up. What it returns, if anything, takes the entry point's place."""
        setup = self.load("set-up", reference)
        folders = scratch_parameter(setup)
        _require_fit(
            f"the set-up `{reference}` cannot be called with the entry point",
            misfit(setup, 1, folders),
            "define it as `def setup(entry)` or `def setup(entry, scratch)`",
        )
        self._announce(f"running the set-up `{reference}`")
        made = support.set_up(lambda: setup(entry, **{x: support.folder() for x in folders}))
        return entry if made is None else made

    def scorers(self, references: list[str]) -> tuple[Target, list[str]]:
        """Load the scorers. Return the function to call, and those of them that take `trace`."""
        functions = {reference: self.load("scorer", reference) for reference in references}
        traced = {name for name, function in functions.items() if takes_trace(function)}
        for reference, function in functions.items():
            _require_fit(
                f"the scorer `{reference}` cannot be called with a case and an output",
                misfit(function, 2, ["trace"] if reference in traced else ()),
                "give it the parameters `(case, output)`, or `(case, output, trace)`",
            )

        def score(values: dict[str, Any]) -> object:
            given = {
                name: wrap(loads(values[name], ScorerDecimal), Record)
                for name in ("output", "trace")
                if name in values
            }
            read: set[object] = set()
            if "why_partial" in values:
                given["trace"] = partial_trace(given["trace"], values["why_partial"])
            elif "trace" in given:
                given["trace"] = watched(given["trace"], read)

            def scored(value: object) -> Score:
                """With a trace, also say which of its fields the scorer read."""
                return Score([value, sorted(map(str, read))] if "trace" in given else value)

            case, output = wrap(values["case"], CaseRecord), given.pop("output")
            result = functions[values["function"]](case, output, **given)
            is_awaitable = hasattr(type(result), "__await__")
            return _awaited_score(result, scored) if is_awaitable else scored(result)

        return score, sorted(traced)

    def load(self, role: str, reference: str) -> Any:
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


async def _awaited_score(result: Any, scored: Callable[[object], Score]) -> Score:
    return scored(await result)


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
    if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
        return "the arms run side by side: switch that port off, or make it 0, with `prompts.env`"
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        return (
            "fix the error above; a variable that it needs goes in `prompts.env` or `credentials`"
        )
    if f"{module}.".startswith(f"{error.name}."):
        return (
            f"check that `{module}` exists in this version, and that `prompts.import_roots` names"
            " the folder that holds it"
        )
    fix = f"install it for {sys.executable} or set `prompts.python`"
    if listing := os.environ.get("SCAFFOLD_LIBRARIES_FROM"):
        fix = f"add it to this version's {listing} or set `environment: shared` under `prompts`"
    return (
        f"if `{error.name}` is a library, {fix};"
        " if it is the app's, check that this version has it, and `prompts.import_roots`"
    )
