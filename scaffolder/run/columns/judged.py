"""A judged column: what its judge is asked, the cached verdicts, and people's labels."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from scaffolder.apps.messages import OWN_IMPORT_ROOT, Launch
from scaffolder.apps.supervisor import Worker
from scaffolder.cases.case import Case
from scaffolder.cases.labels import Labelled, ShownOutput, read_labels, seen_fields, split_sees
from scaffolder.errors import ScaffoldError
from scaffolder.history.rubrics import rubric_notes, unseen_labels
from scaffolder.measures import Judged
from scaffolder.models import judge_prompt
from scaffolder.models.judge_prompt import with_settings
from scaffolder.models.judge_rubric import read_rubric
from scaffolder.models.lm import endpoint
from scaffolder.run.calls.caller import Caller
from scaffolder.run.calls.health import CallsFailedError
from scaffolder.run.calls.model_stage import REJECTED, ModelStage
from scaffolder.run.calls.scheduler import Scheduler
from scaffolder.run.calls.stage import Job
from scaffolder.run.columns.batch import Graded, RowBatch, Score
from scaffolder.run.session import Session
from scaffolder.store.cache import Generation, digest
from scaffolder.store.row import Row, RowError
from scaffolder.store.row_values import UnknownValueError, arms_seen, shown_output
from scaffolder.store.table import Label, Table

_MOST_GROWTH = 1.1
"""Of the cases, since a sheet was drawn from them. The new ones may be of another kind."""


class JudgeScorer:
    """Scores a column by asking a model whether each output passes.

    The judge is called and cached like an app. Its cases are the things to judge, and they hold no
    sign of the arm, so equal outputs are judged once.
    """

    _program = "grade"
    _outputs: tuple[str, ...] = ("output",)
    """The function in `judge_program`, and its parameters for what it judges."""

    def __init__(self, column: Judged, session: Session, calls: Scheduler[ModelStage]) -> None:
        """Read the rubric and people's labels, so that a fault shows before anything is spent."""
        experiment = session.experiment
        if experiment.judge is None:
            message = f"`{column.name}` is a judged column, and there is no judge"
            raise ScaffoldError(message, help="name a model under `models.judge`")
        self.name, self._column, self._judge = column.name, column, experiment.judge
        self._session, self._calls = session, calls
        rubric = read_rubric(column, experiment.folder)
        labels = read_labels(column, experiment.cases, session.cases, experiment.folder)
        self._question, self._labels = rubric.text, unseen_labels(labels, rubric, session.cases)
        self._rubric_notes = partial(rubric_notes, session.store, column.name, rubric, labels)
        self._of_case, self._of_row = split_sees(column.sees, session.cases)
        self.sees_trace = any(name.startswith("trace") for name in self._of_row)
        self._arms_seen: Collection[str] = ()
        parts = self._identity()
        self._generation = next(session.cache.generations(parts), Generation(parts))
        launch = Launch(
            name=f"the judge of `{column.name}`",
            python=Path(sys.executable),
            folder=experiment.folder,
            env=with_settings(session.secrets.environment, self._judge),
            timeout=session.options.timeout,
            # Not the eval's folder, where a user's module could take the place of a library.
            import_roots=[OWN_IMPORT_ROOT],
            entry_point=f"scaffolder.models.judge_program:{self._program}",
            parameters=("question", "fields", *self._outputs),
        )
        self.caller = Caller(
            name=launch.name,
            model=self._judge.model,
            start=partial(Worker, launch),
            cache=session.cache,
            generation=self._generation,
        )
        self._reused: dict[str, str | None] = {}
        """The verdicts that came from earlier runs, each with the model version that gave it."""
        self._is_in_use = False

    def start(self, *, app_will_run: bool) -> None:
        if app_will_run:
            self._calls.start(self.caller)

    def try_out(self) -> None:
        """Make one call, and stop the run if the judge's key or options are refused."""
        greeting = self._to_judge({}, [ShownOutput("Hello.", {})] * len(self._outputs))
        [trial] = self._answer(self.caller.rows([greeting]), trial=True)
        if trial.error and trial.error.kind == "app":
            raise ScaffoldError(
                f"the provider rejected the first call to {self.caller.name}: "
                f"{trial.error.message.rpartition(REJECTED)[2]}",
                help="correct the `id` or `options` under `models.judge`; "
                "a reasoning model may take no `temperature`",
            )

    def score(self, batch: RowBatch) -> Iterator[Score]:
        groups, self._arms_seen = self._groups(batch.rows), batch.arms_seen
        asked = [self._cases_of(group) if _is_answered(group) else None for group in groups]
        verdicts = self._verdicts(
            case for cases in asked if isinstance(cases, list) for case in cases
        )
        for group, cases in zip(groups, asked, strict=True):
            if cases is None:
                yield self._score_unjudged(group)
            elif isinstance(cases, RowError):
                yield cases
            else:
                yield self._score_from([verdicts[case.key] for case in cases])

    def score_labels(self, labels: Sequence[Labelled]) -> list[Graded | RowError]:
        """Judge labelled outputs, outside any run."""
        asked = [self._questions(label.seen, label.outputs) for label in labels]
        verdicts = self._verdicts(case for cases in asked for case in cases)
        return [self._score_from([verdicts[case.key] for case in cases]) for cases in asked]

    def is_outdated(self) -> bool:
        if outdated := self.caller.is_outdated(set(filter(None, self._reused.values()))):
            self._reused.clear()
        return outdated

    def finish(self, table: Table) -> None:
        table.judged[self.name] = list(self._column.sees)
        self._add_labels(table)
        table.run.notes += self._rubric_notes()
        calls = table.run.calls
        calls.judge_made += self.caller.calls
        calls.judge_cached += len(self._reused)

    def forecast(self, table: Table) -> tuple[int, int]:
        """Count the verdicts that are needed and cached. A pending row is taken to be new."""
        rows = [row for arm in table.arms.values() for row in arm.rows]
        groups, self._arms_seen = self._groups(rows), arms_seen(rows)
        asked = map(self._cases_of, filter(_is_answered, groups))
        cases = [case for own in asked if isinstance(own, list) for case in own]
        cases += [case for _, shown, _ in self._matched_labels(table) for case in shown]
        verdicts = self._rows_for(cases)
        needed = sum(len(group) for group in groups if any(row.is_pending for row in group))
        needed += sum(row.is_pending for row in verdicts)
        return needed, sum(map(self.caller.is_reused, verdicts))

    def _groups(self, rows: Sequence[Row]) -> list[tuple[Row, ...]]:
        """List, for each row, the rows whose outputs the judge is shown in order to score it."""
        return [(row,) for row in rows]

    def _questions(self, fields: Mapping[str, str], outputs: Sequence[ShownOutput]) -> list[Case]:
        """List the judge's calls that one score takes."""
        return [self._to_judge(fields, outputs)]

    def _score_from(self, verdicts: Sequence[Row]) -> Graded | RowError:
        """Make a score of the answers to `_questions`."""
        return _score_of(verdicts[0])

    def _score_unjudged(self, group: Sequence[Row]) -> Score:
        """Score a row for which there is nothing to show the judge."""
        return None

    def _readings(self, label: Labelled) -> list[Labelled]:
        """List the ways in which a label may fit a group of rows."""
        return [label]

    def _is_old(self, verdict: Row) -> bool:
        return 0 < verdict.created < self.caller.started

    def _cases_of(self, group: Sequence[Row]) -> list[Case] | RowError:
        if isinstance(shown := self._shown(group), RowError):
            return shown
        return self._questions(seen_fields(group[0].case.fields, self._of_case), shown)

    def _shown(self, group: Sequence[Row]) -> list[ShownOutput] | RowError:
        try:
            return [shown_output(row, self._of_row, self._arms_seen) for row in group]
        except UnknownValueError as error:
            return RowError("judge", error.message)

    def _to_judge(self, fields: Mapping[str, str], outputs: Sequence[ShownOutput]) -> Case:
        fields, named = dict(fields), {}
        for parameter, shown in zip(self._outputs, outputs, strict=True):
            whose = f"{parameter}." if len(outputs) > 1 else ""
            fields |= {whose + name: text for name, text in shown.beside.items()}
            named[parameter] = shown.text
        key = digest([fields, *named.values()])
        inputs = {"question": self._question, "fields": fields, **named}
        return Case(id=key, key=key, inputs=inputs, fields={}, unit=key)

    def _rows_for(self, cases: Iterable[Case]) -> list[Row]:
        return self.caller.rows(list({case.key: case for case in cases}.values()))

    def _verdicts(self, cases: Iterable[Case]) -> dict[str, Row]:
        """Return the judge's row for each case's key, from the cache or from a call."""
        rows = self._rows_for(cases)
        self._reused |= {row.key: row.usage.version for row in rows if self._is_old(row)}
        answered = self._answer([row for row in rows if row.is_pending])
        return {row.case.key: row for row in (*rows, *answered)}

    def _answer(self, rows: Sequence[Row], *, trial: bool = False) -> list[Row]:
        if rows and not self._is_in_use:
            self._begin_use()
        try:
            jobs = [Job.of(self.caller, row, is_trial=trial) for row in rows]
            return self._calls.answer(jobs, quietly=trial)
        except CallsFailedError as error:
            error.help = "check the judge's key (`models.judge.key_env`), and the account's quota"
            raise

    def _begin_use(self) -> None:
        """Make ready to store verdicts, and say why if earlier ones are not reused."""
        session, caller, self._is_in_use = self._session, self.caller, True
        session.secrets.require()
        last, parts = session.cache.last_used(caller.name), self._generation.parts
        changed = [part for part in parts if last and last.parts.get(part) != parts[part]]
        if why := f"its {', '.join(changed)} changed" if changed else caller.why_expired:
            session.listener.note(f"{caller.name} runs again: {why}.")
        session.cache.use(caller.name, self._generation)

    def _identity(self) -> dict[str, Any]:
        from importlib.metadata import version

        judge, secrets = self._judge, self._session.secrets
        url = endpoint(judge.model, judge.options, judge.base_url_env, secrets.environment)
        return {
            "model": judge.model,
            "options": digest(dict(judge.options)),
            "address": digest(secrets.without_secret("URL", url or "")),
            "question": digest(self._question),
            "instructions": judge_prompt.VERSION,
            "version of DSPy": version("dspy"),
        }

    def _matched_labels(
        self, table: Table
    ) -> Iterator[tuple[Labelled, list[Case], dict[str, list[int]] | None]]:
        """Yield each label, what the judge is shown for it, and the rows that gave its output.

        The rows are None if the label's case is not in this table.
        """
        # By identity, as a file of recent cases may use an id again for another case.
        places = {id(case): n for n, case in enumerate(table.cases)} if self._labels else {}
        unsealed = any(case.split == "holdout" for case in table.cases)
        for label in self._labels:
            if label.case and label.case.split == "holdout" and not unsealed:
                continue
            place = places.get(id(label.case))
            found = [] if place is None else list(self._fitting_rows(label, table, place))
            shown = self._questions(label.seen, label.outputs)
            yield from found or [(label, shown, None if place is None else {})]

    def _fitting_rows(
        self, label: Labelled, table: Table, place: int
    ) -> Iterator[tuple[Labelled, list[Case], dict[str, list[int]] | None]]:
        groups = list(filter(_is_answered, self._groups(table.rows_of(place))))
        keys = [
            [x.key for x in own] if isinstance(own, list) else None
            for own in map(self._shown, groups)
        ]
        for reading in self._readings(label):
            wanted = [each.key for each in reading.outputs]
            fitting = [group for group, own in zip(groups, keys, strict=True) if own == wanted]
            rows: dict[str, list[int]] = {}
            for row, *_ in fitting:
                rows.setdefault(row.arm, []).append(place * table.repeats + row.repeat)
            # The judge gets the app's own text, not what a spreadsheet made of it.
            if fitting and isinstance(cases := self._cases_of(fitting[0]), list):
                yield reading, cases, rows

    def _add_labels(self, table: Table) -> None:
        matched = list(self._matched_labels(table))
        verdicts = self._verdicts(case for _, shown, _ in matched for case in shown)
        labelled = {id(label.case) for label, _, rows in matched if rows is not None}
        whole = len(labelled) == len(table.cases)
        sizes = [x.drawn_from for x, _, rows in matched if x.drawn_from and rows is not None]
        is_outgrown = bool(sizes) and len(table.cases) > _MOST_GROWTH * min(sizes)
        scores = [self._score_from([verdicts[x.key] for x in shown]) for _, shown, _ in matched]
        for (label, _, rows), score in zip(matched, scores, strict=True):
            judge_passed, judge_reason = score if isinstance(score, Graded) else (None, "")
            output, *other = (self._session.secrets.redact_output(x.text) for x in label.outputs)
            is_random = (label.random and not is_outgrown) or (whole and not label.picked)
            table.labels.append(
                Label(
                    column=self.name,
                    case_id=label.case.id
                    if label.case
                    else f"{label.at.file.name}:{label.at.line}",
                    output=output,
                    against=other[0] if other else None,
                    passed=label.passed,
                    reason=label.reason,
                    judge_passed=cast("float | None", judge_passed),
                    judge_reason=judge_reason or "",
                    random=rows is not None and is_random,
                    rows=rows or {},
                )
            )
        if unjudged := sum(isinstance(score, RowError) for score in scores):
            table.run.notes.append(
                f"The judge of `{self.name}` gave no verdict on {unjudged:,} of the labelled "
                "outputs, so its agreement with people leaves them out."
            )
        if any(label.picked for label, _, _ in matched):
            table.run.notes.append(
                f"Rows were skipped in the sheet for `{self.name}`, so its labels are not a "
                "random sample, and do not correct the judge. Fill in the gaps."
            )
        elif is_outgrown and not whole:
            table.run.notes.append(
                f"The sheet for `{self.name}` was drawn from {min(sizes):,} cases, and there are "
                f"now {len(table.cases):,}, so its labels do not correct the judge. Label a new "
                "sheet, and name that one in `human.file`."
            )


def _is_answered(group: Sequence[Row]) -> bool:
    return bool(group) and all(row.output_json is not None for row in group)


def _score_of(verdict: Row) -> Graded | RowError:
    if (failure := verdict.error) is None:
        return Graded(*verdict.output)
    return RowError("judge", failure.message, detail=failure.detail)
