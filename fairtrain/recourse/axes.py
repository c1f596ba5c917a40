"""A cost's positions, tabulated for tensors of encoded values."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fairtrain.data.column import Column
from fairtrain.errors import FairtrainError
from fairtrain.recourse.cost import Cost

OUTER_KNOTS = (1.0, 2.0)  # spans beyond the values seen; past them the last slope goes on
GRID_KNOTS = 65  # for a cost that curves between the values seen
MOST_SEGMENTS = 10
SEGMENT_TOLERANCE = 0.003  # of a feature's whole range of positions
FAR = 1e4  # spans
STRAIGHT = 1e-7  # a knot whose two slopes differ by less than this share adds nothing


class Axes(nn.Module):
    """Each scalar's piecewise-linear map from encoded value to weighted position, and back.

    ``corners`` ``[2, segments + 1, scalars]`` are the values and positions of a coarser map over
    the legal range, on which :class:`~fairtrain.recourse.searches.linear.LinearMove` plans.
    """

    values: Tensor
    positions: Tensor
    rise: Tensor
    run: Tensor
    corners: Tensor

    def __init__(self, columns: Sequence[Column], cost: Cost) -> None:
        super().__init__()
        tables = self._tables = [_tabulate_cost(column, cost) for column in columns]
        values, positions = _pad_tables(tables)
        run, rise = np.diff(values), np.diff(positions)
        with np.errstate(all="ignore"):
            slopes = np.nan_to_num(np.stack([rise / run, run / rise]), posinf=0)
        for index, table in enumerate(tables):  # the padding carries on the last slope
            last = table.shape[1] - 2
            slopes[:, index, last:] = slopes[:, index, last, None]
        corners = _pad_tables(
            [_find_corners(c, table) for c, table in zip(columns, tables, strict=True)]
        )
        self.is_linear = values.shape[1] == 2
        arrays = {"values": values[:, :-1], "positions": positions[:, :-1], "rise": slopes[0]}
        for name, array in (arrays | {"run": slopes[1], "corners": corners.mT}).items():
            tensor = torch.tensor(array.copy(), dtype=torch.float32)
            self.register_buffer(name, tensor, persistent=False)

    def position(self, values: Tensor) -> Tensor:
        """``[..., scalars]`` to the same shape."""
        return self._interpolate(values, self.values, self.positions, self.rise)

    def table(self, index: int) -> np.ndarray:
        """``[2, knots]``: one scalar's values and positions, out to far beyond any person."""
        values, positions = self._tables[index]
        ends = [(v + way * FAR, p + way * FAR * float(self.rise[index, at])) for v, p, way, at in (
            (values[0], positions[0], -1, 0), (values[-1], positions[-1], 1, -1)
        )]  # fmt: skip
        return np.c_[ends[0], self._tables[index], ends[1]]

    def value(self, positions: Tensor) -> Tensor:
        return self._interpolate(positions, self.positions, self.values, self.run)

    def _interpolate(
        self, points: Tensor, knots: Tensor, heights: Tensor, slopes: Tensor
    ) -> Tensor:
        if self.is_linear:
            return torch.addcmul(heights[:, 0], points - knots[:, 0], slopes[:, 0])
        across = points.reshape(-1, len(knots)).T.contiguous()
        at = torch.searchsorted(knots, across.detach(), right=True).sub_(1).clamp_(min=0)
        found = heights.gather(1, at).addcmul_(across - knots.gather(1, at), slopes.gather(1, at))
        return found.T.reshape(points.shape)


def evaluate_positions(column: Column, cost: Cost) -> tuple[np.ndarray, np.ndarray]:
    """The values at which the cost is asked, and its answers. It is taken as linear between."""
    inner = np.r_[column.knots, column.bounds, column.unscale(np.array(column.knees))]
    grid = np.linspace(*column.bounds, GRID_KNOTS)
    seen, outer = column.knots or column.bounds, column.span * np.array(OUTER_KNOTS)
    ends = np.r_[seen[0] - outer, seen[-1] + outer, inner.min() - outer, inner.max() + outer]
    values = np.unique(np.r_[inner, grid, ends])
    with np.errstate(all="ignore"):
        positions = np.asarray(cost.position(values, column), np.float64)
    where = f"The cost {cost.name!r}, on {column.name!r},"
    if positions.shape != values.shape:
        raise FairtrainError(f"{where} gave shape {positions.shape} for {values.shape}.")
    # A logarithm, say, has no answer below zero, where nobody may move anyway.
    known, legal = np.isfinite(positions), values == values.clip(*column.bounds)
    if not known[legal].all() or known.sum() < 2:
        raise FairtrainError(f"{where} has no finite position at {values[legal & ~known][:1]}.")
    values, positions = values[known], positions[known]
    rise = np.diff(positions)
    if (rise < -1e-9 * np.ptp(positions)).any() or not np.ptp(positions):
        at = values[rise.argmin()]
        raise FairtrainError(f"{where} must rise with the value, but does not after {at:g}.")
    return values, positions


def _tabulate_cost(column: Column, cost: Cost) -> np.ndarray:
    """``[2, knots]``: encoded values, and their weighted positions."""
    values, positions = evaluate_positions(column, cost)
    positions = positions * cost.weights.get(column.name, 1.0)
    table = np.stack([column.scale(values), positions])
    table = table[:, np.unique(table[0], return_index=True)[1]]
    slopes = np.diff(table[1]) / np.diff(table[0])
    bends = ~np.isclose(slopes[1:], slopes[:-1], rtol=STRAIGHT, atol=0)
    table = table[:, np.r_[True, bends, True]]
    if table.shape[1] == 2:  # from zero, where floats are finest
        return np.array([[0, 1], table[1, 0] + (np.arange(2) - table[0, 0]) * slopes[0]])
    return table


def _find_corners(column: Column, table: np.ndarray) -> np.ndarray:
    """A few legal values between which the position is nearly linear (Douglas and Peucker)."""
    low, high = column.scale(np.array(column.bounds))
    if table.shape[1] == 2:
        return np.array([[low, high], table[1, 0] + np.array([low, high]) * np.ptp(table[1])])
    values = table[0]
    if steps := column.step and column.span / column.step:
        values = np.r_[np.floor(values * steps + 1e-6), np.ceil(values * steps - 1e-6)] / steps
    values = np.unique(np.r_[low, values.clip(low, high), high])
    positions, kept = np.interp(values, *table), [0, len(values) - 1]
    while len(kept) <= MOST_SEGMENTS:
        error = np.abs(np.interp(values, values[kept], positions[kept]) - positions)
        if error.max() <= SEGMENT_TOLERANCE * np.ptp(positions):
            break
        kept = sorted([*kept, int(error.argmax())])
    return np.stack([values[kept], positions[kept]])


def _pad_tables(tables: Sequence[np.ndarray]) -> np.ndarray:
    """``[2, tables, knots]``, in which the shorter tables repeat their last knot."""
    size = max((table.shape[1] for table in tables), default=2)
    padded = [np.pad(table, ((0, 0), (0, size - table.shape[1])), "edge") for table in tables]
    return np.array(padded).reshape(-1, 2, size).swapaxes(0, 1)
