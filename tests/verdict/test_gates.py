import pytest

from scaffolder.measures import Mean, Number, Pooled, cases_needed
from scaffolder.verdict.decide import decide
from support.tables import measure_of, router_measure, router_table, table_of


def with_controls(controls, **options):
    return router_table("r" * 20 + "w" * 20 + "S" * len(controls), "r" * 40 + controls, **options)


@pytest.mark.parametrize(
    ("at_most", "at_least", "needed"),
    [
        *((0.1, None, 10), (0.05, None, 20), (0.03, None, 34), (0.001, None, 50), (0, None, 50)),
        *((None, 0.9, 10), (None, 0.95, 20), (None, 1, 50), (0.5, 0.2, 2)),
    ],
)
def test_one_failure_must_fit_the_budget(at_most, at_least, needed):
    assert cases_needed(at_most, at_least) == needed


@pytest.mark.parametrize(
    "gate",
    [
        Number("g", "acted", where="control", at_most=0.1),
        Number("g", lambda acted: not acted, where="control", at_least=0.9),
        Number("g", Mean("acted"), where="control", at_most=0.1),
        Number("g", Mean(lambda acted: 1.0 if acted else 0.0), where="control", at_most=0.1),
        Number("g", Pooled(lambda acted, control: acted / control), where="control", at_most=0.1),
    ],
)
@pytest.mark.parametrize("role", ["guardrail", "also"])
def test_a_gate_on_too_few_cases_ships_nothing(gate, role):
    loose = Number("loose", "acted", where="control", at_most=1)
    numbers = {"guardrail": gate} if role == "guardrail" else {"guardrail": loose, "also": [gate]}
    measure = router_measure(**numbers)
    few, enough = (decide(with_controls("S" * count), measure) for count in (9, 10))
    assert (few.subject.ship, enough.subject.ship) == (False, True)
    assert "only 9 cases, and it takes 10" in few.subject.blockers[0]
    assert few.numbers[-1].figures["candidate"].gate == "too_few_cases"


def test_coverage_with_a_floor_is_such_a_gate():
    coverage = Number("routed", "acted", where=lambda control: not control, at_least=0.99)
    found = decide(with_controls("S" * 20), router_measure(coverage=coverage)).subject
    assert "only 40 cases, and it takes 50" in found.blockers[0]


def test_dev_is_not_ready_for_the_holdout_and_a_broken_gate_stays_broken():
    table = with_controls("S", run={"has_holdout": True})
    assert not decide(table, router_measure()).subject.ready_for_holdout
    assert decide(with_controls("A"), router_measure()).subject.verdict == "guardrail_broken"


def test_repeats_and_cases_outside_a_denominator_are_not_counted():
    arms = {
        arm: {"correct": [arm == "candidate"] * 100, "slip": [False] * 100}
        for arm in ("baseline", "candidate")
    }
    table = table_of(arms, repeats=5, fields={"control": "11" + "0" * 18})
    rate = Number("g", "slip", where="control", at_most=0.1)
    ratio = Number("g", Pooled(lambda slip, control: slip / control), at_most=0.1)
    for gate in (rate, ratio):
        assert "only 2 cases" in decide(table, measure_of(guardrail=gate)).subject.blockers[0]


def test_a_gate_on_an_amount_needs_no_number_of_cases():
    quick = Number("quick", Mean("seconds"), where="control", at_most=0.2)
    assert decide(with_controls("S"), router_measure(guardrail=quick)).subject.ship
