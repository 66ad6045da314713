import json

import pytest

from scaffolder.cases.loader import read_cases
from scaffolder.experiment import Cases


def test_an_inspect_file_works_as_it_is(load):
    chat = [{"role": "user", "content": "Hi"}]
    text = json.dumps({"id": 1, "input": chat, "target": "a", "metadata": {"Genre": "myth"}})
    (case,) = load(text, "a.jsonl", inputs={"chat": "input"}, id="id", slices=["metadata.genre"])
    assert (case.id, case.inputs, case.get("metadata.genre")) == ("1", {"chat": chat}, "myth")


def test_a_pydantic_evals_file_works_as_it_is(load):
    text = (
        "name: sums\ncases:\n- name: a\n  inputs: {question: 1+1}\n  expected_output: 2\n"
        "evaluators:\n- IsInstance: int\n"
    )
    settings = {"inputs": {"q": "inputs.question"}, "id": "name", "labels": ["expected_output"]}
    (case,) = load(text, "a.yaml", **settings)
    assert (case.line, case.inputs, case.get("expected_output")) == (3, {"q": "1+1"}, 2)


def test_a_promptfoo_file_works_as_it_is(tmp_path, load):
    (tmp_path / "long.txt").write_text("A long one")
    text = (
        "providers: [{id: echo}]\ndefaultTest: {vars: {tone: dry}}\ntests:\n"
        "- vars: {text: file://long.txt}\n- vars: {text: Hi, tone: warm}\n"
    )
    cases = load(text, "a.yaml", inputs={"text": "vars.text", "tone": "vars.tone"})
    assert [list(case.inputs.values()) for case in cases] == [["A long one", "dry"], ["Hi", "warm"]]


def test_a_promptfoo_path_starts_at_its_own_file(tmp_path, load):
    (tmp_path / "suite").mkdir()
    for name in ("doc.txt", "suite/doc.txt", "top.txt"):
        (tmp_path / name).write_text(name)
    text = "tests:\n- vars: {text: file://doc.txt}\n- vars: {text: file://../top.txt}\n"
    cases = load(text, "suite/a.yaml", inputs={"text": "vars.text"})
    assert [case.inputs["text"] for case in cases] == ["suite/doc.txt", "top.txt"]


def test_a_promptfoo_file_may_read_beside_itself_only_in_the_plans_repository(tmp_path):
    (tmp_path / "eval").mkdir()
    (tmp_path / "doc.txt").write_text("Beside")
    (tmp_path / "a.yaml").write_text("tests:\n- vars: {text: file://doc.txt}\n")
    spec = Cases(files=["../a.yaml"], inputs={"text": "vars.text"})
    [problem] = read_cases(spec, tmp_path / "eval").problems
    assert "outside the plan's folder" in problem.finding.message
    (tmp_path / ".git").mkdir()
    assert read_cases(spec, tmp_path / "eval").cases[0].inputs == {"text": "Beside"}


def test_a_whole_number_may_have_64_bits(load, fault):
    [case] = load("message\n2432902008176640000\n", types={"message": "int"})
    assert case.inputs == {"message": 2432902008176640000}
    assert "over 64 bits" in fault(f"message\n{2**64}\n", types={"message": "int"})[2]


@pytest.mark.parametrize(
    "text",
    [
        '\n{"message": "a"}\n\n{"Message": "b"}\n',
        '[\n{"message": "a"},\n\n{"message": "b"}]',
        '{"about": [1], "cases": [\n{"message": "a"},\n\n{"message": "b"}], "more": {}}',
        '\n{"message":\n"a"}\n{"message": "b"}',
    ],
)
def test_json_records_know_their_lines_in_every_layout(load, text):
    cases = load(text, "a.json")
    assert [(case.line, case.inputs["message"]) for case in cases] == [(2, "a"), (4, "b")]


def test_json_keeps_its_types_but_names_and_labels_keep_their_spelling(load):
    text = '{"id": 1.10, "message": 1.10, "version": 2.50, "n": 3, "gone": NaN}'
    (case,) = load(text, "a.jsonl", id="id", labels=["version", "n"])
    assert case.fields == {"id": "1.10", "message": 1.1, "version": "2.50", "n": 3, "gone": None}


