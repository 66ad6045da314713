"""What every command that may call a model starts with: a checked plan, its cases and its cache."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from scaffolder.apps.interface import AppKind
from scaffolder.apps.python_app import PythonApp
from scaffolder.cases.case import Case
from scaffolder.cases.loader import read_cases
from scaffolder.cases.problems import raise_first
from scaffolder.check.engine import check_plan
from scaffolder.check.rendering import require_no_errors
from scaffolder.environments.arms import Environments
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Experiment
from scaffolder.generate.manifest import current_plan
from scaffolder.git.app_source import AppSource
from scaffolder.run.calls.budget import Budget
from scaffolder.run.exchanges.identity import Identities
from scaffolder.run.options import Listener, Options, ResolvedOptions
from scaffolder.run.redaction import Secrets
from scaffolder.run.tools.guard import ToolGuard
from scaffolder.store.cache import RowCache
from scaffolder.store.database import open_database
from scaffolder.store.traces import Traces


@dataclass
class Session:
    """All that a command needs in order to call the arms of one experiment."""

    experiment: Experiment
    options: ResolvedOptions
    listener: Listener
    source: AppSource
    secrets: Secrets
    cases: list[Case]
    """All of them, in every split."""
    store: Path
    """The folder whose state folder holds the cache."""
    database: sqlite3.Connection
    preloads: list[Callable[[], object]] = field(default_factory=list)
    """Slow loading that is needed later, and is done while the first calls are in flight."""
    began: float = field(default_factory=time.time)
    token: str = field(default_factory=lambda: os.urandom(8).hex())
    """Names what is done once in each command, such as an arm's set-up."""
    guard: ToolGuard = field(default_factory=ToolGuard)
    trace_reads: set[str] = field(default_factory=set)
    """The fields of `trace` that function columns have been seen to read."""

    @cached_property
    def identities(self) -> Identities:
        return Identities(self.experiment.app.volatile, self.secrets)

    @cached_property
    def cache(self) -> RowCache:
        return RowCache(self.store, self.database, self.traces)

    @cached_property
    def traces(self) -> Traces:
        return Traces(self.store, self.secrets.redact_output, self.secrets.redact)

    @cached_property
    def budget(self) -> Budget:
        return Budget(self.options)

    @cached_property
    def environments(self) -> Environments:
        def say(text: str) -> None:
            self.listener.note(self.secrets.redact(text))

        return Environments(self.source, self.secrets.environment, say)

    @cached_property
    def app(self) -> AppKind:
        """Return the way to run this experiment's kind of app. Other kinds are not imported."""
        experiment = self.experiment
        if not (talk := experiment.app.conversation):
            return self._plain_app()
        from scaffolder.apps.conversation.app import ConversationApp
        from scaffolder.apps.conversation.user_model import UserModel

        user = None
        if talk.goal and not experiment.user:
            raise ScaffoldError("no model plays the user", help="name one under `models.user`")
        if talk.goal and experiment.user:
            variables, timeout = self.secrets.environment, self.options.timeout
            user = UserModel(experiment.user, experiment.folder, variables, timeout)
        return ConversationApp(self._plain_app(), talk, user)

    def _plain_app(self) -> AppKind:
        if chat := self.experiment.app.chat:
            from scaffolder.apps.chat_app import ChatApp

            return ChatApp(self.experiment, self.source, chat)
        if self.experiment.app.kind in ("javascript", "command", "service"):
            from scaffolder.apps.external_app import ExternalApp

            return ExternalApp(self.experiment, self.source)
        return PythonApp(self.experiment, self.source)

    def scored(self, split: str) -> list[Case]:
        """Return the cases of a split, less those whose text is in a prompt."""
        cases = [case for case in self.cases if case.split == split and not case.withheld]
        if not cases:
            raise ScaffoldError(
                f"the {split} split has no case to score",
                help="give it cases under `data.splits`; `scaffold cases split` can do that",
            )
        return cases

    @contextmanager
    def with_cache_in(self, folder: Path) -> Iterator["Session"]:
        with open_database(folder) as database:
            yield replace(self, store=folder, database=database)


@contextmanager
def open_session(experiment: Experiment, options: Options, listener: Listener) -> Iterator[Session]:
    """Check the plan, if there is one. No `ScaffoldError` leaves the block with a secret in it."""
    folder = experiment.folder
    plan = current_plan(folder)
    found = read_cases(experiment.cases, folder)
    source = AppSource(experiment.app, folder, experiment.arms)
    if plan:
        require_no_errors(check_plan(plan, errors_only=True, cases=found, source=source))
    raise_first(found.problems + found.deferred)
    with start_session(experiment, options, listener, source, found.cases, folder) as session:
        yield session


@contextmanager
def start_session(
    experiment: Experiment,
    options: Options,
    listener: Listener,
    source: AppSource,
    cases: list[Case],
    store: Path,
) -> Iterator[Session]:
    """Open the cache under `store`, for an experiment that has been checked."""
    secrets = Secrets(experiment, source, cases)
    options = ResolvedOptions.of(options, experiment.app)
    with open_database(store) as database:
        try:
            session = Session(
                experiment, options, listener, source, secrets, cases, store, database
            )
            with session.guard.explaining():
                yield session
        except ScaffoldError as error:
            error.message, error.help = secrets.redact(error.message), secrets.redact(error.help)
            error.args = (error.message,)
            raise
