"""What a network learns from, in place of the labels, to copy the model in use."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor

from fairtrain.data.dataset import LabelledTable
from fairtrain.data.distribution import Distribution, rank_table
from fairtrain.data.encoding import Encoder
from fairtrain.data.limits import MIN_STORED_ROWS
from fairtrain.evaluation.incumbent import Incumbent

SUREST = 1e-6  # how near to 0 or 1 a chance may come
MOST_STEPS = 6  # that ramps mark out in one feature
LEAST_STEP = 2e-4  # of the chances' variance, that a step must explain
ROWS_READ = 50_000


@dataclass(frozen=True)
class Teacher:
    """Attributes:
    targets: For each training row: the chance of a desired outcome, or of each class.
    ramps: For :class:`~fairtrain.nn.stack.InputLayer`. Trees have steps, which a small network
        cannot make of a plain number.
    accepts_unseen: Its decisions on the validation rows.
    """

    targets: Tensor
    ramps: tuple[Tensor | None, Tensor | None]
    accepts_unseen: np.ndarray

    @classmethod
    def of(
        cls, incumbent: Incumbent, dataset: LabelledTable, encoder: Encoder, rows: Tensor
    ) -> Self:
        """``rows`` are the training rows, encoded."""
        chance = _calibrate_scores(incumbent, dataset)
        targets = torch.from_numpy(_distribute_by_class(chance, dataset)).float()
        apart = -(-len(rows) // ROWS_READ)
        ramps = _fit_ramps(encoder, rows[::apart].numpy(), chance[::apart])
        return cls(targets, ramps, incumbent.outcomes.accepted[dataset.rows["val"]])


def _calibrate_scores(incumbent: Incumbent, dataset: LabelledTable) -> np.ndarray:
    """Its scores as chances, by Platt's scaling: they may be points, or from weighted classes."""
    from sklearn.linear_model import LogisticRegression

    own, desired = incumbent.outcomes_at(dataset.rows["train"]), dataset.desired_in("train")
    if own.score is not None:
        merit = logit(own.score.clip(SUREST, 1 - SUREST))
    elif own.ranking is not None:
        merit = own.ranking - own.ranking.mean()
    else:  # decisions say nothing of the order on each side, so the labels help
        return (own.accepted * 1.0 + desired) / 2
    weights = dataset.weights_in("train")  # their scale would set the strength of the L2 penalty
    fitted = LogisticRegression().fit(merit[:, None], desired, weights / weights.mean())
    slope, shift = fitted.coef_.item(), fitted.intercept_.item()
    # On the rows that it was fitted to, a model seems too modest. It is not made any surer.
    return expit((slope * merit + shift) / (1 if own.score is None else max(slope, 1)))


def _distribute_by_class(chance: np.ndarray, dataset: LabelledTable) -> np.ndarray:
    """On a row's own side, the chance goes to its class; on the other, by the classes' sizes."""
    assert dataset.labels is not None
    is_desired, y = np.array(dataset.labels.is_desired), dataset.y[dataset.rows["train"]]
    if len(is_desired) == 2:
        return chance
    sizes = np.bincount(y, minlength=len(is_desired))
    usual = sizes / np.bincount(is_desired, sizes)[is_desired * 1]
    within = np.where(is_desired == is_desired[y, None], np.eye(len(sizes))[y], usual)
    return within * np.where(is_desired, chance[:, None], 1 - chance[:, None])


def _fit_ramps(
    encoder: Encoder, rows: np.ndarray, chance: np.ndarray
) -> tuple[Tensor | None, Tensor | None]:
    """They cover each number's range, and are narrow where a tree of that number alone splits."""
    from sklearn.tree import DecisionTreeRegressor

    ramps, sources = [], []
    for column in encoder.features:
        if column.is_one_hot or column.feature.formula:
            continue
        values = rows[:, index := encoder.slices[column.name].start].clip(0, 1).astype(float)
        knots = rank_table(Distribution.of(values), MIN_STORED_ROWS)[0]
        if len(knots) < 3:
            continue
        nearest = np.searchsorted((knots[1:] + knots[:-1]) / 2, values)
        tree = DecisionTreeRegressor(
            max_leaf_nodes=MOST_STEPS + 1,
            min_samples_leaf=2 * MIN_STORED_ROWS,
            min_impurity_decrease=LEAST_STEP * chance.var(),
        ).fit(nearest[:, None], chance)
        if not len(below := tree.tree_.threshold[tree.tree_.feature >= 0].astype(int)):
            continue
        ends = np.unique(np.r_[0, knots[below], knots[below + 1], 1].astype(np.float32))
        for foot, top in pairwise(ends):
            ramps.append((foot, top, ((values - foot) / (top - foot)).clip(0, 1).mean()))
            sources.append(index)
    if not ramps:
        return None, None
    return torch.tensor(ramps, dtype=torch.float32).T.contiguous(), torch.tensor(sources)