def test_a_yaml_field_is_numbers_only_if_all_its_values_are(load):
    text = "- {message: 42, zip: 00420, v: 1.10, ok: no, n: 1}\n"
    text += "- {message: Hi, zip: 12345, v: 1.5, ok: true, n: 2.5}\n"
    first, second = (list(case.fields.values()) for case in load(text, "a.yaml"))
    assert first == ["42", "00420", "1.10", "no", 1]
    assert second == ["Hi", "12345", "1.5", "true", 2.5]


def test_keys_inside_an_input_are_left_alone(load):
    given = {"a.py": {"Message": 1}}
    assert load(json.dumps({"message": given}), "a.jsonl")[0].inputs == {"message": given}


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("a.jsonl", '{"message": "a"}\n{"message": "b"\n{"message": "c"}\n', 2),
        ("a.jsonl", '{"message": "a"}\n"b"\n', 2),
        ("a.json", '{"dev": [{"message": "a"}], "test": [{"message": "b"}]}', 1),
        ("a.yaml", "- message: a\n  message: b\n", 2),
        ("a.yaml", "- message: a\n- message: [b\n", 3),
    ],
)
def test_a_broken_file_is_reported_on_its_line(fault, name, text, line):
    assert fault(text, name)[:2] == ("case-file-unreadable", line)


@pytest.mark.parametrize("name", ["a.jsonl", "a.yaml"])
@pytest.mark.parametrize("depth", [100, 500, 10_000])
def test_deep_nesting_is_refused(fault, name, depth):
    assert fault(f'{{"message": {"[" * depth}{"]" * depth}}}', name)[0] == "case-too-large"


@pytest.mark.parametrize("value", ['"\\ud83d"', "9" * 30])
def test_a_value_that_cannot_be_stored_is_reported(fault, value):
    assert fault(f'{{"message": {value}}}', "a.jsonl")[:2] == ("bad-value", 1)


@pytest.mark.parametrize(
    "text",
    [
        '{"message": "a"}\n{"message": "b", "route": 1, "route": 2}\n{"message": "c"}',
        '[{"message": "a"},\n{"message": {"route": 1, "route": 2}}]',
        '{"cases": [{"message": "a"},\n{"message": "b", "route": 1, "route": 2}],\n"more": {}}',
    ],
)
def test_a_key_that_a_json_record_has_twice_is_refused(fault, text):
    rule, line, said = fault(text, "a.json")
    assert (rule, line) == ("case-file-unreadable", 2)
    assert "`route` twice" in said


def test_inside_a_record_that_is_read_whole_yaml_has_the_numbers_of_json(load):
    text = (
        "- {vars: {v: 1.10}, call: {pay: [5.00], zip: 00420}}\n"
        "- {vars: {v: 2}, call: {pay: [5], zip: 10001}}"
    )
    cases = load(text, "c.yaml", inputs={"v": "vars.v"}, reads=["call"])
    assert [case.inputs["v"] for case in cases] == ["1.10", "2"]
    assert [case.get("call") for case in cases] == [
        {"pay": [5], "zip": zip} for zip in ("00420", "10001")
    ]


@pytest.mark.parametrize(
    "tests", ["file://more.csv", "more.csv", "[file://more.csv]", "[{message: a}, file://more.csv]"]
)
def test_promptfoo_tests_in_another_file_are_named(fault, tests):
    assert "list more.csv in `data.cases`" in fault(f"prompts: [a]\ntests: {tests}", "c.yaml")[2]


def test_a_stray_word_in_such_a_record_changes_no_other_case(load):
    amounts = ["5", "unknown", "7.50", "9"]
    text = "".join(f"- {{message: m{each}, call: {{pay: {each}}}}}\n" for each in amounts)
    cases = load(text, "c.yaml", reads=["call"])
    assert [case.get("call.pay") for case in cases] == [5, "unknown", 7.5, 9]
