"""The training rows that the penalty scores and searches, as fixed cycles of weighted batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from fairtrain.data.groups import NO_GROUPS, Attribute, intersect
from fairtrain.errors import FairtrainError, format_values, warn
from fairtrain.penalty.config import PenaltyConfig
from fairtrain.penalty.posterior import estimate_probabilities
from fairtrain.recourse.pool import Pool
from fairtrain.recourse.searches.neighbours import select_training_neighbours
from fairtrain.recourse.space import Space

MIN_GROUP_SIZE = 10  # desired-label rows
BATCH_COUNT = 32


@dataclass(frozen=True)
class Population:
    """Encoded training ``rows``, with what the penalty knows of each.

    Attributes:
        group_counts: For each attribute that is trained on, its number of large enough groups.
        probability: ``[n]``, of a desired outcome.
        positive, member: ``[n, groups]``: the probability of being in each group with a desired
            outcome, and of being in it at all.
    """

    rows: Tensor
    desired: np.ndarray
    weights: np.ndarray
    strata: np.ndarray
    group_counts: list[int]
    probability: np.ndarray
    positive: np.ndarray
    member: np.ndarray

    @classmethod
    def fit(
        cls,
        rows: Tensor,
        input_width: int,
        desired: np.ndarray,
        attributes: Sequence[Attribute],
        weights: np.ndarray,
        config: PenaltyConfig,
        seed: int,
    ) -> Self:
        """The networks read the first ``input_width`` columns of the ``rows``."""
        by_attribute = _build_memberships(attributes, desired)
        membership, weights = np.hstack(by_attribute), weights / weights.mean()
        events = torch.from_numpy(np.c_[desired, membership & desired[:, None], membership])
        estimates = estimate_probabilities(rows[:, :input_width], events, weights, seed)
        # The labels are unbiased where the estimate is not, as in the thin tail of a group.
        estimates[:, 1:] += config.label_share * (events[:, 1:].numpy() - estimates[:, 1:])
        return cls(
            rows, desired, weights, intersect(attributes).codes,
            [groups.shape[1] for groups in by_attribute],
            estimates[:, 0], *np.split(estimates[:, 1:], 2, axis=1),
        )  # fmt: skip

    def estimate_approval_rate(self, threshold: float | None = None) -> float:
        return float(np.average(self.probability > (threshold or 0.5), weights=self.weights))


class PenaltySampler(nn.Module):
    """Small groups, and rows near the threshold, are drawn more often and weighted down to match.

    Each buffer is ``[batches, rows, ...]``, so that a batch is a lookup on the device. Rows in the
    ``holdout`` mask are never drawn.

    Attributes:
        scored_rows, scored_weights: A sample of all rows, whose weights sum to 1 in each batch.
        searched_rows, neighbours: Rows that are rejected or nearly so, and real rows to move to.
        searched_weights: For each group's mean, and last for that of the true negatives.
    """

    scored_rows: Tensor
    scored_weights: Tensor
    searched_rows: Tensor
    searched_weights: Tensor
    neighbours: Tensor
    pool_rows: Tensor
    pool_desired: Tensor
    pool_ids: Tensor

    def __init__(
        self,
        population: Population,
        space: Space,
        config: PenaltyConfig,
        *,
        statistic: str,
        approval_rate: float,
        holdout: np.ndarray | None,
        seed: int,
    ) -> None:
        super().__init__()
        self.config, self.group_counts = config, population.group_counts
        rows, probability, rng = (
            population.rows,
            population.probability,
            np.random.default_rng(seed),
        )
        order = np.argsort(probability, kind="stable")
        ranks = population.weights[order].cumsum()[order.argsort()] / len(rows)
        weights = population.weights if holdout is None else population.weights * ~holdout
        # The rank above the threshold's, in units of the rarer decision's share.
        height = (ranks - 1 + approval_rate) / max(min(approval_rate, 1 - approval_rate), 0.01)
        proposal = weights / (np.abs(height) + 1)
        scored, importance = _draw_batches(order, proposal, config.scored_rows, rng)
        scored_weights = importance * weights[scored]

        by_group = population.member if statistic == "rejection_rate" else population.positive
        shares = np.c_[by_group, 1 - probability] * weights[:, None].astype(np.float32)
        # A small group's mean is mostly noise, so some of everyone's rows are added to each.
        everyone = by_group.sum(1) * weights
        shares[:, :-1] += (config.prior_rows * everyone / everyone.sum())[:, None]
        shares /= shares.sum(0, np.float64)
        # Any model accepts the rows far above the threshold, which then add nothing to any sum.
        reach = expit((0.3 - height) / 0.2) + 0.01
        parts = reach * shares[:, :-1].sum(1), reach * shares[:, -1]
        proposal = 2 * parts[0] / parts[0].sum() + parts[1] / parts[1].sum()
        searched, importance = _draw_batches(order, proposal, config.searched_rows, rng)
        people = rows[torch.from_numpy(searched)]
        pool = Pool.of(rows, population.desired, seed, limit=2048)
        buffers = {
            "scored_rows": rows[torch.from_numpy(scored)],
            "scored_weights": scored_weights / scored_weights.sum(1, keepdims=True),
            "searched_rows": people,
            "searched_weights": shares[searched] * importance[..., None],
            "neighbours": select_training_neighbours(
                space, people, rows, population.desired, height, seed
            ),
            "pool_rows": pool.rows,
            "pool_desired": pool.desired,
            "pool_ids": pool.ids,
        }
        for name, values in buffers.items():
            tensor = values if isinstance(values, Tensor) else torch.from_numpy(values).float()
            self.register_buffer(name, tensor, persistent=False)

    def get_pool(self) -> Pool:
        return Pool(self.pool_rows, self.pool_desired, self.pool_ids)


def get_batch(batches: Tensor, counter: Tensor) -> Tensor:
    """The batch for a ``counter`` on the device, which the host need not read."""
    return batches.index_select(0, counter[None] % len(batches))[0]


def _draw_batches(
    order: np.ndarray, proposal: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """``[batches, size]`` indices, stratified along ``order``, and their importance weights."""
    proposal = proposal / proposal.sum()
    offsets = rng.permuted(np.tile(np.arange(BATCH_COUNT)[:, None], size), axis=0)
    quantiles = (np.arange(size) + (offsets + 0.5) / BATCH_COUNT) / size
    indices = order[np.searchsorted(proposal[order].cumsum(), quantiles)]
    return indices, 1 / (size * proposal[indices])


def build_holdout_mask(row_count: int, seed: int) -> np.ndarray:
    """A quarter of the training rows, which check the approval rate if no validation rows do."""
    return np.random.default_rng([seed, 2]).permutation(row_count) % 4 == 0


def _count_desired_rows(attribute: Attribute, desired: np.ndarray) -> np.ndarray:
    return np.bincount(attribute.codes[desired], minlength=len(attribute.groups))


def _build_memberships(attributes: Sequence[Attribute], desired: np.ndarray) -> list[np.ndarray]:
    """``[n, groups]`` for each attribute that has two or more large enough groups."""
    large = [np.flatnonzero(_count_desired_rows(a, desired) >= MIN_GROUP_SIZE) for a in attributes]
    return [a.codes[:, None] == g for a, g in zip(attributes, large, strict=True) if len(g) > 1]


def require_trainable(space: Space, desired: np.ndarray, attributes: Sequence[Attribute]) -> None:
    """Raise if the penalty has nothing to work on, and warn of groups that it leaves out."""
    if not attributes:
        raise FairtrainError(NO_GROUPS)
    if not space.n_movable:
        raise FairtrainError("Every feature is fixed, so there is no burden to train against.")
    sizes = [
        dict(zip(a.groups, _count_desired_rows(a, desired).tolist(), strict=True))
        for a in attributes
    ]
    if not _build_memberships(attributes, desired):
        raise FairtrainError(
            f"The regulariser needs two groups with {MIN_GROUP_SIZE} or more desired-label "
            f"training rows each, but has {format_values(sizes, 3)}."
        )
    if small := [name for groups in sizes for name, n in groups.items() if n < MIN_GROUP_SIZE]:
        warn(
            f"The regulariser leaves out groups with under {MIN_GROUP_SIZE} desired-label "
            f"training rows: {format_values(small, 8)}. They are still reported."
        )
