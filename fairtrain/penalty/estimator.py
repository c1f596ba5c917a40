"""Each group's AWB and the true negatives' log distance, as sums over a batch of searched rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol, Self

import torch
from torch import Tensor, nn

from fairtrain.penalty.sampling import PenaltySampler
from fairtrain.recourse.cchvae import CCHVAE
from fairtrain.recourse.margin import Margin
from fairtrain.recourse.searches import Search
from fairtrain.recourse.searches.surrogates import Burden, SurrogateBatch
from fairtrain.recourse.space import Space


class Members(Protocol):
    """What the penalty needs of a stack."""

    def score(self, rows: Tensor) -> Tensor: ...

    def member(self, index: int) -> Self: ...


class Rejection(Search):
    """Every rejected row is at a distance of 1, so that a group's sum is its rate of rejection."""

    def surrogate(self, batch: SurrogateBatch) -> Burden:
        margins = batch.margin(batch.people[:1])
        soft, zeros = (margins / batch.softness).sigmoid(), torch.zeros_like(margins)[..., None]
        density = (soft * (1 - soft) / batch.softness)[..., None]
        return Burden((margins <= 0).to(soft), batch.people[:, :, None], zeros, zeros + 1, density)


@dataclass(frozen=True)
class SearchedBatch:
    """Each search's ``burdens`` of the same rows. ``weights`` are ``[batches, rows, sums]``."""

    burdens: list[Burden]
    weights: Tensor

    @property
    def points(self) -> Tensor:
        """``[members, n, k, width]``: where a change of margin changes a distance."""
        return torch.cat([burden.points for burden in self.burdens], 2)

    def compute_sums(self, margins: Tensor | None = None) -> Tensor:
        """``[batches, members, searches, groups + 2]``, differentiable in the points' ``margins``.

        After each group's AWB come the true negatives' summed log distance, and their mass.
        """
        sums, by_group, negative = [], self.weights[..., :-1], self.weights[..., -1:]
        terms = ((torch.clone, by_group), (_compute_log_distance, negative), (torch.sign, negative))
        start = 0
        for burden in self.burdens:
            stop, totals = start + burden.points.shape[2], []
            for function, weights in terms:
                values = function(burden.distance)
                if margins is not None:
                    values = values + burden.change(margins[..., start:stop], function)
                totals.append(values.unflatten(1, weights.shape[:2]).transpose(0, 1) @ weights)
            sums.append(torch.cat(totals, 2))
            start = stop
        return torch.stack(sums, 2)


def _compute_log_distance(distances: Tensor) -> Tensor:
    """0 for an accepted row, and a logarithm beyond a few thousandths."""
    return (distances / 0.002).log1p()


class BurdenEstimator(nn.Module):
    """Runs the surrogate of each search on the sampler's rows."""

    def __init__(
        self, space: Space, sampler: PenaltySampler, vae: CCHVAE | None, searches: Sequence[Search]
    ) -> None:
        super().__init__()
        self.space, self.sampler, self.vae, self.searches = space, sampler, vae, searches

    @torch.no_grad()
    def search(
        self, stack: Members, cuts: Tensor, softness: Tensor, counters: Tensor, shard: slice
    ) -> SearchedBatch:
        """A ``shard`` of each of those batches. ``cuts`` and ``softness`` are ``[members, 1]``."""
        sampler = self.sampler
        people, weights, neighbours = (
            batches.index_select(0, counters % len(batches))[:, shard]
            for batches in (sampler.searched_rows, sampler.searched_weights, sampler.neighbours)
        )
        people, neighbours = people.flatten(0, 1), neighbours.flatten(0, 1)
        self.space = self.space.to(people.device, people.dtype)

        @cache
        def get_member_margin(index: int) -> Margin:
            score = stack.member(index).score
            return lambda rows: score(rows.flatten(0, -2)).view(rows.shape[:-1]) - cuts[index]

        batch = SurrogateBatch(
            space=self.space,
            people=people.expand(len(cuts), -1, -1),
            margin=self.space.links.through(lambda points: stack.score(points) - cuts),
            margin_of=get_member_margin,
            softness=softness,
            blur=2 * softness,
            neighbours=neighbours[None],
            pool=sampler.get_pool,
            vae=self.vae,
            seed=counters[0],
        )
        return SearchedBatch([search.surrogate(batch) for search in self.searches], weights)
