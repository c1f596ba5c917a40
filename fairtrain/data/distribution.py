"""What a column's training values say: their ranks, and which of them lie far from the rest."""

import math
from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple, Self

import numpy as np

FAR = 4.0  # a gap this many times as wide as the rest of the column sets a value apart
MOST_FAR_VALUES = 10  # different ones, at either end
FEW_VALUES = 10  # different ones; -1, 0, 1 is a scale and not a code
MAX_CODES = 5
COMMON = 0.2  # of the rows
MOST_EXACT_RANKS = 4096
MOST_POOLED_RANKS = 512
FEWEST_GRID_STEPS = 100  # across a column, for rounding a value that must not be given away


class Distribution(NamedTuple):
    """A column's distinct values, sorted, with the number and the weight of the rows at each."""

    values: np.ndarray
    rows: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None = None) -> Self:
        if weights is None:
            distinct, rows = np.unique(values, return_counts=True)
            return cls(distinct, rows, rows)
        distinct, codes, rows = np.unique(values, return_inverse=True, return_counts=True)
        return cls(distinct, rows, np.bincount(codes, weights))

    @property
    def median(self) -> float:
        """A value that occurs."""
        return float(self.values[np.searchsorted(self.weights.cumsum(), self.weights.sum() / 2)])

    def vague(self, value: float, way: int, usual: tuple[float, float], fewest_rows: int) -> float:
        """``value`` if enough rows have it; else the next round number that ``way``, up or down.

        Whole numbers in a short range tell nothing of anyone, so they stay.

        >>> Distribution.of(np.array([2013.0, 40_000, 78_456])).vague(78_456, -1, (2013, 78_456), 5)
        78400.0
        """
        width = max(usual[1] - usual[0], usual[0] - value, value - usual[1])
        if not width or not 0 < self.rows[self.values == value].sum() < fewest_rows:
            return value
        decimals = -math.floor(math.log10(width / FEWEST_GRID_STEPS))
        if decimals >= 0 and not (self.values % 1).any():
            return value
        steps = math.floor(round(way * value * 10.0**decimals, 6)) + 1
        return round(way * steps / 10.0**decimals, decimals) + 0.0

    def disguised(
        self, usual: tuple[float, float], fewest_rows: int
    ) -> tuple[Self, tuple[float, float]]:
        """With :meth:`vague` ends, both of the ``usual`` range and of the values far from it."""
        low, high, lowest, highest = (
            self.vague(float(value), way, usual, fewest_rows)
            for value, way in zip((*usual, *self.values[[0, -1]]), (1, -1, 1, -1), strict=True)
        )
        is_usual = self.values == self.values.clip(*usual)
        moved = np.where(is_usual, self.values.clip(low, high), self.values.clip(lowest, highest))
        values, starts = np.unique(moved, return_index=True)
        sums = (np.add.reduceat(each, starts) for each in (self.rows, self.weights))
        return type(self)(values, *sums), (low, high)


