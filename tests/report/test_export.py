import csv
from random import Random

from scaffolder.cases.formats.writing import write_records
from scaffolder.report.export import export_rows
from support.tables import set_reasons, spoil, table_of, two_arms


def rows_of(table):
    return list(export_rows(table)[1])


def test_each_row_holds_one_case_arm_and_repeat():
    fields = {"topic": ["card", "loan"], "control": "01"}
    options = {"repeats": 2, "slices": ["topic"], "judged": {"correct": []}}
    table = two_arms("11 10", "01 11", fields=fields, **options)
    set_reasons(table, "baseline", "correct", ["a", "b", "c", "rude"])
    rows = rows_of(spoil(table, "candidate", [2]))
    assert len({(row["id"], row["arm"], row["repeat"]) for row in rows}) == len(rows) == 8
    assert rows[5] == {
        "id": "c001",
        "arm": "baseline",
        "repeat": 2,
        "slice.topic": "loan",
        "control": True,
        "synthetic": False,
        "input.message": "message 1",
        "output": "baseline says 3",
        "seconds": 0.1,
        "tokens": None,
        "cost": None,
        "correct": False,
        "reason.correct": "rude",
        "error_kind": None,
        "error": None,
    }
    failed = [rows[6][name] for name in ("output", "correct", "error_kind", "error")]
    assert failed == [None, None, "app", "ValueError: no route"]


def test_no_name_hides_another():
    columns = {"arm": ["left"], "error": [3], "column.arm": ["own"], "message": [True]}
    table = table_of({"old": columns}, fields={"id": ["x"]}, slices=["id", "message"])
    names, [row] = export_rows(table)
    assert len(set(names)) == len(names)
    assert (row["arm"], row["column.arm"], row["column.column.arm"]) == ("old", "left", "own")
    assert (row["id"], row["slice.id"], row["column.error"]) == ("c000", "x", 3)


def test_a_formula_stays_text_in_a_sheet(tmp_path):
    table = table_of({"old": {"gain": [-2], "output": ["=1+1"]}})
    write_records(tmp_path / "rows.csv", *export_rows(table))
    [row] = csv.DictReader((tmp_path / "rows.csv").read_text("utf-8-sig").splitlines())
    assert (row["output"], row["gain"]) == ("'=1+1", "-2")


def sealed(order, controls):
    arms = {
        arm: {
            "correct": [n % step > 0 for n in order],
            "length": list(order),
            "quote": [f"SECRET {n}" for n in order],
        }
        for arm, step in (("baseline", 2), ("candidate", 5))
    }
    fields = {"topic": [f"SECRET {n}" for n in order], "control": [n < controls for n in order]}
    table = table_of(arms, fields=fields, slices=["topic"], run={"split": "holdout"})
    return rows_of(spoil(table, "baseline", [order.index(7)], message="SECRET"))


def test_a_sealed_export_is_the_same_whichever_cases_failed():
    rows = sealed(range(20), controls=5)
    assert rows == sealed(Random(1).sample(range(20), 20), controls=5)
    assert ",".join(rows[0]) == "case,arm,repeat,control,synthetic,correct,error_kind"
    assert sum(row["correct"] for row in rows if row["arm"] == "candidate") == 16


def test_a_sealed_export_drops_a_flag_that_would_single_out_a_case():
    assert "control" not in sealed(range(20), controls=1)[0]
