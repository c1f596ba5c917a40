"""The cheapest legal move that gains a given amount under a linear score.

Minimising ``cost^2 / 2 - t * gain`` splits by feature. A feature's cost is nearly linear over each
of a few segments, where the best number of steps has a closed form, and the best segment wins.
Raising the multiplier ``t`` traces a path of ever costlier legal moves, each the cheapest for its
gain. A category counts as a feature with one step, to its most promising level.
"""

import torch
from torch import Tensor

from fairtrain.recourse.space import Space

REAL_STEPS = 2.0**22  # a real number is a whole number of very small steps
OCTAVES = 18  # of the multiplier, from an eighth of its value under even costs and no bounds
NEVER = 1e6  # the cost of a segment that a person may not enter
FLAT = 1e-12  # the cost of a step where only the first one costs anything


class LinearMove:
    """The path of each of ``people`` ``[n, width]`` along a score's ``gradient``.

    ``k`` steps of a feature gain ``bonus + gain * k``. In a segment, which holds the steps from
    ``first`` to ``last``, they cost ``entry + length * k``. Tensors are held as
    ``[segments, features, n]``, where sums over the few features vectorise.
    """

    def __init__(self, space: Space, people: Tensor, gradient: Tensor, categories: bool) -> None:
        self.space, self.people = space, people
        self._plan_scalars(gradient)
        self.levels: list[Tensor] = []
        if categories and space.blocks:
            self._plan_switches(gradient)
        self.entry.masked_fill_(self.first > self.last, NEVER)
        self.pace, self.lag = self.gain / self.length.square(), -self.entry / self.length

    def _plan_scalars(self, gradient: Tensor) -> None:
        space, people = self.space, self.people
        own, slope = (
            _flatten_by_feature(rows[:, : space.n_scalars]) for rows in (people, gradient)
        )
        steps = torch.where(space.whole, space.steps, REAL_STEPS)[:, None]
        is_on_grid = space.whole[:, None]
        if space.is_limited:
            steps = torch.where(space.stride[:, None] > 0, 1 / space.stride[:, None], steps)
            is_on_grid = is_on_grid & (space.stride[:, None] == 0)
        way = torch.where(slope > 0, 1.0, -1.0)
        self.step = way / steps
        # The last whole value before the move. The tolerance undoes rounding error.
        whole = (own * steps * way + 0.01).floor_() * self.step
        self.origin = whole.where(is_on_grid, own)
        self.gain, self.bonus = slope * self.step, slope * (self.origin - own)

        values, positions = space.axes.corners[..., None]
        ends = ((values - self.origin) / self.step).round_()
        self.first = ends[:-1].minimum(ends[1:]).clamp_(min=1)
        may_fall, may_rise = (
            _flatten_by_feature(w.expand(len(people), -1)) for w in space.ways(people)
        )
        self.last = ends[:-1].maximum(ends[1:]) * torch.where(slope > 0, may_rise, may_fall)
        if space.is_limited:
            low, high = map(_flatten_by_feature, space.limits(people))
            most = (high.where(slope > 0, low) - self.origin) / self.step
            self.last.clamp_(max=(most + 0.01).floor_())
        rises = positions.diff(dim=0) / values.diff(dim=0).clamp_(min=FLAT)
        self.length = (rises / steps).clamp_(min=FLAT).expand_as(self.last)
        # Within bounds a person is placed on the same coarse map, so that short moves are cheap.
        inside = own.clamp(values[0], values[-1])
        passed = inside.clamp(values[:-1], values[1:]).sub_(values[:-1])
        here = positions[0] + (rises * passed).sum(0) + (own - inside) * rises.mean(0)
        self.entry = (positions[:-1] + rises * (self.origin - values[:-1]) - here) * way
        self.even_pace = slope * (values[-1] - values[0]) / (positions[-1] - positions[0] + FLAT)
        self.even_pace = self.even_pace.square_().mul_(self.last.amax(0) > 0).sum(0)
        if space.flagged:
            blank = _flatten_by_feature(space.is_blank(people))
            self.bonus -= _flatten_by_feature(space.by_scalar(gradient)) * blank
            self.entry = torch.where(blank, space.blank_costs[:, None], self.entry)
            self.length = self.length.masked_fill(blank, FLAT)

    def _plan_switches(self, gradient: Tensor) -> None:
        space, people, gains = self.space, self.people, []
        for column, block in zip(space.encoder.blocks, space.blocks, strict=True):
            best, level = gradient[:, block][:, : len(column.levels)].max(1)
            gains.append(best - (gradient[:, block] * people[:, block]).sum(1))
            self.levels.append(level + block.start)
        gain, costs = torch.stack(gains), space.switch_costs(people).T
        self.even_pace = self.even_pace + (gain.square() / costs).sum(0)
        self.gain, self.bonus = torch.cat([self.gain, gain]), torch.cat([self.bonus, 0 * gain])
        ones = gain.new_ones(len(self.first), *gain.shape)
        self.first, self.last = torch.cat([self.first, ones], 1), torch.cat([self.last, ones], 1)
        self.length = torch.cat([self.length, FLAT * ones], 1)
        self.entry = torch.cat([self.entry, costs.sqrt() * ones], 1)

    def counts(self, multiplier: Tensor) -> Tensor:
        """``[features, n]``: each feature's best number of steps at a multiplier ``[n]``."""
        counts = torch.addcmul(self.lag, self.pace, multiplier).round_()
        counts.clamp_(self.first, self.last)
        costs = torch.addcmul(self.entry, self.length, counts)
        worth = torch.addcmul(self.bonus * multiplier, self.gain * multiplier, counts)
        worth.addcmul_(costs, costs, value=-0.5)
        # Staying is worth 0. Arithmetic stands in for argmax, which is several times slower.
        is_best = worth.sub_(worth.amax(0).clamp_(min=1e-30)).sign_().add_(1)
        return counts.mul_(is_best).amax(0)

    def gains(self, counts: Tensor) -> Tensor:
        return torch.addcmul(self.bonus * counts.sign(), self.gain, counts)

    def _squared_costs(self, counts: Tensor) -> Tensor:
        """Of ``[..., features, n]`` steps; huge for a number that is not legal."""
        each = counts.unsqueeze(-3)
        outside = (each - each.clamp(self.first, self.last)).abs_()
        costs = torch.addcmul(self.entry, self.length, each).abs_().add_(outside, alpha=NEVER)
        return costs.amin(-3).clamp_(max=NEVER).square_().mul_(counts.sign())

    def solve(self, need: Tensor, bisections: int = 8) -> Tensor:
        """The steps that gain ``need`` ``[n]``. Out of reach, all are taken."""
        short = need / self.even_pace.clamp(min=1e-12) / 8
        factor = 2.0**OCTAVES
        for _ in range(bisections):
            factor **= 0.5
            trial = short * factor
            short = torch.where(self.gains(self.counts(trial)).sum(0) < need, trial, short)
        # The path overshoots where steps are coarse or a cost flattens out. So also try to meet
        # the need exactly with one feature: from either end of the last stretch, and alone.
        before, after = self.counts(short), self.counts(short * factor)
        starts = torch.stack([before, after, torch.zeros_like(after)])
        gains, squares = self.gains(starts), self._squared_costs(starts)
        lacking = need - gains.sum(1, keepdim=True) + gains
        exact = ((lacking - self.bonus) / self.gain.clamp(min=1e-30)).ceil_()
        least = self.first.masked_fill(self.first > self.last, 1e30).amin(0)
        exact = exact.maximum(least).clamp_(max=1e30).mul_(lacking > 0)
        totals = squares.sum(1, keepdim=True) - squares + self._squared_costs(exact)
        total, best = totals.flatten(0, 1).min(0)
        features = torch.arange(len(after), device=best.device)[:, None]
        start = (best // len(after)).expand(1, *after.shape)
        counts = torch.where(
            features == best % len(after), exact.gather(0, start)[0], starts.gather(0, start)[0]
        )
        return counts.where(total < NEVER, after)

    def points(self, counts: Tensor) -> Tensor:
        """Where ``counts`` steps lead: the scalars, or all movable columns if categories move."""
        n_scalars = self.space.n_scalars
        taken = counts[:n_scalars]
        scalars = torch.addcmul(self.origin, taken, self.step).T
        scalars = scalars.where(taken.T > 0, self.people[:, :n_scalars])
        if not self.levels:
            return scalars
        points = self.people[:, : self.space.n_movable].clone()
        points[:, :n_scalars] = scalars
        # A 2 outranks the person's own level when the point is made legal.
        return points.scatter_add_(1, torch.stack(self.levels, 1), 2 * counts[n_scalars:].T)


def _flatten_by_feature(values: Tensor) -> Tensor:
    return values.T.clone(memory_format=torch.contiguous_format)
