"""A few scenarios, held against a plain run. `make twin` tries thousands."""

from itertools import count

import pytest

from twin.events import FIRST_RUN
from twin.scenario import Scenario, draw
from twin.trial import play, stage

ACTS = ("searches", "sends an email", "opens a claim once")
CHOSEN = [
    Scenario("httpx2, async", (*ACTS, "streams"), ("kill -9 during three calls",)),
    Scenario("node fetch", (*ACTS, "shares its last answer between calls")),
    Scenario("http.client", ("deletes its stored response", "inserts into a database outside")),
    Scenario(
        "urllib",
        ("aims at no worse", "handles a content filter", "logs in once"),
        (FIRST_RUN, "only CI's cached files"),
    ),
    Scenario(
        "urllib",
        ("hands its work to a queue", "searches"),
        ("a lower concurrency", "replies that break off"),
    ),
    Scenario(
        "urllib", ("remembers earlier tickets", "opens a claim once", "talks with a simulated user")
    ),
]
QUICK_TO_START = (each for each in map(draw, count()) if each.library.weight >= 4)


@pytest.fixture(scope="module")
def forks():
    with stage() as started:
        yield started


@pytest.mark.parametrize("scenario", [*CHOSEN, next(QUICK_TO_START)], ids=str)
def test_the_product_agrees_with_a_plain_run(scenario, forks):
    if not scenario.library.is_installed:
        pytest.skip(f"{scenario.client} is not installed")
    trial = play(scenario, forks)
    assert trial.comparisons
    assert trial.faults == [], f"to repeat it, in tests/: python -m twin {scenario.arguments}"
