"""Wraps any kind of app, so that each of its calls is a conversation."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import Any, cast

from scaffolder.apps.conversation.host import TalkHost
from scaffolder.apps.conversation.user_model import UserModel
from scaffolder.apps.interface import AppKind, ArmSetup, Host, RunningApp
from scaffolder.apps.messages import Call
from scaffolder.experiment import Conversation
from scaffolder.git.tree import Tree


class ConversationApp:
    """Implements `AppKind`. With no `user`, the cases hold scripts."""

    def __init__(self, app: AppKind, conversation: Conversation, user: UserModel | None) -> None:
        self._app, self._conversation, self._user = app, conversation, user

    def identify(self, tree: Tree) -> dict[str, Any]:
        parts = {"`conversation` section": _digest(asdict(self._conversation))}
        if self._user:
            parts["simulated user"] = _digest(self._user.identify())
        return self._app.identify(tree) | parts

    @contextmanager
    def start(self, arm: ArmSetup, host: Host) -> Iterator[RunningApp]:
        user = None if host.is_sealed else self._user
        talks = TalkHost(host, self._conversation, user)
        with ExitStack() as running:
            if user:
                running.enter_context(user.running())
            app = running.enter_context(self._app.start(arm, cast(Host, talks)))
            talks.wake = app.wake
            running.callback(talks.close)
            yield _Running(app, talks, user)


class _Running:
    """Implements `RunningApp`."""

    def __init__(self, app: RunningApp, talks: TalkHost, user: UserModel | None) -> None:
        self._app, self._talks, self._user = app, talks, user

    @property
    def reruns(self) -> int:
        return self._app.reruns

    @property
    def serial_reason(self) -> str | None:
        return self._app.serial_reason

    def wait_ready(self) -> None:
        self._app.wait_ready()
        if self._user:
            self._user.wait_ready()

    def submit(self, calls: Sequence[Call]) -> None:
        self._app.submit([self._talks.open(call) for call in calls])

    def wake(self) -> None:
        self._app.wake()
        if self._user:
            self._user.wake()

    def recall(self) -> None:
        self._app.recall()


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