def find_inlier_range(
    values: np.ndarray, counts: np.ndarray, low: float | None, high: float | None
) -> tuple[float, float]:
    """The range of the distinct, sorted ``values`` without those that lie far from the rest.

    A value on the near side of a declared bound, ``low`` or ``high``, is never far. Nor is one
    with large ``counts`` that is zero, or one of a few, as a loan's term of 12, 18 or 60 months is.

    >>> find_inlier_range(np.array([-9, 0.1, 0.4, 0.7, 0.9, 1e9]), np.ones(6), None, None)
    (0.1, 0.9)
    """
    last = len(values) - 1
    ends = range(min(MOST_FAR_VALUES, last // 2) + 1)
    is_real = (counts >= COMMON * counts.sum()) & ((values == 0) | (len(values) <= FEW_VALUES))
    for below, above in sorted(product(ends, ends), key=sum, reverse=True):
        if below + above > last // 2 or is_real[:below].any() or is_real[last + 1 - above :].any():
            continue
        rest = values[below : last + 1 - above]
        span = rest[-1] - rest[0]
        under, over = values[below - 1], values[min(last + 1 - above, last)]
        # The most common code for a blank, -1, is only one span away from a share.
        is_code = under < 0 <= rest[0] and len(rest) > FEW_VALUES
        under_is_far = rest[0] - under >= (1 if is_code else FAR) * span
        under_is_far &= low is None or under < low
        over_is_far = over - rest[-1] >= FAR * span and (high is None or over > high)
        if (not below or under_is_far) and (not above or over_is_far):
            break
    return float(rest[0]), float(rest[-1])


def count_negative_codes(values: np.ndarray) -> int:
    """Of the distinct, sorted ``values``: a few such as -9 or -99, apart from a rest of 0 or more.

    >>> count_negative_codes(np.r_[-9, -8, -7, 0:20]), count_negative_codes(np.r_[-2:20])
    (3, 0)
    """
    codes, rest = values[values < 0], values[values >= 0]
    if not 0 < len(codes) <= MAX_CODES or len(rest) < 2 or (codes % 1).any():
        return 0
    is_nines = 10 ** np.ceil(np.log10(1 - codes)) + codes <= 9
    is_apart = rest[0] - codes[-1] > 2 * np.diff(rest).min()
    is_lone = codes.tolist() == [-1] and len(rest) > FEW_VALUES
    return len(codes) if is_nines.all() and (is_apart or is_lone) else 0


def rank_table(seen: Distribution, fewest_rows: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Values and their mid-ranks.

    A mid-rank is the share of the rows below a value plus half the share at it. Where there are
    too many values to list, or the table must not give away one that under ``fewest_rows`` rows
    have, neighbouring values are pooled into their mean.

    >>> rank_table(Distribution.of(np.array([0.0, 1.0, 5.0]), np.array([6, 3, 1])))[1]
    array([0.3 , 0.75, 0.95])
    """
    values, counts, weights = seen
    ranks = (weights.cumsum() - weights / 2) / weights.sum()
    stops, n = counts.cumsum(), counts.sum()
    middles, most = stops - counts / 2, MOST_POOLED_RANKS if fewest_rows > 1 else MOST_EXACT_RANKS
    if len(values) <= most and counts.min() >= fewest_rows:
        return values, ranks
    if np.ptp(values) < most and not (values % 1).any():
        knots = np.arange(values[0], values[-1] + 1)
    else:
        size = max(fewest_rows, n / most)
        common = counts >= size
        # The rank is steepest beside a common value, so the pools there are as small as allowed.
        before, after = (stops - counts)[common], stops[common]
        edges = np.sort(np.r_[0, n, before, before - fewest_rows, after, after + fewest_rows])
        even = np.arange(size, n, size)
        above = np.searchsorted(edges, even)
        is_clear = np.minimum(edges[above] - even, even - edges[above - 1]) >= fewest_rows
        pools = np.searchsorted(np.sort(np.r_[edges, even[is_clear]]), middles)
        sizes, sums = np.bincount(pools, counts), np.bincount(pools, counts * values)
        large = sizes >= fewest_rows
        knots = np.unique(np.r_[values[[0, -1]], sums[large] / sizes[large]])
    return knots, np.interp(knots, values, ranks)


def estimate_quantiles(
    knots: Sequence[float], ranks: Sequence[float], levels: Sequence[float]
) -> np.ndarray:
    """From a :func:`rank_table`: the least knot with that share of the rows at or below it.

    >>> estimate_quantiles([0.0, 1.0, 5.0], [0.3, 0.75, 0.95], [0.5, 0.7, 0.99])
    array([0., 1., 5.])
    """
    cumulative = [0.0]
    for rank, next_rank in pairwise([*ranks, 1.0]):
        # Exact, unless the table pools values. The bounds keep that error from accumulating.
        cumulative.append(min(max(2 * rank - cumulative[-1], rank), next_rank))
    return np.take(knots, np.searchsorted(cumulative[1:], levels), mode="clip")
