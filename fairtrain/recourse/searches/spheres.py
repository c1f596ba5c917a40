"""``spheres``: growing spheres (Laugel et al. 2018), then refined toward the person.

Needs only predictions. The refinement samples around the best point, estimates the boundary's
normal from which samples are accepted, and follows the legal path along that normal. A sum of
trees that can be read is searched over its split thresholds instead.
"""

import torch
from torch import Tensor

from fairtrain.recourse.searches.base import Search
from fairtrain.recourse.searches.linear import LinearMove
from fairtrain.recourse.searches.moves import polish, shorten, try_single_features
from fairtrain.recourse.searches.state import SearchState
from fairtrain.recourse.searches.thresholds import search_thresholds

FIRST_RADIUS = 0.05
GROWTH = 2.0
SHELL_SAMPLES = 24
LAST_RESORT_SAMPLES = (64, 256, 1024)
REFINEMENTS = 3
PROBES_PER_SCALAR = 6
PATH_BISECTIONS = 7
GAIN_ALLOWANCE = 1.5


class GrowingSpheres(Search):
    """The nearest legal row, from predictions alone."""

    name, runs_together = "spheres", True

    def find(self, state: SearchState) -> None:
        rows = state.everyone
        if search_thresholds(state) and not state.space.links:
            rows = state.unsolved(rows)
        if not len(rows):
            return
        grow(state, rows)
        try_single_features(state, rows)
        sample_whole_box(state, rows)
        shorten(state, rows, bisections=6)
        polish(state, rows, rounds=2)
        if state.space.n_scalars > 1:
            probes = min(PROBES_PER_SCALAR * max(state.space.n_scalars, 4), 512)
            for batch in state.batches(state.solved(rows), probes):
                _refine_by_normal(state, batch, probes)
        polish(state, rows, rounds=4)
        shorten(state, rows, bisections=8)


def grow(state: SearchState, rows: Tensor) -> None:
    """Sample ever larger spheres around each person until one holds an accepted point."""
    radius, largest = FIRST_RADIUS, float(state.space.farthest(state.people[rows]).max())
    while radius < GROWTH * largest and len(rows := state.unsolved(rows)):
        for batch in state.batches(rows, SHELL_SAMPLES):
            state.offer(batch, _sample_shell(state, batch, radius, SHELL_SAMPLES))
        radius *= GROWTH


def sample_whole_box(state: SearchState, rows: Tensor) -> None:
    """Sample the whole legal box, corners included, for those who still have nothing."""
    space = state.space
    for samples in LAST_RESORT_SAMPLES:
        for batch in state.batches(state.unsolved(rows), samples):
            people = state.people[batch, None, : space.n_movable]
            points = state.uniform(len(batch), samples, space.n_movable)
            stretched = 2 * points[..., : space.n_scalars] - 0.5  # half land on a bound
            points[..., : space.n_scalars] = space.low + stretched * (space.high - space.low)
            # Each sample leaves its own share of the features as they are.
            keeps = state.uniform(*points.shape) < state.uniform(len(batch), samples, 1) - 0.3
            state.offer(batch, torch.where(keeps, people, points))


def _sample_shell(state: SearchState, rows: Tensor, radius: float, samples: int) -> Tensor:
    space = state.space
    people = state.people[rows, None]
    # Heavy tails put some samples near the axes, where trees and coarse features answer.
    moves = state.normal(len(rows), samples, space.n_scalars).pow_(3)
    fall, rise = space.room(people)
    moves = torch.where(torch.where(moves > 0, rise, fall) > 0, moves, -moves)
    moves *= radius / moves.norm(dim=-1, keepdim=True).clamp_(min=1e-12)
    scalars = space.moved(people, moves)
    if radius < space.cheapest_switch:
        return scalars
    levels = state.uniform(len(rows), samples, space.n_movable - space.n_scalars)
    switch_chance = radius**2 / (2 * space.cost.switch**2 * len(space.blocks))
    keeps = state.uniform(*levels.shape) > switch_chance
    return torch.cat([scalars, levels + keeps * people[..., space.n_scalars : space.n_movable]], -1)


def _refine_by_normal(state: SearchState, rows: Tensor, probes: int) -> None:
    space = state.space
    n_scalars = space.n_scalars
    people = state.people[rows]
    normal = torch.zeros_like(people)
    for _ in range(REFINEMENTS):
        best = state.best[rows, : space.n_movable]
        reach = space.scalar_costs(best, people).norm(dim=1, keepdim=True)
        # The probes spread evenly in cost, so each scalar's own units differ.
        width = (0.3 * reach / n_scalars**0.5).expand(-1, n_scalars)
        spread = (space.moved(best, width) - space.moved(best, -width)).clamp_(max=1) / 2
        spread = spread.maximum(space.whole * 0.5 / space.steps)
        points = best[:, None].repeat(1, probes, 1)
        points[..., :n_scalars] += spread[:, None] * state.normal(len(rows), probes, n_scalars)
        legal, accepted = state.offer(rows, points, score_all=True)
        normal[:, :n_scalars] += _estimate_normal(legal[..., :n_scalars], accepted, spread)
        _follow_normal(state, rows, normal)
        shorten(state, rows, bisections=3)


def _estimate_normal(points: Tensor, accepted: Tensor, spread: Tensor) -> Tensor:
    """The slopes of a ridge regression of acceptance on position, in proportion to the normal."""
    centred = (points - points.mean(1, keepdim=True)) / spread[:, None].clamp(min=1e-9)
    ridge = torch.eye(points.shape[-1], device=points.device)
    slopes = torch.linalg.solve(
        centred.mT @ centred + ridge, centred.mT @ accepted[..., None].float()
    )
    return slopes[..., 0] * spread.amin(1, keepdim=True) / spread.clamp(min=1e-9)


def _follow_normal(state: SearchState, rows: Tensor, normal: Tensor) -> None:
    """Bisect the gain along ``normal`` that it takes to be accepted, keeping the categories."""
    space = state.space
    path = LinearMove(space, state.people[rows], normal, categories=False)
    points = state.best[rows, : space.n_movable]
    # The normal is only an estimate, so a nearer point may need more gain than the best has.
    enough = GAIN_ALLOWANCE * (normal * (state.best[rows] - state.people[rows])).sum(1).abs()
    share = torch.ones_like(enough)
    for step in range(1, PATH_BISECTIONS + 1):
        trial = share - 0.5**step
        points[:, : space.n_scalars] = path.points(path.solve(trial * enough))
        _, accepted = state.offer(rows, points[:, None], score_all=True)
        share = torch.where(accepted[:, 0], trial, share)
