"""What the penalty makes small: one figure, from a statistic of each group."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from fairtrain.components import Part, as_part
from fairtrain.errors import FairtrainError

EPSILON = 1e-12


class Objective(Part):
    """The base of all objectives. Write :meth:`__call__`.

    Training minimises it as a share of the reference's value. An audit or a run that is given your
    own reports its value on the groups' NAWB, as ``objective_<name>``.

    Attributes:
        statistic: What is compared between groups. ``fnr`` and ``rejection_rate`` need no search.

    >>> class Spread(Objective):
    ...     def __call__(self, awb):
    ...         return (awb - awb.mean(-1, keepdim=True)).abs().mean(-1)
    >>> Spread()(torch.tensor([1.0, 3.0]))
    tensor(1.)
    """

    statistic: Literal["awb", "fnr", "rejection_rate"] = "awb"

    def __call__(self, awb: Tensor) -> Tensor:
        """From ``[..., groups]`` of one attribute to ``[...]``: differentiable, and not negative.

        In training, the unit is the reference's largest AWB in any group.
        """
        raise FairtrainError(f"{type(self).__name__} must define __call__(awb).")

    def of_draws(self, draws: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(draws)).numpy()


class WorstGroup(Objective):
    """The largest AWB. Groups within ``tie_softness``, as a share of it, share the gradient."""

    def __init__(self, tie_softness: float = 0.05) -> None:
        self.tie_softness = tie_softness

    def __call__(self, awb: Tensor) -> Tensor:
        return _compute_soft_extreme(awb, self.tie_softness, 1)


class Gap(Objective):
    """The largest AWB less the smallest.

    Below the share ``level`` of the largest, lowering that counts for more. So a gap is not closed
    by harming the best-off group.

    >>> round(Gap(level=0)(torch.tensor([1.0, 3.0])).item(), 3)
    2.0
    """

    def __init__(self, level: float = 0.3, tie_softness: float = 0.05) -> None:
        self.level, self.tie_softness = level, tie_softness

    def __call__(self, awb: Tensor) -> Tensor:
        worst, best = (_compute_soft_extreme(awb, self.tie_softness, sign) for sign in (1, -1))
        return torch.hypot(worst - best, self.level * worst + EPSILON)


class EqualOpportunity(Gap):
    """The gap in false negative rates (Hardt, Price and Srebro 2016)."""

    statistic = "fnr"


class DemographicParity(Gap):
    """The gap in approval rates."""

    statistic = "rejection_rate"

    def __init__(self, level: float = 0.0, tie_softness: float = 0.01) -> None:
        super().__init__(level, tie_softness)


def _compute_soft_extreme(values: Tensor, softness: float, sign: int) -> Tensor:
    logits = values.detach() / (softness * values.detach().amax(-1, keepdim=True) + EPSILON)
    return ((sign * logits).softmax(-1) * values).sum(-1)


BUILT_IN: dict[str, type[Objective]] = {
    objective.name: objective
    for objective in (Gap, WorstGroup, EqualOpportunity, DemographicParity)
}


def as_objective(objective: Any) -> Objective:
    """From a name or an object."""
    return as_part("objective", objective, Objective, BUILT_IN)
