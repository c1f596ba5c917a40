"""A differentiable map from a member's scores onto the distribution of its reference's.

Under it only the order of the scores matters. A member gains nothing by accepting more people, or
by flattening its scores near the threshold.
"""

import torch
from torch import Tensor
from torch.nn import functional

KNOT_COUNT = 64


class QuantileMap:
    """From ``scores`` and ``reference`` ``[members, n]`` of rows whose ``weights`` sum to 1.

    Each knot is the mean score in a bin that holds ``n / KNOT_COUNT`` of the reference's rows.

    >>> reference = torch.linspace(-1, 1, 64)[None]
    >>> matched = QuantileMap(3 * reference + 5, reference, torch.full([64], 1 / 64))
    >>> matched.apply(torch.tensor([[5.0, 6.5]])).round(decimals=1).abs()
    tensor([[0.0000, 0.5000]])
    """

    def __init__(self, scores: Tensor, reference: Tensor, weights: Tensor) -> None:
        ordered, order = reference.sort(1)
        bins = weights[order].view(len(order), KNOT_COUNT, -1)
        self.masses = bins.sum(2)
        # Tied scores must still give strictly increasing knots.
        spacing = 1e-3 * torch.arange(KNOT_COUNT, device=scores.device)
        self.target = (ordered.view_as(bins) * bins).sum(2) / self.masses + spacing
        ordered, order = scores.sort(1)
        cumulative, integral, edges = (
            functional.pad(terms.cumsum(1), (1, 0))
            for terms in (weights[order], ordered * weights[order], self.masses)
        )
        self.source = _interpolate(edges, cumulative, integral).diff() / self.masses + spacing

    def apply(self, scores: Tensor) -> Tensor:
        return _interpolate(scores, self.source, self.target)

    def invert(self, scores: Tensor) -> Tensor:
        return _interpolate(scores, self.target, self.source)


def _interpolate(points: Tensor, knots: Tensor, values: Tensor) -> Tensor:
    """Piecewise-linear in each row, with a slope of 1 beyond the ``knots``."""
    inside = points.clamp(knots[:, :1], knots[:, -1:])
    index = torch.searchsorted(knots.detach(), inside.detach()).clamp_(1, knots.shape[1] - 1) - 1
    slopes = (values.diff() / knots.diff().clamp(min=1e-9)).gather(1, index)
    return values.gather(1, index) + slopes * (inside - knots.gather(1, index)) + points - inside
