"""The training objective: points of accuracy lost, and gap left with its guards.

``docs/method.md`` has the formulas. With the built-in searches, each step has fixed shapes and
no value leaves the device.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from fairtrain.errors import FairtrainError
from fairtrain.metrics.approval import find_cut
from fairtrain.penalty.estimator import BurdenEstimator, Members, Rejection
from fairtrain.penalty.guards import build_unclear_mask
from fairtrain.penalty.objectives import EPSILON, Gap, Objective, WorstGroup
from fairtrain.penalty.quantiles import QuantileMap
from fairtrain.penalty.sampling import BATCH_COUNT, PenaltySampler, get_batch
from fairtrain.recourse.cchvae import CCHVAE
from fairtrain.recourse.searches import Search
from fairtrain.recourse.space import Space

# Near even odds, a change of scores that costs one nat of cross-entropy costs about this accuracy.
POINTS_PER_NAT = 50.0
CUT_BATCHES = 8


class Losses(NamedTuple):
    """``[members]`` each. A member minimises ``accuracy + lambda_nawb * penalty``.

    ``miscalibration`` compares the distributions of the scores, which the other two cannot see.
    """

    accuracy: Tensor
    penalty: Tensor
    miscalibration: Tensor


class BurdenPenalty(nn.Module):
    """Member ``i`` is measured against network ``references[i]`` of :meth:`set_reference`.

    Under each search, its log resistance is held at that search's entry of ``resistance_leads``.
    """

    references: Tensor
    resistance_leads: Tensor
    unclear_mask: Tensor | None
    step_count: Tensor
    search_count: Tensor
    shift: Tensor
    value: Tensor
    reference_value: Tensor
    reference_scores: Tensor
    reference_cuts: Tensor
    reference_scales: Tensor
    reference_sums: Tensor

    def __init__(
        self,
        space: Space,
        sampler: PenaltySampler,
        vae: CCHVAE | None,
        searches: Sequence[Search],
        objective: Objective,
        references: Sequence[int],
        resistance_leads: Mapping[str, float] = {},
    ) -> None:
        super().__init__()
        searches = list(searches) if objective.statistic == "awb" else [Rejection()]
        self.estimator = BurdenEstimator(space, sampler, vae, searches)
        self.sampler, self.config, self.objective = sampler, sampler.config, objective
        self.rank, self.world_size = 0, 1
        members, seeds, columns = (
            len(references),
            max(references) + 1,
            sum(sampler.group_counts) + 2,
        )
        constants = {
            "references": torch.tensor(references),
            "resistance_leads": torch.tensor([resistance_leads.get(s.name, 0.0) for s in searches]),
            "unclear_mask": build_unclear_mask(space.encoder) if self.config.hide_unclear else None,
        }
        for name, tensor in constants.items():
            self.register_buffer(name, tensor, persistent=False)
        state = {
            "step_count": torch.tensor(0),
            "search_count": torch.tensor(0),
            "shift": torch.zeros(
                members, len(searches), columns
            ),  # of the sums, from the reference
            "value": torch.zeros(members),
            "reference_value": torch.zeros(members),
            "reference_scores": torch.zeros(BATCH_COUNT, seeds, self.config.scored_rows),
            "reference_cuts": torch.zeros(seeds, 1),
            "reference_scales": torch.zeros(seeds, 1),
            "reference_sums": torch.zeros(BATCH_COUNT, seeds, len(searches), columns),
        }
        for name, tensor in state.items():
            self.register_buffer(name, tensor)
        self._gradient_points: tuple[Tensor, Tensor] | None = None

    @torch.no_grad()
    def set_reference(self, reference: Members, cut: float, rates: Sequence[float] | None) -> None:
        """Score and search every batch once, at each one's approval rate, or else at ``cut``."""
        weights = self.sampler.scored_weights.flatten() / BATCH_COUNT
        self.reference_scores.copy_(torch.stack([*map(reference.score, self.sampler.scored_rows)]))
        scores = self.reference_scores.transpose(0, 1).flatten(1)
        arrays = scores.double().cpu().numpy(), weights.double().cpu().numpy()
        cuts = [find_cut(*pair, arrays[1]) for pair in zip(arrays[0], rates or (), strict=False)]
        self.reference_cuts[:, 0] = scores.new_tensor(cuts or cut)
        variance = (scores - scores @ weights[:, None]).square() @ weights[:, None]
        self.reference_scales.copy_(variance.sqrt().clamp(min=1e-3))
        softness = self.config.softness * self.reference_scales
        # Several batches at once spare most of the small operations, as far as memory allows.
        size = max(2**15 // self.sampler.searched_rows[0].numel() // len(scores), 1)
        for counters in torch.arange(BATCH_COUNT, device=scores.device).split(size):
            batch = self.estimator.search(
                reference, self.reference_cuts, softness, counters, slice(None)
            )
            self.reference_sums[counters] = batch.compute_sums()
        baseline = self.reference_sums.mean(0)[self.references]
        self.reference_value.copy_(self.value.copy_(self._evaluate(baseline, baseline)))

    def forward(self, stack: Members, search: bool) -> Losses:
        """Unless it is to ``search``, a step scores the last search's points again."""
        config, counter = self.config, self.step_count.clone()
        self.step_count += 1
        rows, weights = (
            get_batch(b, counter) for b in (self.sampler.scored_rows, self.sampler.scored_weights)
        )
        reference = get_batch(self.reference_scores, counter)[self.references]
        cuts, scales = self.reference_cuts[self.references], self.reference_scales[self.references]
        scores = stack.score(rows)
        matching = QuantileMap(scores, reference, weights)
        if search or self._gradient_points is None:
            self._gradient_points = self._search(stack, cuts, scales)
        points, slopes = self._gradient_points
        matched, at_points = matching.apply(torch.cat([scores, stack.score(points)], 1)).split(
            [len(rows), points.shape[1]], 1
        )
        penalty = self.value + (slopes * (at_points - at_points.detach())).sum(1)

        # At the threshold, a logit is worth this many points of accuracy for each row swapped.
        points_per_logit = 200 * cuts.sigmoid() * (-cuts).sigmoid()
        width = config.temperature * scales
        swaps = _compute_divergence((matched - cuts) / width, (reference - cuts) / width)
        miscalibration = _compute_divergence(matching.target, matching.source) * matching.masses
        return Losses((points_per_logit * width * swaps) @ weights, penalty, miscalibration.sum(1))

    @torch.no_grad()
    def _search(self, stack: Members, cuts: Tensor, scales: Tensor) -> tuple[Tensor, Tensor]:
        """Update the value. Return points, and its derivative in their matched scores."""
        counter, softness = self.search_count.clone(), self.config.softness * scales
        self.search_count += 1
        # Every distance moves with the threshold, which therefore needs a larger sample.
        batches = (
            counter * CUT_BATCHES + torch.arange(CUT_BATCHES, device=cuts.device)
        ) % BATCH_COUNT
        matching = QuantileMap(
            stack.score(self.sampler.scored_rows[batches].flatten(0, 1)),
            self.reference_scores[batches].transpose(0, 1).flatten(1)[self.references],
            self.sampler.scored_weights[batches].flatten() / CUT_BATCHES,
        )
        low, cut, high = matching.invert(
            torch.cat([cuts - 2 * softness, cuts, cuts + 2 * softness], 1)
        ).split(1, 1)
        own_softness = (high - low) / 4
        shard = slice(self.rank, None, self.world_size)
        batch = self.estimator.search(stack, cut, own_softness, counter[None], shard)
        points = batch.points
        with torch.enable_grad():
            margins = torch.zeros_like(points[..., 0], requires_grad=True)
            (sums,) = batch.compute_sums(margins)
            totals = sums.detach().clone()
            if self.world_size > 1:
                distributed.all_reduce(totals)
            # The reference's sums over the same rows are a control variate for the sample's noise.
            shift = totals - get_batch(self.reference_sums, counter)[self.references]
            self.shift.lerp_(shift, 1 - self.config.momentum)
            baseline = self.reference_sums.mean(0)[self.references]
            estimate = (baseline + self.shift).clamp(min=0) + (sums - sums.detach())
            value = self._evaluate(estimate, baseline)
            (slopes,) = torch.autograd.grad(value.sum(), margins)
        self.value.copy_(value)
        if self.unclear_mask is not None:
            # With a donor's values there, the gradient cannot reward any value of those features.
            donors = get_batch(self.sampler.searched_rows, counter + 1).roll(41, 0)[shard, None]
            points = torch.where(self.unclear_mask, donors, points)
        # DDP averages the gradients of the processes, each of which has its own shard's.
        return points.flatten(1, 2), slopes.flatten(1) * own_softness / softness * self.world_size

    def _evaluate(self, sums: Tensor, baseline: Tensor) -> Tensor:
        """``[members]``: gap left plus the hinges, from ``[members, searches, groups + 2]``."""
        shortfall = torch.zeros_like(sums[..., 0])
        if self.objective.statistic == "awb":
            own, held = (each[..., -2] / each[..., -1].clamp(min=1e-4) for each in (sums, baseline))
            shortfall = _compute_hinge(held + self.resistance_leads - own)
        scale = baseline[..., :-2].amax(-1, keepdim=True)
        scale = scale.where(scale > EPSILON, torch.inf)
        # Net of resistance, so that shortening every distance gains nothing.
        after, before = (
            (each / scale).split(self.sampler.group_counts, -1)
            for each in (sums[..., :-2] * shortfall.exp()[..., None], baseline[..., :-2])
        )
        value = _apply_objective(self.objective, after).sum(0) / _compute_unit(
            self.objective, before
        )
        guarded = Gap(level=0), WorstGroup()
        rises = torch.cat(
            [_apply_objective(each, after) - _apply_objective(each, before) for each in guarded]
        )
        harm = _compute_hinge(rises / _compute_unit(guarded[0], before)).sum(0)
        config = self.config
        return (value + config.harm_weight * harm + config.resistance_weight * shortfall).mean(1)


def _apply_objective(objective: Objective, attributes: Sequence[Tensor]) -> Tensor:
    """``[attributes, members, searches]``"""
    values = torch.stack([objective(groups) for groups in attributes])
    if values.shape[1:] != attributes[0].shape[:-1]:
        raise FairtrainError(
            f"The objective {objective.name!r} must reduce the last axis, and no other."
        )
    return values


def _compute_unit(objective: Objective, reference: Sequence[Tensor]) -> Tensor:
    """The reference's value, but at least that of groups 30% apart: noise must not be amplified."""
    spread = [
        groups.amax(-1, keepdim=True)
        * torch.linspace(0.7, 1, groups.shape[-1], device=groups.device)
        for groups in reference
    ]
    return (
        _apply_objective(objective, reference)
        .sum(0)
        .maximum(_apply_objective(objective, spread).sum(0))
        + EPSILON
    )


def _compute_hinge(violation: Tensor) -> Tensor:
    return functional.softplus(violation, beta=100)


def _compute_divergence(first: Tensor, second: Tensor) -> Tensor:
    """KL(first || second) of two Bernoulli distributions, from their logits."""
    return (
        first.sigmoid() * (first - second)
        - functional.softplus(first)
        + functional.softplus(second)
    )
