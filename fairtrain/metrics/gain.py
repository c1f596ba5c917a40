"""How much of a gap is left, net of making everyone's way in easier."""

from collections.abc import Sequence

import numpy as np

from fairtrain.metrics.bootstrap import suppress_nan_warnings

# The geometric mean distance of the rightly rejected. Its ratio between two models is resistance.
TRUE_NEGATIVE_DISTANCE = "true_negative_distance"
SHORTEST = 1e-6  # distance; it keeps a logarithm finite


@suppress_nan_warnings()
def compute_ratio(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    """NaN where there was nothing before."""
    return np.where(before > 0, after / before, np.nan)


def discount_by_resistance(gap: np.ndarray, resistance: np.ndarray) -> np.ndarray:
    """The gap, or the gap left, had the rightly rejected stayed as far out as they were.

    >>> discount_by_resistance(np.array([0.4, 0.4]), np.array([0.5, 1.2]))
    array([0.8, 0.4])
    """
    return gap / np.minimum(resistance, 1)


@suppress_nan_warnings()
def average_over_methods(
    gaps: np.ndarray, reference_gaps: np.ndarray, resistances: np.ndarray
) -> dict[str, np.ndarray]:
    """From ``[methods, ...]`` to ratios of the means over the methods, each net of its own.

    The one resistance is that which takes gap left to net gap left; or the least, if none is lost.

    >>> found = average_over_methods(*np.array([[1.0, 3.0], [2.0, 6.0], [0.5, 1.2]]))
    >>> {name: float(value) for name, value in found.items()}
    {'gap_left': 0.5, 'resistance': 0.8, 'net_gap_left': 0.625}
    """
    before, after, netted = (
        each.mean(0) for each in (reference_gaps, gaps, discount_by_resistance(gaps, resistances))
    )
    return {
        "gap_left": compute_ratio(after, before),
        "resistance": np.where(netted > after, after / netted, resistances.min(0)),
        "net_gap_left": compute_ratio(netted, before),
    }


def average_defined(draws: Sequence[np.ndarray]) -> np.ndarray:
    known = [values for values in draws if np.isfinite(values[0])]
    return np.mean(known, axis=0) if known else np.full_like(draws[0], np.nan)
