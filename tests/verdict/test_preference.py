"""The verdict on the mean of a `compare` column."""

from dataclasses import replace

import numpy as np
import pytest

from scaffolder import Mean, Number, ScaffoldError, decide
from scaffolder.store.table import Label
from support.tables import measure_of, spoil, table_of

MEASURE = measure_of(metric=Number("preferred", Mean("helpful")), act_at=0.5)


def compared(repeats=1, **arms):
    cells = {"baseline": [0.5] * len(arms["candidate"]), **arms}
    columns = {arm: {"helpful": own} for arm, own in cells.items()}
    return table_of(columns, repeats=repeats, judged={"helpful": []}, compared=["helpful"])


def tally(won, lost, tied):
    return [1.0] * won + [0.0] * lost + [0.5] * tied


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        ((31, 9, 20), "better"),
        ((9, 31, 20), "worse"),
        ((6, 0, 0), "better"),
        ((6, 0, 200), "better"),
        ((5, 0, 20), "inside_noise"),
        ((22, 18, 20), "inside_noise"),
        ((0, 0, 60), "inside_noise"),
    ],
)
def test_ties_do_not_hide_a_plain_win(counts, verdict):
    result = decide(compared(candidate=tally(*counts)), MEASURE)
    flips, baseline = result.subject.flips, result.metric.figures["baseline"]
    assert result.subject.verdict == verdict
    assert (flips.gained, flips.lost, flips.tied) == counts
    assert (baseline.low, baseline.value, baseline.high) == (0.5, 0.5, 0.5)


def test_a_few_ties_do_not_rule_out_a_loss_however_often_they_are_repeated():
    measure = replace(MEASURE, aim="no_worse")
    assert decide(compared(candidate=[0.5] * 50, repeats=5), measure).subject.ship is False
    assert decide(compared(candidate=[0.5] * 50), measure).subject.verdict == "no_worse"


def test_an_unjudged_pair_may_be_a_loss_although_none_was_seen():
    table = spoil(
        compared(candidate=tally(20, 0, 0)), "candidate", range(8), "judge", "", "helpful"
    )
    result = decide(table, MEASURE)
    assert result.metric.figures["candidate"].least == 0.6
    assert result.subject.verdict == "no_verdict"


def test_several_arms_are_ranked_by_their_wins_over_the_baseline():
    table = compared(candidate=tally(30, 20, 10), short=tally(55, 0, 5), long=tally(5, 50, 5))
    assert decide(table, MEASURE).ranking == ["short", "candidate", "baseline", "long"]


def test_a_metric_on_which_an_equal_arm_would_win_is_refused():
    measure = replace(MEASURE, metric=Number("wins", lambda helpful: helpful == 1))
    with pytest.raises(ScaffoldError, match="always ties"):
        decide(compared(candidate=tally(20, 20, 20)), measure)


def test_labels_on_a_sample_undo_a_judge_that_favours_one_of_two_equal_arms():
    random, winners, fooled = np.random.default_rng(0), 0, 0
    for _ in range(60):
        people = random.choice([0.0, 0.5, 1.0], 200)
        judge = np.where(random.random(200) < 0.3, 1.0, people)
        table = compared(candidate=judge.tolist())
        table.labels += [
            Label(
                column="helpful",
                case_id=table.cases[n].id,
                output="new",
                against="old",
                passed=float(people[n]),
                judge_passed=float(judge[n]),
                random=True,
                rows={"candidate": [n]},
            )
            for n in range(60)
        ]
        result = decide(table, MEASURE)
        assert result.judges[0].standing == "validated"
        fooled += result.subject.change.raw.low > 0
        winners += result.subject.verdict != "inside_noise"
    assert fooled > 55
    assert winners <= 3
