"""The judged columns of a table."""

from dataclasses import replace

from scaffolder.experiment.columns import Judged
from scaffolder.run.crew import Crew
from scaffolder.run.dispatch import Job, Stage
from scaffolder.run.docket import Docket
from scaffolder.run.options import Progress
from scaffolder.run.seat import Seat
from scaffolder.run.session import Session
from scaffolder.run.stopping import CallsFailedError
from scaffolder.table.table import Table


class Panel:
    """The judge, on each of an experiment's questions."""

    def __init__(self, session: Session, crew: Crew, *, with_labels: bool) -> None:
        """Read the rubrics and, if wanted, people's labels. Raises before anything is spent."""
        self._session, self._crew = session, crew
        self._seats = [
            Seat(session, column if with_labels else replace(column, human=None))
            for column in session.experiment.columns
            if isinstance(column, Judged)
        ]

    def hire(self) -> None:
        """Start the judge's workers, if they are not running."""
        for seat in self._seats:
            seat.hire(self._crew)

    def judge(self, table: Table) -> None:
        """Fill in the judged cells, reasons and errors, the labels and the judge's calls."""
        dockets = {seat: seat.docket(table) for seat in self._seats}
        # A second pass follows if the first shows that the model behind reused verdicts has moved.
        while needed := {s: keys for s, d in dockets.items() if (keys := s.lane.missing(d.keys))}:
            self._call(needed, dockets)
        calls = table.run.calls
        for seat, docket in dockets.items():
            seat.fill(table, docket)
            worker = self._crew.workers.get(seat.lane.name)
            calls.judge_made += seat.lane.calls + (worker.reruns if worker else 0)
            calls.judge_cached += len(seat.lane.reused(docket.keys))

    def forecast(self, table: Table) -> tuple[int, int]:
        """The calls needed and cached. An output that `table` lacks needs one."""
        errors = (each[0] for rows in table.arms.values() for each in rows.errors.values())
        needed, cached = sum(error.kind != "app" for error in errors) * len(self._seats), 0
        for seat in self._seats:
            keys = seat.docket(table).keys
            needed += len(seat.lane.missing(keys))
            cached += len(seat.lane.reused(keys))
        return needed, cached

    def _call(self, needed: dict[Seat, list[str]], dockets: dict[Seat, Docket]) -> None:
        for seat in needed:
            seat.hire(self._crew)
        self._crew.wait_ready()
        for seat in needed:
            seat.open_generation()
        jobs = (
            Job(seat.lane, key, {"question": seat.question, **exhibit._asdict()})
            for seat, keys in needed.items()
            for key, exhibit in dockets[seat].exhibits(keys)
        )
        progress = Progress("judge", sum(map(len, needed.values())))
        try:
            Stage(self._session, self._crew, [seat.lane for seat in needed], jobs, progress).run()
        except CallsFailedError as error:
            # The lines after the first are a traceback through DSPy.
            error.message = error.message.partition("\n")[0]
            error.help = "check the judge's key (`models.judge.key_env`), and the account's quota"
            raise
        finally:
            jobs.close()
