"""How each arm did on the pinned cases. No statistics are needed: one failure is enough."""

from collections.abc import Sequence

import numpy as np

from scaffolder.cases.pinned import pinned_cases
from scaffolder.measures import Column, Measure, MustPass
from scaffolder.store.table import Table
from scaffolder.verdict.breakdown import ids_of
from scaffolder.verdict.estimation.cells import Cells
from scaffolder.verdict.estimation.estimators import Mask
from scaffolder.verdict.result import MustPassResult


def must_pass_results(
    table: Table, measure: Measure, columns: Sequence[Column]
) -> dict[str, MustPassResult]:
    """Test every arm, or none if the table has no pinned case. Recent inputs never have one."""
    must_pass = None if table.run.split == "recent" else measure.must_pass
    ids = {case.id for case in pinned_cases(must_pass, columns, table.cases)}
    if not must_pass or not ids:
        return {}
    pinned = np.array([case.id in ids for case in table.cases], dtype=np.bool_)
    outcomes = {arm: _outcomes(Cells(table, arm, columns), must_pass) for arm in table.arms}
    baseline_fails, _ = outcomes[table.baseline.name]
    return {
        arm: MustPassResult(
            cases=len(ids),
            passed=ids_of(pinned & ~fails & ~unknown, table.cases, table.sealed),
            failures=int((pinned & fails).sum()),
            failed=ids_of(pinned & fails, table.cases, table.sealed),
            unknowns=int((pinned & unknown).sum()),
            unknown=ids_of(pinned & unknown, table.cases, table.sealed),
            fixes=int((pinned & baseline_fails & ~fails & ~unknown).sum()),
        )
        for arm, (fails, unknown) in outcomes.items()
    }


def _outcomes(cells: Cells, must_pass: MustPass) -> tuple[Mask, Mask]:
    """Select the cases that fail on some repeat, and the others that are not known to pass.

    A crash of the app's own is a failure, since that may be the very bug.
    """
    passed = cells.read(must_pass.value, flag=True).values
    fails, unknown = (
        np.asarray(rows.reshape(-1, cells.table.repeats).any(axis=1))
        for rows in ((passed == 0) | (cells.crashes > 0), np.isnan(passed))
    )
    return fails, unknown & ~fails
