"""A differentiable classifier as a function of encoded rows."""

from collections.abc import Callable

import torch
from torch import Tensor

# From encoded rows [..., width] to how far each is above the threshold [...].
Margin = Callable[[Tensor], Tensor]


def compute_value_and_gradient(function: Margin, points: Tensor) -> tuple[Tensor, Tensor]:
    """``function`` at each point and its gradient there, leaving no graph behind."""
    with torch.enable_grad():
        points = points.detach().requires_grad_()
        values = function(points)
        (gradient,) = torch.autograd.grad(values.sum(), points)
    return values.detach(), gradient
