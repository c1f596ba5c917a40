"""Guldogan et al.'s loss on effort, written from its formula.

It is given what helps it: the reference's approval rate as its threshold, our cost and legal
moves, and running means to tell which group is ahead.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.gap import loop
from benchmarks.gap.arena import Arena
from fairtrain.nn.mlp import StackedMLP
from fairtrain.recourse.margin import Margin, compute_value_and_gradient

EVERY = 5
# From the margin, the positions of a batch's rows, and their margins, to a loss for each member.
Loss = Callable[[Margin, Tensor, Tensor], Tensor]


def one_hot_groups(arena: Arena) -> Tensor:
    """``[training rows, groups]``, for one attribute after another."""
    attributes = arena.dataset.attributes_in("train")
    return torch.cat([torch.eye(len(a.groups))[a.codes] for a in attributes], 1)


class Disparity:
    """The sum, over groups, of each one's mean's absolute difference from everyone's."""

    def __init__(self, arena: Arena, members: int) -> None:
        self.groups = functional.pad(one_hot_groups(arena), (0, 1), value=1)
        self.sums, self.calls = torch.zeros(2, members, self.groups.shape[1]), 0.0

    def __call__(self, values: Tensor, among: Tensor, at: Tensor) -> Tensor:
        totals, counts = (values * among) @ self.groups[at], among @ self.groups[at]
        self.sums = 0.9 * self.sums + torch.stack([totals.detach(), counts])
        self.calls = 0.9 * self.calls + 1
        known = self.sums[0] / (self.sums[1] + 1e-12)
        means = totals / (self.sums[1] / self.calls + 1e-12)
        return ((known - known[:, -1:]).sign() * (means - means[:, -1:])).sum(1)


def _trained(arena: Arena, strengths: Tensor, loss: Loss, every: int) -> list[StackedMLP]:
    rejected = 1 - float(arena.accepted.mean())

    def penalty(network: StackedMLP, at: Tensor, scores: Tensor) -> Tensor:
        cut = scores.detach().quantile(rejected, 1, keepdim=True)
        margin = arena.space.links.through(lambda points: network.score(points) - cut)
        # The cut follows the scores, so raising them all must gain nothing.
        shift = (mean := scores.mean(1, keepdim=True)) - mean.detach()
        return strengths * loss(lambda points: margin(points) - shift, at, scores - cut - shift)

    return loop.train(arena, len(strengths), penalty=penalty, every=every, after_warmup=True)


def bounded_effort(arena: Arena) -> list[StackedMLP]:
    """Guldogan et al., Equal Improvability, on desired-label rows.

    The fixed cost is the median distance of the reference's false negatives.
    """
    strengths = torch.tensor([0.03, 0.08, 0.2, 0.5, 1.2, 3.0])
    space, desired = arena.space, torch.from_numpy(arena.dataset.desired_in("train"))
    missed = arena.rows[desired & ~torch.from_numpy(arena.accepted)][:300]
    cost = arena.reference.finder().find("gradient", missed).distance.median()
    disparity = Disparity(arena, len(strengths))

    def loss(margin: Margin, at: Tensor, margins: Tensor) -> Tensor:
        at, margins = at[desired[at]], margins[:, desired[at]]
        people = arena.rows[at].expand(len(strengths), -1, -1)
        own, slope = people[..., : space.n_scalars], compute_value_and_gradient(margin, people)[1]
        slope = slope[..., : space.n_scalars]
        ends = space.legalise(space.moved(people, cost * slope.sign()), people)
        gains = slope * (ends[..., : space.n_scalars] - own)
        shifts = cost * slope.sign() * functional.normalize(gains, dim=-1)
        best = margin(space.legalise(space.moved(people, shifts), people))
        shortfall = functional.softplus(-best) * (margins < 0)
        return disparity(shortfall, torch.ones_like(shortfall), at)

    return _trained(arena, strengths, loss, EVERY)
