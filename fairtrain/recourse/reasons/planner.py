"""The search for the plan of the lowest price, from a model's answers alone.

Each round varies one feature at a time around the best plan so far, and then tries the plans that
would be best if those effects added up.
"""

import torch
from torch import Tensor

from fairtrain.recourse.reasons.action_set import PER_CHANGE, PER_EXCESS, ActionSet
from fairtrain.recourse.reasons.scored_decision import ScoredDecision
from fairtrain.recourse.searches.state import CELL_BUDGET, NARROWEST

ROUNDS = 6
STRIDES = ((1, 4, 16), (8, 32, 64))  # the options tried first, counted from the present one
HALVED_GAPS = (16, 16, 12, 8)  # then, call by call, this many of the gaps between those
# What a unit of squared cost must gain, over the largest gain of a single change.
RATES = torch.cat([torch.zeros(1), torch.logspace(-1, 3.5, 48)])
STRETCHES = torch.tensor([0, 0.1, 0.25, 0.5, 1])  # of the options left in a change's direction


class Planner:
    """For each person of ``menu``: the ``best`` plan, and its ``price``.

    Until one is accepted, the price is infinite and the best is the one that scored highest.
    """

    def __init__(self, action_set: ActionSet, judge: ScoredDecision, ids: Tensor) -> None:
        self.action_set, self.judge, self.ids = action_set, judge, ids
        self.best, self.everyone = action_set.stay.clone(), torch.arange(len(ids))
        self.price = torch.full((len(ids),), torch.inf, dtype=torch.float64)
        self._highest = -self.price

    def run(self) -> Tensor:
        """Search, and return ``[people, features]``: what undoing each change would lose.

        That is minus infinity for a feature that stays.
        """
        action_set, rows = self.action_set, self.everyone
        for plans in action_set.starts:
            self._try(rows, plans)
        for _ in range(ROUNDS):
            self._stretch(rows if not self.judge.has_scores else rows[self._is_long(rows)])
            centres = self.best[rows]
            self._combine(rows, self._scan(rows, centres))
            has_moved = (self.best[rows] != centres).any(1)
            # The first scan has tried single changes well, and two cost two fees.
            if not len(rows := rows[has_moved & (self.price[rows] > 2 * PER_CHANGE)]):
                break
        return self._prune()

    def _is_long(self, rows: Tensor) -> Tensor:
        return self.price[rows] > PER_EXCESS

    def _try(self, who: Tensor, plans: Tensor) -> Tensor:
        """Score ``[m, features]`` plans of the people ``who``, and keep the best."""
        scores = torch.empty(len(who), dtype=torch.float64)
        size = CELL_BUDGET // max(self.action_set.people.shape[1], NARROWEST)
        for first in range(0, len(who), size):
            part = slice(first, first + size)
            rows, tried = who[part], plans[part]
            accepted, scores[part] = self.judge.assess(
                self.action_set.points(rows, tried), self.ids[rows]
            )
            prices = self.action_set.price(rows, tried).where(accepted, torch.inf)
            self.price = self._keep(rows, tried, prices, self.price)
            efforts = scores[part].where(self.price[rows].isinf(), -torch.inf)
            self._highest = -self._keep(rows, tried, -efforts, -self._highest)
        return scores

    def _keep(self, who: Tensor, plans: Tensor, losses: Tensor, before: Tensor) -> Tensor:
        """Adopt each person's first plan of the least loss, if that is less than ``before``."""
        least = before.scatter_reduce(0, who, losses, "amin")
        (wins,) = ((losses == least[who]) & (losses < before[who])).nonzero(as_tuple=True)
        first = torch.full_like(self.everyone, len(who)).scatter_reduce(0, who[wins], wins, "amin")
        self.best[least < before] = plans[first[least < before]]
        return least

    def _try_cheaper(self, rows: Tensor, plans: Tensor) -> None:
        """Those of the ``[rows, plans, features]`` that could be the best, once each."""
        who = rows.repeat_interleave(plans.shape[1])
        plans = plans.flatten(0, 1)
        is_new = (plans != plans.roll(1, 0)).any(1) | (who != who.roll(1))
        is_new[0] = True
        who, plans = who[is_new], plans[is_new]
        is_cheaper = self.action_set.price(who, plans) < self.price[who]
        self._try(who[is_cheaper], plans[is_cheaper])

    def _scan(self, rows: Tensor, centres: Tensor) -> Tensor:
        """``[rows, features, options]``: scores with one option replaced; NaN where not asked."""
        action_set = self.action_set
        squared = action_set.squared[rows]
        alone, options = squared.sqrt() + PER_CHANGE, torch.arange(squared.shape[2])
        scores = torch.full_like(squared, torch.nan)
        if not self.judge.has_scores:  # past an accepted round value, nothing is to be learnt
            is_larger = squared > squared.gather(2, centres[..., None])
            is_larger &= action_set.fees[rows].gather(2, centres[..., None]) <= PER_CHANGE
            alone[is_larger & self.price[rows, None, None].isfinite()] = torch.inf

        def is_open() -> Tensor:
            return scores.isnan() & (alone < self.price[rows, None, None].float())

        def ask(wanted: Tensor) -> None:
            row, feature, option = wanted.nonzero(as_tuple=True)
            plans = centres[row].scatter_(1, feature[:, None], option[:, None])
            scores[row, feature, option] = self._try(rows[row], plans).float()

        def strides(lengths: tuple[int, ...]) -> Tensor:
            away = (options - centres[..., None]).abs()
            return torch.isin(options, torch.tensor(lengths))[away] & is_open()

        # Every feature's present option is the same plan, so one question answers for all.
        is_present = options == centres[..., None]
        first = strides(STRIDES[0]) | ((options == action_set.stay[rows, :, None]) & ~is_present)
        first[:, action_set.space.n_scalars :] |= (is_open() & ~is_present)[
            :, action_set.space.n_scalars :
        ]
        first[:, 0] |= is_present[:, 0]
        ask(first)
        scores = scores[:, 0][is_present[:, 0], None, None].where(is_present, scores)
        ends = (options == 0) | (options == squared.isfinite().sum(2, keepdim=True) - 1)
        ask(strides(STRIDES[1]) | (ends & is_open()))
        for count in HALVED_GAPS:
            ask(_find_run_midpoints(scores, is_open(), count))
        return scores

    def _combine(self, rows: Tensor, scores: Tensor) -> None:
        """For each rate and each number of changes, the plan with most gain net of its cost."""
        action_set, is_worthwhile = self.action_set, self.price[rows] > 2 * PER_CHANGE
        rows, scores = rows[is_worthwhile], scores[is_worthwhile]
        if not len(rows) or not self.judge.has_scores:
            return
        stay = action_set.stay[rows]
        gains = (scores - scores.gather(2, stay[..., None])).nan_to_num(0, 0, 0)
        gains, options = gains.topk(max(int((gains > 0).sum(2).max()), 1))
        gains /= gains.amax((1, 2), keepdim=True).clamp(min=1e-30)
        squared = action_set.squared[rows].gather(2, options).where(gains > 0, 0)
        net, which = (gains[:, :, None] - RATES[:, None] * squared[:, :, None]).max(3)
        picks = options.gather(2, which).where(net > 0, stay[..., None]).mT
        indices = net.mT.argsort(dim=2, descending=True, stable=True).argsort(2)
        counts = torch.arange(1, stay.shape[1] + 1)
        longer = counts[action_set.max_changes :]
        for lengths in (
            counts[: action_set.max_changes],
            torch.cat([longer[:-1][:4], longer[-1:]]),
        ):
            if len(rows) and len(lengths):
                is_kept = indices[:, None] < lengths[:, None, None]
                plans = picks[:, None].where(is_kept, stay[:, None, None])
                self._try_cheaper(rows, plans.flatten(1, 2))
            is_long = self._is_long(rows)
            rows, stay, picks, indices = (each[is_long] for each in (rows, stay, picks, indices))

    def _stretch(self, rows: Tensor) -> None:
        """Drop one change, or all but the largest few, and take the others further."""
        action_set = self.action_set
        rows = rows[(self.best[rows] != action_set.stay[rows]).sum(1) > 1]
        if not len(rows):
            return
        best, stay, squared = self.best[rows], action_set.stay[rows], action_set.squared[rows]
        ends = (squared.isfinite().sum(2) - 1) * (best > stay)
        room = (ends - best) * (best != stay)
        room[:, action_set.space.n_scalars :] = 0
        further = best[:, None] + (STRETCHES[:, None] * room[:, None]).round().long()
        costs = squared.gather(2, best[..., None])[..., 0]
        indices = costs.argsort(dim=1, descending=True, stable=True).argsort(1)[:, None]
        counts = torch.arange(int((best != stay).sum(1).max()))[:, None]
        is_kept = torch.cat([indices <= counts, indices != counts], 1)
        plans = further[:, None].where(is_kept[:, :, None], stay[:, None, None])
        self._try_cheaper(rows, plans.flatten(1, 2))

    def _prune(self) -> Tensor:
        """Undo changes while the person stays accepted."""
        action_set, rows = self.action_set, self.everyone[self.price.isfinite()]
        losses = torch.where(self.best != action_set.stay, 0, -torch.inf).double()
        while len(rows := rows[(self.best[rows] != action_set.stay[rows]).sum(1) > 1]):
            row, feature = (self.best[rows] != action_set.stay[rows]).nonzero(as_tuple=True)
            who = rows[row]
            plans = self.best[who].scatter_(
                1, feature[:, None], action_set.stay[who, feature, None]
            )
            points, ids = action_set.points(who, plans), self.ids[who]
            losses[who, feature] = -self.judge.assess(points, ids)[1].double().nan_to_num()
            prices = action_set.price(who, plans).where(self.judge.accepts(points, ids), torch.inf)
            before, self.price = self.price, self._keep(who, plans, prices, self.price)
            rows = self.everyone[self.price < before]
        return losses.masked_fill(self.best == action_set.stay, -torch.inf)


