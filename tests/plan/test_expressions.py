import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scaffolder.plan.expressions import ExpressionError, UnsafeExpressionError, parse
from scaffolder.plan.formulas import parse_flag, parse_value
from scaffolder.plan.inference import Typing

ROW = {
    "case": {"route": "cards", "n": "3", "vip": "no", "meta": {"tags": ["a", "b"]}},
    "output": {"route": " Cards ", "count": 3, "items": [1, 2]},
    "acted": True,
    "size": 4,
}
TYPING = Typing({"route": str, "n": str}.get, {"acted": bool, "size": int})


def run(text):
    expression = parse(text)
    return expression.function(*(ROW[name] for name in expression.names))


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("output.route.strip().lower() == case.route", True),
        ("output.count", 3),
        ("len(output.items) + size", 6),
        ("'b' in case.meta.tags and acted == true", True),
        ("sum(x * 2 for x in output['items'] if x > 1)", 4),
        ("1 < size <= 4", True),
        ("case.get('absent') is null", True),
        ("case.vip or 'none'", "no"),
    ],
)
def test_an_expression_reads_fields_and_columns(text, result):
    assert run(text) == result


@pytest.mark.parametrize(
    "text", ["output.count == case.n", "case.n in [3]", "case.n * 2", "not case.vip"]
)
def test_text_used_as_something_else_raises_and_names_the_fix(text):
    with pytest.raises(TypeError, match=r"data\.types"):
        run(text)


@pytest.mark.parametrize(
    "text",
    [
        "output.items == case.ids.split(';')",
        "set(output.items) == set(case.ids.split(';'))",
        "set(output.items) == output.items",
        "'1' in case.answers",
        "any(each in output.route for each in case.answers)",
        "len(case.numbers)",
        "len([each for each in [case] if each.vip])",
    ],
)
def test_a_list_that_is_text_or_holds_text_never_gives_a_silent_answer(text):
    case = ROW["case"] | {"ids": "1;2", "answers": '["12", "a"]', "numbers": "[1, 2]"}
    expression, row = parse(text), ROW | {"case": case}
    with pytest.raises(TypeError, match=r"data\.types"):
        expression.function(*(row[name] for name in expression.names))


def test_text_in_brackets_is_still_text_and_unequal_lists_are_just_unequal():
    assert parse("'b' in case.text").function({"text": "[1] a b [2]"})
    assert run("output.items == [1, 3]") is False


@pytest.mark.parametrize(
    "text",
    [
        *("__import__('os')", "output.__class__", "eval('1')", "(lambda: 1)()", "9 ** 9 ** 9"),
        *("'{0.__class__}'.format(case)", "f'{case}'", "(x := 1)", "sorted(case, key=len)"),
        *("[len('a') for len in [1]]", "output.items.append(1)", "_equal(1, 1)", "[*case]"),
    ],
)
def test_what_is_outside_the_subset_is_refused(text):
    with pytest.raises(UnsafeExpressionError):
        parse(text)


@pytest.mark.parametrize("text", ["(" * 2000 + ")" * 2000, "not " * 999 + "a", "1+" * 2000 + "1"])
def test_a_deep_expression_is_refused(text):
    with pytest.raises(ExpressionError):
        parse(text)


def test_a_value_is_a_rate_a_mean_or_arithmetic_over_sums():
    texts = "acted", "sum(output.items) > 1", "mean(size)", "1 - sum(size) / sum(acted)"
    assert [parse_value(text).kind for text in texts] == ["rate", "rate", "mean", "pooled"]
    with pytest.raises(ExpressionError, match="not the sum"):
        parse_value("sum(size) / size")


def test_a_flag_is_a_field_or_a_test():
    assert parse_flag("is control") == "is control"
    assert parse_flag("case.meta.control") == "meta.control"
    assert parse_flag("case.route == 'cards'").function(ROW["case"]) is True


LEAVES = [
    *("acted", "size", "case.route", "case.n", "output", "output.count", "output.items"),
    *("0", "2", "1.5", "'a'", "true", "null", "len", "open", "x"),
]
SHAPES = [
    *(f"({{}} {op} {{}})" for op in ("+", "-", "*", "/", "//", "%", "and", "or", "==", "<", "in")),
    *(f"{name}({{}})" for name in ("not ", "-", "abs", "round", "len", "str", "int", "float")),
    *("max({}, {})", "round({}, 1)", "sum({} for x in {})", "({} if acted else {})", "({})[0]"),
    *("({}).lower()", "({}).count({})", "({}).gi_frame", "({})({})", "({}).__doc__"),
]
EXPRESSIONS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.builds(str.format, st.sampled_from(SHAPES), inner, inner),
    max_leaves=6,
)


@settings(max_examples=400)
@given(EXPRESSIONS)
def test_an_accepted_expression_reaches_no_attribute_and_has_the_inferred_type(text):
    try:
        expression = parse(text)
    except ExpressionError:
        return
    nodes = list(ast.walk(ast.parse(expression.python)))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    assert all(node in called for node in nodes if isinstance(node, ast.Attribute))
    try:
        result = run(text)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return
    inferred = TYPING.of(expression.tree)
    assert inferred is None or isinstance(result, int | float if inferred is float else inferred)
