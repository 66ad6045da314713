"""The judged columns of a table."""

from dataclasses import replace

from scaffolder.experiment.columns import Judged
from scaffolder.process.group import WorkerGroup
from scaffolder.run.calls.dispatch import Dispatcher, Job
from scaffolder.run.calls.health import CallsFailedError
from scaffolder.run.columns.column_judge import ColumnJudge
from scaffolder.run.columns.judge_items import JudgeItems
from scaffolder.run.options import Progress
from scaffolder.run.session import Session
from scaffolder.table.table import Table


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
            Job(judge.caller, key, {"question": judge.question, **item._asdict()})
            for judge, keys in needed.items()
            for key, item in items[judge].with_keys(keys)
        )
        progress = Progress("judge", sum(map(len, needed.values())))
        # All of them: an idle worker still reports, and a new snapshot expires every column.
        callers = [judge.caller for judge in self._judges]
        try:
            Dispatcher(self._session, self._group, callers, jobs, progress).run()
        except CallsFailedError as error:
            # The lines after the first are a traceback through DSPy.
            error.message = error.message.partition("\n")[0]
            error.help = "check the judge's key (`models.judge.key_env`), and the account's quota"
            raise
        finally:
            jobs.close()


def _needed(items: dict[ColumnJudge, JudgeItems]) -> dict[ColumnJudge, list[str]]:
    """The judges that have calls to make, with the keys of those calls."""
    missing = {judge: judge.caller.missing(own.keys) for judge, own in items.items()}
    return {judge: keys for judge, keys in missing.items() if keys}
