"""What a fairer model may lose, and the choice among candidates."""

from collections.abc import Mapping, Sequence

import numpy as np

from fairtrain.metrics.bootstrap import suppress_nan_warnings

LARGEST_BUDGET = 1.0  # points of accuracy
SHARE_OF_LEAD = 0.1
# By metric: the points by which it may get worse. ``bad_rate`` is that among the approved.
Budget = Mapping[str, float]
BETTER = {"accuracy": 1, "auc": 1, "bad_rate": -1}


def compute_accuracy_budget(accuracy: float, approval_rate: float, desired_share: float) -> float:
    """The points that a model may lose: 1, or a tenth of its lead over random choice if less.

    Where one in a hundred is rejected, one point is all of a model's skill.

    >>> round(compute_accuracy_budget(0.95, approval_rate=0.99, desired_share=0.95), 3)
    0.09
    """
    at_random = approval_rate * desired_share + (1 - approval_rate) * (1 - desired_share)
    return float(np.clip(100 * SHARE_OF_LEAD * (accuracy - at_random), 0, LARGEST_BUDGET))


def compute_points_lost(metric: str, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """
    >>> compute_points_lost("bad_rate", np.array([0.25]), np.array([0.5]))
    array([25.])
    """
    return 100 * BETTER[metric] * (before - after)


@suppress_nan_warnings()
def compute_expected_losses(
    margins: np.ndarray, reference: np.ndarray, probabilities: np.ndarray, shares: np.ndarray
) -> dict[str, np.ndarray]:
    """By metric: the points that each model loses, at its reference's approval rate.

    The first three are ``[models, n]``: each model's margins, its reference's, and that one's
    probabilities, which have none of the labels' noise. The rows' ``shares`` ``[n]`` sum to 1.

    Accepting a row of probability 0.3 in place of one of 0.7, of four rows:

    >>> p, shares = np.array([[0.1, 0.3, 0.7, 0.9]]), np.full(4, 0.25)
    >>> compute_expected_losses(p[:, [0, 2, 1, 3]] - 0.5, p - 0.5, p, shares)["accuracy"]
    array([20.])
    """
    # Measured from the probability at the threshold, a small miss of the rate counts for nothing.
    at_threshold = np.take_along_axis(probabilities, np.abs(reference).argmin(1, keepdims=True), 1)
    accepted = (reference > 0) * 1.0
    lost = ((probabilities - at_threshold) * (accepted - (margins > 0))) @ shares

    def compute_auc(scores: np.ndarray) -> np.ndarray:
        order, sides = scores.argsort(1), (probabilities, 1 - probabilities)
        good, bad = (np.take_along_axis(shares * side, order, 1) for side in sides)
        return (good * (bad.cumsum(1) - bad / 2)).sum(1) / (good.sum(1) * bad.sum(1))

    return {
        "accuracy": 200 * lost,
        "bad_rate": 100 * lost / (accepted @ shares),
        "auc": 100 * (compute_auc(reference) - compute_auc(margins)),
    }


def estimate_loss(observed: np.ndarray, expected: float) -> float:
    """The ``expected`` loss, moved toward the draws of the ``observed`` one where noise allows.

    The labels of a thousand rows cannot tell half a point from none, but they can show that the
    expectation is far out (James and Stein).

    >>> noisy = np.r_[1.5, np.random.default_rng(0).normal(1.5, 1, 999)]
    >>> estimate_loss(noisy, 0.6), round(estimate_loss(1.5 + (noisy - 1.5) / 10, 0.6), 1)
    (0.6, 1.5)
    """
    excess, noise = observed[0] - expected, observed[1:].var()
    return float(expected + (excess - noise / excess if excess**2 > noise else 0))


def find_least_gap(gaps: Sequence[float], is_allowed: Sequence[bool] | np.ndarray) -> int:
    """The position of the least gap that is allowed; else the first."""
    return int(np.where(np.array(is_allowed) & np.isfinite(gaps), gaps, np.inf).argmin())


def find_pareto_front(accuracy: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """Which candidates no other matches on both counts and beats on one."""
    matches = (accuracy >= accuracy[:, None]) & (gap <= gap[:, None])
    beats = (accuracy > accuracy[:, None]) | (gap < gap[:, None])
    return ~(matches & beats).any(1) & np.isfinite(gap)
