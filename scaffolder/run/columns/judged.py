"""A judged column: what its judge is asked, the cached verdicts, and people's labels."""

import re
import sys
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from scaffolder.apps.messages import Launch
from scaffolder.apps.supervisor import WorkerGroup
from scaffolder.cases.labels import Labelled, as_text, normalised, read_labels, seen_fields
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Judged
from scaffolder.models import judge_prompt
from scaffolder.models.judge_prompt import question_text, with_settings
from scaffolder.models.judge_reply import CutReplyError, RejectedRequestError, UnreadableReplyError
from scaffolder.models.lm import endpoint
from scaffolder.run.caller import Caller
from scaffolder.run.dispatch import Dispatcher, Job
from scaffolder.run.options import Listener, Progress
from scaffolder.run.pacing import CallsFailedError
from scaffolder.run.session import Session
from scaffolder.store.cache import Generation, Outputs, digest
from scaffolder.store.table import ArmRows, Label, RowError, Table, answered

_ERRORS = (CutReplyError, RejectedRequestError, UnreadableReplyError)
_OUR_ERROR = re.compile(rf"^({'|'.join(kind.__name__ for kind in _ERRORS)})(?:: |$)", re.MULTILINE)
_PACKAGE_ROOT = Path(__file__).parents[3]

Verdicts = dict[str, tuple[bool, str]]


class Item(NamedTuple):
    """All that the judge is shown beside the question. It holds no trace of the arm."""

    fields: dict[str, str]
    output: str

    @property
    def key(self) -> str:
        return digest(self)


@dataclass
class MatchedLabel:
    """A person's label, with the rows that gave its output, by arm."""

    label: Labelled
    key: str
    in_table: bool
    rows: dict[str, list[int]] = field(default_factory=dict)


