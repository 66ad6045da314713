"""Stands between a running app and its host: keeps each call's talk, and answers for the user."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from scaffolder.apps.conversation.user_model import Turn, UserModel
from scaffolder.apps.interface import Host, Relay
from scaffolder.apps.messages import STOPPED, Answer, Batch, Call, Failure
from scaffolder.apps.permits import Ask, Decision, Permit, Script
from scaffolder.apps.replies import from_node
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Conversation
from scaffolder.models.talk import Said, Talk, script_in, text_of
from scaffolder.worker.conversation_names import USER_URL

_TRIAL_SCRIPT = ["Hello, I need some help."]
"""For the preflight's sealed call, which has no row and only goes as far as a first request."""


@dataclass(eq=False)
class _Talking:
    """One attempt at a conversation."""

    goal: Any
    script: list[str] | None
    """The user's messages, if no model writes them."""
    attempt: int | None = None
    messages: list[Said] = field(default_factory=list)
    turns: int = 0
    is_over: bool = False
    ended: bool = False
    waiting: Turn | None = None
    failure: Failure | None = None
    """Why the talk cannot go on. It takes the place of whatever the call answers."""


class TalkHost:
    """Acts as a `Host`. All that is not about the user goes to the real one."""

    def __init__(self, host: Host, conversation: Conversation, user: UserModel | None) -> None:
        self.inbox = Relay(self._receive)
        self.wake: Callable[[], None] = lambda: None
        self._host, self._conversation, self._user = host, conversation, user
        self._talks: dict[int, _Talking] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._host, name)

    def open(self, call: Call) -> Call:
        """Keep a call's goal or script, and return the call as the app may see it."""
        inputs = dict(call.inputs)
        goal, script = inputs.pop(self._conversation.field), None
        if self._host.is_sealed:
            inputs.pop(self._conversation.input, None)
            script = call.talk.script if call.talk else _TRIAL_SCRIPT
        elif self._user is None:
            script = _script(goal, self._conversation.field)
        self._talks[call.id] = _Talking(goal, script)
        return call._replace(inputs=inputs)

    def close(self) -> None:
        for talk in list(self._talks.values()):
            _give_up(talk)

    def admit(self, ask: Ask) -> Decision:
        if ask.exchange.url != USER_URL:
            return self._host.admit(ask)
        if (talk := self._talks.get(ask.call)) is None:
            return "stop"
        if talk.attempt != ask.attempt:  # It lost its process, and starts over.
            _give_up(talk)
            talk = self._talks[ask.call] = _Talking(talk.goal, talk.script, ask.attempt)
        if talk.waiting:
            return self._hear_user(talk, talk.waiting) if talk.waiting.asked is ask else "wait"
        if talk.failure:
            return "stop"
        if talk.is_over:
            return _say(talk, None)
        reply = from_node(json.loads(ask.exchange.request)) or "null"
        if isinstance(reply, Failure):
            talk.failure = reply
            return "stop"
        if talk.turns or reply != "null":  # An app may greet the user first.
            talk.messages.append({"role": "assistant", "content": text_of(json.loads(reply))})
        return self._ask_user(talk, ask)

    def _ask_user(self, talk: _Talking, ask: Ask) -> Decision:
        talk.ended = talk.script is not None and talk.turns == len(talk.script)
        if talk.ended or talk.turns == self._conversation.most_turns:
            return _say(talk, None)
        if talk.script is not None:
            return _say(talk, talk.script[talk.turns])
        assert self._user is not None
        talk.waiting = Turn(ask, self._host, self.wake)
        self._user.speak(talk.waiting, talk.goal, talk.messages)
        return "wait"

    def _hear_user(self, talk: _Talking, turn: Turn) -> Decision:
        if (answer := turn.answer) is None:
            return "wait"
        if isinstance(answer, ScaffoldError):
            raise answer
        talk.waiting = None
        if failure := answer.failure:
            said = failure.text or failure.message
            own = replace(failure, kind="user", message=said, detail="")
            talk.failure = STOPPED if failure.kind == "stopped" else own
            return "stop"
        message = json.loads(answer.output or "null")
        talk.ended = message is None
        return _say(talk, message)

    def _receive(self, batch: Batch) -> None:
        for id in batch.returned:
            _give_up(self._talks.pop(id))
        self._host.inbox.put(batch._replace(answers=[self._with_talk(x) for x in batch.answers]))

    def _with_talk(self, answer: Answer) -> Answer:
        _give_up(talk := self._talks.pop(answer.id))
        answer = answer._replace(talk=Talk(talk.messages, talk.ended))
        return answer._replace(output=None, failure=talk.failure) if talk.failure else answer


def _say(talk: _Talking, message: str | None) -> Permit:
    """Give the app's side the user's next message, with all that has been said."""
    if message is None:
        talk.is_over = True
    else:
        talk.messages.append({"role": "user", "content": message})
        talk.turns += 1
    body = json.dumps({"message": message, "messages": talk.messages}).encode()
    return Permit(script=Script(200, pieces=[(0, body)], is_in_time=True))


def _give_up(talk: _Talking) -> None:
    if talk.waiting:
        talk.waiting.is_wanted = False


def _script(value: Any, field: str) -> list[str]:
    try:
        return script_in(value)
    except ValueError as error:
        help = 'write a JSON list, such as `["Hello", "Order 1042"]`'
        raise ScaffoldError(f"a case's `{field}` {error}", help=help) from None
