"""What each person may be asked to do with each feature."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fairtrain.recourse.cost import Percentile
from fairtrain.recourse.reasons.rounding import to_unit
from fairtrain.recourse.space import Space

# What each further change adds to a price: a share of the distance, and a fee.
SURCHARGE, PER_CHANGE = 0.25, 0.03
# Fees for a value between the round ones: for each further digit, and for having all of them.
PER_DIGIT, UNROUNDED = 0.2, 10.0
PER_EXCESS = 1e6  # for each change over the limit
LEAST_MOVE = 0.5  # of the gap between round values; 949 -> 950 is noise
# In percentiles a long tail is nearly free, but nobody can pay a hundred times as much. So a price
# also counts each move's share of its feature's range.
RANGE_WEIGHT = 1.0
NEARER_FILL = 1e-3  # any value fills a blank at one cost, so prefer the usual ones


class ActionSet:
    """The options, as ``[people, movable features, options]``, in the order of their values.

    A *plan* ``[..., movable features]`` picks an option of each feature. Its *price* is its
    distance, plus a surcharge and a fee for each change.

    Attributes:
        values: Encoded; for a category, the level's number.
        squared, fees: Each option's squared cost, which is infinite if it is not on offer, and fee.
        stay: ``[people, movable features]``, the plan that changes nothing.
        starts: The plans that lead to the given points: exactly, and rounded onward.
    """

    def __init__(
        self,
        space: Space,
        ladders: Sequence[np.ndarray],
        people: Tensor,
        held: Tensor,
        max_changes: int,
        starts: Tensor | None = None,
    ) -> None:
        self.space, self.people, self.max_changes = space, people, max_changes
        own, n_scalars = self._values_of(people), space.n_scalars
        rungs, gaps = _build_value_grid(space, ladders)
        is_gradual = space.gradual[:n_scalars] & ~space.is_blank(people)
        is_gradual = torch.cat([is_gradual, held.new_zeros(len(people), len(space.blocks))], 1)
        is_noise = (rungs - own[..., None]).abs() < LEAST_MOVE * gaps * is_gradual[..., None]
        parts = [(own[..., None], 0.0), (rungs.where(~is_noise, torch.nan), PER_CHANGE)]
        if starts is not None:
            parts += [(self._near(starts, n), PER_CHANGE + n * PER_DIGIT) for n in (1, 2, 3)]
            parts.append((self._values_of(starts)[..., None], PER_CHANGE + UNROUNDED))
        fees = torch.cat([torch.full(part.shape[-1:], fee) for part, fee in parts])
        values, squared = self._legal(torch.cat([part for part, _ in parts], -1))
        squared[held] = torch.inf
        squared[..., 0], values[..., 0] = 0, own
        ordered, order = values.nan_to_num(torch.inf).sort(stable=True)
        is_repeat = torch.nn.functional.pad(ordered.diff() == 0, (1, 0))  # the roundest is first
        values = values.scatter(2, order, ordered.masked_fill(is_repeat, torch.inf))
        self.values, order = values.sort(stable=True)
        self.squared = squared.gather(2, order).masked_fill(self.values.isinf(), torch.inf)
        self.fees = fees[order]
        self.stay = order.argmin(2)
        self.starts = [] if starts is None else self._toward(self._values_of(starts), own)

    def _toward(self, values: Tensor, own: Tensor) -> list[Tensor]:
        off = (self.values - values[..., None]).masked_fill(self.squared.isinf(), torch.inf)
        is_short = off * (values - own)[..., None] < 0
        rounded = off.abs() + is_short + (self.fees > PER_CHANGE)
        return [off.abs().argmin(2), rounded.argmin(2)]

    def _values_of(self, rows: Tensor) -> Tensor:
        levels = [rows[:, block].argmax(1, keepdim=True) for block in self.space.blocks]
        return torch.cat([rows[:, : self.space.n_scalars], *levels], 1)

    def _near(self, starts: Tensor, digits: int) -> Tensor:
        """``starts`` rounded down and up, that many ``digits`` after the first of its move."""
        near = torch.full((*self._values_of(starts).shape, 2), torch.nan)
        for index, column in enumerate(self.space.encoder.scalars):
            new, old = (column.unscale(rows[:, index].numpy()) for rows in (starts, self.people))
            sizes = np.where(new != old, np.abs(new - old), np.nan)[:, None] / 10**digits
            sides = np.hstack([to_unit(new[:, None], sizes, way) for way in (np.floor, np.ceil)])
            near[:, index] = torch.from_numpy(column.scale(sides))
        return near

    def _legal(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The options made legal, and their squared costs."""
        space, people, n_scalars = self.space, self.people[:, None], self.space.n_scalars
        own, wanted = people[..., :n_scalars], values[:, :n_scalars].mT
        lowest, highest = space.limits(people)
        slack = 1e-6 * wanted.abs()
        is_within = (wanted + slack >= lowest) & (wanted - slack <= highest)
        legal = space.legalise(wanted.where(is_within, own), people)
        costs = space.scalar_costs(legal, people).square()
        moves = legal[..., :n_scalars] - own
        if isinstance(space.cost, Percentile):
            costs += (RANGE_WEIGHT * moves * space.gradual[:n_scalars]).square()
        costs += NEARER_FILL * moves.abs() * space.is_blank(people)
        squared = torch.full_like(values, torch.inf)
        squared[:, :n_scalars] = costs.masked_fill(moves == 0, torch.inf).mT
        if space.blocks:
            levels = values[:, n_scalars:]
            is_other = levels.isfinite() & (levels != levels[..., :1])
            switches = space.switch_costs(self.people)[..., None]
            squared[:, n_scalars:] = switches.where(is_other, torch.inf)
        values = torch.cat([legal[..., :n_scalars].mT, values[:, n_scalars:]], 1)
        return values.masked_fill(squared.isinf(), torch.nan), squared

    def price(self, who: Tensor, plans: Tensor) -> Tensor:
        """``[m]``, for ``[m, features]`` plans of the people ``who``."""
        changes = (plans != self.stay[who]).sum(1)
        squared, fees = (
            _gather_plans(table, who, plans).sum(1) for table in (self.squared, self.fees)
        )
        fees = fees.double() + PER_EXCESS * (changes - self.max_changes).clamp(min=0)
        return squared.sqrt() * (1 + SURCHARGE * (changes - 1)) + fees

    def points(self, who: Tensor, plans: Tensor) -> Tensor:
        """``[m, width]``: the legal rows that the plans lead to."""
        space, values = self.space, _gather_plans(self.values, who, plans)
        points = values.new_zeros(len(who), space.n_movable)
        points[:, : space.n_scalars] = values[:, : space.n_scalars]
        firsts = torch.tensor([block.start for block in space.blocks], dtype=torch.long)
        points.scatter_(1, firsts + values[:, space.n_scalars :].long(), 1)
        return space.legalise(points, self.people[who])


def _gather_plans(table: Tensor, who: Tensor, plans: Tensor) -> Tensor:
    _, n_features, n_options = table.shape
    return table.take((who[:, None] * n_features + torch.arange(n_features)) * n_options + plans)


def _build_value_grid(space: Space, ladders: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
    """``[features, rungs]``: the encoded values, and each one's gap to its nearer neighbour."""
    encoder = space.encoder
    values = [c.scale(ladder) for c, ladder in zip(encoder.scalars, ladders, strict=True)]
    values += [np.arange(len(column.levels)) for column in encoder.blocks]
    rungs = pad_sequence([torch.tensor(v, dtype=torch.float32) for v in values], True, torch.nan)
    gaps = torch.nn.functional.pad(rungs, (1, 1), value=torch.nan).diff()
    return rungs, gaps[:, 1:].fmin(gaps[:, :-1]).nan_to_num(0)
