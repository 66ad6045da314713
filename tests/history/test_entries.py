import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaffolder.errors import ScaffoldError
from scaffolder.history.entries import entries_with_records, read_entries
from scaffolder.report.history_text import history_json, history_text
from support.entries import arm, record

RECORD = json.dumps(record(arm("old"), arm("new"), ship=True))


def save(folder, *records):
    (folder / "runs.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))


def test_a_merge_may_reorder_and_double_lines(tmp_path):
    early, late = (record(arm("a"), arm("b"), id=d, date=d) for d in ("2026-01-01", "2026-02-01"))
    save(tmp_path, late, early, late)
    assert [each.id for each in read_entries(tmp_path)] == ["2026-01-01", "2026-02-01"]


@given(st.data())
def test_an_edited_record_is_shown_or_refused_with_its_line(tmp_path_factory, data):
    folder, edited = tmp_path_factory.getbasetemp(), json.loads(RECORD)
    part, key = edited, data.draw(st.sampled_from(sorted(edited)))
    while isinstance(part[key], dict) and part[key] and data.draw(st.booleans()):
        part = part[key]
        key = data.draw(st.sampled_from(sorted(part)))
    part[key] = data.draw(st.sampled_from([..., None, "", "x", -1, float("nan"), [], {}, [{}]]))
    if part[key] is ...:
        del part[key]
    save(folder, record(arm("a"), arm("b")), edited)
    try:
        recorded = entries_with_records(folder)
    except ScaffoldError as error:
        outcome = error.at.line
    else:
        json.dumps(history_json(recorded), allow_nan=False)
        outcome = history_text([entry for entry, _ in recorded]).count("holdout,")
    assert outcome == 2


def test_history_never_shows_the_value_of_the_known_rows_alone(tmp_path):
    score = {"value": 0.9, "least": 0.45, "most": 0.95, "unknown": 100}
    save(tmp_path, record(arm("old"), arm("new", score)))
    said = history_text(read_entries(tmp_path))
    assert "45.0% to 95.0%" in said
    assert "90.0%" not in said


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"judge": "j2"}, "the judge changed from none to j2"),
        ({"answered_by": ["m1-b"]}, "the model's version changed from m1-a to m1-b"),
        ({"labels_fingerprint": "more"}, "the labels changed"),
    ],
)
def test_a_run_is_compared_with_the_last_on_its_own_split(tmp_path, change, said):
    arms, seen = (arm("old"), arm("new")), {"answered_by": ["m1-a"]}
    between = record(*arms, split="dev", **seen | change)
    save(
        tmp_path, record(*arms, date="2026-01-01", **seen), between, record(*arms, **seen | change)
    )
    assert history_text(read_entries(tmp_path)).count(said) == 1


def test_an_arms_scores_and_decision_share_a_line_under_the_run(tmp_path):
    save(tmp_path, record(arm("old"), arm("new"), id="20260102-122241-7330", ship=True))
    header, title, row = history_text(read_entries(tmp_path)).splitlines()
    assert title.startswith("20260102-122241-7330: holdout, ")
    assert row[header.index("decision") :] == "better, ships"
    assert len(row) <= 100
