"""``gradient``: linearise the margin, take the shortest legal move across it, and repeat."""

import torch
from torch import Tensor

from fairtrain.recourse.decision import CLEARANCE
from fairtrain.recourse.margin import compute_value_and_gradient
from fairtrain.recourse.searches.base import Search
from fairtrain.recourse.searches.boundary import search_boundary
from fairtrain.recourse.searches.linear import LinearMove
from fairtrain.recourse.searches.moves import (
    build_switches,
    polish,
    shorten,
    try_scalars_alone,
    try_scalars_together,
    try_single_features,
)
from fairtrain.recourse.searches.spheres import GrowingSpheres, sample_whole_box
from fairtrain.recourse.searches.state import SearchState
from fairtrain.recourse.searches.surrogates import Burden, SurrogateBatch, gather_points

AIM = 10 * CLEARANCE
# After a rejected point that is nearer than the best so far, a round aims past the boundary by this
# share of the margin that was lacking at first: on a concave margin, exact steps would never cross.
QUICK = (0.0, 0.05, 0.3)
PATIENT = (0.0, 0.01, 0.2, 0.2, 0.2, 0.5, 1.0)
USUAL_ROUNDS = 3  # later ones are only for such points
PROMISE = 0.95  # of the best distance, which such a point must be under
RESTARTS = 2
FAR = 0.4
SHARES_OF_REACH = (0.999, 0.4)  # by which each feature is tried alone


class GradientSearch(Search):
    """The nearest legal row. Unless ``thorough``, it stops at the first accepted point."""

    name, needs = "gradient", ("gradients",)
    runs_together = True

    def __init__(self, thorough: bool = True) -> None:
        self.thorough = thorough

    def find(self, state: SearchState) -> None:
        (_search_thoroughly if self.thorough else _search_quickly)(state)

    def surrogate(self, batch: SurrogateBatch) -> Burden:
        return search_boundary(batch.margin, batch.space, batch.people, batch.blur)


def _search_quickly(state: SearchState) -> None:
    """Up to three steps from the person; more only for those who are still far or have nothing."""
    rows = state.everyone
    if state.space.n_scalars:
        _descend(state, rows, state.people, QUICK, categories=False, until_found=True)
        # A local slope can point away from a large move that works, so try a few of those.
        try_scalars_alone(state, rows[state.distance > FAR], share=0.3)
        try_scalars_alone(state, state.unsolved(rows), share=1.0)
    _try_categories(state, QUICK)


def _search_thoroughly(state: SearchState) -> None:
    """Descend from the person and from the best simple move, then trade features."""
    rows = state.everyone
    if state.space.n_scalars:
        _descend(state, rows, state.people, PATIENT, categories=False)
    _try_categories(state, PATIENT)
    _restart_from_switches(state)
    try_single_features(state, rows, SHARES_OF_REACH)
    sample_whole_box(state, rows)
    rows = state.solved(rows)
    try_scalars_together(state, rows)
    _descend(state, rows, state.best[rows], PATIENT, categories=True)
    polish(state, rows, rounds=4)
    shorten(state, rows, bisections=5)
    if state.space.links.roots:  # a linear plan does not know a derived feature's limits
        GrowingSpheres().find(state)


def _select_distant_rows(state: SearchState) -> Tensor:
    """Those for whom a switch of category could be nearer than what they have."""
    return state.everyone[(state.distance > state.space.cheapest_switch)]


def _try_categories(state: SearchState, overshoots: tuple[float, ...]) -> None:
    rows = _select_distant_rows(state)
    _descend(state, rows, state.people[rows], overshoots, categories=True)


def _restart_from_switches(state: SearchState) -> None:
    """Descend again from the switches that raise the margin most, which slopes can misjudge."""
    space, margin = state.space, state.decision.margin
    assert margin is not None
    for batch in (
        state.batches(_select_distant_rows(state), space.n_movable) if space.n_scalars else ()
    ):
        people = state.people[batch, None]
        switched = space.legalise(people[..., : space.n_movable] + build_switches(space), people)
        margins = margin(switched.flatten(0, 1)).view(len(batch), -1)
        best = margins.masked_fill_((switched == people).all(-1), -torch.inf).topk(RESTARTS).indices
        for starts in gather_points(switched[None], best[None])[0].unbind(1):
            _descend(state, batch, starts, PATIENT, categories=False)


def _descend(
    state: SearchState,
    everyone: Tensor,
    starts: Tensor,
    overshoots: tuple[float, ...],
    categories: bool,
    until_found: bool = False,
) -> None:
    """``starts`` has a row for each of ``everyone``. Their ``categories`` move or are kept."""
    space, margin = state.space, state.decision.margin
    assert margin is not None
    levels = slice(space.n_scalars, space.n_movable)
    for part in state.batches(torch.arange(len(everyone), device=everyone.device), 4):
        rows, points = everyone[part], starts.index_select(0, part)
        people = state.people.index_select(0, rows)
        if not categories:
            people[:, levels] = points[:, levels]
        value, slope = compute_value_and_gradient(margin, points)
        lacking, before, is_short = value.abs(), value, state.distance[rows].isinf()
        # The linear model is "margin = at_person + slope . move".
        at_person = value - (slope * (points - people)).sum(1)
        for done, overshoot in enumerate(overshoots, 1):
            best = state.distance[rows]
            need = (AIM - at_person + overshoot * lacking * is_short).clamp_(min=AIM)
            path = LinearMove(space, people, slope, categories)
            points = space.legalise(path.points(path.solve(need)), people)
            distances = space.distance(points, state.people.index_select(0, rows))
            value, new_slope = compute_value_and_gradient(margin, points)
            accepted = value > CLEARANCE
            state.keep(rows, points, distances.masked_fill(~accepted, torch.inf))
            going = ~accepted if until_found else (distances - best).abs() > 0.002 * distances
            is_short = ~accepted & (distances < PROMISE * best)
            if done >= USUAL_ROUNDS:
                going = is_short & (value != before)
            going = going.nonzero()[:, 0]
            if not len(going):
                break
            # Later rounds average the linear models, so as not to hop between two facets.
            trust = 1.0 if done < USUAL_ROUNDS else 0.6
            at_person = at_person.lerp_(value - (new_slope * (points - people)).sum(1), trust)[
                going
            ]
            slope, before = slope.lerp_(new_slope, trust).index_select(0, going), value[going]
            rows, lacking, is_short = rows[going], lacking[going], is_short[going]
            people = people.index_select(0, going)
