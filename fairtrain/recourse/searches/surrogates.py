"""Surrogates: the short forms of the searches, which the regulariser runs on every call.

A surrogate works without a graph, and returns a :class:`Burden`. One forward pass at its points
then carries the gradient.

A distance moves in jumps: when a person's counterfactual is no longer accepted, they fall back on
the next, or have no recourse. So the gradient is that of the distance's mean over thresholds near
the real one. It sees a cliff coming, and where there is none it is the distance's own slope.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from fairtrain.recourse.cchvae import CCHVAE
from fairtrain.recourse.decision import CLEARANCE, MarginDecision
from fairtrain.recourse.margin import Margin
from fairtrain.recourse.pool import Pool
from fairtrain.recourse.searches.state import SearchState
from fairtrain.recourse.space import Space

GRADIENT_POINTS = 3  # of a person's candidates, those that carry a gradient


@dataclass(frozen=True)
class SurrogateBatch:
    """What a surrogate is given.

    Attributes:
        people: ``[members, n, width]``, the same for each member; some of them are accepted.
        margin: From ``[members, k, width]`` to ``[members, k]``, each member on its own rows;
            or from ``[1, k, width]``, all on the same.
        margin_of: One member's margin, from ``[k, width]`` to ``[k]``.
        softness, blur: ``[members, 1]``: the scale of the threshold's blur, and its half-width.
        neighbours: ``[1, n, k, movable columns]``: real rows, from near to far.
    """

    space: Space
    people: Tensor
    margin: Margin
    margin_of: Callable[[int], Margin]
    softness: Tensor
    blur: Tensor
    neighbours: Tensor
    pool: Callable[[], Pool]
    vae: CCHVAE | None
    seed: Tensor | int


@dataclass(frozen=True)
class Burden:
    """Each person's ``distance`` ``[members, n]``, which is 0 if they are accepted.

    When one of their ``points`` ``[members, n, k, width]`` is no longer accepted, it jumps from
    ``near`` to ``far``. ``density`` is the chance of that for each unit of margin lost.
    """

    distance: Tensor
    points: Tensor
    near: Tensor
    far: Tensor
    density: Tensor

    def change(self, margins: Tensor, of: Callable[[Tensor], Tensor] = torch.clone) -> Tensor:
        """Zero, with the gradient of a function ``of`` the distance, through the ``margins``."""
        slopes = (of(self.near) - of(self.far)) * self.density
        return (slopes * (margins - margins.detach())).sum(-1)


def take_rows(rows: Tensor, index: Tensor) -> Tensor:
    """``rows[index]``, several times faster."""
    return rows.index_select(0, index.flatten()).unflatten(0, index.shape)


def gather_points(points: Tensor, index: Tensor) -> Tensor:
    """Of each person's ``points`` ``[members or 1, n, k, width]``, those at ``[members, n, j]``."""
    firsts = torch.arange(0, points.shape[:-1].numel(), points.shape[2], device=points.device)
    return take_rows(points.flatten(0, 2), firsts.view(len(points), -1, 1) + index)


def interpolate_distance(
    points: Tensor, margins: Tensor, distances: Tensor, nothing: Tensor, blur: Tensor
) -> Burden:
    """From legal points on each person's way in, the person first, as ``[members, n, k, ...]``.

    Between two of them, distance is taken to rise evenly with the margin. Past the best, it jumps
    to ``nothing``. The threshold lies anywhere within ``blur`` ``[members, 1]`` of the real one.
    """
    distances, order = distances.sort(dim=-1, stable=True)
    # Only a point that outscores all the nearer ones can ever be the answer.
    best, holder = margins.gather(-1, order).cummax(-1)
    low, high, blur = best[..., :-1], best[..., 1:], blur[..., None]
    start, stop = (end.clamp(-blur, blur) for end in (low, high))
    rise = (high - low).clamp(min=CLEARANCE)
    soft = torch.sigmoid(best[..., -1:] / blur)
    density = torch.cat([(stop - start) / (2 * blur * rise), soft * (1 - soft) / blur], -1)
    near, far = (
        distances.gather(-1, holder),
        torch.cat([distances[..., 1:], nothing.expand_as(soft)], -1),
    )
    shares = functional.pad(((start + stop) / 2 - low) / rise, (0, 1)).clamp_(0, 1)
    top = ((far - near) * density).topk(GRADIENT_POINTS).indices
    ends = (holder.gather(-1, top), (top + 1).clamp_(max=order.shape[-1] - 1))
    below, above = (gather_points(points, order.gather(-1, end)) for end in ends)
    crossings = below.lerp_(above, shares.gather(-1, top)[..., None])
    parts = (part.gather(-1, top) for part in (near, far, density))
    return Burden(distances.where(best > 0, nothing).amin(-1), crossings, *parts)


