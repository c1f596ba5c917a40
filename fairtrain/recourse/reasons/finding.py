"""Each person's reasons, and their alternatives."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from fairtrain.recourse.counterfactuals import Counterfactuals
from fairtrain.recourse.finder import CounterfactualFinder
from fairtrain.recourse.margin import compute_value_and_gradient
from fairtrain.recourse.reasons.action_set import PER_CHANGE, ActionSet
from fairtrain.recourse.reasons.obstacles import find_obstacles
from fairtrain.recourse.reasons.planner import RATES, Planner
from fairtrain.recourse.reasons.rounding import list_round_values
from fairtrain.recourse.reasons.scored_decision import ScoredDecision
from fairtrain.recourse.searches.state import CELL_BUDGET
from fairtrain.recourse.space import Space

SHORTLIST = 24  # numbers that are tried for a person


@dataclass(frozen=True)
class Reasons:
    """For the people with these ``ids``.

    ``features`` names each one's changes, or else their obstacles; what matters most is first.
    """

    ids: Tensor
    counterfactuals: Counterfactuals
    features: list[list[str]]


@torch.no_grad()
def find_reasons(
    space: Space,
    judge: ScoredDecision,
    people: Tensor,
    ids: Tensor,
    max_changes: int,
    alternatives: int = 1,
    seed: int = 0,
) -> Iterator[Reasons]:
    """Everyone's first reasons, and then each round of alternatives that are short enough.

    An alternative leaves alone the feature that mattered most in each of those before it.
    """
    names = [column.name for column in space.encoder.scalars + space.encoder.blocks]
    held = torch.zeros(len(people), len(names), dtype=torch.bool)
    for number in range(alternatives):
        plans = _Plans(space, judge, people, ids, held, max_changes)
        plans.search(torch.arange(len(people)))
        # A general search finds what changes do only together, and narrow ways in.
        doubt = plans.prices.isinf() if judge.has_scores else plans.prices > 2 * PER_CHANGE
        if not number:
            rows = doubt.nonzero()[:, 0]
            finder = CounterfactualFinder(space, judge, seed=seed)
            far = finder.find("gradient" if judge.margin else "spheres", people[rows], ids[rows])
            plans.search(rows[far.found], far.points[far.found])
        found, counts = plans.prices.isfinite(), plans.losses.isfinite().sum(1)
        points = plans.points.where(found[:, None], people)
        order = space.squared_costs(points, people).argsort(dim=1, descending=True, stable=True)
        order = order.gather(1, (-plans.losses).gather(1, order).argsort(dim=1, stable=True))
        ranked = zip(order.tolist(), counts.tolist(), strict=True)
        features = [[names[feature] for feature in row[:count]] for row, count in ranked]
        listed = found & (counts <= max_changes) if number else torch.ones_like(found)
        stuck = (listed & ~found).nonzero()[:, 0]
        blocking = find_obstacles(space, judge, people[stuck], plans.points[stuck], ids[stuck])
        for row, fixed in zip(stuck.tolist(), blocking, strict=True):
            features[row] = fixed
        distances = space.distance(points, people).where(found, space.no_recourse(people))
        yield Reasons(
            ids[listed],
            Counterfactuals(points[listed], found[listed], distances[listed]),
            [features[row] for row in listed.nonzero()[:, 0].tolist()],
        )
        going = listed & found
        people, ids, held = people[going], ids[going], held.scatter(1, order[:, :1], True)[going]


class _Plans:
    """The best of any number of planners: each person's point, its price and its losses."""

    def __init__(
        self,
        space: Space,
        judge: ScoredDecision,
        people: Tensor,
        ids: Tensor,
        held: Tensor,
        limit: int,
    ) -> None:
        self.space, self.judge, self.people, self.ids = space, judge, people, ids
        self.held, self.limit, self.points = held, limit, people.clone()
        self.ladders = [list_round_values(column) for column in space.encoder.scalars]
        self.prices = torch.full((len(people),), torch.inf, dtype=torch.float64)
        self.losses = torch.full(held.shape, -torch.inf, dtype=torch.float64)

    def search(self, rows: Tensor, starts: Tensor | None = None) -> None:
        if not (width := self.people.shape[1] * bool(self.space.n_movable)):
            return
        size = max(1, CELL_BUDGET // (width * len(RATES)))
        for first in range(0, len(rows), size):
            batch = rows[first : first + size]
            held = self.held[batch] if starts is not None else self._unpromising(batch)
            action_set = ActionSet(
                self.space, self.ladders, self.people[batch], held, self.limit,
                None if starts is None else starts[first : first + size],
            )  # fmt: skip
            planner = Planner(action_set, self.judge, self.ids[batch])
            losses, wins = planner.run(), planner.price <= self.prices[batch]
            self.points[batch[wins]] = action_set.points(planner.everyone, planner.best)[wins]
            self.prices[batch[wins]], self.losses[batch[wins]] = planner.price[wins], losses[wins]

    def _unpromising(self, rows: Tensor) -> Tensor:
        """The held features; and of very many, all but those that a gradient favours.

        Trying every feature would take time in the square of their number.
        """
        space, people, held = self.space, self.people[rows], self.held[rows]
        if self.judge.margin is None or space.n_scalars <= SHORTLIST:
            return held
        slope = compute_value_and_gradient(space.links.through(self.judge.margin), people)[1]
        ends = torch.stack(space.limits(people))
        gains = slope[:, : space.n_scalars] * (ends - people[:, : space.n_scalars])
        gains = gains.clamp(min=0).masked_fill(held[:, : space.n_scalars], 0)
        rates = (gains / space.scalar_costs(ends, people).abs().clamp(min=1e-6)).amax(0)
        is_out = torch.ones_like(rates, dtype=torch.bool)
        for promise in (gains.amax(0), rates):
            is_out.scatter_(1, promise.topk(SHORTLIST // 2).indices, False)
        return held | functional.pad(is_out & ~space.is_blank(people), (0, len(space.blocks)))
