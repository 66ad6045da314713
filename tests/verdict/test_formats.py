import pytest

from scaffolder.phrases import excerpt
from scaffolder.verdict.amounts import amount, figure_counts, plain, signed
from scaffolder.verdict.result import Figure


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0.0%"), (0.0001, "<0.1%"), (0.7, "70.0%"), (0.9999, ">99.9%"), (1, "100.0%")],
)
def test_a_share_is_never_rounded_to_none_or_all(value, text):
    assert amount(value, True) == text


@pytest.mark.parametrize(
    ("value", "text"), [(0.059, "+5.9"), (-0.0002, "-0.02"), (-1e-17, "0.0"), (None, "n/a")]
)
def test_a_difference_keeps_its_side_of_zero(value, text):
    assert signed(value, True) == text


@pytest.mark.parametrize(
    ("value", "text"), [(1234.56, "1,235"), (1.2345, "1.23"), (0.000123456, "0.000123"), (3.0, "3")]
)
def test_other_amounts_have_three_significant_digits(value, text):
    assert plain(value) == text


@pytest.mark.parametrize(
    ("passed", "text"),
    [(199 + 2 / 3, "of 200"), (27.999999999999996, "28 of 200"), (1 / 3, "of 200")],
)
def test_a_count_of_cases_is_never_a_fraction(passed, text):
    assert figure_counts(Figure(numerator=passed, denominator=200.0)) == text


def test_an_excerpt_is_one_bounded_line_without_control_codes():
    assert excerpt("a\n\x1b[2J 日本語") == "a \\x1b[2J 日本語"
    assert excerpt("x" * 200_000, 10) == "xxxxxxx..."


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.00002156, "seconds", "0.022 ms"),
        (0.25, "seconds", "250 ms"),
        (12.345, "seconds", "12.3 s"),
        (0, "seconds", "0 s"),
        (0.5, "dollars", "$0.50"),
        (0.000123456, "dollars", "$0.000123"),
        (1234.5, "dollars", "$1,234.50"),
    ],
)
def test_time_and_money_have_units(value, unit, text):
    assert amount(value, unit) == text