def average_three_thresholds(distances: Tensor, points: Tensor, blur: Tensor) -> Burden:
    """From rising ``distances`` ``[members, n, 3]`` at the threshold and ``blur`` to each side.

    ``points`` ``[members, n, 2, width]`` are where the first two lead.
    """
    density = (0.5 / blur[..., None]).expand_as(distances[..., 1:])
    return Burden(distances[..., 1], points, distances[..., :2], distances[..., 1:], density)


def estimate_by_search(find: Callable[[SearchState], None], batch: SurrogateBatch) -> Burden:
    """The surrogate of any search: that search itself, for each member at three thresholds."""
    points = batch.people[:, :, None].repeat(1, 1, 3, 1)
    distances = points.new_zeros(points.shape[:-1])
    pool = batch.pool()
    for member, people in enumerate(batch.people):
        margin, blur = batch.margin_of(member), batch.blur[member]
        for index, shift in enumerate((-blur, 0 * blur, blur)):
            shifted = partial(_shift_margin, margin, shift)
            rejected = shifted(people) <= 0
            found = SearchState(
                batch.space, MarginDecision(shifted), people[rejected], seed=int(batch.seed),
                pool=pool, vae=batch.vae,
            ).run(find)  # fmt: skip
            points[member, rejected, index] = found.points
            distances[member, rejected, index] = found.distance
    below, at, above = distances.unbind(-1)
    rising = torch.stack([below.minimum(at), at, above.maximum(at)], -1)
    return average_three_thresholds(rising, points[:, :, :2], batch.blur)


def _shift_margin(margin: Margin, shift: Tensor, points: Tensor) -> Tensor:
    return margin(points) - shift


def find_nearest_accepted(
    margin: Margin, space: Space, people: Tensor, candidates: Tensor, softness: Tensor
) -> Burden:
    """The nearest accepted of each person's ``candidates`` ``[members, n, candidates, columns]``.

    ``people`` are ``[1, n, width]``, and candidates that all members share need one copy too. The
    threshold is blurred by a logistic distribution of scale ``softness`` ``[members, 1]``.
    """
    own, softness = people[:, :, None], softness[..., None]
    legal = space.legalise(candidates, own)
    legal = torch.cat([own.expand(len(legal), -1, -1, -1), legal], 2)
    distances, order = space.distance(legal, own).sort(dim=-1, stable=True)
    margins = margin(legal.flatten(1, 2)).unflatten(1, order.shape[1:])
    distances, order = distances.expand_as(margins), order.expand_as(margins)
    margins = margins.gather(-1, order)
    # Only a candidate that outscores all the nearer ones can ever be the answer.
    best_nearer = functional.pad(margins.cummax(-1).values[..., :-1], (1, 0), value=-torch.inf)
    counts = margins > best_nearer + CLEARANCE
    nothing = space.no_recourse(own).expand(len(margins), -1, -1)
    from_here = distances.where(counts, nothing).flip(-1).cummin(-1).values.flip(-1)
    next_distances = torch.cat([from_here[..., 1:], nothing], -1)
    soft = torch.sigmoid(margins / softness)
    density = soft * (1 - soft) * counts / softness
    pull = (next_distances - distances) * density
    top = pull.topk(min(GRADIENT_POINTS, pull.shape[-1])).indices
    points = gather_points(legal, order.gather(-1, top))
    parts = (part.gather(-1, top) for part in (distances, next_distances, density))
    return Burden(distances.where(margins > 0, nothing).amin(-1), points, *parts)
