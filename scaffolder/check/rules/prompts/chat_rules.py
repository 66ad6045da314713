"""A prompt with no app: whether each arm's files and the cases' inputs fit together."""

from collections.abc import Iterator
from contextlib import suppress

from scaffolder.check.code.references import arm_names
from scaffolder.check.context import CheckContext, once_per_check
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding, ScaffoldError, suggest
from scaffolder.models.chat_prompt import ChatPrompt, Template, decode_prompt
from scaffolder.phrases import listed
from scaffolder.plan.values import UnreadableError
from scaffolder.plan.wiring import wire_cases

_CHAT = ("prompts", "chat")


@rule("chat-file-unreadable", Severity.ERROR)
def chat_file_unreadable(context: CheckContext) -> Iterator[Finding]:
    """With `chat`, each arm sends its own version of the prompt file. So the file must exist in
    every arm, as plain text, and must not be empty.

    Commit the old prompt first, and then edit it.
    """
    if not (chat := context.source.app.chat):
        return
    for key, file in (("system", chat.system), ("user", chat.user_file)):
        trees = context.trees
        lacking = [arm for arm, tree in trees.items() if not tree.find(file or "")]
        # `prompt-file-missing` reports a file that no arm has.
        if not file or len(lacking) == len(trees):
            continue
        if lacking:
            help = "commit the prompt as it was before the change, and then change it"
            yield Finding(f"there is no {file} in {arm_names(lacking)}", (*_CHAT, key), help)
            continue
        for arm, tree in trees.items():
            try:
                decode_prompt(file, tree.read(file))
            except ScaffoldError as error:
                yield Finding(f"in {arm_names([arm])}, {error.message}", (*_CHAT, key), error.help)
                break


@rule("chat-inputs-misfit", Severity.ERROR)
def chat_inputs_misfit(context: CheckContext) -> Iterator[Finding]:
    """With `chat`, an input reaches the model as the `user` message or through a placeholder. Here
    an input is used by no arm, or a placeholder has no input to fill it. Template loops, conditions
    and filters are not run.

    Write each placeholder as `{{name}}`, with a name from `data.inputs`.
    """
    if not (chat := context.source.app.chat):
        return
    inputs, attached = context.plan.data.inputs, wire_cases(context.plan).file_inputs
    if chat.user_input and chat.user_input not in inputs:
        help = suggest(chat.user_input, inputs, "inputs")
        yield Finding(f"no input is called `{chat.user_input}`", (*_CHAT, "user"), help)
        return
    for name in attached.keys() - inputs.keys():
        help = "make the file an input of its own, with `data.inputs: {name: record.field}`"
        yield Finding(f"the file `{name}` is inside another input", ("data", "inputs"), help)
    templates = _templates(context)
    used = {arm: {chat.user_input, *attached} for arm, _ in templates}
    for (arm, _), template in templates.items():
        used[arm] |= template.inputs
    unfilled = {}
    for (arm, key), template in templates.items():
        # Beside an input that goes nowhere, a word in braces is its misspelt placeholder.
        suspects = template.braced_words if inputs.keys() - used[arm] else []
        for placeholder in template.unfilled or suspects:
            unfilled[key, placeholder] = arm
    for (key, placeholder), arm in unfilled.items():
        choices = suggest(placeholder.strip("${} "), inputs, "inputs")
        yield Finding(
            f"no input fills `{placeholder}` in the prompt of {arm_names([arm])}",
            (*_CHAT, key),
            f"add it to `data.inputs`, or write plain `{{{{name}}}}` placeholders only; {choices}",
        )
    unused = [name for name in inputs if not any(name in names for names in used.values())]
    if unused and not unfilled:
        yield Finding(
            f"{listed(unused)} never reaches the model",
            ("data", "inputs", unused[0]),
            f"write `{{{{{unused[0]}}}}}` in the prompt or in `chat.user`, or remove the input",
        )


@rule("chat-braces-sent", Severity.WARNING)
def chat_braces_sent(context: CheckContext) -> Iterator[Finding]:
    """The prompt has a word in single braces, such as `{city}`, and no input has that name. It will
    be sent to the model unchanged. That is wrong if production fills it in.

    Add a field of that name to the cases and to `data.inputs`. If the braces are literal text, say
    so under `ignore`.
    """
    if not context.source.app.chat or any(chat_inputs_misfit(context)):
        return
    for (_, key), template in _templates(context).items():
        if words := list(dict.fromkeys(template.braced_words)):
            message = f"the model will be sent {listed(words)}, not filled in"
            yield Finding(message, (*_CHAT, key), "if it is a placeholder, add it to `data.inputs`")


@once_per_check
def _templates(context: CheckContext) -> dict[tuple[str, str], Template]:
    """Read every arm's prompt, by the arm's name and the key under `chat`."""
    chat, inputs, trees = context.source.app.chat, context.plan.data.inputs, context.trees
    if chat and len(trees) == len(context.arms):
        with suppress(ScaffoldError):
            prompts = {arm: ChatPrompt.read(chat, tree.read, ()) for arm, tree in trees.items()}
            return {
                (arm, key): Template(text, inputs)
                for arm, prompt in prompts.items()
                for key, text in (("system", prompt.system), ("user", prompt.user))
            }
    raise UnreadableError("chat")
