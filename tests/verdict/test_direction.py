import random
from dataclasses import replace
from statistics import median

import pytest

from scaffolder.errors import ScaffoldError
from scaffolder.measures import Computed, Mean, Number, Pooled, Statistic
from scaffolder.plan.expressions import parse
from scaffolder.verdict.decide import decide
from support.tables import measure_of, table_of

COLUMNS = [
    Computed("correct", lambda case, output: output == case["answer"]),
    Computed("cents", lambda cost: cost * 100),
    Computed("per_thousand", lambda cents: round(cents * 1000, 2)),
]


def direction(value, **options):
    return Number("n", value, **options).over(COLUMNS).direction


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        *((each, "lower") for each in ("cost", "tokens", "seconds", "per_thousand", "seconds > 2")),
        ("cost + 0.001 * seconds", "lower"),
        ("max(tokens - case.allowance, 0)", "lower"),
        ("tokens / len(output.text.split())", "lower"),
        ("0 if control else cents", "lower"),
        ("correct and seconds < 2", "higher"),
        ("correct - 10 * cost", "higher"),
        ("-cost", "higher"),
        ("1 / seconds", "higher"),
        ("correct", "higher"),
        ("tokens / seconds", "unknown"),
        ("abs(tokens - 100)", "unknown"),
        ("tokens == 5", "unknown"),
        ("correct and tokens > 10", "unknown"),
    ],
)
def test_less_usage_is_better_through_columns_and_arithmetic(text, wanted):
    assert direction(Mean(parse(text).function)) == wanted


def test_sums_and_statistics_have_a_direction_too():
    assert direction(Pooled(lambda cents, correct: cents / correct)) == "lower"
    assert direction(Pooled(lambda correct, cost: correct / cost)) == "higher"
    assert direction(Statistic(lambda seconds: median(seconds))) == "lower"


def test_what_the_number_says_of_itself_comes_first():
    assert direction(Mean("tokens"), higher_is_better=True) == "higher"
    assert direction(Mean(lambda tokens, seconds: tokens / seconds), at_most=9) == "lower"
    assert direction(Mean("tokens"), at_least=9) == "unknown"


def test_a_function_that_rests_on_no_usage_is_never_tried():
    calls = []
    assert direction(Mean(lambda output: calls.append(output))) == "higher"
    assert not calls


def test_another_value_does_not_inherit_the_direction():
    spend = Number("n", Mean("cost")).over(COLUMNS)
    assert not spend.rises
    assert replace(spend, value="correct").rises


def test_weighted_sums_go_by_the_signs_of_their_weights():
    draw = random.Random(0)
    for _ in range(20):
        weights = [draw.choice((-1, 1)) * 10 ** draw.uniform(-3, 3) for _ in range(2)]
        wanted = "lower" if min(weights) > 0 else "higher" if max(weights) < 0 else "unknown"
        value = parse("{} * cost + {} * seconds".format(*weights)).function
        assert direction(Mean(value)) == wanted


def dearer():
    costs = {"baseline": [1 + n / 100 for n in range(40)], "candidate": [6.0] * 40}
    arms = {
        arm: {"cost": own, "cents": [100 * each for each in own], "correct": [True] * 40}
        for arm, own in costs.items()
    }
    return table_of(arms, reads={"cents": ["cost"]})


def test_a_dearer_candidate_is_worse():
    measure = measure_of(metric=Number("spend", Mean("cents")), act_at=50)
    assert decide(dearer(), measure, columns=COLUMNS[1:2]).subject.verdict == "worse"
    # Without the column's function, all that is known is that it reads the cost.
    assert decide(dearer(), measure).subject.verdict == "no_verdict"


def test_an_unknown_direction_stops_a_metric_and_not_a_side_figure():
    odd = Number("odd", Mean(lambda cost, seconds: cost / seconds))
    with pytest.raises(ScaffoldError, match="higher `odd`"):
        measure_of(metric=odd.over([])).require_directions()
    result = decide(dearer(), measure_of(also=[odd, Number("spend", Mean("cost"))]))
    assert result.subject.verdict == "inside_noise"
    assert [each.direction_known for each in result.numbers] == [True, False, True]
    assert not result.numbers[-1].rises
