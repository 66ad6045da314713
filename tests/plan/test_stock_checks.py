import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scaffolder import is_json, matches, parse_json
from scaffolder.plan.expressions import ExpressionError, parse
from scaffolder.plan.formulas import parse_value, sum_expression


def run(text, **row):
    expression = parse(text)
    return expression.function(*(row[name] for name in expression.names))


@pytest.mark.parametrize("value", ['{"a": 1}', " [1]\n", "3", '"a"', "null", {"a": 1}, []])
def test_json_is_recognised(value):
    assert run("is_json(output)", output=value) is True


@pytest.mark.parametrize(
    "value", ["", None, "{'a': 1}", "NaN", "[1,]", "{} {}", "```json\n{}\n```", "[" * 5000]
)
def test_other_text_is_no_json_and_cannot_be_read(value):
    assert run("is_json(output)", output=value) is False
    with pytest.raises(ValueError, match="is_json"):
        run("json(output) == 1", output=value)


def test_a_field_is_read_from_json_text_in_composed_form():
    test = "is_json(output) and json(output).city == case.city"
    assert run(test, case={"city": "Orléans"}, output='{"city": "Orle\\u0301ans"}')
    assert not run(test, case={"city": "Orléans"}, output="Orléans")


@settings(derandomize=True, max_examples=50)
@given(st.recursive(st.integers() | st.booleans(), lambda inner: st.lists(inner, max_size=3)))
def test_whatever_is_written_as_json_is_read_back(value):
    assert is_json(json.dumps(value)) and parse_json(json.dumps(value)) == value


@settings(derandomize=True, max_examples=200)
@given(
    st.text("ab1é -\n", max_size=6),
    st.sampled_from([r"^\d+$", r"\bab\b", r"(?i)A|B$", r"[0-9]{1,2}-\w", r"^(a+)+$", r"a.b"]),
)
def test_a_pattern_matches_as_in_python(text, pattern):
    assert matches(text, pattern) == bool(re.search(pattern, text))


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(a|aa)*$", "(.*a){20}$"])
def test_a_pattern_that_would_run_away_gives_its_answer(pattern):
    assert not matches("a" * 100_000 + "!", pattern)


def test_a_word_boundary_needs_no_raw_string():
    assert run(r'matches(output, "\bcat\b")', output="a cat") is True


def test_only_text_is_matched():
    assert not matches(None, "")
    assert matches("a\ud83d", "^a.$")
    with pytest.raises(TypeError, match="takes text"):
        matches({"a": 1}, "a")


def test_a_column_may_have_the_name_of_a_stock_check():
    assert run('matches and json and matches(output, "a")', matches=True, json=True, output="a")
    assert parse_value("median").kind == parse_value("always and p95").kind == "rate"
    assert parse_value("median(median)").expression.columns == ["median"]


@pytest.mark.parametrize(("sign", "size"), [("&", 1), ("|", 4), ("-", 2)])
def test_sets_are_combined(sign, size):
    text = f"len(set(output) {sign} set(case.names))"
    assert run(text, output=["a", "b", "b", "c"], case={"names": ["c", "d"]}) == size


@pytest.mark.parametrize(("output", "said"), [("1, 2", "not a list"), ([1], "only one of the")])
@pytest.mark.parametrize("sign", "&|")
def test_sets_that_would_silently_differ_are_an_error(sign, output, said):
    with pytest.raises(TypeError, match=said):
        run(f"len(set(output) {sign} set(case.ids))", output=output, case={"ids": ["1"]})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("output == 1 | output == 2", "takes two sets"),
        ("len(output.names & set(case.names))", "`output.names` is not one"),
        ("len(set(output) - case.names)", "`case.names` is not one"),
        ("set(output) & {1}", "gives a set"),
        ("matches(output)", "number of arguments"),
        ("matches(output, 3)", "a pattern is text"),
        ('matches(output, "a(?!b)")', "look-around"),
        (r'matches(output, "(a)\1")', "backreferences"),
        ("p95(seconds) < 2", "cannot be called here"),
    ],
)
def test_a_misuse_is_refused_before_any_run(text, said):
    with pytest.raises(ExpressionError, match=said):
        parse(text)


def test_the_sum_of_a_mapping_s_field_gets_a_column():
    formula = parse_value('sum(grade.hits) / sum(grade["all told"])')
    assert formula.expression.columns == ["grade"]
    arithmetic, grade = sum_expression(formula), {"hits": 1, "all told": 4}
    cells = [formula.summed_fields[name].function(grade) for name in arithmetic.names]
    assert arithmetic.function(*cells) == 0.25


@pytest.mark.parametrize("text", ["a", "a\n", "b\n", "a\n\n", "a\\z\n"])
@pytest.mark.parametrize("pattern", [r"a\z", r"a\z|b$", r"a\n\z", r"a\\z$"])
def test_the_very_end_is_after_a_line_break(text, pattern):
    in_python = re.sub(r"(?<!\\)\\z", r"\\Z", pattern)
    assert matches(text, pattern) == bool(re.search(in_python, text))
