"""``exact``: the nearest legal row, with a lower bound that proves it."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fairtrain.checks import Positive, check
from fairtrain.data.formula import is_linear
from fairtrain.errors import FairtrainError
from fairtrain.machine import count_usable_cores
from fairtrain.progress import create_progress_bar
from fairtrain.recourse.searches.base import Search
from fairtrain.recourse.searches.gradient import GradientSearch
from fairtrain.recourse.searches.moves import shorten
from fairtrain.recourse.searches.spheres import GrowingSpheres
from fairtrain.recourse.searches.state import SearchState
from fairtrain.recourse.searches.surrogates import Burden, SurrogateBatch
from fairtrain.recourse.space import Space

if TYPE_CHECKING:
    from fairtrain.recourse.exact.paths import Moves, Resolution
    from fairtrain.recourse.exact.structure import Structure

OVERSHOOTS = (0, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1)  # as a solution is on the very threshold
# Of the tolerance, the share that goes to the cost's linear pieces. Later rounds start nearer.
SHARES_FOR_PIECES = (0.3, 0.2, 0.05)
# A quick search can be several times too far on trees, and a small programme is much quicker.
SHARES_OF_RADIUS = (1 / 8, 1 / 4, 1 / 2, 1.0)
SHOWN_AFTER = 2.0  # seconds


class Exact(Search):
    """For our MLPs, linear models and tree ensembles. It starts from a quick search's result.

    Args:
        time_limit: In seconds, for one person.
        tolerance: A distance is ``optimal`` once it is proven within this share of the least.

    >>> Exact(time_limit=60, tolerance=0.001).name
    'exact'
    """

    name, needs = "exact", ("structure",)

    def __init__(self, time_limit: float = 10.0, tolerance: float = 0.01) -> None:
        self.time_limit = check("time_limit", time_limit, Positive)
        self.tolerance = check("tolerance", tolerance, Annotated[Positive, Field(ge=1e-4, le=0.5)])

    def surrogate(self, batch: SurrogateBatch) -> Burden:
        raise FairtrainError("exact is too slow to train against. List it under methods.")

    def find(self, state: SearchState) -> None:
        space = state.space.to(torch.device("cpu"))
        require_linear_links(space)
        structure = state.decision.structure(space, state.people.cpu(), state.ids.cpu())
        (GradientSearch() if state.decision.margin else GrowingSpheres()).find(state)
        people = state.people.cpu()
        _, firsts, copies = np.unique(
            np.c_[people.numpy(), structure.identities], True, True, axis=0
        )
        bounds, seconds = np.zeros(len(firsts)), np.full(len(firsts), self.time_limit)
        solve = partial(self._solve, space, structure, _build_resolution(space, structure), people)
        bar = create_progress_bar("Proving", len(firsts), "person", True, delay=SHOWN_AFTER)
        with bar, ThreadPoolExecutor(count_usable_cores()) as pool:
            for share in SHARES_FOR_PIECES:
                distances = np.full(len(firsts), np.inf)
                np.minimum.at(distances, copies, state.distance.cpu().numpy())
                is_open = (bounds * (1 + self.tolerance) < distances) & (seconds > 0)
                bar.total = bar.n + len(todo := np.flatnonzero(is_open))
                jobs = [
                    pool.submit(solve, firsts[i], distances[i], share, seconds[i]) for i in todo
                ]
                points = state.best[:, : space.n_movable].cpu()
                order = np.lexsort([state.distance.cpu().numpy(), copies])
                points = points[order[np.unique(copies[order], return_index=True)[1]]]
                try:
                    for index, job in zip(todo, jobs, strict=True):
                        bound, point, seconds[index] = job.result()
                        bounds[index] = max(bounds[index], bound)
                        if point is not None:
                            points[index] = torch.from_numpy(point)
                        bar.update()
                finally:  # or Ctrl-C would wait for everyone
                    for job in jobs:
                        job.cancel()
                _offer_solutions(state, points[torch.from_numpy(copies)].to(state.people))
                if not is_open.any():
                    break
        state.prove(torch.from_numpy(bounds[copies]).to(state.distance), self.tolerance)

    def _solve(
        self,
        space: Space,
        structure: Structure,
        resolution: Resolution,
        people: Tensor,
        person: int,
        distance: float,
        share: float,
        seconds: float,
    ) -> tuple[float, np.ndarray | None, float]:
        """A lower bound, any nearer point than at ``distance``, and the seconds that are left."""
        from fairtrain.recourse.exact.paths import Moves

        end, own = time.perf_counter() + seconds, people[person]
        # Only a row that is nearer by the tolerance needs finding.
        largest = min(distance / (1 + 0.99 * self.tolerance), float(space.farthest(own)) * 1.001)
        bound, point, left = 0.0, None, seconds
        for radius in largest * np.array([1.0] if structure.is_smooth else SHARES_OF_RADIUS):
            moves = Moves(space, own, radius, resolution, share * self.tolerance)
            least, point = self._within(radius, moves, structure, person, left)
            bound, left = max(bound, min(least, radius)), end - time.perf_counter()
            if least < np.inf or left <= 0:
                return bound, point, left * (point is not None)
        return (bound if np.isfinite(distance) else np.inf), None, 0.0

    def _within(
        self, radius: float, moves: Moves, structure: Structure, person: int, seconds: float
    ) -> tuple[float, np.ndarray | None]:
        """A lower bound, which is infinite if no accepted row is so near; and the best point."""
        from fairtrain.recourse.exact.programme import Programme

        if not moves.paths:
            return np.inf, None
        if not moves.is_additive:
            return 0.0, None
        programme, budget = Programme(), radius**2 + moves.error
        taken = moves.add_to(programme, budget)
        if not structure.require_acceptance(programme, moves, taken, person, budget):
            return np.inf, None
        found = programme.solve(self.tolerance / 2, seconds)
        point = None if found.values is None else moves.point(found.values[taken])
        return np.sqrt(max(found.bound * budget - moves.error, 0)), point


def _offer_solutions(state: SearchState, points: Tensor) -> None:
    space, before = state.space, state.distance.clone()
    factors = points.new_tensor(OVERSHOOTS)[:, None]
    for rows in state.batches(state.everyone, len(OVERSHOOTS)):
        own, people = points[rows, None], state.people[rows, None]
        shifts = factors * (space.position(own) - space.position(people))
        levels = own[..., space.n_scalars :].expand(-1, len(OVERSHOOTS), -1)
        state.offer(rows, torch.cat([space.moved(own, shifts), levels], -1))
    shorten(state, state.everyone[state.distance < before], bisections=11)


def require_linear_links(space: Space) -> None:
    derived = {column.name for column in space.links.derived}
    for feature in (column.feature for column in space.links.derived):
        is_plain_band = feature.cuts and not derived.intersection(feature.parts)
        is_plain_sum = not feature.cuts and is_linear(feature.formula) and feature.decimals is None
        if not (is_plain_band or is_plain_sum):
            how = "a banding of " * bool(feature.cuts) + "a rounded " * (
                feature.decimals is not None
            )
            raise FairtrainError(
                f"Method 'exact' cannot follow {feature.name!r}, which is {how}{feature.formula}: "
                "that link is not linear. Use another method, or fix all of its parts."
            )


def _build_resolution(space: Space, structure: Structure) -> Resolution:
    from fairtrain.recourse.exact.paths import Resolution

    indices = {column.name: index for index, column in enumerate(space.encoder.scalars)}
    edges = {index: own for index, own in structure.edges.items() if index < space.n_scalars}
    is_smooth = np.full(space.n_scalars, structure.is_smooth)
    for feature in (column.feature for column in space.links.derived):
        parts = [indices[name] for name in feature.parts if name in indices]
        if not feature.cuts:
            is_smooth[parts] = True
            continue
        source, cuts = space.encoder.scalars[parts[0]], np.array(feature.cuts)
        scaled = source.scale(np.ceil(cuts) - 0.5 if source.step == 1 else cuts).astype(np.float32)
        near = [scaled] if source.step else [np.nextafter(scaled, np.inf), scaled]
        edges[parts[0]] = np.unique(np.concatenate([edges.get(parts[0], scaled), *near]))
    return Resolution(edges, is_smooth)
