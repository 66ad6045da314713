"""Calls in flight follow the server."""

import pytest

from scaffolder.run.calls.pacing import MOST_CONCURRENCY, Throttle


def limits_against(slots, seconds, timeout=120, stated=None, calls=400):
    """Play a server that answers `slots` requests at once and queues the rest."""
    throttle, limits = Throttle(stated), []
    throttle.answered(1, seconds / timeout, seconds, 0, asked=True)
    while calls > 0:
        crowd, cuts = throttle.limit, throttle.cuts
        limits.append(crowd)
        for place in range(crowd):
            took = seconds * (place // slots + 1)
            throttle.answered(place + 1, took / timeout, took, cuts, asked=True)
        calls -= crowd
    return limits


@pytest.mark.parametrize(("slots", "seconds"), [(1, 10), (2, 25), (1, 50), (4, 3)])
def test_a_queue_never_grows_to_the_timeout(slots, seconds):
    assert -(-max(limits_against(slots, seconds)) // slots) * seconds < 120


def test_a_quick_answer_among_slow_ones_adds_no_call():
    throttle = Throttle(None)
    for crowd, seconds in [(1, 22), (2, 30), (2, 22), (2, 32), (2, 23)]:
        throttle.answered(crowd, seconds / 60, seconds, 0, asked=True)
    assert throttle.limit == 2


def test_a_slow_model_with_room_is_not_held_to_one_call():
    assert max(limits_against(slots=1000, seconds=50)) > 16


def test_a_server_that_keeps_up_gets_the_most():
    assert max(limits_against(slots=1000, seconds=0.5)) == MOST_CONCURRENCY


def test_a_stated_limit_is_kept_however_slow_the_answers():
    assert set(limits_against(slots=1, seconds=5, stated=8)) == {8}


def test_calls_that_were_refused_together_lower_the_limit_once():
    throttle = Throttle(20)
    for _ in range(20):
        throttle.pushed_back(0)
    assert throttle.limit == 12


@pytest.mark.parametrize(
    "name", ["x-ratelimit-{}-tokens", "Anthropic-RateLimit-Requests-{}"], ids=["openai", "claude"]
)
@pytest.mark.parametrize(("left", "limit"), [("500", 20), ("50", 12), ("soon", 20)])
def test_a_rate_limit_that_runs_low_lowers_the_limit(name, left, limit):
    throttle = Throttle(20)
    throttle.read_limits([(name.format("limit"), "1000"), (name.format("remaining"), left)], 0)
    assert throttle.limit == limit
