from scaffolder.cases.case import Case
from scaffolder.curation.rotation import rotate, unchanged_since

PASS, FAIL, ERROR = {"ok": 1.0}, {"ok": 0.0}, {}


def case(id, kind="a", family=None, split="holdout", text=None, control=False):
    named = {"id": id, "key": id, "unit": id, "family": family, "split": split}
    return Case(**named, inputs={"m": text or id}, fields={"kind": kind}, control=control)


def ids(cases):
    return sorted(each.id for each in cases)


def test_a_case_is_unchanged_since_its_results_last_moved():
    first = {"same": [PASS, PASS], "moved": [FAIL, FAIL], "hid": [PASS, PASS], "torn": [PASS, PASS]}
    second = {
        "same": [PASS, PASS],
        "moved": [PASS, PASS],
        "hid": [ERROR, PASS],
        "torn": [PASS, FAIL],
    }
    second |= {"new": [FAIL, FAIL], "lost": [ERROR, ERROR]}
    assert unchanged_since([first, second]) == {"same": 0, "hid": 0, "moved": 1, "new": 1}


def test_the_stalest_leave_and_traces_of_their_kind_arrive():
    cases = [case("old"), case("older", "b"), case("young"), case("unrun")]
    fresh = [case("a1"), case("b1", "b"), case("c1", "c"), case("a2", control=True)]
    rotation = rotate(cases, fresh, {"old": 1, "older": 0, "young": 2}, count=2, category="kind")
    assert (ids(rotation.leaving), ids(rotation.arriving)) == (["old", "older"], ["a1", "b1"])


def test_a_family_is_as_stale_as_its_liveliest_case_and_leaves_whole():
    cases = [case(id, family=id[0]) for id in ("x1", "x2", "y1", "y2")]
    fresh = [case(id, family=id) for id in "pqr"]
    rotation = rotate(cases, fresh, {"x1": 0, "x2": 5, "y1": 1, "y2": 1}, count=1)
    assert (ids(rotation.leaving), len(rotation.arriving)) == (["y1", "y2"], 2)


def test_a_trace_with_known_inputs_or_a_known_family_is_not_fresh():
    cases = [case("h", family="x"), case("d", family="y", split="dev")]
    fresh = [case("t1", family="y"), case("t2", family="z", text="d")]
    rotation = rotate(cases, fresh, {"h": 0}, count=1, category="kind")
    assert (rotation.leaving, rotation.short) == ([], {("a", False)})
