"""`prompts.tools`: each name must mean something, and each rule must be one that can be kept."""

import re
from collections.abc import Iterator

from scaffolder.check.code.references import Target, arm_names, first_fault, targets
from scaffolder.check.context import CheckContext
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding
from scaffolder.git.app_paths import module_paths
from scaffolder.plan.values import is_import_path
from scaffolder.tools import Action, Fake, kind_of, why_unenforceable, word_for


@rule("tool-unenforceable", Severity.ERROR)
def tool_unenforceable(context: CheckContext) -> Iterator[Finding]:
    """This kind of app cannot be held to a rule in `prompts.tools`, so the tool would really run.

    Name functions only for Python, and hosts or `others` only for Python and JavaScript. For a
    command or a service, name the variable that holds the tool's address.
    """
    for name, action in context.plan.prompts.tools.items():
        if fault := why_unenforceable(name, action, context.source.app.kind):
            message = f"`{name}: {word_for(action)}` cannot be enforced: {fault[0]}"
            yield Finding(message, _key(name), fault[1])


@rule("tool-missing", Severity.ERROR)
def tool_missing(context: CheckContext) -> Iterator[Finding]:
    """No arm has a function that `prompts.tools` names, or one arm keeps it in another module. The
    real tool would run. A tool that only some arms have is fine.

    Write `module:name`, with the module that defines it. If it has moved, list both places.
    """
    if context.source.app.kind != "python":
        return
    tools = context.plan.prompts.tools
    for name, action in tools.items():
        if kind_of(name) == "function":
            yield from _missing_function(name, targets(context, name), tools)
        elif meant := _function_with_dots(context, name):
            yield Finding(f"`{name}` would be read as a host", _key(name), f'write "{meant}"')
        fakes = (
            targets(context, action.function, is_helper=True) if isinstance(action, Fake) else {}
        )
        for fault, where in first_fault(fakes, lambda target: target.absence):
            at = ("prompts", "tools", name, "function")
            yield Finding(f"the fake is missing{where}: {fault.what}", at, fault.help)


def _missing_function(
    name: str, arms: dict[str, Target], tools: dict[str, Action]
) -> Iterator[Finding]:
    lacking = {arm: target for arm, target in arms.items() if target.absence}
    if len(lacking) == len(arms):
        for fault, _ in first_fault(arms, lambda target: target.absence):
            yield Finding(f"the tool is missing: {fault.what}", _key(name), fault.help)
        return
    for arm, target in lacking.items():
        if tools[name] != "live" and (moved := _unlisted_namesake(target, tools)):
            message = f"{arm_names([arm])} has this tool in {moved}, where it would really run"
            yield Finding(message, _key(name), "add a line for it there too")


def _unlisted_namesake(target: Target, tools: dict[str, Action]) -> str | None:
    """Find a file of an arm that defines a function of this name, and that no rule is for."""
    code, name = target.resolver.code, target.reference.partition(":")[2]
    modules = [each.partition(":")[0] for each in tools if each.endswith(f":{name}")]
    listed = {path for root in code.roots for x in modules for path in module_paths(root, x)}
    definition = re.compile(rf"^(?:async )?def {re.escape(name)}\(".encode(), re.MULTILINE)
    paths = (path for path in code.tree.files if path.endswith(".py") and path not in listed)
    return next((path for path in paths if definition.search(code.tree.stored(path))), None)


def _function_with_dots(context: CheckContext, name: str) -> str | None:
    """Find the app's function for which a host's name was typed, with a dot for the colon."""
    parts = name.split(".")
    for cut in range(len(parts) - 1, 0, -1):
        meant = f"{'.'.join(parts[:cut])}:{'.'.join(parts[cut:])}"
        for target in targets(context, meant).values() if is_import_path(meant) else ():
            is_own = target.resolver.code.module(meant.partition(":")[0])
            # An app may well have a module `api`, and reach `api.example.com`.
            if is_own and (cut > 1 or not target.absence):
                return meant
    return None


def _key(name: str) -> tuple[str, ...]:
    return "prompts", "tools", name, "[key]"