class JudgeItems:
    """Holds keys only. The outputs are read again when they are sent."""

    def __init__(self, table: Table, sees: Sequence[str], labels: Sequence[Labelled]) -> None:
        self._table, self._sees = table, sees
        self.matches = list(self._matches(labels))
        self._by_case: defaultdict[str, dict[str, MatchedLabel]] = defaultdict(dict)
        for match in self.matches:
            if match.in_table and match.label.case:
                self._by_case[match.label.case.id][normalised(match.label.output)] = match
        self.row_keys = {name: dict(self._keys(rows)) for name, rows in table.arms.items()}
        """By arm and row. A row with no output has none."""
        self.keys = {key for keys in self.row_keys.values() for key in keys.values()}
        self.keys |= {match.key for match in self.matches}

    def with_keys(self, keys: Sequence[str]) -> Iterator[tuple[str, Item]]:
        """Each of these once. The arms take turns, so that drift in the judge hits all alike."""
        wanted = set(keys)
        arms = self._table.arms
        for row, outputs in enumerate(zip(*(rows.outputs for rows in arms.values()), strict=True)):
            for name, output in zip(arms, outputs, strict=True):
                if (key := self.row_keys[name].get(row)) and key in wanted:
                    wanted.remove(key)
                    yield key, self._item(row, output)
        for match in self.matches:
            if match.key in wanted:
                wanted.remove(match.key)
                yield match.key, Item(match.label.seen, match.label.output)

    def _matches(self, labels: Sequence[Labelled]) -> Iterator[MatchedLabel]:
        cases = {case.id: case for case in self._table.cases} if labels else {}
        unsealed = any(case.split == "holdout" for case in cases.values())
        for label in labels:
            if label.case and label.case.split == "holdout" and not unsealed:
                continue
            # A file of recent cases may use an id again, for another case.
            case = cases.get(label.case.id) if label.case else None
            in_table = case is not None and case is label.case
            yield MatchedLabel(label, Item(label.seen, label.output).key, in_table)

    def _keys(self, rows: ArmRows) -> Iterator[tuple[int, str]]:
        for row, output in answered(rows):
            item = self._item(row, output)
            key = item.key
            labelled = self._by_case.get(self._table.cases[row // self._table.repeats].id)
            if labelled and (match := labelled.get(normalised(item.output))):
                # The app's own text, and not what a spreadsheet has made of it.
                match.key = match.key if match.rows else key
                match.rows.setdefault(rows.name, []).append(row)
            yield row, key

    def _item(self, row: int, output: object) -> Item:
        case = self._table.cases[row // self._table.repeats]
        return Item(seen_fields(case.fields, self._sees), as_text(output))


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
            entry_point="scaffolder.models.judge_program:grade",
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
            "instructions": judge_prompt.VERSION,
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


_TRIAL = Item({}, "Hello.")


class Judging:
    """The judge, on each of an experiment's questions."""

    def __init__(self, session: Session, group: WorkerGroup, *, with_labels: bool) -> None:
        """Read the rubrics and, if wanted, people's labels. Raises before anything is spent."""
        self._session, self._group = session, group
        self._judges = [
            ColumnJudge(session, column if with_labels else replace(column, human=None))
            for column in session.experiment.columns
            if isinstance(column, Judged)
        ]

    def start(self) -> None:
        """Start the judge's workers, if they are not running."""
        for judge in self._judges:
            judge.start(self._group)

    def try_out(self) -> None:
        """Make one call to a judge that has never answered, before the app's calls are paid for.

        A refused key or a rejected option stops the run. Other failures may pass, and do not.
        """
        if not self._untried:
            return
        judge, session = self._judges[0], self._session
        once = replace(
            session, options=replace(session.options, patient=False), listener=Listener()
        )
        once.budget, once.cache = session.budget, session.cache
        judge.open_generation()
        self._dispatch(once, (_job(judge, _TRIAL.key, item) for item in [_TRIAL]), 1)
        judge.require_accepted(_TRIAL.key)
        judge.caller.unanswered.clear()

    @property
    def _untried(self) -> bool:
        return bool(self._judges) and not any(judge.caller.answers for judge in self._judges)

    def judge(self, table: Table) -> None:
        """Fill in the judged cells, reasons and errors, the labels and the judge's calls."""
        items = {judge: judge.items_in(table) for judge in self._judges}
        # A second pass follows if the first shows that the model behind reused verdicts has moved.
        while needed := _needed(items):
            self._call(needed, items)
        calls = table.run.calls
        for judge, own in items.items():
            judge.fill(table, own)
            worker = self._group.workers.get(judge.caller.name)
            calls.judge_made += judge.caller.calls + (worker.reruns if worker else 0)
            calls.judge_cached += len(judge.caller.reused(own.keys))

    def forecast(self, table: Table) -> tuple[int, int]:
        """The calls needed and cached. An output that `table` lacks needs one."""
        errors = (each[0] for rows in table.arms.values() for each in rows.errors.values())
        needed, cached = sum(error.kind != "app" for error in errors) * len(self._judges), 0
        needed += bool(needed) and self._untried
        for judge in self._judges:
            keys = judge.items_in(table).keys
            needed += len(judge.caller.missing(keys))
            cached += len(judge.caller.reused(keys))
        return needed, cached

    def _call(
        self, needed: dict[ColumnJudge, list[str]], items: dict[ColumnJudge, JudgeItems]
    ) -> None:
        for judge in needed:
            judge.start(self._group)
        self._group.wait_ready()
        for judge in needed:
            judge.open_generation()
        jobs = (
            _job(judge, key, item)
            for judge, keys in needed.items()
            for key, item in items[judge].with_keys(keys)
        )
        self._dispatch(self._session, jobs, sum(map(len, needed.values())))

    def _dispatch(self, session: Session, jobs: Generator[Job, None, None], count: int) -> None:
        # All of them: an idle worker still reports, and a new snapshot expires every column.
        callers = [judge.caller for judge in self._judges]
        try:
            Dispatcher(session, self._group, callers, jobs, Progress("judge", count)).run()
        except CallsFailedError as error:
            # The lines after the first are a traceback through DSPy.
            error.message = error.message.partition("\n")[0]
            error.help = "check the judge's key (`models.judge.key_env`), and the account's quota"
            raise
        finally:
            jobs.close()


def _job(judge: ColumnJudge, key: str, item: Item) -> Job:
    return Job(judge.caller, key, {"question": judge.question, **item._asdict()})


def _needed(items: dict[ColumnJudge, JudgeItems]) -> dict[ColumnJudge, list[str]]:
    """The judges that have calls to make, with the keys of those calls."""
    missing = {judge: judge.caller.missing(own.keys) for judge, own in items.items()}
    return {judge: keys for judge, keys in missing.items() if keys}
