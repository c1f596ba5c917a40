"""The search of a sum of trees, in which only the values next to a split threshold are tried.

It is a tabu search with strategic oscillation. Each step takes the one-feature change with the best
gain less a price times its cost. The price rises while the point is accepted, and falls otherwise,
so the search crosses the boundary many times. Every accepted neighbour on the way is a candidate.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from fairtrain.recourse.searches.state import SearchState
from fairtrain.recourse.space import TOLERANCE, Space

if TYPE_CHECKING:
    from fairtrain.recourse.exact.trees import Ensemble
    from fairtrain.recourse.searches.leaf_table import Cells, LeafTable

MAX_TABLE_SIZE = 200_000_000  # cells times leaves; a deep forest has more
PEOPLE_PER_TABLE, BATCH_SIZE = 4096, 1_000_000  # the latter in leaves and cells, for the cache
INITIAL_PRICES = (0.3, 1.0, 3.0)  # one chain each, relative to the estimate
STEP_COUNT, TABU_STEPS, PRICE_FACTOR = 20, 2, 1.4
CLEARANCE = 1e-5  # of the sum, which is in single precision here
UNREACHABLE = np.float32(1e9)  # as a squared cost


@dataclass(frozen=True)
class _Feature:
    """The first cells are the intervals between a scalar's ``edges``, or a block's levels.

    Further cells are only some person's own, such as a blank. ``own`` is each person's cell.
    """

    cells: Cells
    own: np.ndarray
    edges: np.ndarray


def search_thresholds(state: SearchState) -> bool:
    """Offer each person's best points. False if the decision is no sum of trees, or too large."""
    space = state.space.to(torch.device("cpu"))
    for rows in state.everyone.split(PEOPLE_PER_TABLE):
        if (ensemble := state.decision.read_ensemble(space, state.ids[rows].cpu())) is None:
            return False
        from fairtrain.recourse.searches.leaf_table import LeafTable  # imports scipy

        leaf_count = int((ensemble.children[:, 0] < 0).sum())
        if leaf_count * sum(map(len, ensemble.edges.values())) > MAX_TABLE_SIZE:
            return False
        starts = [*range(space.n_scalars), *(block.start for block in space.blocks)]
        features = [_build_feature(ensemble, space, start) for start in starts]
        table = LeafTable(ensemble, [feature.cells for feature in features])
        own = np.stack([feature.own for feature in features], 1) + table.starts
        size = max(1, BATCH_SIZE // (len(INITIAL_PRICES) * (leaf_count + len(table.features))))
        for batch in torch.arange(len(rows)).split(size):
            people, indices = state.people[rows[batch]].cpu(), batch.numpy()
            values, costs = _price_cells(space, features, table, people, own[indices])
            codes = table.compute_codes(own[indices], ensemble.identities[indices])
            deficits = ensemble.needed + CLEARANCE - (codes == 0) @ table.values
            best = _run_chains(table, own[indices], codes, costs, deficits)
            state.offer(rows[batch], _encode_points(space, table, people, values, best))
    return True


def _build_feature(ensemble: Ensemble, space: Space, start: int) -> _Feature:
    from fairtrain.recourse.searches.leaf_table import Cells

    if start in ensemble.by_level:
        tests, levels, answers = ensemble.by_level[start]
        edges = (levels[1:, 0] + levels[:-1, 0]) / 2
    else:
        tests = np.flatnonzero(ensemble.places == start)
        edges = ensemble.edges.get(start, np.zeros(0, np.float32))
        is_past = np.r_[-np.inf, edges][:, None] >= ensemble.thresholds[tests]
        answers = np.where(is_past, ensemble.answers[tests, 1], ensemble.answers[tests, 0])
    # A person's own value always has a cell of its own kind, which costs nothing and is no move.
    patterns = [row.tobytes() for row in answers] if start < space.n_scalars else []
    indices = {pattern: index for index, pattern in enumerate(patterns)}
    rows, own = list(answers), []
    for row in ensemble.identities[:, tests]:
        own.append(indices.setdefault(row.tobytes(), len(rows)))
        if own[-1] == len(rows):
            rows.append(row)
    return _Feature(Cells(tests, np.array(rows)), np.array(own), edges.astype(np.float32))


def _price_cells(
    space: Space, features: list[_Feature], table: LeafTable, people: Tensor, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """``[people, cells]``: each cell's nearest legal value, or its level; and the squared cost."""
    values = np.full((len(people), len(table.features)), np.nan, np.float32)
    costs = np.full_like(values, UNREACHABLE)
    shape = (len(people), space.n_scalars)
    tensors = [people[:, : shape[1]], *space.grid(people), *space.reachable(people)]
    tensors += [*space.ways(people), space.is_blank(people)]
    by_scalar = zip(*(tensor.expand(shape).T[..., None].numpy() for tensor in tensors), strict=True)
    for index, (value, origin, unit, low, high, may_fall, may_rise, is_blank) in enumerate(
        by_scalar
    ):
        edges = features[index].edges
        first = np.maximum(np.r_[np.float32(-np.inf), edges], low)
        last = np.minimum(np.r_[np.nextafter(edges, np.float32(-np.inf)), np.float32(np.inf)], high)
        if unit.any():
            slack = TOLERANCE / unit
            first = origin + np.ceil((first - origin) / unit - slack * (first == low)) * unit
            last = origin + np.floor((last - origin) / unit + slack * (last == high)) * unit
        nearest = np.where(is_blank, first, np.minimum(np.maximum(value, first), last))
        is_legal = (first <= last + TOLERANCE * unit.any()) & np.where(
            nearest > value, may_rise, may_fall
        )
        knots = space.axes.table(index)
        shifts = np.interp(nearest, *knots) - np.interp(value, *knots)
        shifts = np.where(is_blank, float(space.blank_costs[index]), shifts)
        cells = slice(table.starts[index], table.starts[index] + len(edges) + 1)
        values[:, cells], costs[:, cells] = nearest, np.where(is_legal, shifts**2, UNREACHABLE)
    for index, column in enumerate(space.encoder.blocks):
        cells = slice(start := table.starts[shape[1] + index], start + len(column.levels))
        values[:, cells] = np.arange(len(column.levels))
        costs[:, cells] = space.switch_costs(people)[:, index, None]
    np.put_along_axis(values, own, np.nan, 1)
    np.put_along_axis(costs, own, 0, 1)
    return values, costs


def _run_chains(
    table: LeafTable, own: np.ndarray, codes: np.ndarray, costs: np.ndarray, deficits: np.ndarray
) -> np.ndarray:
    """``[people, chains, features]``: each chain's cheapest point that makes up the deficit."""
    chain_count, gains = len(INITIAL_PRICES), table.compute_gains(codes)
    # If gains were linear in the distance and independent, this would be Lagrange's multiplier.
    rates = np.maximum.reduceat(gains.clip(0) ** 2 / costs.clip(1e-8), table.starts, 1)
    prices = np.outer(rates.sum(1).clip(1e-3) / (2 * deficits.clip(1e-3)), INITIAL_PRICES)
    prices = prices.astype(np.float32).reshape(-1, 1)
    points, codes, costs, deficits, gains = (
        np.repeat(array, chain_count, 0) for array in (own, codes, costs, deficits, gains)
    )
    rows, best = np.arange(len(points)), points.copy()
    best_costs, last_changes = np.full(len(points), UNREACHABLE / 2), np.full(points.shape, -99)
    for step in range(STEP_COUNT):
        parts = np.take_along_axis(costs, points, 1)
        totals = costs + np.repeat(parts.sum(1, keepdims=True) - parts, table.sizes, 1)
        is_accepted = gains >= deficits.astype(np.float32)[:, None]
        accepted_costs = np.where(is_accepted, totals, UNREACHABLE)
        cells = accepted_costs.argmin(1)
        better = np.flatnonzero(accepted_costs[rows, cells] < best_costs)
        best[better], best_costs[better] = points[better], accepted_costs[better, cells[better]]
        best[better, table.features[cells[better]]] = cells[better]

        merits = np.minimum(gains, (deficits + 0.5).astype(np.float32)[:, None]) - prices * totals
        merits[np.repeat(last_changes >= step - TABU_STEPS, table.sizes, 1)] -= 1e3
        limits = best_costs.reshape(-1, chain_count).min(1).repeat(chain_count)
        merits[totals >= limits[:, None]] -= 1e4
        np.put_along_axis(merits, points, -np.inf, 1)
        cells = merits.argmax(1)
        features = table.features[cells]
        cells = np.where(costs[rows, cells] < UNREACHABLE, cells, points[rows, features])
        codes += table.cell_codes[cells] - table.cell_codes[points[rows, features]]
        points[rows, features], last_changes[rows, features] = cells, step
        deficits = deficits - gains[rows, cells]
        prices *= np.where(deficits > 0, 1 / PRICE_FACTOR, PRICE_FACTOR)[:, None]
        gains = table.compute_gains(codes)
    return best.reshape(len(own), chain_count, -1)


def _encode_points(
    space: Space, table: LeafTable, people: Tensor, values: np.ndarray, points: np.ndarray
) -> Tensor:
    chosen = torch.from_numpy(np.take_along_axis(values[:, None], points, 2))
    encoded = people[:, None, : space.n_movable].repeat(1, points.shape[1], 1)
    scalars = chosen[..., : space.n_scalars]
    encoded[..., : space.n_scalars] = encoded[..., : space.n_scalars].where(
        scalars.isnan(), scalars
    )
    for index, block in enumerate(space.blocks, space.n_scalars):
        # Added to the person, a level outranks their own.
        encoded[..., block] += 2 * (
            chosen[..., index, None] == torch.arange(block.stop - block.start)
        )
    return encoded
