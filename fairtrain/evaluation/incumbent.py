"""The model in use, as training and its reports need it."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from fairtrain.evaluation.effects import Scorer
from fairtrain.metrics.outcomes import Outcomes
from fairtrain.recourse.finder import CounterfactualFinder


@dataclass(frozen=True)
class Incumbent:
    """``outcomes`` and ``rows`` cover the whole table, the latter in its own encoding.

    A column of past scores cannot be asked about other rows, so it has only the first two.
    """

    outcomes: Outcomes
    rule: str
    rows: Tensor | None = None
    finder: CounterfactualFinder | None = None
    scorer: Scorer | None = None

    def outcomes_at(self, positions: np.ndarray) -> Outcomes:
        own = self.outcomes
        score, ranking = (v if v is None else v[positions] for v in (own.score, own.ranking))
        return Outcomes(own.accepted[positions], score, ranking=ranking)
