"""The entry point, the adapter and the optimiser's program, as each arm's code has them."""

from collections.abc import Collection, Iterator

from scaffolder.check.code.references import (
    Fault,
    Target,
    adapters,
    entry_points,
    first_fault,
    targets,
)
from scaffolder.check.code.signatures import Misfit, Parameters, parameters
from scaffolder.check.context import CheckContext
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding, suggest
from scaffolder.phrases import listed
from scaffolder.plan.wiring import app_inputs
from scaffolder.worker.conversation_names import adapter_inputs
from scaffolder.worker.paths import SCRATCH

_ENTRY_POINT, _ADAPTER = ("prompts", "entry_point"), ("prompts", "adapter")
_USE_AN_ADAPTER = "write `def call(entry, **inputs)` in adapter.py and set `adapter: adapter:call`"


@rule("entry-point-missing", Severity.ERROR)
def entry_point_missing(context: CheckContext) -> Iterator[Finding]:
    """Every arm is called through the same `module:name`, and at least one version of the app lacks
    it. The check follows re-exports, aliases, classes and methods. A name that is created at run
    time is left to `scaffold run --check`.

    Correct the name. If the function is new, choose one that the baseline has too, or commit the
    refactoring by itself and use that commit as the baseline.
    """
    arms = entry_points(context)
    for fault, where in first_fault(arms, lambda target: target.absence):
        help = fault.help
        if where:
            share = "every arm needs the entry point, so name one that they share"
            help = f"{help.removesuffix('.')}; {share}"
        yield Finding(f"the entry point is missing{where}: {fault.what}", _ENTRY_POINT, help)


@rule("adapter-needed", Severity.ERROR)
def adapter_needed(context: CheckContext) -> Iterator[Finding]:
    """Without an adapter, the entry point is called as `entry(**inputs)`. That does not work for a
    method that needs an instance, a positional-only parameter, or an object without `invoke`.

    Write `call(entry, **inputs)` beside the plan, and name it in `prompts.adapter`. For a method,
    make the class the entry point. The adapter then gets each arm's class and builds the instance.
    """
    prompts = context.plan.prompts
    if prompts.adapter is None:
        for fault, where in first_fault(entry_points(context), _need_for_adapter):
            yield Finding(f"the entry point{where} {fault.what}", _ENTRY_POINT, fault.help)


@rule("inputs-misfit", Severity.ERROR)
def inputs_misfit(context: CheckContext) -> Iterator[Finding]:
    """Inputs are passed as keyword arguments. The entry point does not take one of them, or it
    requires a parameter that no input fills. Every call of that arm would fail.

    Rename with `data.inputs: {parameter: field}`. To pass something that is not in the cases, such
    as a client, use an adapter.
    """
    prompts, inputs = context.plan.prompts, app_inputs(context.plan)
    if prompts.adapter is not None:
        return

    def examine(target: Target) -> tuple[Misfit, Parameters] | None:
        is_plain = not (target.is_invoked or _need_for_adapter(target))
        return _misfit(target, 0, inputs) if is_plain else None

    for (misfit, taken), where in first_fault(entry_points(context), examine):
        at, help = ("data", "inputs", *misfit.unknown[:1]), _remedy(misfit, taken, inputs)
        if (talk := prompts.conversation) and talk.input in misfit.unknown:
            at = ("prompts", "conversation", "input")
            choices = suggest(talk.input, taken.by_keyword, "parameters")
            help = f"set `input` to the parameter that takes the list of messages; {choices}"
        if where:
            help = f"the arms take different parameters: {_USE_AN_ADAPTER} to fit each"
        message = f"the entry point{where} {_complaint(misfit)}"
        yield Finding(message, at, help, related={_ENTRY_POINT: f"takes {_spelled(taken)}"})


@rule("adapter-missing", Severity.ERROR)
def adapter_missing(context: CheckContext) -> Iterator[Finding]:
    """The function named in `prompts.adapter` was not found. It must be beside the plan, or in each
    arm's own code.

    Write the function, or correct `prompts.adapter`.
    """
    for fault, where in first_fault(adapters(context), lambda target: target.absence):
        yield Finding(f"the adapter is missing{where}: {fault.what}", _ADAPTER, fault.help)


@rule("adapter-misfit", Severity.ERROR)
def adapter_misfit(context: CheckContext) -> Iterator[Finding]:
    """An adapter is called as `call(entry, **inputs)`: the arm's entry point, then the case's
    inputs as keywords. This one cannot take those arguments.

    Give it the parameters `(entry, **inputs)`, or `entry` and one for each input. It may also take
    `scratch`, an empty folder for the case, and `user` in place of a conversation's messages.
    """
    adapter, inputs = context.plan.prompts.adapter, app_inputs(context.plan)
    if adapter is None:
        return

    def examine(target: Target) -> str | None:
        if target.is_uncallable or (target.function and target.function.needs_instance):
            return "is not a plain function"
        given = [*inputs]
        if context.plan.prompts.conversation and target.function:
            given = adapter_inputs(given, given[0], parameters(target.function).names)
        found = _misfit(target, 1, [*given, *_scratch(target)])
        return found and f"takes {_spelled(found[1])}, not the entry point and {listed(inputs)}"

    name = adapter.replace(":", ".").rpartition(".")[2]
    for what, where in first_fault(adapters(context), examine):
        help = f"define it as `def {name}(entry, {', '.join(inputs)})`"
        yield Finding(f"the adapter{where} {what}", _ADAPTER, help)


