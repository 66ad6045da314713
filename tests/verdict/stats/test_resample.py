from statistics import fmean, median, stdev

import numpy as np
import pytest

from scaffolder.verdict.stats.resample import resampled_difference, resampled_interval


def p95(values):
    return sorted(values)[int(0.95 * len(values))]


def latencies(count, seed=0):
    return np.random.default_rng(seed).lognormal(size=count).tolist()


def test_the_interval_holds_the_true_median():
    estimates = [resampled_interval(latencies(20, seed), median) for seed in range(100)]
    assert 90 <= sum(each.low <= 1 <= each.high for each in estimates) < 100


def test_pairing_shows_a_shift_far_smaller_than_the_spread():
    baseline = latencies(50)
    difference = resampled_difference(baseline, [0.99 * each for each in baseline], median)
    assert difference.value == pytest.approx(-0.01 * median(baseline))
    assert (difference.differing, difference.direction) == (50, -1)


def test_a_unit_may_be_a_familys_rows_and_their_order_does_not_matter():
    def pooled_median(families):
        return median(value for family in families for value in family)

    baseline, candidate = ([latencies(3, seed + i) for i in range(12)] for seed in (0, 50))
    forward = resampled_difference(baseline, candidate, pooled_median)
    assert forward.low < forward.value < forward.high
    assert forward == resampled_difference(baseline[::-1], candidate[::-1], pooled_median)


def test_a_p95_needs_more_cases_than_a_median():
    assert resampled_interval(latencies(40), p95).missing == "too_few_units"
    assert resampled_interval(latencies(40), median).missing is None
    assert resampled_interval(latencies(200), p95).missing is None


def test_a_function_that_needs_two_units_works():
    estimate = resampled_interval([0] * 3 + [1] * 5, stdev)
    assert estimate.low < estimate.value <= estimate.high


def test_a_few_equal_values_are_not_certainty():
    assert resampled_interval([3] * 8, median).missing == "too_few_units"


def test_a_large_sample_gets_the_normal_interval():
    values = latencies(5000)
    estimate = resampled_interval(values, fmean)
    assert estimate.high - estimate.value == pytest.approx(1.96 * stdev(values) / 5000**0.5, 0.1)


def test_a_function_with_nothing_to_work_on_is_undefined():
    def median_of_slow(values):
        return median(value for value in values if value > 100)

    assert resampled_interval([], median).missing == "undefined"
    assert resampled_interval(latencies(20), median_of_slow).missing == "undefined"
    assert resampled_interval([*latencies(20), 101], median_of_slow).missing == "too_few_units"
