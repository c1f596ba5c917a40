"""Intervals over splits, against a known truth."""

import numpy as np
import pytest

from fairtrain.metrics.pooling import Splits


@pytest.mark.parametrize("k", [3, 10])
def test_a_ratio_of_means_is_covered_though_the_splits_share_rows(k):
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        before = rng.exponential(size=1000)
        table = np.c_[0.6 * before + rng.normal(0, 0.5, 1000), before]
        values = np.array([table[rng.permutation(1000)[:200]].mean(0) for _ in range(k)])
        found = Splits(k, 0.2).estimate(lambda mean: mean[0] / mean[1], values, np.zeros(k))
        covered.append(found.low < 0.6 < found.high)
    assert found.value == pytest.approx(values[:, 0].mean() / values[:, 1].mean())
    assert 0.92 < np.mean(covered) < 0.99


def test_seeds_on_the_same_test_rows_keep_those_rows_noise():
    found = Splits(5, 1.0).estimate(float, np.full(5, 2.0), np.full(5, 0.6))
    assert found == pytest.approx((2, 1.7, 2.3))


@pytest.mark.parametrize(("difference", "least", "most"), [(0, 0.01, 0.09), (0.3, 0.9, 1)])
def test_groups_are_told_apart_only_if_they_differ(difference, least, most):
    rng, widths = np.random.default_rng(0), np.full((5, 2), 2 * 1.96 / 200**0.5)
    told = []
    for _ in range(300):
        table = rng.normal([0, difference], 1, (1000, 2))
        values = np.array([table[rng.permutation(1000)[:200]].mean(0) for _ in range(5)])
        told.append(Splits(5, 0.2).groups_differ(values, widths))
    assert least <= np.mean(told) <= most


def test_splits_that_agree_by_chance_keep_their_own_noise():
    found = Splits(2, 0.2).estimate(float, np.full(2, 2.0), np.full(2, 1.0))
    assert found.high - found.low == pytest.approx(0.6**0.5)
