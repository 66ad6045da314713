import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaffolder.cases.formats.writing import guard
from scaffolder.cases.labels import normalised, read_labels, stamp
from scaffolder.cases.loader import load_cases
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Cases
from scaffolder.measures import HumanLabels, Judged
from support.judged_project import CASES
from support.repos import write

SPEC = Cases(files=["cases.csv"], inputs={"message": "message"}, id="id")
SHEET = "case_id,message,output,label,column,stamp\n"


@pytest.fixture
def read(tmp_path):
    def read(text, file="labels.csv", cases=CASES, **settings):
        write(tmp_path, {"cases.csv": cases, file or "unused": text})
        column = Judged("polite", "?", sees=["message"], human=HumanLabels(file=file, **settings))
        return read_labels(column, SPEC, load_cases(SPEC, tmp_path), tmp_path)

    return read


def drawn(n, label, *, shown=None, stamped=None, column="polite"):
    message = f"message {n}"
    mark = stamp({"message": stamped or message}, 3)
    return f"m{n:02},{shown or message},Hi,{label},{column},{mark}\n"


def test_labels_are_read_however_they_are_typed_and_saved(read):
    words = ["PASS", "fail", " Yes ", "no", "TRUE", "False", "1", "0", ""]
    rows = "".join(f"m{n:02};Hi;{word}\r\n" for n, word in enumerate(words))
    labels = read(f"\ufeffMy labels\r\n\r\nCase ID; Output ;LABEL\r\n{rows}".encode())
    assert [label.passed for label in labels] == [True, False] * 4
    assert not any(label.random for label in labels)


def test_json_labels_may_be_booleans_and_their_outputs_data(read):
    row = {"id": "m01", "output": {"a": 1}, "label": False}
    [label] = read(json.dumps(row), "labels.jsonl", random_sample=True)
    assert (label.case.id, label.outputs[0].text, label.passed) == ("m01", '{"a": 1}', False)
    assert label.random


def test_labels_may_be_in_the_cases(read):
    cases = "id,message,Output,OK,Why\na,one,Hi,yes,Warm\nb,two,Hi,,\n"
    [label] = read("", None, cases, label="ok", reason="why")
    assert (label.case.id, label.outputs[0].text, label.passed, label.reason) == (
        "a",
        "Hi",
        True,
        "Warm",
    )


def test_a_row_with_no_id_is_matched_by_its_fields_or_stands_alone(read):
    known, other = read("message,output,label\nmessage 3,Hi,pass\nsomething new,Hi,fail\n")
    assert (known.case.id, other.case, other.seen) == ("m03", None, {"message": "something new"})


def test_a_label_given_twice_counts_once(read):
    assert len(read("id,output,label\nm01,Hi,pass\nm01,Hi ,yes\n")) == 1


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("id,output,label\nm01,Hi,pass\nm02,Hi,maybe\n", "`maybe` is neither"),
        ("id,output,label\nm01,Hi,pass\nm99,Hi,pass\n", "no case has the id `m99`"),
        ("id,output,label\nm01,Hi,pass\nm01, Hi,fail\n", "opposite label on line 2"),
        ("id,output,label\nm01,Hi,pass\n,Hi,fail\n", "lacks `message`"),
        (SHEET + drawn(1, "pass") + drawn(2, "pass", shown="old", stamped="old"), "has changed"),
        (SHEET + drawn(1, "pass") + drawn(2, "pass", column="brief"), "is for `brief`"),
        (SHEET + drawn(1, "pass") + drawn(2, "pass").replace("-v2-", "-v3-"), "version 3"),
    ],
)
def test_a_bad_row_is_an_error_with_its_line(read, text, says):
    with pytest.raises(ScaffoldError, match=says) as caught:
        read(text)
    assert (caught.value.at.file.name, caught.value.at.line) == ("labels.csv", 3)


def test_a_field_that_a_spreadsheet_rewrote_does_not_make_a_label_stale(read):
    [label] = read(SHEET + drawn(1, "pass", shown="1-Mar"))
    assert (label.seen, label.random) == ({"message": "message 1"}, True)


@pytest.mark.parametrize(("marks", "random"), [("1111    ", True), ("1  1  1 ", False)])
def test_stopping_early_leaves_a_random_sample_and_picking_rows_does_not(read, marks, random):
    labels = read(SHEET + "".join(drawn(n, mark) for n, mark in enumerate(marks)))
    assert {(label.random, label.picked) for label in labels} == {(random, not random)}


@given(st.text("ab=-\n 1"))
def test_an_output_is_known_again_after_a_spreadsheet(text):
    assert normalised(guard(text).replace("\n", "\r\n") + " ") == normalised(text)


def test_json_is_known_whatever_its_spacing_but_other_differences_count():
    assert normalised('{"a":[1,2]}') == normalised('{\n  "a": [1, 2]\n}')
    assert len(set(map(normalised, ["Yes", "yes", "420", "00420", "a b", "a  b"]))) == 6