def _find_run_midpoints(scores: Tensor, is_open: Tensor, count: int) -> Tensor:
    """The middles of each person's ``count`` most promising runs of open options.

    Those are the runs across which the score changes sign, and then those beside the highest.
    """
    edges = torch.nn.functional.pad(is_open, (1, 1)).to(torch.int8).diff()
    row, feature, first = (edges > 0).nonzero(as_tuple=True)
    beyond = (edges < 0).nonzero(as_tuple=True)[2]
    below, above = (first - 1).clamp(min=0), beyond.clamp(max=scores.shape[2] - 1)
    promise = scores[row, feature, below].fmax(scores[row, feature, above]).nan_to_num(-torch.inf)
    promise[scores[row, feature, below] * scores[row, feature, above] < 0] = torch.inf
    # Wide gaps first among equals, which for a model without scores is all that counts.
    order = (first - beyond).argsort(stable=True)
    order = order[promise[order].argsort(descending=True, stable=True)]
    order = order[row[order].argsort(stable=True)]
    chosen = order[
        torch.arange(len(row)) - torch.searchsorted(row.contiguous(), row[order]) < count
    ]
    middles = torch.zeros_like(is_open)
    middles[row[chosen], feature[chosen], (first + beyond)[chosen] // 2] = True
    return middles
