"""What a review needs of a plan, which may still be a draft, and the keys that it adds to one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from scaffolder.cases.case import Case
from scaffolder.cases.loader import read_cases
from scaffolder.cases.problems import raise_first
from scaffolder.errors import Location, ScaffoldError
from scaffolder.experiment import Cases
from scaffolder.files import read_text, write_text
from scaffolder.generate.discovery import repository_plans, without_copies
from scaffolder.generate.folders import ProjectFolders
from scaffolder.git.repository import Repository
from scaffolder.measures import Judged, MustPass
from scaffolder.phrases import command
from scaffolder.plan.document import read_plan
from scaffolder.plan.editing import Keys, edit_plan
from scaffolder.plan.expressions import ExpressionError
from scaffolder.plan.values import UnreadableError
from scaffolder.plan.wiring import wire_cases, wire_judged, wire_must_pass
from scaffolder.store.stored_tables import stored_ids, stored_table
from scaffolder.store.table import Table


class ReviewedPlan:
    def __init__(self, path: Path) -> None:
        self.path, self._document = path, read_plan(path)
        self.plan, self.folder = self._document.plan, self._document.folder
        self.name: str = self.plan.readable("name", self.folder.name)

    @cached_property
    def spec(self) -> Cases:
        with self._reading():
            return wire_cases(self.plan)

    @cached_property
    def cases(self) -> dict[str, Case]:
        """Return the cases of every split by id, as their files have them before any review."""
        found = read_cases(replace(self.spec, reviews=None), self.folder)
        raise_first(found.problems)
        return {case.id: case for case in found.cases}

    @cached_property
    def must_pass(self) -> MustPass | None:
        with self._reading():
            return wire_must_pass(self.plan)

    @property
    def has_splits(self) -> bool:
        with suppress(UnreadableError):
            return "splits" in self.plan.data.model_fields_set
        return "splits" in read_text(self.path)  # It is too broken to tell.

    def has_case_file(self, path: Path) -> bool:
        with suppress(UnreadableError):
            return any((self.folder / x).resolve() == path.resolve() for x in self.plan.data.cases)
        return False

    def judged(self) -> dict[str, Judged]:
        with self._reading():
            columns = self.plan.measure.columns
            return {name: wire_judged(name, x) for name, x in columns.items() if x.question}

    def open_case(self, as_run: Case) -> Case | None:
        """Find a stored run's case in today's files. None if it is now changed or sealed."""
        case = self.cases.get(as_run.id)
        is_same = case is not None and case.inputs_hash == as_run.inputs_hash
        return case if case and is_same and case.split != "holdout" else None

    def latest_run(self) -> str | None:
        return next(reversed(stored_ids(self._store, "dev")), None)

    def latest_comparison(self) -> str | None:
        """Find the latest dev run that has a baseline. A score has none."""
        ids = reversed(stored_ids(self._store, "dev"))
        return next((id for id in ids if len(stored_table(self._store, id).arms) > 1), None)

    def table(self, run: str | None) -> Table:
        if not (run := run or self.latest_run()):
            message = "no dev run is stored, so there are no outputs to read"
            raise ScaffoldError(message, help=f"run `{command('score', self.name)}` first")
        table = stored_table(self._store, run)
        if table.run.split != "dev":
            why = "is sealed" if table.sealed else "scored cases that are not the plan's"
            message = f"the {table.run.split} run {run} {why}, so its outputs cannot be reviewed"
            raise ScaffoldError(message, help="name a dev run with --run, or leave it out")
        return table

    def add(self, values: Mapping[Keys, str]) -> None:
        """Set keys in the plan's file, and leave the rest as it was typed."""
        if values:
            write_text(self.path, edit_plan(self.path, values))

    @cached_property
    def _store(self) -> Path:
        with self._reading():
            return ProjectFolders.for_plan(self._document).project

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (UnreadableError, ExpressionError) as error:
            raise ScaffoldError(
                f"the plan cannot be read as far as a review needs: {error}",
                help="`scaffold check` says what to fill in or correct",
                at=Location(self.path),
            ) from None


def plans_near(file: Path) -> list[ReviewedPlan]:
    """List the plans that may have drawn cases from a file: its repository's, and this one's."""
    found: list[Path] = []
    for folder in (file.resolve().parent, Path.cwd()):
        found += folder.glob("plan.y*ml")
        with suppress(ScaffoldError):
            found += repository_plans(Repository.find(folder))
    return list(map(ReviewedPlan, without_copies(found)))
