"""A decision that also says how near a row comes to being accepted."""

import torch
from torch import Tensor

from fairtrain.recourse.decision import CACHED_ROWS, CLEARANCE, Decision
from fairtrain.recourse.margin import Margin


class ScoredDecision(Decision):
    """Scores only guide a search and rank its changes. :meth:`accepts` has the last word.

    Without ``has_scores``, a score only repeats the decision.
    """

    has_scores = True

    def __init__(self, margin: Margin | None) -> None:
        self.margin = margin

    def assess(self, points: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Which of the ``[n, width]`` points are accepted, and their scores."""
        assert self.margin is not None
        scores = torch.cat([self.margin(block) for block in points.split(CACHED_ROWS)])
        return scores > CLEARANCE, scores

    def accepts(self, points: Tensor, ids: Tensor) -> Tensor:
        return self.assess(points, ids)[0]
