"""`try`: calling the arms on a few cases, to read the outputs. It gives no verdict.

Its requests are recorded like any others, so the next run does not pay for them again.
"""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path

from scaffolder.cases.case import Case, map_text, put_field
from scaffolder.cases.formats.records import Records
from scaffolder.cases.loader import cases_from
from scaffolder.cases.problems import Problems, raise_first
from scaffolder.errors import ScaffoldError, suggest
from scaffolder.experiment import Arm, Cases, FieldType
from scaffolder.measures import Column, Computed, Number, Scored
from scaffolder.phrases import quoted
from scaffolder.row_functions import reads
from scaffolder.run.arms import prepare_arms
from scaffolder.run.calls.budget import Budget
from scaffolder.run.calls.health import CallsFailedError
from scaffolder.run.measuring import measure
from scaffolder.run.session import Session
from scaffolder.run.tables import make_table
from scaffolder.run.tools.arm_rules import addresses_read
from scaffolder.run.tools.guard import UnlistedToolError
from scaffolder.store.database import sole_run
from scaffolder.store.stored_tables import mark_shown, stored_ids, stored_table
from scaffolder.store.table import Table

_SEALED = "the holdout stays sealed until `--split holdout` scores it"


@dataclass(frozen=True)
class Tried:
    """The rows of a trial. With a `fault`, an arm never worked, and no column was scored."""

    table: Table
    columns: list[str]
    spent: Budget
    fault: CallsFailedError | None = None


def try_cases(session: Session, arms: Sequence[Arm], cases: Sequence[Case]) -> Tried:
    """Call each arm once on each case, and score the columns that these cases allow."""
    columns = _scorable(session.experiment.columns, has_fields=cases[0].file != Path())
    session = replace(session, experiment=replace(session.experiment, columns=columns))
    with sole_run(session.store, session.listener.waiting):
        session.guard.explores = True
        prepared = prepare_arms(session, arms)
        mark_shown(session.database, (case.key for case in cases))
        try:
            table = measure(session, prepared, cases, repeats=1)
        except UnlistedToolError:
            session.guard.hints = [name for arm in prepared for name in addresses_read(arm.caller)]
            session.guard.require_none_refused()
            raise
        except CallsFailedError as fault:
            if fault.kind != "app":
                raise
            rows = [arm.caller.rows(cases) for arm in prepared]
            return Tried(make_table(session, prepared, rows, cases, 1), [], session.budget, fault)
    return Tried(table, [column.name for column in columns], session.budget)


def _scorable(columns: Sequence[Column], *, has_fields: bool) -> list[Column]:
    """Leave out the columns that need a case's labels, if it has none, and those that read them."""
    left_out = set() if has_fields else {"case"}
    for column in columns:
        read = reads(column.function) if isinstance(column, Computed) else ()
        if left_out.intersection(["case"] if isinstance(column, Scored) else read):
            left_out.add(column.name)
    return [column for column in columns if column.name not in left_out]


def some_cases(cases: Iterable[Case], limit: int) -> list[Case]:
    """Choose at random, since files are often sorted by label, but the same ones every time."""
    chosen = heapq.nsmallest(limit, cases, key=attrgetter("key"))
    return sorted(chosen, key=attrgetter("file", "position"))


def dev_cases(session: Session) -> list[Case]:
    if not session.experiment.cases.files:
        wanted = " ".join(f"--input {name}=..." for name in session.experiment.cases.inputs)
        help = f"type one with `{wanted}`, or name a file in `data.cases`"
        raise ScaffoldError("the plan has no cases yet", help=help)
    return session.scored("dev")


def named_cases(session: Session, ids: Sequence[str]) -> list[Case]:
    by_id = {case.id: case for case in session.cases}
    for id in ids:
        if id not in by_id:
            help = suggest(id, (case.id for case in dev_cases(session)), "dev cases")
            raise ScaffoldError(f"no case has the id {quoted(id)}", help=help)
        if by_id[id].split == "holdout":
            raise ScaffoldError(f"{quoted(id)} is in the holdout", help=f"try another: {_SEALED}")
    return [by_id[id] for id in dict.fromkeys(ids)]


