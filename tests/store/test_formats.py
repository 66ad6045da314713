"""What was stored opens whole, and what a newer release stored is refused."""

import sqlite3

import pytest

from scaffolder.cases.case import Case
from scaffolder.errors import ScaffoldError
from scaffolder.store.cache import Generation, RowCache
from scaffolder.store.database import database_path, open_database
from scaffolder.store.row import Row, RowError
from scaffolder.store.run_records import append_record
from scaffolder.store.stored_tables import save_table, stored_table
from scaffolder.store.table import ArmRows, Label, RunFacts, Table
from scaffolder.store.traces import Traces
from support.records import read_records


def test_a_table_comes_back_as_it_was_saved(tmp_path):
    fields = {"text": "lone \ud800 and 日本語", "big": 10**30}
    cases = [Case(id=id, key=id, inputs=fields, fields=fields, unit=id) for id in "ab"]
    with open_database(tmp_path) as database:
        cache, generation = (
            RowCache(tmp_path, database, Traces(tmp_path)),
            Generation({"code": "1"}),
        )
        cache.use("baseline", generation)
        answered = cache.add(generation, Row(cases[0], "baseline", 0, '{"route": [1, null]}'))
        failed = Row(cases[1], "baseline", errors=(RowError("timeout", "too slow"),))
        rows = [answered._replace(cells={"right": True}), failed._replace(cells={"right": None})]
        arm = ArmRows(name="baseline", rows=rows)
        label = Label(column="right", case_id="a", output="x", passed=True, rows={"baseline": [0]})
        table = Table(
            cases=cases,
            arms={"baseline": arm},
            slices=["kind"],
            labels=[label],
            run=RunFacts(id="one"),
        )
        save_table(database, table)
    loaded = stored_table(tmp_path, "one")
    assert list(loaded.arms["baseline"].outputs) == [{"route": [1, None]}, None]
    assert loaded == table


def test_a_cache_from_a_newer_release_is_refused(tmp_path):
    with open_database(tmp_path) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(ScaffoldError, match="newer release"), open_database(tmp_path):
        pass
    assert sqlite3.connect(database_path(tmp_path)).execute("PRAGMA user_version").fetchone() == (
        99,
    )


def test_a_damaged_cache_gets_a_message_and_is_left_alone(tmp_path):
    database_path(tmp_path).parent.mkdir()
    database_path(tmp_path).write_bytes(b"not a database" * 100)
    with pytest.raises(ScaffoldError, match="move it away"), open_database(tmp_path):
        pass
    assert database_path(tmp_path).read_bytes() == b"not a database" * 100


def test_a_record_is_added_on_its_own_line_after_an_editor_has_saved_the_file(tmp_path):
    (tmp_path / "runs.jsonl").write_bytes(
        b'\xef\xbb\xbf{"version": 1, "id": "a"}\r\n\r\n{"version": 1}'
    )
    append_record(tmp_path, {"id": "c"})
    assert [record.get("id") for record in read_records(tmp_path)] == ["a", None, "c"]


@pytest.mark.parametrize(
    ("line", "said"), [("<<<<<<< HEAD", "merge"), ('{"version": 99}', "newer")]
)
def test_a_record_that_cannot_be_read_is_an_error_with_its_line(tmp_path, line, said):
    (tmp_path / "runs.jsonl").write_text(f'{{"version": 1}}\n{line}\n')
    with pytest.raises(ScaffoldError, match=said) as raised:
        read_records(tmp_path)
    assert raised.value.at.line == 2
