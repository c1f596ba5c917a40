"""Whether a model keeps to an approval rate, on the rows that it trained on and on others."""

import numpy as np

from fairtrain.data.weighting import count_effective_rows

TIE = 1e-5  # a cut between closer scores would not survive rounding the weights
LARGEST_RATE_MISS = 0.02
LARGEST_RELATIVE_MISS = 0.2  # of the rarer decision's share
# The squared standard errors that a miss must exceed. Against another model's decisions on the same
# rows the error is small, so acting on noise does little harm.
NOISE_AGAINST_DECISIONS, NOISE_AGAINST_A_RATE = 2.0, 4.0
FEWEST_ON_A_SIDE = 0.005
Scored = tuple[np.ndarray, np.ndarray]  # rows' scores, and their weights


def is_held(approval_rate: float, wanted: float, n_rows: float) -> bool:
    """Whether a model accepts so nearly the ``wanted`` share that its gap is comparable.

    Tied scores can prevent that. Where few are rejected, even a small miss can be all of them.
    """
    allowed = min(LARGEST_RATE_MISS, LARGEST_RELATIVE_MISS * min(wanted, 1 - wanted))
    return abs(approval_rate - wanted) <= allowed + 1 / n_rows


def estimate_excess_approvals(
    accepted: np.ndarray, wanted: np.ndarray | float, weights: np.ndarray
) -> float:
    """The share of unseen rows that is accepted beyond the ``wanted`` decisions, or rate.

    It is shrunk toward 0 as far as noise could explain it (James and Stein), since a threshold that
    was set on the training rows rests on more of them.

    >>> estimate_excess_approvals(np.arange(100) < 52, 0.5, np.ones(100))
    0.0
    >>> round(estimate_excess_approvals(np.arange(10_000) < 6000, 0.5, np.ones(10_000)), 3)
    0.099
    """
    differences, shares = accepted * 1.0 - wanted, weights / weights.sum()
    excess = float(shares @ differences)
    if isinstance(wanted, np.ndarray):
        noise = NOISE_AGAINST_DECISIONS * shares**2 @ differences**2
    else:
        noise = NOISE_AGAINST_A_RATE * wanted * (1 - wanted) / count_effective_rows(weights)
    return float(excess - noise / excess) if excess**2 > noise else 0.0


def find_cut(scores: np.ndarray, approval_rate: float, weights: np.ndarray | None = None) -> float:
    """The cut between two different scores that comes nearest to accepting that share."""
    order = np.argsort(scores)
    ordered, weights = scores[order], np.ones(len(scores)) if weights is None else weights[order]
    padded = np.concatenate([ordered[:1] - 1, ordered, ordered[-1:] + 1])
    below = np.r_[0, weights.cumsum()]
    indices = np.flatnonzero(np.diff(padded) > TIE)
    best = indices[np.abs(below[indices] - (1 - approval_rate) * below[-1]).argmin()]
    return float(padded[best] + padded[best + 1]) / 2


def find_corrected_cut(
    training: Scored, unseen: Scored | None, approval_rate: float, wanted: np.ndarray | None = None
) -> float:
    """The cut on the ``training`` scores, unless the ``unseen`` ones miss the rate beyond noise.

    There, the rate is that of any ``wanted`` decisions.
    """
    cut = find_cut(training[0], approval_rate, training[1])
    if unseen is not None:
        scores, weights = unseen
        aim = approval_rate if wanted is None else wanted
        if excess := estimate_excess_approvals(scores > cut, aim, weights):
            return find_cut(scores, np.average(scores > cut, weights=weights) - excess, weights)
    return cut


def is_one_sided(approval_rate: float) -> bool:
    """Whether nearly everyone gets the same decision."""
    return min(approval_rate, 1 - approval_rate) < FEWEST_ON_A_SIDE
