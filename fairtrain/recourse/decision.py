"""What a search needs to know of a classifier."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from fairtrain.errors import FairtrainError
from fairtrain.recourse.margin import Margin

if TYPE_CHECKING:
    from fairtrain.recourse.exact.structure import Structure
    from fairtrain.recourse.exact.trees import Ensemble
    from fairtrain.recourse.space import Space

# Counterfactuals of a network clear its threshold by this much, so that they stay accepted
# in another precision or batch size.
CLEARANCE = 1e-4
CACHED_ROWS = 2048  # their hidden layers fit a core's cache


class Decision:
    """A classifier as deployed, threshold and all.

    ``ids`` say which row of a table each point came from, for classifiers that must
    see the cells that a point leaves unchanged exactly as they were given.
    """

    margin: Margin | None = None

    def accepts(self, points: Tensor, ids: Tensor) -> Tensor:
        """Whether each of the ``[n, width]`` legal points gets the desired outcome."""
        raise NotImplementedError

    def leaves(self, points: Tensor, ids: Tensor) -> Tensor | None:
        """``[n, trees]`` leaf numbers, if the classifier is a forest."""
        return None

    def read_ensemble(self, space: Space, ids: Tensor) -> Ensemble | None:
        """Its trees, for the people with these ``ids``, if it is a sum of readable trees."""
        return None

    def structure(self, space: Space, people: Tensor, ids: Tensor) -> Structure:
        """Its insides, for the exact search of these ``people``."""
        raise FairtrainError("Method 'exact' cannot prove anything of a network of your own.")


class MarginDecision(Decision):
    """A differentiable classifier that accepts where ``margin`` is positive."""

    margin: Margin

    def __init__(self, margin: Margin) -> None:
        self.margin = margin

    @torch.no_grad()
    def accepts(self, points: Tensor, ids: Tensor) -> Tensor:
        blocks = points.split(CACHED_ROWS) if points.is_cpu else [points]
        return torch.cat([self.margin(block) > CLEARANCE for block in blocks])
