"""How a model's numbers are read: on which scale, and which way is toward acceptance."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from fairtrain.data.weighting import compute_mid_ranks
from fairtrain.errors import FairtrainError
from fairtrain.log_odds import to_log_odds
from fairtrain.nn.stack import compute_desired_log_odds

Side = Literal["above", "at_least", "below", "at_most"]
Scale = Literal["probability", "logit", "points"]
SURE = 1e-15  # how near to 0 or 1 a probability is taken to come
ROUNDING = 1e-5  # of a single-precision sum of probabilities
CLEAR_SIDE = 3.0  # standard errors


@dataclass(frozen=True)
class ScoreReading:
    """Turns scores ``[n, k]`` into *merit* ``[n]``, which rises toward acceptance.

    Merit is the log-odds of a desired outcome; for points, it is those over their ``unit``.
    ``wanted`` marks the desired ones among a score for each class. A single score has a ``sign``.
    """

    scale: Scale
    wanted: tuple[bool, ...] = ()
    sign: int = 1
    unit: float = 1.0

    @classmethod
    def of_classes(cls, scores: np.ndarray, wanted: tuple[bool, ...]) -> Self:
        if scores.shape[1] != len(wanted):
            raise FairtrainError(
                f"The model gave {scores.shape[1]} scores a row for {len(wanted)} classes."
            )
        return cls("probability" if are_probabilities(scores) else "logit", wanted)

    def invert(self) -> Self:
        if self.wanted:
            return replace(self, wanted=tuple(not flag for flag in self.wanted))
        return replace(self, sign=-self.sign)

    def merit(self, scores: Tensor) -> Tensor:
        if self.wanted:
            return compute_desired_log_odds(self._logits(scores), self.wanted)
        own = scores[:, 0].logit(SURE) if self.scale == "probability" else scores[:, 0]
        return own * (self.sign / self.unit)

    def lead(self, scores: Tensor) -> Tensor:
        """Positive where the likeliest class is a desired one."""
        if not self.wanted:
            return self.merit(scores)
        logits, wanted = self._logits(scores), torch.tensor(self.wanted, device=scores.device)
        return logits[:, wanted].amax(1) - logits[:, ~wanted].amax(1)

    def _logits(self, scores: Tensor) -> Tensor:
        return scores.clamp(min=SURE).log() if self.scale == "probability" else scores

    def cut_at(self, output: float) -> float:
        """The merit of a single score. A logit is given as its probability."""
        return self.sign * (output / self.unit if self.scale == "points" else to_log_odds(output))

    def output_at(self, cut: float) -> float:
        own = self.sign * cut
        return own * self.unit if self.scale == "points" else float(expit(own))


def are_probabilities(scores: np.ndarray) -> bool:
    return bool(((scores >= -ROUNDING) & (scores <= 1 + ROUNDING)).all())


def infer_desired_side(scores: np.ndarray, desired: np.ndarray) -> int:
    """1 if rows with the desired outcome score higher beyond doubt, -1 if lower, and else 0.

    >>> infer_desired_side(np.arange(100.0), np.arange(100) < 30)
    -1
    """
    n, some = len(desired), int(desired.sum())
    if not 0 < some < n:
        return 0
    ranks = compute_mid_ranks(scores, np.ones(n)) - n / 2  # Mann and Whitney's test
    error = np.sqrt(some * (n - some) / (n - 1) * ranks.var())
    return int(np.sign(total)) if abs(total := ranks[desired].sum()) > CLEAR_SIDE * error else 0


def measure_agreement(scores: np.ndarray, accepted: np.ndarray) -> float:
    """The AUC of ``scores`` for the decisions; NaN if those are all the same.

    >>> measure_agreement(np.array([3.0, 2.0, 1.0]), np.array([False, True, True]))
    0.0
    """
    if accepted.all() or not accepted.any():
        return np.nan
    return float(compute_mid_ranks(scores, ~accepted * 1.0)[accepted].mean() / (~accepted).sum())