def typed_case(session: Session, values: Mapping[str, str]) -> Case:
    """Make a case of `--input` values, which are read like cells. A known case keeps its labels."""
    spec, problems = session.experiment.cases, Problems()
    parameters = {field: name for name, field in spec.inputs.items()} | {n: n for n in spec.inputs}
    if unknown := [name for name in values if name not in parameters]:
        help = suggest(unknown[0], spec.inputs, "inputs")
        raise ScaffoldError(f"the app has no input {quoted(unknown[0])}", help=help)
    given = {parameters[name]: value for name, value in values.items()}
    if missing := [name for name in spec.inputs if name not in given]:
        wanted = " ".join(f"--input {name}=..." for name in missing)
        raise ScaffoldError(f"the input {quoted(missing[0])} is not given", help=f"add {wanted}")
    records = Records(Path(), [{}], [1])
    for name, value in given.items():
        put_field(records.rows[0], spec.inputs[name], value)
    # JSON and YAML files need no `data.types`, so their cases show what is not text.
    types: dict[str, FieldType] = {
        field: "json"
        for name, field in spec.inputs.items()
        if any(not isinstance(case.inputs[name], str | None) for case in session.cases)
    }
    types |= {field: kind for field, kind in spec.types.items() if field in spec.inputs.values()}
    bare = Cases(files=spec.files, inputs=spec.inputs, types=types, fixtures=spec.fixtures)
    found = cases_from([records], bare, session.experiment.folder, problems)
    try:
        raise_first(found.problems)
    except ScaffoldError as error:
        raise ScaffoldError(f"--input: {error.message}", help=error.help) from None
    [case] = found.cases
    loose = _loosely(case)
    if any(each.split == "holdout" and _loosely(each) == loose for each in session.cases):
        raise ScaffoldError("a case in the holdout has these inputs", help=f"try others: {_SEALED}")
    return next((each for each in session.cases if each.key == case.key), replace(case, id="typed"))


def _loosely(case: Case) -> object:
    return map_text(case.inputs, lambda text, _: " ".join(text.casefold().split()))


def failing_cases(session: Session, arm: str) -> list[Case]:
    """List the dev cases that an arm failed in the latest dev run."""
    ids = stored_ids(session.store, "dev")
    table = stored_table(session.store, ids[-1]) if ids else None
    if table is None or arm not in table.arms:
        raise ScaffoldError(
            f"--failing needs a dev run of {arm}, and none is stored here",
            help="run the eval first, or leave out --failing",
        )
    rows, decided = set(table.arms[arm].errors), session.experiment.measure
    keys: set[str] = set()
    for number in decided.numbers:
        if number.is_gate or number is decided.metric:
            with suppress(KeyError):  # It reads a column that is newer than the run.
                rows.update(_failing_rows(table, arm, number, session.experiment.columns))
    with suppress(ScaffoldError):  # The same, for `must_pass`.
        keys = _failed_pins(table, arm, session)
    keys |= {table.cases[row // table.repeats].key for row in rows}
    return [case for case in dev_cases(session) if case.key in keys]


def _failed_pins(table: Table, arm: str, session: Session) -> set[str]:
    from scaffolder.verdict.must_pass import must_pass_results  # numpy is slow to import.

    found = must_pass_results(table, session.experiment.measure, session.experiment.columns)
    failed = set(found[arm].failed if found else ())
    return {case.key for case in table.cases if case.id in failed}


def _failing_rows(table: Table, arm: str, number: Number, columns: Sequence[Column]) -> list[int]:
    """List the rows that count against a rate. For other metrics, those below the baseline's."""
    import numpy as np  # It is slow to import.

    from scaffolder.verdict.estimation.cells import Cells

    own, baseline = (Cells(table, name, columns) for name in (arm, table.baseline.name))
    source, *others = number.sources
    new, old = (cells.read(source, flag=False) for cells in (own, baseline))
    if new.boolean and not others:
        failed = new.values == (not number.rises)
    elif number.is_gate:
        return []
    else:
        # A version that was scored alone has no baseline, so its own mean stands in.
        level = old.values if len(table.arms) > 1 else np.nanmean(new.values)
        failed = new.values < level if number.rises else new.values > level
    if number.where:
        failed &= own.read(number.where, flag=True).values == 1
    return [int(row) for row in np.flatnonzero(failed)]
