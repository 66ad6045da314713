import copy
import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaffolder.cases.formats.writing import to_cell
from scaffolder.cases.labels import as_text
from scaffolder.plan.expressions import parse
from scaffolder.worker.decimals import ScorerDecimal, loads
from scaffolder.worker.outputs import to_json

BILL = to_json({"a": Decimal("0.10"), "b": Decimal("0.20"), "c": Decimal("0.30"), "rate": 1e-7})


@given(st.decimals(allow_nan=False, allow_infinity=False), st.floats(-1e300, 1e300))
def test_a_decimal_keeps_its_digits_and_a_float_stays_a_float(number, plain):
    text = to_json({"E": [number, plain]})
    exact, other = copy.deepcopy(loads(text))["E"]
    assert (str(exact), type(other), other) == (str(number), float, plain)
    assert json.loads(text) == {"E": [float(number), plain]}


@pytest.mark.parametrize(
    "text",
    [
        "output.a + output.b == output.c and str(output.c) == '0.30'",
        "0.1 + output.b == 0.3 and output.c - 0.1 >= 0.2 and output.a != 0.11",
        "output.a * 3 == case.total and case.total / output.a == 3 and output.c % 0.1 == 0",
        "sum([output.a, output.b]) in {0.3} and max(output.a, 0.05) == 0.1",
        "abs(-output.c + output.a) <= 0.2 and round(output.a * 26.75, 2) == 2.68",
        "int(output.c * 10) == 3 and float(output.c) == 0.3 and [output.c] == [case.total]",
    ],
)
def test_an_expression_uses_decimal_arithmetic(text):
    expression, row = parse(text), {"case": {"total": 0.3}, "output": loads(BILL)}
    assert expression.function(*map(row.get, expression.names)) is True


def test_a_scorer_gets_a_decimal_that_also_works_with_floats():
    bill = loads(BILL, ScorerDecimal)
    assert bill["a"] + bill["b"] == Decimal("0.3") == bill["c"] == 0.3
    assert abs(0.3 - bill["c"]) == 0
    assert str(bill["c"].quantize(Decimal("0.001"))) == "0.300"


def test_judges_and_exports_show_the_digits():
    assert as_text(loads(BILL)) == '{"a": 0.10, "b": 0.20, "c": 0.30, "rate": 1e-07}'
    assert to_cell(loads(BILL)) == '{"a":0.10,"b":0.20,"c":0.30,"rate":1e-07}'
