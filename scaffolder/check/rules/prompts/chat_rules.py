"""A prompt with no app: whether each arm's files and the cases' inputs fit together."""

import re
from collections.abc import Iterator
from contextlib import suppress

from scaffolder.cases.case import Case
from scaffolder.check.code.references import arm_names
from scaffolder.check.context import CheckContext, once_per_check
from scaffolder.check.plan_expressions import all_expressions
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding, ScaffoldError, suggest
from scaffolder.models.chat_files import PromptFile, read_prompt_file
from scaffolder.models.chat_prompt import ChatPrompt, Conversation, texts_of
from scaffolder.models.chat_template import Template
from scaffolder.phrases import excerpt, listed, more_cases
from scaffolder.plan.values import UnreadableError
from scaffolder.plan.wiring import app_inputs, wire_cases

_CHAT = ("prompts", "chat")
_NUMBER = re.compile(r"-?[\d.,]*")


@rule("chat-file-unreadable", Severity.ERROR)
def chat_file_unreadable(context: CheckContext) -> Iterator[Finding]:
    """With `chat`, each arm sends its own version of the prompt file. So the file must exist in
    every arm, as plain text or as a list of messages.

    Commit the old prompt first, and then edit it. For any other format, name the function that
    reads it as the `entry_point`.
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
                messages = read_prompt_file(file, tree.read(file), key).messages
            except ScaffoldError as error:
                yield Finding(f"in {arm_names([arm])}, {error.message}", (*_CHAT, key), error.help)
                break
            if key == "system" and messages and messages[-1]["role"] == "user":
                message = f"in {arm_names([arm])}, {file} ends with the user's message"
                yield Finding(message, (*_CHAT, key), "name it as `user`, and leave out `system`")
                break


@rule("chat-inputs-misfit", Severity.ERROR)
def chat_inputs_misfit(context: CheckContext) -> Iterator[Finding]:
    """With `chat`, an input reaches the model as the `user` message or through a placeholder. Here
    an input is used by no arm, or a placeholder has no input to fill it. Template loops, conditions
    and filters are not run. `${price}` alone may or may not keep its dollar sign.

    Write each placeholder as `{{name}}`, with a name from `data.inputs`.
    """
    if not (chat := context.source.app.chat):
        return
    inputs, attached = app_inputs(context.plan), wire_cases(context.plan).file_inputs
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
            f"no input fills `{excerpt(placeholder, 80)}` in the prompt of {arm_names([arm])}",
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
    yield from _dollars_in_doubt(context)


def _dollars_in_doubt(context: CheckContext) -> Iterator[Finding]:
    """Find a prompt whose `${name}`s all hold numbers, and so may be Python's way to write $5."""
    for (arm, key), template in _templates(context).items():
        names = (
            sorted(set(template.inputs) & set(context.plan.data.inputs))
            if template.syntax == "${name}"
            else []
        )
        values = [case.inputs[name] for name in names for case in context.sound_cases.cases]
        if values and all(_NUMBER.fullmatch(str(value or "")) for value in values):
            yield Finding(
                f"`${{{names[0]}}}` in the prompt of {arm_names([arm])} may keep its dollar sign, "
                "as in Python, or lose it, as in JavaScript",
                (*_CHAT, key),
                f"write `${{{{{names[0]}}}}}` to keep it, or `{{{{{names[0]}}}}}`",
            )
            return


@rule("chat-braces-sent", Severity.WARNING)
def chat_braces_sent(context: CheckContext) -> Iterator[Finding]:
    """The prompt has a word in single braces, such as `{city}`, and no input has that name. It will
    be sent to the model unchanged. That is wrong if production fills it in. So are the doubled
    braces of `{{"team": "a"}}`, in a file with no `{name}`.

    Add a field of that name to the cases and to `data.inputs`. If the braces are literal text, say
    so under `ignore`.
    """
    if not context.source.app.chat or any(chat_inputs_misfit(context)):
        return
    for (_, key), template in _templates(context).items():
        if words := list(dict.fromkeys(template.braced_words + template.doubled_braces)):
            message = f"the model will be sent {listed(words)}, not filled in"
            yield Finding(message, (*_CHAT, key), "if it is a placeholder, add it to `data.inputs`")


@rule("chat-settings-differ", Severity.ERROR)
def chat_settings_differ(context: CheckContext) -> Iterator[Finding]:
    """A prompt file's front matter, or a key beside its `messages`, differs between the arms. Only
    the messages are sent, so that change would not be measured.

    For a change of model, set `models.under_test.baseline`. For any other, name the function that
    reads the file as the `entry_point`.
    """
    arms = {arm.name: arm.model for arm in context.arms}
    for key, (first, *others) in _files(context).items():
        for arm, file in others:
            old, new = first[1].settings, file.settings
            names = sorted(name for name in old | new if old.get(name) != new.get(name))
            if names == ["model"] and arms[arm] != arms[first[0]]:
                continue
            if names:
                is_model = names == ["model"]
                yield Finding(
                    f"{arm_names([arm])} changes {listed(names)} in the prompt's file, and only "
                    "its messages are sent",
                    (*_CHAT, key),
                    "name each arm's model under `models.under_test`, in `id` and `baseline`"
                    if is_model
                    else "name the function that reads the file as `prompts.entry_point`",
                )
                break


