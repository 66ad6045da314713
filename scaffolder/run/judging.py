"""The judged columns of a table."""

from scaffolder.run.crew import Crew
from scaffolder.run.session import Session
from scaffolder.table.table import Table


class Panel:
    """The judge, on each of an experiment's questions."""

    def __init__(self, session: Session, crew: Crew, *, with_labels: bool) -> None:
        """Read the rubrics and, if wanted, people's labels. Raises before anything is spent."""

    def hire(self) -> None:
        """Start the judge's workers, if they are not running."""

    def judge(self, table: Table) -> None:
        """Fill in the judged cells, reasons and errors, the labels and the judge's calls."""

    def forecast(self, table: Table) -> tuple[int, int]:
        """The calls needed and cached. An output that `table` lacks needs one."""
        return 0, 0
