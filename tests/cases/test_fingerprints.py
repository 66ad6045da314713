import pytest

from scaffolder.cases.case import dataset_fingerprint, split_fingerprint, to_examples
from scaffolder.experiment import Splits

CSV = "message,Meta.n,control,note,split\na,3,YES,,dev\nb,4,,hm,holdout\n"
JSONL = """\
{"message": "b", "meta": {"n": 4}, "note": "hm", "split": "holdout"}
{"split": "dev", "message": "a", "meta": {"n": 3}, "control": true}
"""


@pytest.fixture
def both(load):
    def both(*file):
        cases = load(*file, control="control", splits=Splits(field="split"))
        return dataset_fingerprint(cases), split_fingerprint(cases)

    return both


def test_format_and_row_order_change_neither_fingerprint(both):
    assert (
        both(CSV) == both(JSONL, "a.jsonl") == both("- " + JSONL.replace("\n{", "\n- {"), "a.yaml")
    )


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [("dev", "train", [False, True]), ("hm", "oh", [True, False]), ("YES", "no", [True, False])],
)
def test_each_fingerprint_follows_its_own_kind_of_change(both, old, new, changed):
    assert [a != b for a, b in zip(both(CSV), both(CSV.replace(old, new)), strict=True)] == changed


def test_an_example_marks_only_the_declared_inputs(load):
    (example,) = to_examples(load("text,route,base\nHi,cards,x\n", inputs={"message": "text"}))
    assert example.inputs().toDict() == {"message": "Hi"}
    assert (example.route, example.base) == ("cards", "x")
