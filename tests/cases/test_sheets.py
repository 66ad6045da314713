import csv

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.formats.writing import write_records
from scaffolder.errors import ScaffoldError


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("=+-@'\u2060\",;\t\r\n aé", max_size=6), min_size=1, max_size=8))
@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl"])
def test_any_text_is_read_back_as_it_was_written(tmp_path, suffix, texts):
    rows = [{"id": str(n), "a": {"text": text}} for n, text in enumerate(texts)]
    write_records(path := tmp_path / f"sheet.{suffix}", ["id", "a.text"], iter(rows))
    assert read_records(path, ["id", "a.text"]).rows == rows


def test_a_formula_stays_text_and_a_number_stays_a_number(tmp_path):
    values = ["=1+1", "+1", "-1", "@a", "\t=1", -1, True, None]
    write_records(path := tmp_path / "a.csv", ["=v"], ({"=v": value} for value in values))
    cells = [cell for (cell,) in csv.reader(path.read_text("utf-8-sig").splitlines())]
    assert cells == ["'=v", "'=1+1", "'+1", "'-1", "'@a", "'\t=1", "-1", "true", ""]


def test_a_failure_midway_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a.csv").write_text("old")
    with pytest.raises(ZeroDivisionError):
        write_records(path, ["v"], ({"v": 1 / n} for n in (1, 0)))
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("a.csv", "old")]


def test_a_ragged_sheet_is_an_error_and_not_a_lost_row(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,label\n1,pass,oops\n")
    with pytest.raises(ScaffoldError, match=r"a\.csv:2"):
        read_records(path, ["id", "label"])
