"""One person's legal moves within a radius, as variables of a programme.

Each way that a feature can go is a *path* of vertices, starting at the person. A variable says how
much of each *segment* between two vertices is taken. A *jump* is taken whole or not at all. Along
any other segment the squared cost is taken as linear, which overstates it by ``error`` at most.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fairtrain.recourse.exact.programme import Programme
from fairtrain.recourse.space import TOLERANCE, Space

ENUMERATED = 12  # whole values, up to which each is a vertex
SAMPLES = 64  # of a continuous stretch, evenly in cost
MOST_COUNTED = 5000  # steps, beyond which a whole number is taken as continuous
ADDITIVE = 1e-4


class _Path(NamedTuple):
    feature: int
    places: np.ndarray  # in a vector, for each vertex
    values: np.ndarray
    costs: np.ndarray  # squared
    is_jump: np.ndarray  # the segment that ends at each vertex
    unit: float = 0.0
    error: float = 0.0


@dataclass(frozen=True)
class Resolution:
    """By scalar: the values at which the model or a band jumps, and whether it changes between."""

    edges: Mapping[int, np.ndarray]
    is_smooth: np.ndarray


class Moves:
    """``ends`` ``[segments, width]`` are the person with one feature at a vertex.

    ``starts`` are the vertices before, and ``costs`` the squared costs of the ``ends``.
    """

    def __init__(
        self, space: Space, person: Tensor, radius: float, resolution: Resolution, allowed: float
    ) -> None:
        """The ``error`` is at most about the share ``allowed`` of the squared ``radius``."""
        self.space, self.person, self.own = space, person, person.double().numpy()
        tolerance = allowed * radius**2 / max(resolution.is_smooth.sum(), 1)
        self.paths = _Planner(space, person, radius, resolution, tolerance).paths()
        # The places of derived features that are sums, and so move with several paths.
        self.summed = [
            space.encoder.slices[c.name].start for c in space.links.derived if not c.feature.cuts
        ]
        errors: dict[int, float] = {}
        for path in self.paths:
            errors[path.feature] = max(errors.get(path.feature, 0.0), path.error)
        self.error, sizes = sum(errors.values()), [len(path.values) for path in self.paths]
        if not self.paths:
            return
        self.features = np.repeat([path.feature for path in self.paths], sizes)
        self.is_first = np.isin(np.arange(sum(sizes)), np.cumsum([0, *sizes]))
        indices, values, self.costs, self.is_jump = (
            np.concatenate([path[part] for path in self.paths]) for part in range(1, 5)
        )
        self.ends = self._rows(indices, values)
        self.starts = self.before(self.ends, self.own)

    def before(self, at_ends: np.ndarray, at_person: np.ndarray | float) -> np.ndarray:
        """From something's value at each segment's end to that at its start."""
        at_starts = np.roll(at_ends, 1, 0)
        at_starts[self.is_first] = at_person
        return at_starts

    def _rows(self, places: np.ndarray, values: np.ndarray) -> np.ndarray:
        space, rows = self.space, np.tile(self.own, (len(places), 1))
        for index, block in enumerate(space.blocks, space.n_scalars):
            rows[self.features == index, block] = 0
        for flag, index in enumerate(space.flagged, space.flags.start):
            rows[self.features == index, flag] = 0
        rows[np.arange(len(places)), places] = values
        return self._followed(rows)

    def _followed(self, rows: np.ndarray) -> np.ndarray:
        if not self.space.links:
            return rows
        return self.space.links.follow(torch.from_numpy(rows), self.person.double(), False).numpy()

    @property
    def is_additive(self) -> bool:
        """Whether a derived value moves by the sum of its parts' moves, as a blank prevents."""
        derived = [self.space.encoder.slices[c.name].start for c in self.space.links.derived]
        last = np.flatnonzero(np.roll(self.is_first, -1))
        for order in (last, last[::-1]) if derived else ():
            one_each = order[np.unique(self.features[order], return_index=True)[1]]
            summed = self.own + (self.ends[one_each] - self.own).sum(0)
            if not np.allclose(self._followed(summed[None].copy())[0], summed, 0, ADDITIVE):
                return False
        return True

    def add_to(self, programme: Programme, budget: float) -> np.ndarray:
        """The segments' variables. They cost a share of the ``budget``, and at most all."""
        added = (self.costs - self.before(self.costs, 0)) / budget
        taken = programme.variables(len(added), whole=self.is_jump, cost=added)
        programme.rows(1, (0, taken, added), high=1)
        lengths = np.abs(self.ends - self.starts)[
            np.arange(len(added)), self.features.clip(max=self.ends.shape[1] - 1)
        ]
        slopes = added / lengths.clip(1e-12)
        # A segment opens once the one before is full. Where the cost steepens, it would anyway.
        later = np.flatnonzero(~self.is_first)
        flattens = (
            ~self.is_jump[later] & ~self.is_jump[later - 1] & (slopes[later] < slopes[later - 1])
        )
        gates = programme.variables(flattens.sum(), whole=True)
        _require_at_most(programme, taken[later[~flattens]], taken[later[~flattens] - 1])
        _require_at_most(programme, taken[later[flattens]], gates)
        _require_at_most(programme, gates, taken[later[flattens] - 1])
        firsts = np.flatnonzero(self.is_first)
        features, rows = np.unique(self.features[firsts], return_inverse=True)
        programme.rows(len(features), (rows, taken[firsts], 1), high=1)
        for path, first in zip(self.paths, firsts, strict=True):
            own = slice(first + 1, first + len(path.values))
            if path.unit and not self.is_jump[own].all():
                steps = (lengths[own] / path.unit).round()
                if steps.sum() <= MOST_COUNTED:
                    count = programme.variables(1, high=steps.sum(), whole=True)
                    programme.rows(1, (0, taken[own], steps), (0, count, -1), low=0, high=0)
        for index, low, high in self.space.links.limits(self.person):
            change = self.ends[:, index] - self.starts[:, index]
            programme.rows(
                1, (0, taken, change), low=low - self.own[index], high=high - self.own[index]
            )
        return taken

    def point(self, taken: np.ndarray) -> np.ndarray:
        """The movable columns after those shares of the segments."""
        point, taken = self.own.copy(), np.where(self.is_jump, taken.round(), taken)
        for feature in np.unique(self.features[taken > 1e-7]):
            own = self.features == feature
            if self.is_jump[own].all():  # exactly its vertex, as a sum may fall short of an edge
                point += self.ends[np.flatnonzero(own & (taken > 0))[-1]] - self.own
            else:
                point += taken[own] @ (self.ends - self.starts)[own]
        return point[: self.space.n_movable]


