"""A prompt with no app: a worker in our own interpreter sends it to the model, through DSPy."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from scaffolder.apps.interface import ArmSetup, Host, RunningApp
from scaffolder.apps.messages import OWN_IMPORT_ROOT, Guard, Launch
from scaffolder.apps.supervisor import Worker
from scaffolder.experiment import Chat, Experiment
from scaffolder.git.app_source import AppSource
from scaffolder.git.tree import Tree
from scaffolder.models.chat_prompt import SETTINGS_FILE, VERSION, ChatPrompt
from scaffolder.models.lm import endpoint


class ChatApp:
    """Implements `AppKind` for `chat`."""

    def __init__(self, experiment: Experiment, source: AppSource, chat: Chat) -> None:
        self._chat, self._cases, self._source = chat, experiment.cases, source
        self._parameters, self._talk = experiment.parameters, experiment.app.conversation

    def identify(self, tree: Tree) -> dict[str, Any]:
        from importlib.metadata import version

        # The worker reports the variables that it reads, such as the one with the address.
        return {
            "`chat` section": json.dumps([VERSION, asdict(self._chat)], sort_keys=True),
            "images and PDFs": list(self._cases.file_inputs),
            "package": {"dspy": version("dspy")},
        }

    @contextmanager
    def start(self, arm: ArmSetup, host: Host) -> Iterator[RunningApp]:
        chat, files = self._chat, self._cases.file_inputs
        endpoint(arm.model, chat.options, chat.base_url_env, arm.environment)  # It may raise.
        settings = {
            "prompt": asdict(ChatPrompt.read(chat, arm.tree.read, files)),
            "lm": {
                "model": arm.model,
                "options": dict(chat.options),
                "base_url_env": chat.base_url_env,
                "key_env": chat.key_env,
            },
        }
        with TemporaryDirectory() as folder:
            Path(folder, SETTINGS_FILE).write_text(json.dumps(settings), encoding="utf-8")
            launch = Launch(
                name=arm.name,
                python=Path(sys.executable),
                folder=Path(folder),
                env=arm.environment,
                timeout=arm.timeout,
                import_roots=[OWN_IMPORT_ROOT],
                entry_point="scaffolder.models.chat_program:reply",
                parameters=self._parameters,
                messages=self._talk.input if self._talk else None,
                files=dict.fromkeys(files, "path"),
                helper_folder=self._source.folder,
                # The settings are the arm's one file. Any other would count as read from outside.
                guard=Guard(
                    live_root=self._source.repository.root,
                    eval_folder=self._source.folder,
                    app_files=frozenset([SETTINGS_FILE]),
                ),
            )
            with Worker(launch, host) as worker:
                yield worker
