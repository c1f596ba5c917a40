"""Group sums under a Bayesian bootstrap, and the intervals that follow from them.

Every figure is a function of per-group sums. An array of *draws* holds the observed value at
index 0 and the resamples after it, so one formula gives both a figure and its interval.
"""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import NormalDist

import numpy as np

RESAMPLES = 1000
CONFIDENCE = 0.95
# Beyond this many rows, random blocks of rows are resampled, which has the same distribution
# at a cost that does not grow with rows times resamples.
BLOCKS = 2048


class Bootstrap:
    """One set of resamples of rows with these ``weights``. Models that share one are paired.

    A row is resampled whole, so a heavy one widens an interval as it should. With ``people``, a
    code for each row, so are all the rows of one person.
    """

    def __init__(
        self,
        weights: np.ndarray,
        seed: int,
        resamples: int = RESAMPLES,
        people: np.ndarray | None = None,
    ) -> None:
        self.weights, self.people = weights, people
        units = np.arange(len(weights)) if people is None else np.unique_inverse(people)[1]
        rng, n = np.random.default_rng(seed), int(units.max(initial=-1)) + 1
        self.blocks = rng.permutation(n)[units] % BLOCKS
        self.factors = rng.standard_exponential((resamples + 1, min(n, BLOCKS)), np.float32)
        self.factors /= self.factors.mean(1, keepdims=True)

    def sums(self, values: np.ndarray, codes: np.ndarray, n_groups: int) -> np.ndarray:
        """Draws ``[1 + resamples, groups]`` of each group's weighted sum of ``values``."""
        cells = np.bincount(
            self.blocks * n_groups + codes, values * self.weights, self.factors.shape[1] * n_groups
        )
        cells = cells.reshape(-1, n_groups)
        draws = (self.factors @ cells.astype(np.float32)).astype(np.float64)
        draws[0] = cells.sum(0)
        return draws

    def effective_rows(self, among: np.ndarray, codes: np.ndarray, n_groups: int) -> np.ndarray:
        """By group: how many equally weighted rows hold as much evidence as those ``among``."""
        total, squares = self._sum_powers(among * self.weights, codes, n_groups)
        return np.nan_to_num(total**2 / squares).round(6)

    def _sum_powers(self, weights: np.ndarray, codes: np.ndarray, n_groups: int) -> np.ndarray:
        """By group: the sum of the resampled units' weights, and of their squares."""
        if self.people is not None:
            pairs, units = np.unique_inverse(self.people * n_groups + codes)
            weights, codes = np.bincount(units, weights), pairs % n_groups
        return np.array([np.bincount(codes, weights**power, n_groups) for power in (1, 2)])

    def half_rows(self, codes: np.ndarray, n_groups: int, accepted: np.ndarray) -> np.ndarray:
        """Draws of half an imagined row in each cell of each group's confusion matrix.

        This is Jeffreys' prior, and leaves the observed values alone. Without it, three people who
        were all accepted would get a false negative rate of zero with an interval of zero width.
        Models that decide differently get their own draws, or one changed decision would count as
        a sure difference.
        """
        rng = np.random.default_rng(zlib.crc32(accepted.tobytes()))
        draws = rng.standard_normal((4, len(self.factors), n_groups)) ** 2 / 2  # Gamma(1/2)
        draws[:, 0] = 0
        total, squares = self._sum_powers(self.weights, codes, n_groups)
        return draws * np.where(total > 0, squares / total, 1)  # a typical row's weight


@contextmanager
def suppress_nan_warnings() -> Iterator[None]:
    """0/0 and statistics of nothing are NaN by design, so numpy need not warn."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def compute_interval(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The percentile interval, widened if need be to hold the observed value."""
    tail = (1 - CONFIDENCE) / 2
    low, high = np.quantile(draws[1:], [tail, 1 - tail], axis=0)
    return np.minimum(low, draws[0]), np.maximum(high, draws[0])


def select_defined_groups(draws: np.ndarray) -> np.ndarray:
    """The groups that have a value; all NaN if fewer than two do, as nothing can be compared."""
    known = draws[:, ~np.isnan(draws[0])]
    return known if known.shape[1] > 1 else np.full((len(draws), 2), np.nan)


def compute_gap(draws: np.ndarray) -> np.ndarray:
    return np.ptp(select_defined_groups(draws), axis=1)


def compute_gap_interval(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From simultaneous intervals for all pairs of groups.

    Percentiles of the gap itself would never reach zero, even for groups that are the same.
    """
    known = select_defined_groups(draws)
    pairs = known.shape[1] * (known.shape[1] - 1) / 2
    critical = NormalDist().inv_cdf(1 - (1 - CONFIDENCE) / (2 * pairs))
    first, second = np.triu_indices(known.shape[1], 1)
    variance = known[1:].var(0)
    difference = np.abs(known[0, first] - known[0, second])
    margin = critical * np.sqrt(variance[first] + variance[second])
    return np.maximum((difference - margin).max(), 0), (difference + margin).max()