@rule("chat-settings-unused", Severity.WARNING)
def chat_settings_unused(context: CheckContext) -> Iterator[Finding]:
    """A prompt file has settings, such as a temperature in its front matter. They are neither sent
    nor applied, so the model may not answer as it does in production.

    Repeat them under `chat.options`.
    """
    if not (chat := context.source.app.chat) or any(chat_settings_differ(context)):
        return
    for key, files in _files(context).items():
        names = dict.fromkeys(_setting_names(files[-1][1].settings))
        if unused := [name for name in names if name not in chat.options]:
            message = f"{listed(unused)} in the prompt's file would be neither sent nor applied"
            yield Finding(message, (*_CHAT, key), "write the model's settings in `chat.options`")


def _setting_names(settings: dict[str, object]) -> Iterator[str]:
    """List the keys, with those inside a group such as `config`. The plan names the model."""
    for name, value in settings.items():
        if isinstance(value, dict) and re.search("config|param|option|model", name, re.I):
            yield from _setting_names(value)
        elif name not in ("model", "api"):
            yield name


@rule("chat-conversation-broken", Severity.ERROR)
def chat_conversation_broken(context: CheckContext) -> Iterator[Finding]:
    """The `user` input of a case is meant as a list of messages, and cannot be sent as one.

    Write it as JSON. Give each message a `role` and a `content`.
    """
    broken = [(case, read) for case, read in _conversations(context) if isinstance(read, str)]
    for case, fault in broken[:1]:
        help = 'write it as [{"role": "user", "content": "..."}], with double quotes'
        yield Finding(fault + more_cases(len(broken) - 1), case.location, help)


@rule("chat-turns-left-out", Severity.WARNING)
def chat_turns_left_out(context: CheckContext) -> Iterator[Finding]:
    """Two parts of a case's conversation are never sent. Its system message gives way to the prompt
    under test, and an assistant's message at its end is taken for the right answer. Here the system
    messages differ, so they may hold facts of the case, or no column reads the answer.

    Move such facts to a field, with a `{{placeholder}}` in the prompt. Read the answer as
    `case.messages[-1].content`.
    """
    talks = [(case, read) for case, read in _conversations(context) if not isinstance(read, str)]
    prompts = {str(talk.old_prompt): case for case, talk in reversed(talks) if talk.old_prompt}
    if len(prompts) > 1:
        yield Finding(
            "the cases have system messages of their own, which differ and are not sent",
            min(prompts.values(), key=lambda case: case.line).location,
            "if they hold facts, move those to a field, and give it a placeholder in the prompt",
        )
    answered = [case for case, talk in talks if talk.answer]
    if answered and (chat := context.source.app.chat):
        field = context.plan.data.inputs[chat.user]
        if not any(field in each.expression.fields("case") for each in all_expressions(context)):
            yield Finding(
                "this conversation ends with the assistant's message, which is not sent"
                + more_cases(len(answered) - 1),
                answered[0].location,
                f"if it is the right answer, compare the output with `case.{field}[-1].content`",
            )


@once_per_check
def _conversations(context: CheckContext) -> list[tuple[Case, Conversation | str]]:
    """Read each case's `user` input as a conversation, or say what is wrong with it."""
    chat = context.source.app.chat
    if not chat or (name := chat.user_input or "") not in context.plan.data.inputs:
        return []
    found: list[tuple[Case, Conversation | str]] = []
    for case in sorted(context.sound_cases.cases, key=lambda case: (case.file, case.line)):
        try:
            found.append((case, Conversation.of(case.inputs[name])))
        except ValueError as error:
            found.append((case, str(error)))
    return found


@once_per_check
def _files(context: CheckContext) -> dict[str, list[tuple[str, PromptFile]]]:
    """Read each arm's version of the files, by the key under `chat`. The baseline's is first."""
    if not (chat := context.source.app.chat):
        return {}
    _templates(context)
    trees = context.trees.items()
    return {
        key: [(arm, read_prompt_file(file, tree.read(file), key)) for arm, tree in trees]
        for key, file in (("system", chat.system), ("user", chat.user_file))
        if file
    }


@once_per_check
def _templates(context: CheckContext) -> dict[tuple[str, str], Template]:
    """Read every arm's prompt, by the arm's name and the key under `chat`."""
    chat, inputs, trees = context.source.app.chat, app_inputs(context.plan), context.trees
    if chat and len(trees) == len(context.arms):
        with suppress(ScaffoldError):
            prompts = {arm: ChatPrompt.read(chat, tree.read, ()) for arm, tree in trees.items()}
            return {
                (arm, key): Template(texts_of(messages), inputs)
                for arm, prompt in prompts.items()
                for key, messages in (("system", prompt.system), ("user", prompt.user))
            }
    raise UnreadableError("chat")
