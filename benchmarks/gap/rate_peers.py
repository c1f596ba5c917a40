"""The peers that equalise error rates. Each library comes from the peers' own environment."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from torch import Tensor

from benchmarks.gap import loop
from benchmarks.gap.arena import Arena
from benchmarks.gap.effort_peers import one_hot_groups
from fairtrain.data.groups import intersect
from fairtrain.nn.mlp import StackedMLP


def fairret(arena: Arena) -> list[StackedMLP]:
    from fairret.loss import NormLoss
    from fairret.statistic import TruePositiveRate

    strengths = torch.tensor([0.008, 0.02, 0.05, 0.12, 0.3, 0.8])
    norm, groups, y = (
        NormLoss(TruePositiveRate()),
        one_hot_groups(arena),
        arena.data.targets("train"),
    )

    def penalty(network: StackedMLP, at: Tensor, scores: Tensor) -> Tensor:
        labels, members = y[at, None], groups[at]
        members = members[:, (members * labels).any(0)]  # it would penalise a group that is absent
        margins = scores - arena.reference.cut
        return strengths * torch.stack([norm(own[:, None], members, labels) for own in margins])

    return loop.train(arena, len(strengths), penalty=penalty)


class Recorder(BaseEstimator):
    """GridSearch's fits are independent, so they are noted here and then trained side by side."""

    asked: ClassVar[list[np.ndarray]] = []

    def fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        self.asked.append(np.stack([y, sample_weight / sample_weight.mean()]))
        return self

    def predict(self, X: Any) -> np.ndarray:
        return np.zeros(len(X), int)


def grid_search(arena: Arena) -> list[StackedMLP]:
    """A handful of default grid points would be lost among many groups, so these all point from
    the reference's well-served groups toward its ill-served ones."""
    from fairlearn.reductions import GridSearch, TruePositiveRateParity

    strengths, desired = (0.08, 0.15, 0.3, 0.5, 0.8, 1.3), arena.dataset.desired_in("train")
    groups = intersect(arena.dataset.attributes_in("train")).codes
    by_group = pd.Series(arena.accepted[desired]).groupby(groups[desired])
    sizes = by_group.size()
    shortfall = (arena.accepted[desired].mean() - by_group.mean()) * sizes / (sizes + 20)
    direction = shortfall / np.sqrt(np.average(shortfall**2, weights=sizes)) * sizes / len(desired)
    multipliers = pd.concat(
        {("+", "label=1"): (-direction).clip(0), ("-", "label=1"): direction.clip(0)}
    )
    grid = pd.DataFrame({index: s * multipliers for index, s in enumerate(strengths)})
    grid = grid.rename_axis(["sign", "event", "group_id"])
    Recorder.asked.clear()
    GridSearch(Recorder(), TruePositiveRateParity(), grid=grid).fit(
        arena.rows.numpy(), desired * 1, sensitive_features=groups
    )
    labels, weights = torch.tensor(np.array(Recorder.asked), dtype=torch.float32).unbind(1)
    return loop.train(arena, len(labels), labels=labels, weights=weights)
