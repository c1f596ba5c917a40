"""The legal moves of a person and their cost, on encoded vectors."""

from collections.abc import Container
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fairtrain.data.encoding import Encoder
from fairtrain.errors import FairtrainError, build_unknown_name_error
from fairtrain.recourse.axes import Axes
from fairtrain.recourse.cost import Cost, Hybrid, Percentile
from fairtrain.recourse.links import Links

LEAST_FOR_NO_RECOURSE = 1.0
TOLERANCE = 3e-7  # of float32, in encoded units
STAY = torch.inf  # as a scalar of a candidate: whatever the person has


class Space:
    """Bounds, whole numbers, directions, blanks and one-hot blocks, and the distance among them.

    Methods take ``people`` as ``[..., width]``, which broadcasts against any candidate points.
    """

    def __init__(
        self,
        encoder: Encoder,
        cost: Cost,
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float32,
    ) -> None:
        if lacks_ranks(encoder, cost):
            raise FairtrainError(
                f"This model was saved without the ranks that the {cost.name} cost needs. "
                "Give X_train (on the command line, --train)."
            )
        for name in cost.weights.keys() - set(encoder.names):
            raise build_unknown_name_error("feature, for cost_weights,", name, encoder.names)
        for name in cost.weights.keys() & {column.name for column in encoder.derived}:
            raise FairtrainError(
                f"{name!r} is derived, and costs nothing. Weigh its parts instead."
            )
        if not min(cost.switch, cost.blank) > 0:
            raise FairtrainError(f"The cost {cost.name!r} must have a switch and a blank above 0.")
        self.encoder, self.cost = encoder, cost
        self.device, self.dtype = torch.device(device), dtype
        scalars = encoder.scalars
        self.n_scalars = len(scalars)
        self.blocks = [encoder.slices[column.name] for column in encoder.blocks]
        self.n_movable = self.blocks[-1].stop if self.blocks else self.n_scalars
        self.axes = Axes(scalars, cost).to(self.device, dtype)
        bounds = np.array([column.scale(np.array(column.bounds)) for column in scalars])
        self.low, self.high = self._tensor(bounds.reshape(-1, 2).T.copy())
        self.whole = self._tensor([column.step for column in scalars]) > 0
        # How many of the smallest changes make one encoded unit.
        self.steps = self._tensor([c.span / c.step if c.step else 1 for c in scalars])
        self.gradual = ~self.whole | (self.steps > 1.5)  # the scalars that can move a little
        self.any_gradual = bool(self.gradual.any())
        features = [column.feature for column in scalars]
        self.may_rise = self._tensor([f.change != "decrease" and f.sign >= 0 for f in features]) > 0
        self.may_fall = self._tensor([f.change != "increase" and f.sign <= 0 for f in features]) > 0
        self.is_one_way = not (self.may_rise & self.may_fall).all()
        # In encoded units: the step size, or 0; and the largest change.
        self.stride = self._tensor([(c.feature.step_size or 0) / c.span for c in scalars])
        self.reach = self._tensor([(c.feature.largest_change or np.inf) / c.span for c in scalars])
        self.is_limited = any(f.step_size or f.largest_change for f in features)
        self.links = Links(encoder, self.device)

        self.flagged = [index for index, column in enumerate(scalars) if column.has_flag]
        self._flagged = torch.tensor(self.flagged, dtype=torch.long, device=self.device)
        first_flag = encoder.value_width  # the movable scalars' flags come first
        # The moves that anyone may make, as indices among the scalars' falls and then their rises.
        allowed = torch.stack([self.may_fall, self.may_rise])
        allowed[:, self.flagged] = True
        self.way_indices = allowed.flatten().nonzero()[:, 0]
        self.flags = slice(first_flag, first_flag + len(self.flagged))
        weights = self._tensor([cost.weights.get(c.name, 1.0) for c in scalars + encoder.blocks])
        self.blank_costs = cost.blank * weights[: self.n_scalars]
        # A switch changes two positions of a block, so each has half of its squared cost.
        self.level_costs = self._tensor([0] * self.n_movable)
        for column, block, weight in zip(
            encoder.blocks, self.blocks, weights[self.n_scalars :], strict=True
        ):
            self.level_costs[block] = (weight * cost.switch) ** 2 / 2
            if column.has_blanks:
                self.level_costs[block.stop - 1] = weight**2 * (cost.blank**2 - cost.switch**2 / 2)
        self.cheapest_switch = min(
            (
                cost.weights.get(c.name, 1.0) * min([cost.switch, cost.blank][: 1 + c.has_blanks])
                for c in encoder.blocks
            ),
            default=torch.inf,
        )

    def _tensor(self, values: object) -> Tensor:
        return torch.tensor(values, dtype=self.dtype, device=self.device)

    def to(self, device: torch.device, dtype: torch.dtype = torch.float32) -> Self:
        if (device, dtype) == (self.device, self.dtype):
            return self
        return type(self)(self.encoder, self.cost, device, dtype)

    def without_directions(self, names: Container[str]) -> Self:
        """The same layout and cost, in which the named features may move either way."""
        lifted = [
            replace(c.feature, direction="either") for c in self.encoder.scalars if c.name in names
        ]
        return type(self)(self.encoder.with_features(lifted), self.cost, self.device, self.dtype)

    def has_cost_of(self, other: Space) -> bool:
        """Whether the two would charge the same for any move of a feature that both have."""
        own, theirs = ((c.name, c.switch, c.blank, c.weights) for c in (self.cost, other.cost))
        shared = {column.name for column in other.encoder.scalars}
        for column in (c for c in self.encoder.scalars if c.name in shared and own == theirs):
            values = np.linspace(*column.bounds, 9)
            first, second = (np.diff(c.position(values, column)) for c in (self.cost, other.cost))
            if np.abs(first - second).max() > 0.01 * first.sum():  # a saved cost is a table
                return False
        return own == theirs

    def by_scalar(self, rows: Tensor) -> Tensor:
        """The flags' part of ``rows``, each at its scalar's place; 0 for a scalar without one."""
        spread = rows.new_zeros(*rows.shape[:-1], self.n_scalars)
        return spread.index_copy_(-1, self._flagged, rows[..., self.flags])

    def is_blank(self, people: Tensor) -> Tensor:
        return self.by_scalar(people) > 0

    def ways(self, people: Tensor) -> tuple[Tensor, Tensor]:
        """Whether each scalar may fall, and whether it may rise. A blank may take any value."""
        if not self.flagged:
            return self.may_fall, self.may_rise
        blank = self.is_blank(people)
        return self.may_fall | blank, self.may_rise | blank

    def limits(self, people: Tensor) -> tuple[Tensor, Tensor]:
        """The lowest and the highest value that each scalar may have, its own included."""
        own, (may_fall, may_rise) = people[..., : self.n_scalars], self.ways(people)
        low, high = self.reachable(people)
        if self.is_limited:  # where nothing is in reach, the person stays
            low, high = (end.where(low <= high + TOLERANCE, own) for end in (low, high))
        return own.minimum(low).where(may_fall, own), own.maximum(high).where(may_rise, own)

    def grid(self, people: Tensor) -> tuple[Tensor, Tensor]:
        """A scalar moves to an origin plus a whole number of units; anywhere if the unit is 0."""
        strides = (self.stride > 0) & ~self.is_blank(people)
        return people[..., : self.n_scalars] * strides, self.stride.where(
            strides, self.whole / self.steps
        )

    def reachable(self, people: Tensor) -> tuple[Tensor, Tensor]:
        """The lowest and the highest value that each scalar may move to, whatever its direction."""
        if not self.is_limited:
            return self.low, self.high
        own, (origin, unit) = people[..., : self.n_scalars], self.grid(people)
        reach = self.reach.where(~self.is_blank(people), torch.inf)
        low, high = (own - reach).maximum(self.low), (own + reach).minimum(self.high)
        first = origin + ((low - origin - TOLERANCE) / unit).ceil() * unit
        last = origin + ((high - origin + TOLERANCE) / unit).floor() * unit
        return first.where(unit > 0, low), last.where(unit > 0, high)

    def position(self, rows: Tensor) -> Tensor:
        return self.axes.position(rows[..., : self.n_scalars])

    def room(self, people: Tensor) -> tuple[Tensor, Tensor]:
        """How far each scalar's position may fall, and how far it may rise."""
        own, lowest, highest = self.axes.position(
            torch.stack([people[..., : self.n_scalars], *self.limits(people)])
        )
        return own - lowest, highest - own

    def moved(self, rows: Tensor, shifts: Tensor) -> Tensor:
        """The scalars of ``rows`` after their positions shift, exactly as they were if by 0."""
        values = self.axes.value(self.position(rows) + shifts)
        return values.where(shifts != 0, rows[..., : self.n_scalars])

    def scalar_costs(self, points: Tensor, people: Tensor) -> Tensor:
        """``[..., scalars]``: the cost of each scalar's move, signed as the move is."""
        shifts = self.position(points) - self.position(people)
        if not self.flagged:
            return shifts
        moves = points[..., : self.n_scalars] - people[..., : self.n_scalars]
        return torch.where(self.is_blank(people), moves.sign() * self.blank_costs, shifts)

    def switch_costs(self, people: Tensor) -> Tensor:
        """``[..., blocks]``: the squared cost of leaving each block's level."""
        costs = self.level_costs
        return torch.stack([people[..., b] @ costs[b] + costs[b.start] for b in self.blocks], -1)

    def squared_costs(self, points: Tensor, people: Tensor) -> Tensor:
        """``[n, movable features]``: each one's part of the squared distance, scalars first."""
        parts = [self.scalar_costs(points, people).square()]
        if self.blocks:
            switched = torch.stack([(points[:, b] != people[:, b]).any(1) for b in self.blocks], 1)
            parts.append(self.switch_costs(people) * switched)
        return torch.cat(parts, 1)

    def distance(self, points: Tensor, people: Tensor) -> Tensor:
        """The cost of moving from ``people`` to the legal ``points``."""
        squared = self.scalar_costs(points, people).square_().sum(-1)
        if self.blocks:
            levels = slice(self.n_scalars, self.n_movable)
            squared += (points[..., levels] - people[..., levels]).abs_() @ self.level_costs[levels]
        return squared.sqrt_()

    def farthest(self, people: Tensor) -> Tensor:
        """The largest distance that each person may move."""
        ends = self.scalar_costs(torch.stack(self.limits(people)), people)
        squared = ends.square_().amax(0).sum(-1)
        return (squared + self.switch_costs(people).sum(-1) if self.blocks else squared).sqrt_()

    def no_recourse(self, people: Tensor) -> Tensor:
        """What finding nothing costs. Having no room to move must not make it cheap."""
        return self.farthest(people).clamp_(min=LEAST_FOR_NO_RECOURSE)

    def snap(self, scalars: Tensor) -> Tensor:
        """The nearest values that are whole where they must be, and within bounds."""
        rounded = (scalars * self.steps).round_().div_(self.steps)
        return torch.where(self.whole, rounded, scalars).clamp_(self.low, self.high)

    def as_candidates(self, rows: Tensor) -> Tensor:
        """The movable columns of real ``rows``, as points that others may move to."""
        points = rows[..., : self.n_movable].clone()
        scalars = self.snap(points[..., : self.n_scalars])
        points[..., : self.n_scalars] = scalars.masked_fill_(self.is_blank(rows), STAY)
        return points

    def legalise(self, points: Tensor, people: Tensor, follow_links: bool = True) -> Tensor:
        """The legal rows nearest to ``points``, which hold the scalars, or all movable columns.

        Whatever ``points`` leaves out stays the person's own. So does a value that is already out
        of bounds, fractional or blank, unless it moves. Nobody moves into a blank. Derived features
        follow their parts, whose moves are shortened if that would take one past its limits.
        """
        legal = self._project(points, people)
        if not (self.links and follow_links):
            return legal
        if self.links.roots:
            own, shares = (
                people[..., : self.n_scalars],
                self.links.compute_legal_shares(legal, people),
            )
            scalars = legal[..., : self.n_scalars]
            scalars.copy_(own.lerp(scalars, shares).where(shares < 1, scalars))
            legal = self._project(legal, people)
        return self.links.follow(legal, people)

    def _project(self, points: Tensor, people: Tensor) -> Tensor:
        legal = people.expand(*points.shape[:-1], -1).clone(memory_format=torch.contiguous_format)
        own, wanted = people[..., : self.n_scalars], points[..., : self.n_scalars]
        snapped = self.snap(wanted)
        if self.is_limited:
            (origin, unit), (low, high) = self.grid(people), self.reachable(people)
            stepped = origin + ((wanted - origin) / unit).round_() * unit
            snapped = stepped.where(unit > 0, wanted).clamp(low, high)
            is_move = (low <= high + TOLERANCE) & ((snapped - own).abs() > TOLERANCE)
            snapped = snapped.where(is_move, own)
        stays = (wanted - own).abs_() <= (wanted - snapped).abs_()
        if self.is_one_way:
            may_fall, may_rise = self.ways(people)
            stays |= ~torch.where(snapped > own, may_rise, may_fall)
        legal[..., : self.n_scalars] = torch.where(stays, own, snapped)
        if self.flagged:
            legal[..., self.flags] *= stays.index_select(-1, self._flagged)
        if self.blocks and points.shape[-1] > self.n_scalars:
            levels = []
            for column, block in zip(self.encoder.blocks, self.blocks, strict=True):
                level = points[..., block].max(-1).indices
                if column.has_blanks:
                    level = level.where(level < column.fill, people[..., block].argmax(-1))
                levels.append(level + block.start)
            legal[..., self.n_scalars : self.n_movable].zero_()
            legal.scatter_(-1, torch.stack(levels, -1), 1)
        return legal


def lacks_ranks(encoder: Encoder, cost: Cost) -> bool:
    """Models of format 1 hold none."""
    return isinstance(cost, Hybrid | Percentile) and not all(c.knots for c in encoder.scalars)
