"""The judged columns of a table."""

from collections.abc import Generator
from dataclasses import replace

from scaffolder.experiment.columns import Judged
from scaffolder.process.group import WorkerGroup
from scaffolder.run.calls.dispatch import Dispatcher, Job
from scaffolder.run.calls.health import CallsFailedError
from scaffolder.run.columns.column_judge import ColumnJudge
from scaffolder.run.columns.judge_items import Item, JudgeItems
from scaffolder.run.options import Listener, Progress
from scaffolder.run.session import Session
from scaffolder.table.table import Table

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
