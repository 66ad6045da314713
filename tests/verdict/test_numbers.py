from statistics import median

import numpy as np
import pytest

from scaffolder.errors import ScaffoldError
from scaffolder.measures import Mean, Number, Pooled, Statistic
from scaffolder.verdict.decide import decide
from support.tables import measure_of, passing, spoil, table_of, two_arms


def figure(number, columns, **options):
    table = table_of({"baseline": columns, "candidate": columns}, **options)
    return decide(table, measure_of(metric=number)).metric.figures["candidate"]


def gated(number, **columns):
    """The verdict on a clear win that also has to pass `number`."""
    arms = {
        "baseline": {"correct": passing(20, 40), **columns},
        "candidate": {"correct": passing(38, 40), **columns},
    }
    result = decide(table_of(arms), measure_of(guardrail=number))
    return result.comparisons["candidate"], result.numbers[-1].figures["candidate"]


def test_repeats_leave_the_counts_in_cases():
    found = figure(Number("n", "correct"), {"correct": passing(84, 120)}, repeats=3)
    assert (found.value, found.numerator, found.denominator) == (0.7, 28, 40)


def test_under_a_filter_each_case_still_weighs_the_same():
    columns = {"acted": "111 100 000", "correct": "111 000 111"}
    found = figure(Number("n", "correct", where="acted"), columns, repeats=3)
    assert (found.value, found.denominator) == (0.5, 2)


def test_a_row_function_gets_the_case_the_output_and_columns():
    def matches(case, output, acted):
        return acted and output == case["route"]

    columns = {"acted": "1110", "output": ["a", "b", "x", "d"]}
    assert figure(Number("n", matches), columns, fields={"route": list("abcd")}).value == 0.5


def test_a_mean_and_a_pooled_ratio_weigh_cases_differently():
    columns = {"found": [1, 0], "quoted": [1, 9]}
    mean = figure(Number("n", Mean(lambda found, quoted: found / quoted)), columns)
    pooled = figure(Number("n", Pooled(lambda quoted, found: found / quoted)), columns)
    assert (mean.value, mean.numerator) == (0.5, None)
    assert (pooled.value, pooled.numerator, pooled.denominator) == (0.1, 1, 10)


@pytest.mark.parametrize(
    ("value", "percent"),
    [
        (Pooled(lambda found, quoted: found / quoted), True),
        (Pooled(lambda found, quoted: quoted - found), False),
        (Pooled(lambda seconds, quoted: seconds / quoted), False),
        (Mean("found"), False),
        (Mean(lambda found: found > 1), True),
    ],
)
def test_only_a_share_is_shown_in_percent(value, percent):
    arms = {
        "baseline": {"found": [0, 0], "quoted": [2, 4]},
        "candidate": {"found": [1, 2], "quoted": [2, 4]},
    }
    assert decide(table_of(arms), measure_of(metric=Number("n", value))).metric.percent == percent


def test_any_callable_is_a_number_with_a_paired_interval():
    fast = [float(n) for n in range(31)]
    arms = {"baseline": {"seconds": [2 * s for s in fast]}, "candidate": {"seconds": fast}}
    metric = Number("p50", Statistic(lambda seconds: median(seconds)), higher_is_better=False)
    result = decide(table_of(arms), measure_of(metric=metric, act_at=15))
    assert result.metric.figures["candidate"].value == 15
    assert (result.subject.change.delta, result.subject.ship) == (-15, True)


def test_a_statistic_may_read_text():
    number = Number("routes used", Statistic(lambda route: len(set(route))), where="acted")
    assert figure(number, {"route": list("abca"), "acted": "1101"}).value == 2


def test_numpy_booleans_are_booleans():
    assert figure(Number("n", lambda x: np.float64(x) > 1), {"x": [1, 2]}).value == 0.5


@pytest.mark.parametrize(
    ("number", "reason"),
    [
        (Number("n", Mean("score"), at_most=5), "`score` is not a finite number on 1 row"),
        (Number("n", Pooled(lambda one, zero: one / zero), at_most=5), "denominator is zero"),
        (Number("n", Mean("cost"), at_most=5), "`cost` was not observed on 40 rows"),
        (Number("n", Mean("tokens"), at_most=500), "`tokens` was not observed on 1 row"),
        (Number("n", lambda cost: cost > 1, at_most=0.5), "`cost` was not observed"),
        (Number("n", "correct", where="control", at_most=0.5), "no case passes its filter"),
        (Number("n", lambda one: "no", at_most=0.5), "gave text in place of true or false"),
        (Number("n", "zero", at_most=0.5), "`zero` gave a value of type int"),
        (Number("n", Mean(lambda one: "3"), at_most=5), "gave text in place of a number"),
        (Number("n", lambda case: case["typo"], at_most=0.5), "raised KeyError: 'typo'"),
        (Number("n", "correct", where=lambda one: one, at_least=0), "value of type int"),
        (Number("n", Statistic(lambda zero: 1 / sum(zero)), at_most=5), "ZeroDivisionError"),
        (Number("n", Statistic(lambda one: "1"), at_most=5), "no finite number"),
    ],
)
def test_no_gate_passes_on_a_number_that_is_not_available(number, reason):
    columns = {"score": [float("nan")] + [1.0] * 39, "tokens": [None] + [9] * 39}
    comparison, found = gated(number, one=[1] * 40, zero=[0] * 40, **columns)
    assert (found.value, found.gate, comparison.verdict) == (None, "not_measured", "no_verdict")
    assert reason in found.reason
    assert found.reason in comparison.blockers[0]


def test_a_function_that_raises_on_one_row_leaves_that_row_unknown_and_says_why():
    table = two_arms("1111", "1111", fields={"size": [1, 1, 1, 0]})
    result = decide(table, measure_of(metric=Number("n", lambda case: 1 / case["size"] > 0)))
    found = result.metric.figures["candidate"]
    assert (found.unknown, found.least, found.most) == (1, 0.75, 1.0)
    assert any("ZeroDivisionError" in note for note in result.notes)


def test_a_bad_value_outside_the_filter_does_no_harm():
    columns = {"score": [float("nan"), 2.0, None], "acted": "010"}
    assert figure(Number("n", Mean("score"), where="acted"), columns).value == 2


def test_a_mean_whose_every_row_failed_is_not_read_as_a_rate():
    table = table_of({arm: {"score": [3.0] * 6} for arm in ("baseline", "candidate")})
    for arm in table.arms:
        spoil(table, arm, range(6))
    result = decide(table, measure_of(metric=Number("n", Mean("score")), on_error="fail"))
    assert result.metric.figures["candidate"].reason == "every row that it selects is unknown"


@pytest.mark.parametrize(
    "number",
    [
        Number("n", "corect"),
        Number("n", "correct", where=lambda corect: corect),
        Number("n", Pooled(lambda corect: corect)),
    ],
)
def test_a_name_that_is_no_column_is_an_error_with_a_suggestion(number):
    with pytest.raises(ScaffoldError, match="did you mean `correct`"):
        decide(two_arms("1", "1"), measure_of(metric=number))


def test_a_pooled_formula_must_be_arithmetic():
    number = Number("n", Pooled(lambda correct: 1 if correct else 0))
    with pytest.raises(ScaffoldError, match="use `Statistic`"):
        decide(two_arms("1", "1"), measure_of(metric=number))
