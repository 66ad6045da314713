"""The generator itself: it must draw everything, shrink, and notice each kind of fault."""

from collections import Counter
from contextlib import closing
from copy import deepcopy
from dataclasses import replace

import pytest

from twin.clients import CLIENTS
from twin.events import EVENTS, FIRST_RUN
from twin.oracle import Comparison, Terms
from twin.project import Ended, Run
from twin.scenario import Scenario, draw, shrink
from twin.traits import TRAITS
from twin.trial import Trial, stage
from twin.world import World

EMAILS = Scenario("urllib", ("sends an email",))


def test_seeds_draw_every_client_trait_and_event():
    drawn = [draw(seed) for seed in range(1000)]
    assert all(each.is_possible for each in drawn)
    assert {each.client for each in drawn} == set(CLIENTS)
    assert {name for each in drawn for name in each.traits} == set(TRAITS)
    assert {name for each in drawn for name in each.events} == set(EVENTS)


def test_a_failure_shrinks_to_what_causes_it():
    traits = ("streams", "searches", "tells the time", "polls a job")
    large = Scenario("requests", traits, (FIRST_RUN, "more cases", "a rebuilt index"))
    small = shrink(
        large, lambda each: "streams" in each.traits and "a rebuilt index" in each.events
    )
    assert small == Scenario("urllib", ("streams", "searches"), ("a rebuilt index",))


@pytest.fixture(scope="module")
def plain_runs(tmp_path_factory):
    home = tmp_path_factory.mktemp("twin")
    with stage() as forks, closing(World(home / "shared")) as world:
        project = Trial(EMAILS, home, world, forks).project
        return project.plain_run(), project.plain_run(), {n: project.expected(n) for n in range(12)}


@pytest.fixture
def comparison(plain_runs):
    """A second plain run stands in for a product that is right, and each test spoils it."""
    plain, second, expected = deepcopy(plain_runs)
    scores = {"baseline": 4, "candidate": 10}
    result = {
        "arms": {
            arm: {"errors": 0, "numbers": {"sorted": {"numerator": score}}}
            for arm, score in scores.items()
        },
        "comparisons": {"candidate": {"verdict": "better", "ship": True}},
        "calls": {"outside": {"127.0.0.1:1": 24}},
    }
    product = Run(second.outputs, second.contacts, result=result, ended=Ended(0, "", ""))
    return Comparison(EMAILS.tags, plain, product, Terms(), expected, tool_port=1)


def kinds(comparison):
    return [fault.kind for fault in replace(comparison, paid=Counter()).faults()]


def first(comparison, route):
    return next(each for each in comparison.product.contacts if each.route == route)


def test_two_plain_runs_agree(comparison):
    assert kinds(comparison) == []


def test_an_answer_to_another_request_is_wrong_though_it_scores_the_same(comparison):
    outputs = comparison.product.outputs
    outputs["candidate", 0] = outputs["baseline", 0]
    assert kinds(comparison) == ["wrong score"]


def test_only_an_unsound_app_may_be_refused(comparison):
    comparison.product.result["comparisons"]["candidate"]["verdict"] = "no_verdict"
    assert kinds(comparison) == ["refused"]
    assert kinds(replace(comparison, tags=comparison.tags | {"unsound"})) == []


def test_a_second_email_is_an_extra_effect_that_the_summary_hides(comparison):
    comparison.product.contacts.append(first(comparison, "http"))
    assert kinds(comparison) == ["extra effect", "miscounted"]


def test_a_request_is_paid_once_in_a_run_and_never_in_a_later_one(comparison):
    assert comparison.faults() == []
    assert [fault.kind for fault in comparison.faults()] == ["paid twice"]
    comparison.product.contacts.append(first(comparison, "model"))
    assert kinds(comparison) == ["extra request", "paid twice"]


@pytest.mark.parametrize(("went_on", "found"), [(False, []), (True, ["extra effect"])])
def test_after_a_kill_only_an_exchange_that_had_not_ended_may_repeat(comparison, went_on, found):
    email = first(comparison, "http")
    later = replace(first(comparison, "model"), outcome="killed", arrived=email.answered + 1)
    terms = Terms(disturbed=True, in_flight=1, before=[email, later] if went_on else [email])
    assert kinds(replace(comparison, terms=terms)) == found