def _require_at_most(programme: Programme, smaller: np.ndarray, larger: np.ndarray) -> None:
    rows = np.arange(len(smaller))
    programme.rows(len(rows), (rows, smaller, 1), (rows, larger, -1), high=0)


class _Grid(NamedTuple):
    """The values that a scalar may move to. With a ``unit`` of 0, those are all."""

    origin: float
    unit: float

    def up(self, values: Any) -> Any:
        if not self.unit:
            return values
        return self.origin + np.ceil((values - self.origin - self._slack) / self.unit) * self.unit

    def down(self, values: Any) -> Any:
        return -_Grid(-self.origin, self.unit).up(-values)

    @property
    def _slack(self) -> float:
        return min(TOLERANCE, self.unit / 8)

    def among(self, values: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Which of the sorted ``values`` are some of the ``others``, but for rounding."""
        return np.isin(np.arange(len(values)), np.searchsorted(values, others - self.unit / 100))


class _Planner:
    def __init__(
        self, space: Space, person: Tensor, radius: float, resolution: Resolution, tolerance: float
    ) -> None:
        self.space, self.person, self.radius = space, person, radius
        self.resolution, self.tolerance = resolution, tolerance
        arrays = (*space.reachable(person), *space.grid(person), *space.ways(person))
        self.low, self.high, self.origin, self.unit, self.may_fall, self.may_rise = (
            array.double().numpy() for array in arrays
        )
        self.is_blank = space.is_blank(person).numpy()

    def paths(self) -> list[_Path]:
        space, found = self.space, []
        for index in range(space.n_scalars):
            ways = (
                (1,)
                if self.is_blank[index]
                else (-1,) * int(self.may_fall[index]) + (1,) * int(self.may_rise[index])
            )
            found += [path for way in ways if (path := self._along(index, way))]
        costs = space.switch_costs(self.person).tolist() if space.blocks else []
        for index, (column, block, cost) in enumerate(
            zip(space.encoder.blocks, space.blocks, costs, strict=True), space.n_scalars
        ):
            found += [
                _Path(index, np.array([place]), np.ones(1), np.array([cost]), np.ones(1, bool))
                for place in range(block.start, block.start + len(column.levels))
                if cost <= self.radius**2 and not self.person[place]
            ]
        return found

    def _along(self, index: int, way: int) -> _Path | None:
        """In terms of ``way * value``, which rises along the path."""
        own, is_blank = way * float(self.person[index]), bool(self.is_blank[index])
        grid = _Grid(way * self.origin[index], unit := self.unit[index])
        knots, positions = (way * self.space.axes.table(index))[:, ::way]
        here, reach = np.interp(own, knots, positions), self.radius * 1.0001
        first, last = (way * self.low[index], way * self.high[index])[::way]
        if not is_blank:
            first = max(first, grid.up(own + unit / 4) if unit else own)
            last = min(last, grid.down(np.interp(here + reach, positions, knots) + TOLERANCE))
        if first > last + TOLERANCE or (is_blank and self.space.blank_costs[index] > reach):
            return None
        last, from_own = max(first, last), int(first == own and not is_blank)

        short, past = self._edges(index, way, grid, first, last)
        past = past.clip(np.nextafter(np.float32(own), np.inf) if from_own else first)
        corners, is_smooth = np.r_[first, past], self.resolution.is_smooth[index]
        if is_smooth and unit and (last - first) / unit < ENUMERATED:
            corners, is_smooth = first + unit * np.arange(round((last - first) / unit) + 1), False
        values = corners = np.r_[corners, short.clip(first), last] if is_smooth else corners
        if is_smooth:
            lowest, highest = np.interp([first, last], knots, positions)
            samples = np.r_[
                knots, np.interp(np.linspace(lowest, highest, SAMPLES), positions, knots)
            ]
            samples = samples[(samples > first) & (samples < last)]
            values = np.r_[corners, grid.up(samples), grid.down(samples)]
        values = np.unique(values)
        values = values[np.diff(values, prepend=-np.inf) > unit / 100]
        costs = (np.interp(values, knots, positions) - here) ** 2
        if is_blank:
            costs[:] = float(self.space.blank_costs[index]) ** 2

        is_jump, error = np.ones(len(values), bool), 0.0
        if is_smooth:
            kept, error = _simplify_path(values, costs, grid.among(values, corners), self.tolerance)
            values, costs, error = (
                values[kept],
                costs[kept],
                error + (self.radius / SAMPLES) ** 2 / 4,
            )
            is_jump = grid.among(values, past) | (np.diff(values, prepend=np.inf) < 1.5 * unit)
        if len(values) == from_own:
            return None
        if self.space.stride[index]:  # a step that lands on an edge may count as past it
            values = values + 2 * TOLERANCE
        parts = np.full(len(values), index), way * values, costs, is_jump
        indices, values, costs, is_jump = (part[from_own:] for part in parts)
        return _Path(index, indices, values, costs, is_jump, unit, error)

    def _edges(
        self, index: int, way: int, grid: _Grid, first: float, last: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The legal values just short of each edge on the path, and just past it."""
        edges = self.resolution.edges.get(index, np.zeros(0, np.float32))
        sides = np.nextafter(edges, -np.inf), edges
        short, past = (way * side.astype(float) for side in sides[::way])
        crossed = (past > first - 4 * TOLERANCE) & (grid.up(past) <= last + grid.unit / 100)
        past = grid.up(past[crossed])
        return past - grid.unit if grid.unit else short[crossed], past


def _simplify_path(
    values: np.ndarray, costs: np.ndarray, kept: np.ndarray, tolerance: float
) -> tuple[np.ndarray, float]:
    """Keep more points until the lines between are near enough; and the most they overstate."""
    while True:
        excess = np.interp(values, values[kept], costs[kept]) - costs
        misfit = np.abs(excess)
        if misfit.max() <= tolerance:
            return kept, float(excess.max())
        worst = np.maximum.reduceat(misfit, np.flatnonzero(kept))[kept.cumsum() - 1]
        kept = kept | ((misfit == worst) & (misfit > tolerance))
