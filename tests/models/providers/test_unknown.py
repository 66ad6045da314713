"""Providers add fields, parts and events. None may lower a cost or hide a call in silence."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.providers.samples import CALLS, PATHS, exchange, facts
from scaffolder.models.prices import cost
from scaffolder.models.steps import read_steps

PRICE = (1000 * 0.15 + 100 * 0.6) / 1e6
KNOWN_CALLS = [("find", arguments) for _, arguments, _ in CALLS]
USAGES = ("usage", "usageMetadata", "meta")
PART_LISTS = ("content", "output", "parts", "steps", "tool_calls")
REFUND = {"name": "refund", "input": {"order": 7}}

formats = st.sampled_from(list(PATHS))
thorough = settings(max_examples=150, derandomize=True, deadline=None)


def sample(written, streamed):
    requests, replies = written(streamed)
    return requests[0], json.loads(json.dumps(replies[0]))


def places(value, path=()):
    """Yield each list and object in a reply, with the names that lead to it."""
    if isinstance(value, dict | list) and not {"input", "args", "arguments", "parameters"} & {
        *path
    }:
        yield path, value
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(inner, (*path, name))


def read(written, request, reply):
    """Give the cost and the calls. Either is None if it is unknown."""
    sent = exchange(request, reply, PATHS[written])
    [step] = read_steps([sent])
    calls = [call[:2] for call in step.tool_calls] if step.is_read and not step.error else None
    return cost([facts(sent)]), calls


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("written", PATHS)
def test_with_nothing_added_both_are_known(written, streamed):
    assert read(written, *sample(written, streamed)) == (pytest.approx(PRICE), KNOWN_CALLS)


@thorough
@given(formats, st.booleans(), st.data())
def test_new_fields_anywhere_leave_each_right_or_unknown(written, streamed, data):
    request, reply = sample(written, streamed)
    objects = [value for _, value in places(reply) if isinstance(value, dict)]
    for _ in range(data.draw(st.integers(1, 3))):
        value = data.draw(st.sampled_from([7, "x", True, None, [], [1], {"n": 7}, [{"n": 7}]]))
        data.draw(st.sampled_from(objects))["novel"] = value
    price, calls = read(written, request, reply)
    assert price in (None, pytest.approx(PRICE))
    assert calls in (None, KNOWN_CALLS)


@thorough
@given(
    formats, st.booleans(), st.sampled_from([5000, "turbo", {"tokens": 9}, [{"n": 9}]]), st.data()
)
def test_a_new_field_of_usage_makes_the_cost_unknown_unless_it_is_empty(
    written, streamed, value, data
):
    request, reply = sample(written, streamed)
    usages = [each for path, each in places(reply) if path and path[-1] in USAGES]
    for usage in usages:
        usage["novel"] = data.draw(st.sampled_from([0, None, "", {"tokens": 0}, []]))
    assert read(written, request, reply) == (pytest.approx(PRICE), KNOWN_CALLS)
    for usage in usages:
        usage["novel"] = value
    assert not usages or read(written, request, reply) == (None, KNOWN_CALLS)


@thorough
@given(
    formats, st.booleans(), st.sampled_from(["novel", "novel_call", "novel_tool_use"]), st.data()
)
def test_a_new_part_or_event_that_calls_a_tool_is_never_passed_over(written, streamed, kind, data):
    request, reply = sample(written, streamed)
    # Some streams end by repeating the whole reply, and only that is read.
    repeats = streamed and "response" in reply[-1]
    lists = [
        each
        for path, each in places(reply[-1] if repeats else reply)
        if isinstance(each, list) and (not path or path[-1] in PART_LISTS)
    ]
    chosen = data.draw(st.sampled_from(lists))
    added = data.draw(st.sampled_from([{"type": kind, **REFUND}, {kind: REFUND}]))
    if chosen is reply and PATHS[written].endswith("/converse"):
        added = {kind: REFUND}
    chosen.insert(data.draw(st.integers(0, len(chosen) - (chosen is reply and 1))), added)
    price, calls = read(written, request, reply)
    assert price in (None, pytest.approx(PRICE))
    assert calls is None or sorted(calls, key=str) == [*KNOWN_CALLS, ("refund", {"order": 7})]
