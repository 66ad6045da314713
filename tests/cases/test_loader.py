import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from scaffolder.cases.loader import load_cases
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Cases, Splits

FAMILIES = "message,family\na,x\nb,x\nc,007\n"


def test_booleans_are_read_however_they_are_spelled(load):
    cases = load("message,c\na,TRUE\nb,no\nc,0\nd,Yes\ne,\n", control="c")
    assert [case.control for case in cases] == [True, False, False, True, False]
    assert cases[1].get("c") is False


def test_synthetic_and_withheld_default_to_fields_of_those_names(load):
    first, second = load("message,Synthetic,withheld\na,y,\nb,,1\n")
    assert (first.synthetic, first.withheld, second.synthetic, second.withheld) == (1, 0, 0, 1)


def test_a_thousand_bad_cells_give_three_findings_and_a_count(read):
    problems = read("message,c\n" + "a,maybe\n" * 1000, control="c").problems
    assert [(p.rule, p.finding.at.line) for p in problems] == [
        ("bad-boolean", n) for n in (2, 3, 4)
    ]
    assert "997 more" in problems[-1].finding.message


def test_declared_types_are_applied(load):
    types = {"n": "int", "x": "float", "j": "json", "gap": "int"}
    (case,) = load('message,n,x,j,gap\na,3.0,1.10,"{""k"": [1]}",\n', types=types)
    assert case.fields == {"message": "a", "n": 3, "x": 1.1, "j": {"k": [1]}, "gap": None}


@pytest.mark.parametrize(
    ("kind", "cell"),
    [("int", "3.5"), ("int", "3.000"), ("float", "1,234"), ("float", "nan"), ("json", "['a']")],
)
def test_a_cell_that_is_not_of_its_type_is_never_guessed_at(fault, kind, cell):
    assert fault(f'message,v\na,"{cell}"\n', types={"v": kind})[:2] == ("bad-value", 2)


@pytest.mark.parametrize("test", [lambda case: case["message"], lambda case: 1 / 0])
def test_a_test_that_raises_or_is_not_boolean_is_a_bad_value(fault, test):
    assert fault("message\na\n", control=test)[:2] == ("bad-value", 2)


def test_a_test_on_an_absent_field_is_left_to_the_checker_but_stops_a_run(tmp_path, read):
    given = {"control": lambda case: case["route"] == "none", "reads": ["route"]}
    assert read("message\na\n", **given).problems == []
    with pytest.raises(ScaffoldError, match="route"):
        load_cases(Cases(files=["cases.csv"], inputs={"m": "message"}, **given), tmp_path)


@pytest.mark.parametrize(
    ("text", "name", "rule", "place"),
    [
        (None, "cases.csv", "case-file-missing", ("data", "cases", 0)),
        ("", "cases.csv", "case-file-empty", ("data", "cases", 0)),
        ("message\n", "cases.csv", "case-file-empty", ("data", "cases", 0)),
        ('{"cases": []}', "cases.json", "case-file-empty", ("data", "cases", 0)),
        ("message\na\n", "cases.parquet", "case-file-unreadable", ("data", "cases", 0)),
        ("message\na\n", "cases.xlsx", "case-file-unreadable", 1),
        ("version https://git-lfs.github.com/spec/v1\n", "cases.xlsx", "lfs-pointer", 1),
        ("mesage\na\n", "cases.csv", "missing-field", ("data", "inputs", "message")),
        ('{"message": "a"}\n{"other": 1}', "cases.jsonl", "missing-field", 2),
    ],
)
def test_one_cause_gives_one_finding(fault, text, name, rule, place):
    assert fault(text, name)[:2] == (rule, place)


def test_a_case_over_the_limit_is_refused(fault):
    assert fault(f"message\na\n{'x' * 17_000_000}\n")[:2] == ("case-too-large", 3)


def test_an_id_used_in_two_files_points_at_both(tmp_path, read):
    (tmp_path / "more.jsonl").write_text('{"id": 1, "message": "b"}')
    (problem,) = read("id,message\n1 ,a\n", id="id", files=["cases.csv", "more.jsonl"]).problems
    assert (problem.rule, problem.finding.at.file.name) == ("duplicate-id", "more.jsonl")
    assert [place.line for place in problem.finding.related] == [2]


def test_ids_and_keys_do_not_depend_on_row_order(read):
    def names(rows):
        cases = read("\n".join(["message,route", *rows])).cases
        return [(case.id, case.key, case.unit, case.fields) for case in cases]

    rows = ["a,x", "a,y", "b,x"]
    assert names(rows) == names(rows[::-1])
    assert [len(set(each)) for each in list(zip(*names(rows), strict=True))[:3]] == [3, 3, 2]


def test_a_key_follows_the_inputs_alone(load):
    def key(text, **inputs):
        return load(text, inputs=inputs)[0].key

    first = key("a,b,note\n1,2,x\n", p="a", q="b")
    assert first == key("c,a\n2,1\n", q="c", p="a")
    assert first != key("a,b\n1,2\n", p="b", q="a")


def test_families_set_the_split_and_the_unit_unless_resample_says_otherwise(load):
    splits = Splits(by="family", dev=["x"], holdout=["007"])
    cases = load(FAMILIES, splits=splits)
    assert [(c.split, c.unit) for c in cases] == [("dev", "x"), ("dev", "x"), ("holdout", "007")]
    assert len({case.unit for case in load(FAMILIES, splits=splits, resample="case")}) == 3


@pytest.mark.parametrize(
    ("holdout", "rule", "place"),
    [
        (["007", "x"], "family-in-two-splits", ("data", "splits", "holdout", 1)),
        (["007", "z"], "unknown-split", ("data", "splits", "holdout", 1)),
        ([], "family-in-no-split", 4),
    ],
)
def test_faults_in_lists_of_families_are_found(fault, holdout, rule, place):
    splits = Splits(by="family", dev=["x"], holdout=holdout)
    assert fault(FAMILIES, splits=splits)[:2] == (rule, place)


@pytest.mark.parametrize(
    ("cell", "rule"),
    [("HOLDOUT", "family-in-two-splits"), ("exam", "unknown-split"), ("", "missing-field")],
)
def test_faults_in_a_split_field_are_found(fault, cell, rule):
    text = f"message,family,split\na,x,Dev\nb,x,{cell}\n"
    assert fault(text, splits=Splits(field="split", by="family"))[:2] == (rule, 3)


PIECES = [
    *("message", "id", "c", "cases", "a.b", "id.x", "1.10", "1e999", "true", "null", "@a/b", "@."),
    *('"message"', '"id"', '"c"', '"cases"', '{"message": ', "- message: ", "message,id,c\n"),
    *'{}[]",:;\t\n\r\0&*- é',
]


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=25), st.sampled_from(["csv", "json", "yaml"]))
def test_any_text_gives_cases_or_problems_and_never_an_exception(read, pieces, suffix):
    found = read("".join(pieces), f"a.{suffix}", id="id", control="c", types={"a.b": "json"})
    assert found.cases or found.problems
