"""The judge on one question: its worker, its place in the cache and its column."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scaffolder.cases.labels import read_labels
from scaffolder.errors import ScaffoldError
from scaffolder.experiment.columns import Judged
from scaffolder.judge import prompt
from scaffolder.judge.lm import endpoint
from scaffolder.judge.question import question_text, with_settings
from scaffolder.judge.reply import CutReplyError, RejectedRequestError, UnreadableReplyError
from scaffolder.process.group import WorkerGroup
from scaffolder.process.messages import Launch
from scaffolder.run.calls.caller import Caller
from scaffolder.run.columns.judge_items import JudgeItems
from scaffolder.run.session import Session
from scaffolder.store.answers import Generation, Outputs, digest
from scaffolder.table.table import Label, RowError, Table

_ERRORS = (CutReplyError, RejectedRequestError, UnreadableReplyError)
_OUR_ERROR = re.compile(rf"^({'|'.join(kind.__name__ for kind in _ERRORS)})(?:: |$)", re.MULTILINE)
_PACKAGE_ROOT = Path(__file__).parents[3]

Verdicts = dict[str, tuple[bool, str]]


class ColumnJudge:
    def __init__(self, session: Session, column: Judged) -> None:
        experiment = session.experiment
        if experiment.judge is None:
            message = f"`{column.name}` is a judged column, and there is no judge"
            raise ScaffoldError(message, help="name a model under `models.judge`")
        self._session, self._column, self._judge = session, column, experiment.judge
        self.question = question_text(column, experiment.folder)
        self._labels = read_labels(column, experiment.cases, session.cases, experiment.folder)
        parts = self._identity()
        self.caller = Caller(
            name=f"the judge of `{column.name}`",
            model=self._judge.model,
            cache=session.cache,
            generation=next(iter(session.cache.generations(parts)), Generation(parts)),
        )

    def items_in(self, table: Table) -> JudgeItems:
        return JudgeItems(table, self._column.sees, self._labels)

    def start(self, group: WorkerGroup) -> None:
        if self.caller.name in group.workers:
            return
        session = self._session
        session.secrets.require()
        launch = Launch(
            name=self.caller.name,
            python=Path(sys.executable),
            folder=session.experiment.folder,
            env=with_settings(session.secrets.environment, self._judge),
            timeout=session.options.timeout,
            # Not the eval's folder, where a user's module could take the place of a library.
            import_roots=[_PACKAGE_ROOT],
            entry_point="scaffolder.judge.program:grade",
            parameters=("question", "fields", "output"),
        )
        group.start(launch)

    def open_generation(self) -> None:
        """Make ready to store verdicts, and say why if earlier ones are not reused."""
        cache, caller = self._session.cache, self.caller
        last, parts = cache.last_used(caller.name), caller.generation.parts
        changed = [part for part in parts if last and last.parts.get(part) != parts[part]]
        if why := f"its {', '.join(changed)} changed" if changed else caller.why_expired:
            self._session.listener.note(f"{caller.name} runs again: {why}.")
        cache.use(caller.name, caller.generation)

    def require_accepted(self, key: str) -> None:
        """Raise if the provider rejected the request that was sent under this key."""
        failure = self.caller.unanswered.get(key)
        if failure and (said := _text_of(RejectedRequestError, failure)) is not None:
            raise ScaffoldError(
                f"the provider rejected the first call to {self.caller.name}: {said}",
                help="correct the `id` or `options` under `models.judge`; "
                "a reasoning model may take no `temperature`",
            )

    def fill(self, table: Table, items: JudgeItems) -> None:
        name, verdicts = self._column.name, self._verdicts(items)
        for arm, rows in table.arms.items():
            cells = rows.cells[name] = [None] * len(rows.outputs)
            reasons = rows.reasons[name] = [None] * len(rows.outputs)
            for row, key in items.row_keys[arm].items():
                if key in verdicts:
                    cells[row], reasons[row] = verdicts[key]
                else:
                    rows.errors.setdefault(row, []).append(self._error(key))
        table.labels += self._judged_labels(table, items, verdicts)
        table.run.notes += self._notes(items, verdicts)

    def _notes(self, items: JudgeItems, verdicts: Verdicts) -> Iterator[str]:
        name = self._column.name
        if unjudged := sum(match.key not in verdicts for match in items.matches):
            yield (
                f"The judge of `{name}` gave no verdict on {unjudged:,} of the labelled outputs, "
                "so its agreement with people leaves them out."
            )
        if any(match.label.picked for match in items.matches):
            yield (
                f"Rows were passed over in the sheet for `{name}`, so its labels are no random "
                "sample, and do not correct the judge. Fill in the gaps."
            )

    def _identity(self) -> dict[str, Any]:
        from importlib.metadata import version

        judge, secrets = self._judge, self._session.secrets
        url = endpoint(judge.model, judge.options, judge.base_url_env, secrets.environment)
        return {
            "model": judge.model,
            "options": digest(dict(judge.options)),
            "address": digest(secrets.without_secret("URL", url or "")),
            "question": digest(self.question),
            "instructions": prompt.VERSION,
            "version of DSPy": version("dspy"),
        }

    def _verdicts(self, items: JudgeItems) -> Verdicts:
        answers = self.caller.answers
        ids = {key: answers[key].id for key in items.keys if key in answers}
        stored = Outputs(self._session.store, list(ids.values()))
        return {key: (passed, reason) for key, (passed, reason) in zip(ids, stored, strict=True)}

    def _error(self, key: str) -> RowError:
        failure = self.caller.unanswered[key]
        # A traceback would be DSPy's and ours, and would tell a user nothing.
        message, reply = failure.message, ""
        if (text := _text_of(UnreadableReplyError, failure)) is not None:
            message, reply = "the judge's reply is not one pass or fail with a reason", text
        elif (text := _text_of(CutReplyError, failure)) is not None:
            cap, _, reply = text.partition("\n")
            message = f"the judge's reply was cut off by {cap}"
        return RowError("judge", message, self._column.name, reply)

    def _judged_labels(
        self, table: Table, items: JudgeItems, verdicts: Verdicts
    ) -> Iterator[Label]:
        labelled = {e.label.case.id for e in items.matches if e.in_table and e.label.case}
        whole = len(labelled) == len(table.cases)
        for match in items.matches:
            label = match.label
            judge_passed, judge_reason = verdicts.get(match.key, (None, ""))
            yield Label(
                column=self._column.name,
                case_id=label.case.id if label.case else f"{label.at.file.name}:{label.at.line}",
                output=self._session.secrets.redact_output(label.output),
                passed=label.passed,
                reason=label.reason,
                judge_passed=judge_passed,
                judge_reason=judge_reason,
                random=match.in_table and (label.random or (whole and not label.picked)),
                rows=match.rows,
            )


def _text_of(kind: type[Exception], failure: RowError) -> str | None:
    """Return the text of the exception that the judge's worker raised, if it is of this kind."""
    raised = _OUR_ERROR.search(failure.detail)
    return failure.detail[raised.end() :] if raised and raised[1] == kind.__name__ else None
