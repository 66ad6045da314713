"""The judge on one question: its worker, its place in the cache and its column."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scaffolder.cases.labels import read_labels
from scaffolder.errors import ScaffoldError
from scaffolder.experiment.columns import Judged
from scaffolder.judge import markup
from scaffolder.judge.lm import endpoint
from scaffolder.judge.question import question_text, with_settings
from scaffolder.process.messages import Launch
from scaffolder.run.crew import Crew
from scaffolder.run.docket import Docket
from scaffolder.run.lanes import Lane
from scaffolder.run.session import Session
from scaffolder.store.answers import Generation, Outputs, digest
from scaffolder.table.table import Label, RowError, Table

_UNREADABLE = markup.UnreadableReplyError.__name__
_PACKAGE_ROOT = Path(__file__).parents[2]

Verdicts = dict[str, tuple[bool, str]]


class Seat:
    def __init__(self, session: Session, column: Judged) -> None:
        experiment = session.experiment
        if experiment.judge is None:
            message = f"`{column.name}` is a judged column, and there is no judge"
            raise ScaffoldError(message, help="name a model under `models.judge`")
        self._session, self._column, self._judge = session, column, experiment.judge
        self.question = question_text(column, experiment.folder)
        self._labels = read_labels(column, experiment.cases, session.cases, experiment.folder)
        parts = self._identity()
        self.lane = Lane(
            name=f"the judge of `{column.name}`",
            model=self._judge.model,
            cache=session.cache,
            generation=next(iter(session.cache.generations(parts)), Generation(parts)),
        )

    def docket(self, table: Table) -> Docket:
        return Docket(table, self._column.sees, self._labels)

    def hire(self, crew: Crew) -> None:
        if self.lane.name in crew.workers:
            return
        session = self._session
        session.vault.require()
        launch = Launch(
            name=self.lane.name,
            python=Path(sys.executable),
            folder=session.experiment.folder,
            env=with_settings(session.vault.environment, self._judge),
            timeout=session.options.timeout,
            # Not the eval's folder, where a user's module could take the place of a library.
            import_roots=[_PACKAGE_ROOT],
            entry_point="scaffolder.judge.program:grade",
            parameters=("question", "fields", "output"),
        )
        crew.hire(launch)

    def open_generation(self) -> None:
        """Make ready to store verdicts, and say why if earlier ones are not reused."""
        cache, lane = self._session.cache, self.lane
        last, parts = cache.last_used(lane.name), lane.generation.parts
        changed = [part for part in parts if last and last.parts.get(part) != parts[part]]
        why = f"its {', '.join(changed)} changed" if changed else None
        if why := why or "; ".join(dict.fromkeys(lane.expired.values())):
            self._session.listener.note(f"{lane.name} runs again: {why}.")
        cache.use(lane.name, lane.generation)

    def fill(self, table: Table, docket: Docket) -> None:
        name, verdicts = self._column.name, self._verdicts(docket)
        for arm, rows in table.arms.items():
            cells = rows.cells[name] = [None] * len(rows.outputs)
            reasons = rows.reasons[name] = [None] * len(rows.outputs)
            for row, key in docket.row_keys[arm].items():
                if key in verdicts:
                    cells[row], reasons[row] = verdicts[key]
                else:
                    rows.errors.setdefault(row, []).append(self._error(key))
        table.labels += self._compared(table, docket, verdicts)
        table.run.notes += self._notes(docket, verdicts)

    def _notes(self, docket: Docket, verdicts: Verdicts) -> Iterator[str]:
        name = self._column.name
        if unjudged := sum(entry.key not in verdicts for entry in docket.entries):
            yield (
                f"The judge of `{name}` gave no verdict on {unjudged:,} of the labelled outputs, "
                "so its agreement with people leaves them out."
            )
        if any(entry.label.picked for entry in docket.entries):
            yield (
                f"Rows were passed over in the sheet for `{name}`, so its labels are no random "
                "sample, and do not correct the judge. Fill in the gaps."
            )

    def _identity(self) -> dict[str, Any]:
        from importlib.metadata import version

        judge, vault = self._judge, self._session.vault
        url = endpoint(judge.model, judge.options, judge.base_url_env, vault.environment)
        return {
            "model": judge.model,
            "options": digest(dict(judge.options)),
            "address": digest(vault.without_secret("URL", url or "")),
            "question": digest(self.question),
            "instructions": markup.VERSION,
            "version of DSPy": version("dspy"),
        }

    def _verdicts(self, docket: Docket) -> Verdicts:
        answers = self.lane.answers
        ids = {key: answers[key].id for key in docket.keys if key in answers}
        stored = Outputs(self._session.store, list(ids.values()))
        return {key: (passed, reason) for key, (passed, reason) in zip(ids, stored, strict=True)}

    def _error(self, key: str) -> RowError:
        failure = self.lane.unanswered[key]
        if not failure.message.startswith(_UNREADABLE):
            # The traceback is DSPy's and ours, and would tell a user nothing.
            return RowError("judge", failure.message, self._column.name)
        reply = failure.detail.partition(f"\n{_UNREADABLE}: ")[2]
        message = "the judge's reply is not one pass or fail with a reason"
        return RowError("judge", message, self._column.name, reply)

    def _compared(self, table: Table, docket: Docket, verdicts: Verdicts) -> Iterator[Label]:
        labelled = {e.label.case.id for e in docket.entries if e.in_table and e.label.case}
        whole = len(labelled) == len(table.cases)
        for entry in docket.entries:
            label = entry.label
            judge_passed, judge_reason = verdicts.get(entry.key, (None, ""))
            yield Label(
                column=self._column.name,
                case_id=label.case.id if label.case else f"{label.at.file.name}:{label.at.line}",
                output=self._session.vault.redact_output(label.output),
                passed=label.passed,
                reason=label.reason,
                judge_passed=judge_passed,
                judge_reason=judge_reason,
                random=entry.in_table and (label.random or (whole and not label.picked)),
                rows=entry.rows,
            )
