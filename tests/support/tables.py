"""Tables and measures for tests, built without a run."""

import json
from dataclasses import replace

from scaffolder.cases.case import Case
from scaffolder.measures import Measure, NoGuardrail, Number
from scaffolder.row_functions import USAGE
from scaffolder.store.row import Row, RowError, Usage
from scaffolder.store.table import ArmRows, Label, RunFacts, Table

_MARKS = {"1": True, "0": False, "?": None}


def marks(text):
    """`"110?"` as cells: true, true, false, unknown."""
    return [_MARKS[mark] for mark in text.replace(" ", "")]


def passing(passes, of):
    return [True] * passes + [False] * (of - passes)


def table_of(arms, *, fields=None, repeats=1, run=None, **options):
    """A table from `{arm: {column: cells}}`, where cells are a list or `marks` text.

    `fields` maps a case field to one value per case; `control`, `synthetic` and `unit` also set
    the case's attribute. A column called `output` holds the outputs. `run` is a dictionary.
    """
    arms = {arm: _lists(columns) for arm, columns in arms.items()}
    fields = _lists(fields or {})
    rows = len(next(iter(next(iter(arms.values())).values())))
    cases = [_case(n, {k: v[n] for k, v in fields.items()}) for n in range(rows // repeats)]
    built = {}
    for number, (arm, columns) in enumerate(arms.items(), 1):
        outputs = columns.pop("output", None) or [f"{arm} says {row}" for row in range(rows)]
        made = [
            Row(cases[n // repeats], arm, n % repeats, json.dumps(output), Usage(0.1))
            for n, output in enumerate(outputs)
        ]
        built[arm] = ArmRows(name=arm, rows=made, commit=str(number % 10) * 40)
    facts = RunFacts(**{"name": "router", **(run or {})})
    table = Table(cases=cases, arms=built, repeats=repeats, run=facts, **options)
    for arm, columns in arms.items():
        set_cells(table, arm, **columns)
    return table


def edit_rows(table, arm, edit):
    """Replace each of an arm's rows by `edit(number, row)`."""
    own = table.arms[arm]
    table.arms[arm] = replace(own, rows=[edit(n, row) for n, row in enumerate(own.rows)])


def set_cells(table, arm, /, **columns):
    """Give an arm these columns, each a list with a cell for every row."""

    def edit(n, row):
        cells = {name: column[n] for name, column in columns.items()}
        usage = {name: cells.pop(name) for name in USAGE if name in cells}
        return row._replace(usage=row.usage._replace(**usage), cells={**row.cells, **cells})

    edit_rows(table, arm, edit)


def set_reasons(table, arm, column, reasons):
    edit_rows(table, arm, lambda n, row: row._replace(reasons={**row.reasons, column: reasons[n]}))


def two_arms(baseline, candidate, **options):
    """A table whose one column is `correct`."""
    arms = {"baseline": {"correct": baseline}, "candidate": {"correct": candidate}}
    return table_of(arms, **options)


def spoil(table, arm, rows, kind="app", message="ValueError: no route", column=None):
    """Give rows an error. Without a column, every cell and the output are lost."""
    spoilt = set(rows)

    def edit(n, row):
        if n not in spoilt:
            return row
        row = row._replace(errors=(*row.errors, RowError(kind, message, column)))
        if column:
            return row._replace(cells={**row.cells, column: None})
        return row._replace(output_json=None, usage=Usage(), cells=dict.fromkeys(row.cells))

    edit_rows(table, arm, edit)
    return table


def label(table, arm, truth, rows, column="correct", random=True):
    """Add labels for some of an arm's rows, where `truth` holds one for every row."""
    own = table.arms[arm]
    table.judged.setdefault(column, [])
    for row in rows:
        table.labels.append(
            Label(
                column=column,
                case_id=table.cases[row // table.repeats].id,
                output=str(own.outputs[row]),
                passed=bool(truth[row]),
                reason="the person's reason",
                judge_passed=own.cells[column][row],
                judge_reason="the judge's reason",
                random=random,
                rows={arm: [row]},
            )
        )
    return table


def measure_of(**changes):
    """The rate of `correct`, with no guardrail."""
    defaults = {
        "metric": Number("right", "correct"),
        "guardrail": NoGuardrail("Every answer is graded."),
        "act_at": 0.8,
        "min_effect": 0.1,
    }
    return Measure(**defaults | changes)


def router_measure(**changes):
    """Coverage, a filtered metric and a guardrail, over `acted`, `correct` and `control`."""
    numbers = {
        "coverage": Number("routed", "acted", where=lambda control: not control),
        "metric": Number("right", "correct", where=lambda acted, control: acted and not control),
        "guardrail": Number("off-topic", "acted", where="control", at_most=0.05),
    }
    return measure_of(**numbers | changes)


def router_table(baseline, candidate, **options):
    """One letter per case: `r`ight, `w`rong, `s`ilent; for a control `A`cted or `S`ilent."""
    arms = {
        arm: {"acted": [c in "rwA" for c in letters], "correct": [c == "r" for c in letters]}
        for arm, letters in (("baseline", baseline), ("candidate", candidate))
    }
    fields = {"control": [letter.isupper() for letter in baseline], **options.pop("fields", {})}
    return table_of(arms, fields=fields, **options)


def _lists(columns):
    return {k: marks(v) if isinstance(v, str) else list(v) for k, v in columns.items()}


def _case(number, fields):
    name, inputs = f"c{number:03}", {"message": f"message {number}"}
    return Case(
        id=name,
        key=name,
        inputs=inputs,
        fields=inputs | fields,
        unit=str(fields.get("unit", name)),
        control=fields.get("control", False),
        synthetic=fields.get("synthetic", False),
    )
