"""Model calls that belong to no run: writing cases or rubrics, and judging labelled outputs.

They go the way that a run's judges do, and so get its caps, retries, cache and redaction.
"""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from scaffolder.apps.messages import OWN_IMPORT_ROOT, Launch
from scaffolder.apps.supervisor import Worker
from scaffolder.cases.case import Case
from scaffolder.cases.labels import Labelled
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Judge
from scaffolder.measures import Compared, Judged
from scaffolder.models.judge_prompt import with_settings
from scaffolder.models.lm import endpoint
from scaffolder.run.calls.caller import Caller
from scaffolder.run.calls.health import CallsFailedError
from scaffolder.run.calls.model_stage import ModelStage
from scaffolder.run.calls.scheduler import Scheduler
from scaffolder.run.calls.stage import Job
from scaffolder.run.columns.batch import Graded
from scaffolder.run.columns.compared import PairwiseScorer
from scaffolder.run.columns.judged import JudgeScorer
from scaffolder.run.session import Session
from scaffolder.store.cache import Generation, digest
from scaffolder.store.row import Row, RowError


@dataclass(frozen=True)
class Prompt:
    text: str
    schema: dict[str, Any] | None = None
    """The JSON schema that the reply should follow."""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    is_cut: bool = False
    """It met the model's cap on tokens."""
    error: str | None = None


class Writer(ExitStack):
    """A model that is asked for text. Leaving the `with` block ends its worker.

    `settings` is the place in the plan that a user should look at if it is refused.
    """

    def __init__(self, session: Session, name: str, model: Judge, settings: str) -> None:
        super().__init__()
        self._session, self._model, self.settings = session, model, settings
        secrets = session.secrets
        url = endpoint(model.model, model.options, model.base_url_env, secrets.environment)
        parts = {
            "writer": model.model,
            "options": digest(dict(model.options)),
            "address": digest(secrets.without_secret("URL", url or "")),
        }
        # The newest generation is the one that is found, so a fresh one needs no other retired.
        found = None if session.options.fresh else next(session.cache.generations(parts), None)
        self._generation = found or Generation(parts)
        launch = Launch(
            name=name,
            python=Path(sys.executable),
            folder=session.experiment.folder,
            env=with_settings(secrets.environment, model),
            timeout=session.options.timeout,
            import_roots=[OWN_IMPORT_ROOT],
            entry_point="scaffolder.models.judge_program:write",
            parameters=("prompt", "schema"),
        )
        self._caller = Caller(
            name=name,
            model=model.model,
            start=partial(Worker, launch),
            cache=session.cache,
            generation=self._generation,
        )
        self._calls = self.enter_context(Scheduler(session, ModelStage(session, "writing")))

    def unanswered(self, prompts: Sequence[Prompt]) -> int:
        """Count the prompts that would be paid for."""
        return sum(row.is_pending for row in self._rows(prompts))

    def ask(self, prompts: Sequence[Prompt]) -> list[Reply]:
        """Answer each prompt, from the cache if it has been answered before."""
        rows = self._rows(prompts)
        pending = {row.key: row for row in rows if row.is_pending}
        if pending:
            self._require_variables()
            self._session.cache.use(self._caller.name, self._generation)
        try:
            answered = self._calls.answer([Job.of(self._caller, row) for row in pending.values()])
        except CallsFailedError as error:
            error.help = f"check the key (`{self.settings}.key_env`), and the account's quota"
            raise
        by_key = {row.key: row for row in (*rows, *answered)}
        return [_reply(by_key[row.key]) for row in rows]

    def _rows(self, prompts: Sequence[Prompt]) -> list[Row]:
        inputs = [{"prompt": prompt.text, "schema": prompt.schema} for prompt in prompts]
        keyed = zip(map(digest, inputs), inputs, strict=True)
        return self._caller.rows(
            [Case(id=key, key=key, inputs=given, fields={}, unit=key) for key, given in keyed]
        )

    def _require_variables(self) -> None:
        """Ask only for this model's own variables: the app's keys are not needed yet."""
        for name in filter(None, (self._model.base_url_env, self._model.key_env)):
            if not self._session.secrets.environment.get(name):
                raise ScaffoldError(
                    f"{name} is not set, and `{self.settings}` names it",
                    help=f"run `export {name}=...`, or put it in the plan's `credentials.env_file`",
                )


def _reply(row: Row) -> Reply:
    return Reply(error=row.error.message) if row.error else Reply(*row.output)


class LabelJudge(ExitStack):
    """The plan's judge with one rubric, asked about labelled outputs. A run reuses its verdicts."""

    def __init__(self, session: Session, column: Judged) -> None:
        super().__init__()
        scorer = PairwiseScorer if isinstance(column, Compared) else JudgeScorer
        calls = self.enter_context(Scheduler(session, ModelStage(session)))
        self._scorer = scorer(column, session, calls)

    def scores(self, labels: Sequence[Labelled]) -> list[Graded | RowError]:
        return self._scorer.score_labels(labels)
