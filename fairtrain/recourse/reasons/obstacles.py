"""For a person with no recourse: the fixed features that stand in the way."""

import numpy as np
import torch
from torch import Tensor

from fairtrain.data.column import Column
from fairtrain.data.encoding import Encoder
from fairtrain.recourse.reasons.rounding import list_fixed_features
from fairtrain.recourse.reasons.scored_decision import ScoredDecision
from fairtrain.recourse.space import Space

VALUES_TRIED = 7  # across a number's range


def find_obstacles(
    space: Space, judge: ScoredDecision, people: Tensor, efforts: Tensor, ids: Tensor
) -> list[list[str]]:
    """For each person, fixed features without which they would have recourse, the weightiest first.

    ``efforts`` are the rows that came nearest to acceptance. A feature counts as put aside when it
    has its usual value or, for those to whom that is not enough, its best.
    """
    encoder, fixed = space.encoder, list_fixed_features(space.encoder)
    if not (fixed and len(people)):
        return [[] for _ in people]
    lowest, highest = space.limits(people)
    corners = efforts.clone()  # a model without scores does not show what comes near
    corners[:, : space.n_scalars] = highest.where(space.may_rise, lowest)
    moves = torch.stack([efforts, corners])[..., : space.n_movable]

    def assess(others: Tensor) -> tuple[Tensor, Tensor]:
        points = space.legalise(moves, others)
        accepted, scores = judge.assess(points.flatten(0, 1), ids.repeat(len(moves)))
        return accepted.view(len(moves), -1).any(0), scores.view(len(moves), -1).amax(0)

    usual, best, gains = people.clone(), people.clone(), []
    indices = [_get_indices(encoder, column) for column in fixed]
    for column, index in zip(fixed, indices, strict=True):
        trials = torch.stack(
            [_replace_value(encoder, people, column, value) for value in _list_trial_values(column)]
        )
        scores = torch.stack([assess(trial)[1] for trial in trials])
        usual[:, index] = trials[0][:, index]
        best[:, index] = trials[scores.argmax(0), torch.arange(len(people))][:, index]
        gains.append(torch.stack([scores[0], scores.amax(0)]))
    usual_is_enough = assess(usual)[0]
    others = usual.where(usual_is_enough[:, None], best)
    weights = torch.stack(gains, 2)
    order = weights[0].where(usual_is_enough[:, None], weights[1]).argsort(dim=1, stable=True)
    is_helped, is_needed = assess(others)[0], []
    for (
        features
    ) in order.T:  # give each its own value back, the lightest first, if that is harmless
        trial = people.where(torch.stack(indices)[features], others)
        is_needed.append(is_helped & ~assess(trial)[0])
        others = others.where(is_needed[-1][:, None], trial)
    return [
        [fixed[feature].name for feature in features[needed].flip(0)]
        for features, needed in zip(order, torch.stack(is_needed, 1), strict=True)
    ]


def _list_trial_values(column: Column) -> list[float]:
    """The usual one first."""
    values = np.linspace(column.minimum, column.maximum, len(column.levels) or VALUES_TRIED)
    values = np.r_[min(column.fill, column.maximum), values]
    if column.step:
        values = column.minimum + ((values - column.minimum) / column.step).round() * column.step
    return list(dict.fromkeys(values.tolist()))


def _get_indices(encoder: Encoder, column: Column) -> Tensor:
    indices = torch.zeros(encoder.width, dtype=torch.bool)
    indices[encoder.slices[column.name]] = True
    if column.has_flag:
        indices[encoder.flags[column.name]] = True
    return indices


def _replace_value(encoder: Encoder, people: Tensor, column: Column, value: float) -> Tensor:
    others, first = people * ~_get_indices(encoder, column), encoder.slices[column.name].start
    if column.is_one_hot:
        others[:, first + int(value)] = 1
    else:
        others[:, first] = float(column.scale(np.array(value)))
    return others
