"""Means over splits of one table, whose test rows overlap, and intervals that allow for that."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fairtrain.metrics.alternative import Estimate
from fairtrain.metrics.bootstrap import CONFIDENCE, suppress_nan_warnings

NORMAL_WIDTH = 2 * NormalDist().inv_cdf((1 + CONFIDENCE) / 2)  # of an interval, in standard errors


@dataclass(frozen=True)
class Splits:
    """``overlap`` is the share of one split's test rows that another's has too."""

    count: int
    overlap: float

    @property
    def _shrinkage(self) -> float:
        """The rows' noise in a mean over the splits, as a share of that in one."""
        return (self.overlap + (1 - self.overlap) / self.count) ** 0.5

    @suppress_nan_warnings()
    def estimate(
        self, figure: Callable[[np.ndarray], float], values: np.ndarray, widths: np.ndarray
    ) -> Estimate:
        """A ``figure`` of the mean of ``values`` ``[splits, ...]``.

        The jackknife gives the variance between splits. More splits cannot remove the part that
        they share (Nadeau and Bengio 2003). Where all have the same test rows, that part comes from
        the ``widths`` of their own intervals.

        >>> found = Splits(3, 0.0).estimate(float, np.array([1.0, 2.0, 3.0]), np.ones(3))
        >>> [round(value, 2) for value in found]
        [2.0, -0.48, 4.48]
        """
        from scipy.special import stdtrit

        k, value = self.count, float(figure(values.mean(0)))
        without_each = [figure(np.delete(values, split, 0).mean(0)) for split in range(k)]
        between = np.var(without_each) * k * (k - 1)
        critical = stdtrit(k - 1, (1 + CONFIDENCE) / 2)
        if self.overlap < 1:
            margin = critical * np.sqrt(between * (1 / k + self.overlap / (1 - self.overlap)))
            # A few splits can agree by chance, so their own intervals set a floor.
            margin = np.fmax(margin, self._shrinkage * np.median(widths) / 2)
        else:
            margin = np.hypot(critical * np.sqrt(between / k), np.mean(widths) / 2)
        return Estimate(value, float(value - margin), float(value + margin))

    @suppress_nan_warnings()
    def groups_differ(self, values: np.ndarray, widths: np.ndarray) -> bool:
        """From ``[splits, groups]`` figures and their intervals: whether any two means differ.

        A gap is never negative, so its own mean over the splits could not show that.
        """
        means, errors = np.nanmean(values, 0), np.nanmean(widths, 0) / NORMAL_WIDTH
        known = np.isfinite(means + errors)
        first, second = (np.flatnonzero(known)[side] for side in np.triu_indices(known.sum(), 1))
        if not len(first):
            return False
        critical = NormalDist().inv_cdf(1 - (1 - CONFIDENCE) / (2 * len(first)))
        noise = self._shrinkage * np.hypot(errors[first], errors[second])
        return bool((np.abs(means[first] - means[second]) > critical * noise).any())
