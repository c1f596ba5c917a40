"""The surrogate of ``gradient``: the nearest accepted row, in a fixed number of tensor operations.

Measured moves of single features decide which to change, since a slope can be flat where a longer
move gains much. Tangent steps then balance the scalars. Only the margin itself judges a point.
"""

import torch
from torch import Tensor

from fairtrain.recourse.decision import CLEARANCE
from fairtrain.recourse.margin import Margin, compute_value_and_gradient
from fairtrain.recourse.searches.single_moves import get_single_moves
from fairtrain.recourse.searches.surrogates import Burden, gather_points, interpolate_distance
from fairtrain.recourse.space import Space

TARGET_MARGIN = 10 * CLEARANCE
TANGENT_STEPS = 2
SLOPE_WINDOW = 0.02  # in positions, over which the cost's own slope is taken


class _Candidates:
    """Legal points ``[members, n, k, width]`` of each person, with their margins and distances."""

    def __init__(self, margin: Margin, space: Space, people: Tensor, margins: Tensor) -> None:
        self.margin, self.space, self.people = margin, space, people[:1, :, None]
        self.points, self.margins = people[:, :, None], margins[..., None]
        self.distances = torch.zeros_like(self.margins)

    def add(self, points: Tensor) -> Tensor:
        legal = self.space.legalise(points, self.people)
        margins = self.margin(legal.flatten(1, 2)).view(legal.shape[:-1])
        distances = self.space.distance(legal, self.people)
        self.points = torch.cat([self.points, legal], 2)
        self.margins = torch.cat([self.margins, margins], 2)
        self.distances = torch.cat([self.distances, distances], 2)
        return legal

    def interpolate_crossing(self, overshoots: tuple[float, ...]) -> Tensor:
        """Between the nearest accepted point and the best nearer one, past the secant's root.

        The categories are the accepted point's. Without one, it is the point of highest margin.
        """
        keys = torch.where(self.margins > 0, self.distances, 1e3 - self.margins)
        outer = keys.argmin(2, keepdim=True)
        is_nearer = self.distances < self.distances.gather(2, outer)
        inner = self.margins.where(is_nearer, -torch.inf).argmax(2, keepdim=True)
        low, high = self.margins.gather(2, inner), self.margins.gather(2, outer)
        root = ((TARGET_MARGIN - low) / (high - low).clamp(min=CLEARANCE)).clamp_(0, 1)
        shares = torch.cat([root + share * (1 - root) for share in overshoots], 2)[..., None]
        start, end = (
            gather_points(self.points, i)[..., : self.space.n_movable] for i in (inner, outer)
        )
        points = end.repeat(1, 1, len(overshoots), 1)
        scalars = slice(self.space.n_scalars)
        points[..., scalars] = start[..., scalars].lerp(end[..., scalars], shares)
        return points


def search_boundary(margin: Margin, space: Space, people: Tensor, blur: Tensor) -> Burden:
    """For ``people`` ``[members, n, width]``, with a threshold ``blur`` ``[members, 1]``."""
    margins, slopes = compute_value_and_gradient(margin, people)
    found = _Candidates(margin, space, people, margins)
    found.add(get_single_moves(space).combine(margin, people, margins, slopes))
    if space.any_gradual:
        points = space.legalise(found.interpolate_crossing((0.0,)), found.people)
        target = torch.full_like(blur, TARGET_MARGIN)
        for targets in [target] * (TANGENT_STEPS - 1) + [torch.cat([target, -blur, blur], 1)]:
            points = found.add(_step_along_tangent(margin, space, found.people, points, targets))
        found.add(found.interpolate_crossing((0.02, 0.4)))
    no_recourse = space.no_recourse(found.people)
    return interpolate_distance(found.points, found.margins, found.distances, no_recourse, blur)


def _step_along_tangent(
    margin: Margin, space: Space, people: Tensor, points: Tensor, targets: Tensor
) -> Tensor:
    """The nearest scalars that reach each of the ``targets`` ``[members, k]``, by a linear model.

    It is taken at ``points`` ``[members, n, 1, width]``, whose categories are kept.
    """
    values, slopes = compute_value_and_gradient(margin, points[:, :, 0])
    positions, scalars = space.position(points), slice(space.n_scalars)
    fall, rise = space.room(people)
    shifts = positions - (start := space.position(people))
    window = torch.stack([shifts - SLOPE_WINDOW, shifts + SLOPE_WINDOW]).clamp_(-fall, rise)
    low, high = space.axes.value(start + window)
    slopes = slopes[:, :, None, scalars] * (high - low) / (window[1] - window[0]).clamp_(min=1e-9)
    slopes = slopes * ~space.is_blank(people)
    need = (targets[:, None] - values[..., None])[..., None] + (slopes * shifts).sum(
        3, keepdim=True
    )
    # Each pass of Newton's method fixes the scalars that have reached their limits.
    limits = torch.where(slopes > 0, rise, -fall)
    multiplier = torch.zeros_like(need)
    for _ in range(3):
        is_free = (multiplier * slopes).abs() < limits.abs()
        saturated = (slopes * limits * ~is_free).sum(3, keepdim=True)
        pace = (slopes.square() * is_free).sum(3, keepdim=True)
        multiplier = multiplier.maximum((need - saturated) / pace.clamp(min=1e-9))
    moved = points[..., : space.n_movable].repeat(1, 1, targets.shape[1], 1)
    ends = space.moved(people, (multiplier * slopes).clamp_(-fall, rise))
    moved[..., scalars] = ends.where(~space.is_blank(people), moved[..., scalars])
    return moved
