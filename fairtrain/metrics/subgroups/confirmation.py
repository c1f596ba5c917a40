"""Test and measure rules on rows that played no part in finding them."""

import numpy as np
import pandas as pd

from fairtrain.data.weighting import count_effective_rows
from fairtrain.metrics.bootstrap import (
    CONFIDENCE,
    Bootstrap,
    compute_interval,
    suppress_nan_warnings,
)
from fairtrain.metrics.classification import SMALL_GROUP
from fairtrain.metrics.subgroups.search import is_additional, is_well_above

LEVEL = (1 - CONFIDENCE) / 2  # one side of a 95% interval
PERMUTATIONS = 999
FIGURES = ["desired_count", "fnr", "burden", "nawb", "nawb_low", "nawb_high"]
FIGURES += ["rest_nawb", "rest_nawb_low", "rest_nawb_high", "ratio", "p_value"]


@suppress_nan_warnings()
def confirm(
    inside: np.ndarray, missed: np.ndarray, load: np.ndarray, weights: np.ndarray, n_features: int
) -> pd.DataFrame:
    """The figures of the rules that hold, worst first, by position in ``inside`` ``[rules, n]``.

    ``missed`` marks the false negatives. Like ``load`` and ``weights`` it is ``[n]``.

    >>> missed = np.arange(200) < 40
    >>> inside = np.array([np.arange(200) % 2 == 0, np.arange(200) < 50])
    >>> confirm(inside, missed, 0.5 * missed, np.ones(200), 2)[["fnr", "nawb", "p_value"]]
       fnr  nawb  p_value
    1  0.8   0.2    0.001
    """
    tried = [
        index
        for index, own in enumerate(inside)
        if min(count_effective_rows(weights[side]) for side in (own, ~own)) >= SMALL_GROUP
    ]
    held: dict[int, float] = {}
    if tried and load.any():
        for index, p_value in zip(
            tried, compute_p_values(inside[tried], load, weights), strict=True
        ):
            # A rule can be high only because it overlaps an earlier one.
            is_new = all(
                is_additional(inside[index], inside[other], load, weights) for other in held
            )
            if p_value <= LEVEL and is_new and is_well_above(inside[index], load, weights):
                held[index] = p_value
    records = []
    if held:
        bootstrap = Bootstrap(weights, seed=0)
        records = [
            [*_measure_rule(inside[index], missed, load, bootstrap, n_features), p_value]
            for index, p_value in held.items()
        ]
    table = pd.DataFrame(records, list(held), FIGURES, float)
    return table.sort_values("nawb", ascending=False, kind="stable")


def compute_p_values(inside: np.ndarray, load: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``[rules]``: one-sided, and corrected for the number of rules in ``inside`` ``[rules, n]``.

    Each rule's statistic is set against the largest of any rule when the loads are shuffled. That
    is exact however skewed they are, if they have nothing to do with the rows. It is studentised,
    so that a group with the same mean and a wider spread is not taken for a burdened one.

    >>> compute_p_values(np.array([np.arange(100) < 50]), np.ones(100), np.ones(100))
    array([1.])
    """
    rng, rows = np.random.default_rng(0), np.flatnonzero(load)
    scaled = load[rows] / load[rows].mean()
    sides = np.r_[inside, ~inside].T * (weights / weights.mean())[:, None]
    design, powers = np.c_[sides, sides**2], np.array([scaled, scaled**2])
    shuffles = (rng.choice(len(load), len(rows), replace=False) for _ in range(PERMUTATIONS))
    sums = np.array([powers @ design[rows], *(powers @ design[each] for each in shuffles)])
    (total, cross), (_, squares) = (np.split(sums[:, power], 2, 1) for power in (0, 1))
    size, size_squared = np.split(design.sum(0), 2)
    # Half an imagined false negative, as in the intervals, since a side may have none.
    typical = size_squared / size
    total = total + typical / 2
    mean = total / size
    variance = (squares - 2 * mean * cross + mean**2 * size_squared + typical**2 / 2) / total**2
    difference = np.subtract(*np.split(np.log(mean), 2, 1))
    statistic = difference / np.sqrt(np.add(*np.split(variance, 2, 1)))
    return (statistic.max(1, keepdims=True) >= statistic[0] - 1e-9).mean(0)


def _measure_rule(
    inside: np.ndarray, missed: np.ndarray, load: np.ndarray, bootstrap: Bootstrap, n_features: int
) -> list[float]:
    codes, weights = 1 - inside, bootstrap.weights
    size, misses, total = (bootstrap.sums(v, codes, 2) for v in (np.ones(len(load)), missed, load))
    accepted, rejected = bootstrap.half_rows(codes, 2, ~missed)[:2]
    typical = weights @ load / (weights @ missed)
    nawb = (total + typical * rejected) / (size + accepted + rejected) / n_features
    own, rest = np.array([nawb[0], *compute_interval(nawb)]).T
    rates = misses[0, 0] / size[0, 0], total[0, 0] / misses[0, 0]
    return [size[0, 0], *rates, *own, *rest, own[0] / rest[0] if rest[0] else np.nan]
