"""Rules on `prompts.conversation` and its user."""

from collections.abc import Iterator

from scaffolder.cases.case import is_filled
from scaffolder.check.context import CheckContext
from scaffolder.check.rule import Severity, rule
from scaffolder.errors import Finding
from scaffolder.models.talk import script_in
from scaffolder.phrases import more_cases
from scaffolder.plan.wiring import wire_conversation

_AT = ("prompts", "conversation")


@rule("no-user", Severity.ERROR)
def no_user(context: CheckContext) -> Iterator[Finding]:
    """A conversation with a `goal` needs a model to play the user.

    Add `models.user`, or play a fixed script with `turns`.
    """
    talk = wire_conversation(context.plan)
    if talk and talk.goal and context.plan.models.user is None:
        help = "add `user: {id: PROVIDER/MODEL}` under `models`"
        yield Finding("no model plays the user", (*_AT, "goal"), help)


@rule("unused-user", Severity.WARNING)
def unused_user(context: CheckContext) -> Iterator[Finding]:
    """The plan names a simulated user, but no conversation has a `goal` for it.

    Add `prompts.conversation`, or remove `models.user`.
    """
    talk = wire_conversation(context.plan)
    if context.plan.models.user and not (talk and talk.goal):
        help = "add `conversation: {goal: FIELD}` under `prompts`, or remove the user"
        yield Finding("no conversation uses the simulated user", ("models", "user"), help)


@rule("goal-is-input", Severity.ERROR)
def goal_is_input(context: CheckContext) -> Iterator[Finding]:
    """The app would be given the user's goal or script, or two values for its messages.

    Take the field out of `data.inputs`, which may be left out altogether.
    """
    if not (talk := wire_conversation(context.plan)):
        return
    for parameter, field in context.plan.data.inputs.items():
        at, help = ("data", "inputs", parameter), "take it out of `data.inputs`"
        if f"{talk.field}.".startswith(f"{field}.") or parameter == talk.field:
            yield Finding(f"the app would see `{talk.field}`, which is the user's", at, help)
        elif parameter == talk.input:
            yield Finding(f"`{parameter}` already gets the conversation's messages", at, help)


@rule("unusable-goal", Severity.ERROR)
def unusable_goal(context: CheckContext) -> Iterator[Finding]:
    """A case has an empty goal, or its `turns` are no list of the user's messages.

    Fill it in. In a table, write the turns as JSON.
    """
    if not (talk := wire_conversation(context.plan)):
        return
    faults = []
    for case in context.sound_cases.cases:
        try:
            if talk.turns:
                script_in(case.inputs[talk.field])
            elif not is_filled(case.inputs[talk.field]):
                raise ValueError("is empty")
        except ValueError as error:
            faults.append((case, error))
    for case, why in faults[:1]:
        script = 'write a JSON list, such as `["Hello", "Order 1042"]`'
        help = script if talk.turns else "say what the user wants, and what they know"
        yield Finding(f"`{talk.field}` {why}{more_cases(len(faults) - 1)}", case.location, help)
