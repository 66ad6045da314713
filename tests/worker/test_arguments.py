import dataclasses
import datetime
import enum
import functools
import typing
from collections.abc import Mapping, Sequence
from decimal import Decimal

import pydantic
import pytest

from scaffolder.worker.arguments import InputTypeError, argument_builder
from support.workers import app, oldest_python


class Tier(enum.Enum):
    GOLD = "gold"


class Order(pydantic.BaseModel):
    total: int


@dataclasses.dataclass
class Basket:
    orders: list[Order]


def received(annotation, value, decorate=lambda function: function):
    def run(x): ...

    run.__annotations__ = {"x": annotation, "other": "OnlyForTheTypeChecker"}
    return argument_builder(decorate(run), ["x", "other"])({"x": value})["x"]


@pytest.mark.parametrize(
    ("annotation", "needed"),
    [
        *((each, "json") for each in (list, list[str], dict, Sequence[str], Mapping[str, int])),
        *((each, "json") for each in (Order, Basket, "list[Order] | None", tuple[str, ...])),
        *((each, "int") for each in (int, int | None, "typing.Optional[int]", typing.Literal[1])),
        (typing.NewType("Count", int), "int"),
        (typing.Annotated[float, "metres"], "float"),
        (bool, "bool"),
    ],
    ids=str,
)
def test_text_is_refused_where_something_else_is_declared(annotation, needed):
    with pytest.raises(InputTypeError, match=f"`{needed}` under `data.types`"):
        received(annotation, "1", functools.cache)


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        *((each, "1", "1") for each in (str, str | None, str | list[str], typing.Any, "Unknown")),
        (list[str], ["a"], ["a"]),
        (int | None, None, None),
        (Order, {"total": 3}, Order(total=3)),
        ("Basket | None", {"orders": [{"total": 3}]}, Basket([Order(total=3)])),
        (dict[str, Tier], {"a": "gold"}, {"a": Tier.GOLD}),
        (set[str], ["a"], {"a"}),
        (Decimal, "0.10", Decimal("0.10")),
        (datetime.date, "2026-03-01", datetime.date(2026, 3, 1)),
    ],
    ids=str,
)
def test_a_value_arrives_as_its_parameter_declares(annotation, value, expected):
    assert received(annotation, value) == expected


def test_a_function_that_converts_its_own_arguments_is_left_to_it():
    assert received(int, "1", lambda run: _validated) == "1"


@pydantic.validate_call
def _validated(x: int): ...


def test_a_record_that_does_not_fit_names_the_parameter():
    with pytest.raises(InputTypeError, match="does not fit the parameter `x`"):
        received(Order, {"total": "many"})


def test_the_oldest_python_refuses_text_and_keeps_decimals(tmp_path):
    source = """
        from decimal import Decimal
        class App:
            def __call__(self, x: "list[Decimal]"): return sum(x)
        run = App()
    """
    with app(tmp_path, source, python=oldest_python()) as worker:
        text, numbers = worker.ask('["0.10"]', ["0.10", 0.2])
    assert "`json` under `data.types`" in text.failure.message
    assert numbers.output == "0.30E0"