@rule("setup-misfit", Severity.ERROR)
def setup_misfit(context: CheckContext) -> Iterator[Finding]:
    """`prompts.setup` is missing, has the wrong parameters, or has no adapter. It is called once in
    each arm, as `setup(entry)`, before the first case. The adapter then gets its result in place of
    the entry point.

    Write `def setup(entry)` beside the adapter, with `scratch` too if it needs a folder.
    """
    prompts, at = context.plan.prompts, ("prompts", "setup")
    if prompts.setup is None:
        return
    if not (arms := adapters(context) and targets(context, prompts.setup, is_helper=True)):
        if prompts.adapter is None:
            is_script = context.source.app.kind == "javascript"
            help = "add `adapter: call.mjs:call`" if is_script else _USE_AN_ADAPTER
            yield Finding("`setup` needs an adapter to receive its result", at, help)
        return
    for fault, where in first_fault(arms, lambda target: target.absence):
        yield Finding(f"the set-up is missing{where}: {fault.what}", at, fault.help)
    for (_, taken), where in first_fault(arms, lambda each: _misfit(each, 1, _scratch(each))):
        help = "give it the parameters `(entry)` or `(entry, scratch)`"
        yield Finding(f"the set-up{where} takes {_spelled(taken)}", at, help)


@rule("program-missing", Severity.ERROR)
def program_missing(context: CheckContext) -> Iterator[Finding]:
    """The optimiser has to import the DSPy module in `prompts.optimize.program`. The candidate does
    not have it.

    Correct `prompts.optimize.program`, or leave it out and let GEPA rewrite the prompt file.
    """
    search = context.plan.prompts.optimize
    if not search or not search.program:
        return
    target = targets(context, search.program).get("candidate")
    if target and (fault := target.absence):
        at = ("prompts", "optimize", "program")
        yield Finding(f"the program is missing: {fault.what}", at, fault.help)


def _need_for_adapter(target: Target) -> Fault | None:
    if target.is_invoked:
        return None
    if target.is_uncallable:
        return Fault("is not a function", f"name the function to call, or {_USE_AN_ADAPTER}")
    if (function := target.function) is None:
        return None
    if function.needs_instance:
        owner, _, method = target.reference.rpartition(".")
        return Fault(
            f"is a method, so it needs an adapter to make a `{function.needs_instance.node.name}`",
            f"set `entry_point: {owner}` and `adapter: adapter:call`, and write in adapter.py "
            f"`def call(entry, **inputs): return entry().{method}(**inputs)`",
        )
    taken = parameters(function)
    if unnamed := [name for name in taken.required if name not in taken.by_keyword]:
        return Fault(f"takes {listed(unnamed)} by position only", _USE_AN_ADAPTER)
    return None


def _scratch(target: Target) -> list[str]:
    """List the parameter for a scratch folder, if the function has it."""
    return [SCRATCH] if target.function and SCRATCH in parameters(target.function).names else []


def _misfit(
    target: Target, positional: int, inputs: Collection[str]
) -> tuple[Misfit, Parameters] | None:
    if (function := target.function) is None:
        return None
    taken = parameters(function)
    misfit = taken.misfit(positional, inputs)
    return (misfit, taken) if misfit else None


def _complaint(misfit: Misfit) -> str:
    unknown = misfit.unknown and f"has no parameter {listed(misfit.unknown)}"
    unfilled = misfit.unfilled and f"needs {listed(misfit.unfilled)}, which no input gives"
    return ", and ".join(each for each in (unknown, unfilled) if each)


def _remedy(misfit: Misfit, taken: Parameters, inputs: dict[str, str]) -> str:
    if not taken.by_keyword:
        return f"name the function that takes the inputs, or {_USE_AN_ADAPTER}"
    if not misfit.unknown:
        return f"add a field for each to `data.inputs`; or, to supply a value, {_USE_AN_ADAPTER}"
    if len(misfit.unknown) == len(misfit.unfilled) == 1:
        renamed = {misfit.unknown[0]: misfit.unfilled[0]}
        own = {name: field for name, field in inputs.items() if field}
        pairs = ", ".join(f"{renamed.get(name, name)}: {field}" for name, field in own.items())
        return f"say which field goes to which parameter: `inputs: {{{pairs}}}`"
    choices = suggest(misfit.unknown[0], taken.by_keyword, "parameters")
    return f"remove it, or rename it with `{{parameter: field}}`; {choices}"


def _spelled(taken: Parameters) -> str:
    return f"`({', '.join(taken.names)})`"
