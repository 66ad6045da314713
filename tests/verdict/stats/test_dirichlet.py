import numpy as np
import pytest

from scaffolder.verdict.stats.intervals import margins, upper_quantile


@pytest.mark.parametrize(
    ("values", "weights"),
    [
        ([0, 1], [12.5, 28.5]),
        ([0, 1], [8.5, 0.5]),
        ([0, 1], [1.5, 39.5]),
        ([-1, 0, 1], [0.5, 30, 6.5]),
        ([-3, 0.1, 0.4, 0.5, 2, 9, 40], [0.5, 1, 1, 1, 1, 1, 0.5]),
    ],
)
@pytest.mark.parametrize(("z", "level"), [(1.96, 0.975), (2.576, 0.995)])
def test_the_saddlepoint_leaves_the_right_share_of_real_draws_above_it(values, weights, z, level):
    draws = np.random.default_rng(0).dirichlet(weights, 200_000) @ values
    quantile = upper_quantile(np.array(values, float), np.array(weights), z)
    assert np.mean(draws > quantile) == pytest.approx(1 - level, rel=0.12)


def test_many_distinct_values_give_the_normal_margins():
    pulls = np.random.default_rng(0).normal(size=100_000)
    pulls -= pulls.mean()
    expected = 1.96 * pulls.std() / 100_000**0.5
    assert margins(pulls, (3, 3), 1.96) == pytest.approx((expected, expected), rel=0.002)
