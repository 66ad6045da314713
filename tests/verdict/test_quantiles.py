import random
from statistics import median

import pytest

from scaffolder import Always, Number, Quantile, ScaffoldError, decide
from support.tables import measure_of, spoil, table_of, two_arms


def timed(baseline, candidate, **options):
    arms = {"baseline": {"seconds": baseline}, "candidate": {"seconds": candidate}}
    return table_of(arms, **options)


def result_of(table, value, gate=None, **options):
    metric = Number("n", value, **gate or {})
    return decide(table, measure_of(metric=metric, **options)).numbers[0]


def test_a_median_has_the_exact_order_statistics_as_its_interval():
    values = [float(n) for n in range(1, 101)]
    figure = result_of(timed(values, values), Quantile("seconds", 0.5)).figures["candidate"]
    assert (figure.low, figure.value, figure.high) == (40, 50.5, 61)


@pytest.mark.parametrize("seed", range(10))
def test_the_value_is_the_usual_median_in_any_order(seed):
    draw = random.Random(seed)
    values = [float(draw.randint(1, 9)) for _ in range(draw.randint(6, 40))]
    found = result_of(timed(values, sorted(values)), Quantile("seconds", 0.5))
    old, new = found.figures.values()
    assert old == new and old.value == median(values)
    assert found.changes["candidate"].low <= 0 <= found.changes["candidate"].high


@pytest.mark.parametrize(("share", "cases"), [(0.5, 6), (0.95, 72)])
@pytest.mark.parametrize("repeats", [1, 5])
def test_too_few_cases_get_no_interval_however_many_repeats(share, cases, repeats):
    for count in (cases - 1, cases):
        values = [float(n) for n in range(count * repeats)]
        found = result_of(timed(values, values, repeats=repeats), Quantile("seconds", share))
        assert (found.figures["candidate"].high is not None) == (count == cases)
        assert (found.changes["candidate"].high is not None) == (count == cases)


def test_families_that_move_as_one_count_as_one_case_each():
    few = [float(n) for n in range(20)]
    many = [value for value in few for _ in range(10)]
    tables = timed(few, few), timed(many, many, fields={"unit": [str(x) for x in many]})
    one, other = (result_of(x, Quantile("seconds", 0.5)).figures["candidate"] for x in tables)
    assert (one.low, one.high) == (other.low, other.high)


def test_a_lower_p95_of_seconds_wins():
    slow = [2 + n / 100 for n in range(100)]
    table = timed(slow, [each - 1 for each in slow])
    measure = measure_of(metric=Number("n", Quantile("seconds", 0.95)), act_at=2.5)
    result = decide(table, measure)
    assert not result.numbers[0].rises and result.numbers[0].changes["candidate"].high < 0
    assert result.exit_code(require_ship=True) == 0


@pytest.mark.parametrize(("timeouts", "gate"), [(2, "held"), (6, "not_measured")])
def test_timeouts_cannot_hide_in_a_p95(timeouts, gate):
    table = spoil(timed([1.0] * 100, [1.0] * 100), "candidate", range(timeouts), "timeout")
    found = result_of(table, Quantile("seconds", 0.95), {"at_most": 2})
    assert found.figures["candidate"].gate == gate


@pytest.mark.parametrize(("cases", "gate"), [(19, "too_few_cases"), (20, "held")])
def test_a_gate_on_a_p95_needs_twenty_cases(cases, gate):
    found = result_of(
        timed([1.0] * cases, [1.0] * cases), Quantile("seconds", 0.95), {"at_most": 2}
    )
    assert found.figures["candidate"].gate == gate


def test_a_share_outside_the_range_is_refused():
    with pytest.raises(ScaffoldError, match="between 0 and 1"):
        Quantile("seconds", 95)


def test_always_is_the_rate_of_cases_that_pass_every_repeat():
    found = result_of(
        two_arms("111 110 000 101" * 5, "111 111 011 111" * 5, repeats=3), Always("correct")
    )
    plain = result_of(two_arms("1000" * 5, "1101" * 5), "correct")
    assert found.percent
    for arm, figure in found.figures.items():
        wanted = plain.figures[arm]
        assert (figure.value, figure.low) == pytest.approx((wanted.value, wanted.low))


@pytest.mark.parametrize(("on_error", "most"), [("unknown", 0.75), ("fail", None)])
def test_an_error_leaves_a_case_in_doubt_only_if_its_other_repeats_pass(on_error, most):
    table = spoil(two_arms("11" * 4, "11 11 11 01", repeats=2), "candidate", [5, 7])
    figure = result_of(table, Always("correct"), on_error=on_error).figures["candidate"]
    assert (figure.least or figure.value, figure.most) == (0.5, most)
