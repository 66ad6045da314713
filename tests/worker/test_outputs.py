import collections
import dataclasses
import datetime
import decimal
import enum
import io
import itertools
import json
import pathlib
import threading
import types
import typing
import uuid

import attrs
import dspy
import numpy as np
import pydantic
import pydantic.v1
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaffolder.worker.outputs import MAX_DEPTH, MAX_SIZE, UnusableOutputError, to_json
from support.workers import app


class Route(enum.Enum):
    CARDS = "cards"


class Modern(pydantic.BaseModel):
    route: Route
    link: pydantic.HttpUrl


class Timed(pydantic.BaseModel):
    at: datetime.datetime = datetime.datetime(2026, 3, 1, 10, tzinfo=datetime.UTC)
    took: datetime.timedelta = datetime.timedelta(minutes=1)
    other: typing.Any = None


class Dated(pydantic.BaseModel):
    on: typing.Annotated[
        datetime.date, pydantic.PlainSerializer(lambda day: f"{day:%d/%m}", when_used="json")
    ]


@pydantic.dataclasses.dataclass
class Stamped:
    at: datetime.datetime


TIMED = {"at": "2026-03-01T10:00:00Z", "took": "PT1M"}


class Older(pydantic.v1.BaseModel):
    route: Route


@dataclasses.dataclass(slots=True)
class Data:
    inner: object
    shared: typing.ClassVar[int] = 1


@attrs.define
class Attributes:
    count: int


class Plain:
    def __init__(self):
        self.score, self._text = 1, "hi"

    @property
    def text(self):
        return self._text


class Frame:
    """Like a data frame: iterating gives only the names of its columns."""

    name = "frame"

    def __iter__(self):
        return iter(["a"])

    def __len__(self):
        return 5


class Unreadable:
    @property
    def text(self):
        raise RuntimeError("closed")


@pytest.mark.parametrize(
    ("output", "data"),
    [
        (
            Modern(route="cards", link="http://a.test/"),
            {"route": "cards", "link": "http://a.test/"},
        ),
        (pydantic.RootModel[list[int]]([1]), [1]),
        (Timed(other=[decimal.Decimal("1.5"), {10, 9}]), TIMED | {"other": [1.5, [9, 10]]}),
        (Timed(other=np.float32(0.7)), TIMED | {"other": 0.7}),
        (Timed(other=map(str.strip, ["a", " b"])), TIMED | {"other": ["a", "b"]}),
        (Dated(on="2026-03-01"), {"on": "01/03"}),
        (Stamped(TIMED["at"]), {"at": TIMED["at"]}),
        (
            [np.float16(0.7), np.float32([[0.7, "nan"]]), np.array(0.7, "f")],
            [0.7, [[0.7, None]], 0.7],
        ),
        ({"a": [(x for x in "ab")], "b": filter(None, [""])}, {"a": [["a", "b"]], "b": []}),
        (filter(None, map(str.strip, ["a", " b"])), ["a", "b"]),
        (reversed(["a", "b"]), ["b", "a"]),
        (map(str.upper, (chunk for chunk in "ab")), "AB"),
        (iter(["a", "b"]), "ab"),
        ({decimal.Decimal("1.10"): decimal.Decimal("NaN")}, {"1.10": None}),
        (Older(route="cards"), {"route": "cards"}),
        (Data(Attributes(2)), {"inner": {"count": 2}}),
        (collections.namedtuple("Pair", "a b")(1, 2), {"a": 1, "b": 2}),
        (dspy.Prediction(items=[Data(1)]), {"items": [{"inner": 1}]}),
        ([np.float32(0.5), np.bool_(True), np.str_("a"), np.eye(1)], [0.5, True, "a", [[1.0]]]),
        (np.datetime64("2027-01-02", "ns"), "2027-01-02T00:00:00.000000000"),
        ([{10, 9}, frozenset({"b", 1})], [[9, 10], ["b", 1]]),
        ([datetime.date(2027, 1, 2), datetime.timedelta(minutes=1)], ["2027-01-02", 60]),
        ([decimal.Decimal("1.10"), decimal.Decimal("0." + "1" * 30)], [1.1, 1 / 9]),
        ([pathlib.PurePosixPath("a/b"), uuid.UUID(int=0)], ["a/b", str(uuid.UUID(int=0))]),
        ({1: "a", Route.CARDS: "b", None: "c"}, {"1": "a", "cards": "b", "null": "c"}),
        (collections.Counter("aa"), {"a": 2}),
        (Plain(), {"score": 1, "text": "hi"}),
        (types.SimpleNamespace(a=b"text"), {"a": "text"}),
        (iter(["a", {"b": 1}]), ["a", {"b": 1}]),
        (io.StringIO("a\nb"), "a\nb"),
        ([float("nan"), np.inf], [None, None]),
        ("a\ud800", "a?"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_output_becomes_data(output, data):
    assert json.loads(to_json(output)) == data


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=10,
    )
)
def test_json_data_is_unchanged(data):
    assert json.loads(to_json(data)) == data


def test_a_chunk_that_the_stream_reuses_keeps_each_of_its_values():
    def stream(chunk):
        for chunk["n"] in range(2):
            yield chunk

    assert json.loads(to_json(stream({}))) == [{"n": 0}, {"n": 1}]


def nested(depth):
    value = 0
    for _ in range(depth):
        value = Data(value)
    return value


def test_the_stated_limits_can_be_reached():
    assert to_json(nested(MAX_DEPTH)).count("{") == MAX_DEPTH
    assert len(to_json("a" * (MAX_SIZE - 2))) == MAX_SIZE


@pytest.mark.parametrize(
    "output",
    [
        *(object(), len, Plain, json, threading.Lock(), ValueError("a"), Frame(), Unreadable()),
        *(b"\xff", {(1, 2): 3}, {1: "a", "1": "b"}, Data(lambda: 1), 1j),
        *(nested(MAX_DEPTH + 1), itertools.repeat("word " * 100), [["a" * 1000] * 1000] * 1000),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_has_no_faithful_form_asks_for_an_adapter(output):
    with pytest.raises(UnusableOutputError, match="use an adapter") as caught:
        to_json(output)
    assert "0x" not in str(caught.value)


def test_an_output_that_contains_itself_fails_its_call(tmp_path):
    with app(tmp_path, "def run(x): x.append(x); return x") as worker:
        failure = worker.ask([])[0].failure
    assert "contains itself" in failure.message
    assert "UnusableOutputError" in failure.types
