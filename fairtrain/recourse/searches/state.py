"""The state that every method works on: each person's nearest accepted legal row so far."""

import copy
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from fairtrain.errors import FairtrainError
from fairtrain.recourse.cchvae import CCHVAE
from fairtrain.recourse.counterfactuals import Counterfactuals
from fairtrain.recourse.decision import Decision
from fairtrain.recourse.pool import Pool
from fairtrain.recourse.space import Space

# Candidate cells held at once. This bounds every method's memory, and suits the CPU's cache.
CELL_BUDGET = 2_000_000
DRAWS = 61
NARROWEST = 48  # a network widens narrower rows to about this anyway


class SearchState:
    """A search proposes points; :meth:`offer` makes them legal, scores them and keeps the best.

    Attributes:
        people: ``[n, width]``, the rejected rows, encoded. The first ``space.n_scalars`` columns
            are the ordered features that may change, with the training range scaled to 0 to 1.
            Up to ``space.n_movable`` come the one-hot categories that may.
        everyone: ``[n]``, their positions. Every ``rows`` argument is some of these.
        best, distance: ``[n, width]`` and ``[n]``, so far. The distance starts infinite.
        space: The legal moves and their cost.
        decision: The classifier. ``ids`` are its names for the people.
        pool, vae, audited: Training rows, the CCHVAE, and the audited rows that are accepted.
    """

    def __init__(
        self,
        space: Space,
        decision: Decision,
        people: Tensor,
        ids: Tensor | None = None,
        seed: int = 0,
        *,
        pool: Pool | None = None,
        vae: CCHVAE | None = None,
        audited: Tensor | None = None,
    ) -> None:
        if space.links and (margin := decision.margin):
            decision = copy.copy(decision)
            decision.margin = space.links.through(margin)
        self.space, self.decision, self.people, self.seed = space, decision, people, seed
        self.pool, self.vae, self.audited = pool, vae, audited
        self.best = people.clone()
        self.distance = people.new_full((len(people),), torch.inf)
        self.proof: tuple[Tensor, float] | None = None
        self.everyone = torch.arange(len(people), device=people.device)
        self.ids = self.everyone if ids is None else ids.to(people.device)
        self.random = torch.Generator(people.device).manual_seed(seed)

    def run(self, find: Callable[[SearchState], object], proves: bool = False) -> Counterfactuals:
        """Whatever ``find`` does, only a legal row that is accepted when scored again counts."""
        space, people = self.space, self.people
        self.people = people.clone()  # a search that writes into them must not shorten its own way
        if not (len(people) and space.n_movable):
            self.proof = (self.distance, 0.0) if proves else None
        elif find(self) is not None:
            raise FairtrainError("A search's find() returns nothing. Give points to state.offer().")
        points, found = space.legalise(self.best, people), self.distance.isfinite()
        if found.any():
            found[found.clone()] = self.decision.accepts(points[found], self.ids[found])
        points = points.where(found[:, None], people)
        distances = space.distance(points, people).where(found, space.no_recourse(people))
        if self.proof is None:
            return Counterfactuals(points, found, distances)
        return Counterfactuals(points, found, distances).with_proof(*self.proof)

    def prove(self, bounds: Tensor, tolerance: float) -> None:
        """No accepted legal row is nearer than ``bounds`` ``[n]``; infinite if there is none."""
        self.proof = bounds, tolerance

    def unsolved(self, rows: Tensor) -> Tensor:
        return rows[self.distance[rows].isinf()]

    def solved(self, rows: Tensor) -> Tensor:
        return rows[self.distance[rows].isfinite()]

    def batches(self, rows: Tensor, candidates_each: int) -> Iterator[Tensor]:
        """``rows`` in pieces whose candidates fit the budget."""
        if len(rows):
            yield from rows.split(
                max(1, CELL_BUDGET // (candidates_each * max(self.people.shape[1], NARROWEST)))
            )

    def normal(self, *shape: int) -> Tensor:
        return self.people.new_empty(shape).normal_(generator=self.random)

    def uniform(self, *shape: int) -> Tensor:
        return self.people.new_empty(shape).uniform_(generator=self.random)

    def own_draws(self, rows: Tensor, turn: int, *shape: int) -> Tensor:
        """``[rows, *shape]`` uniform draws, which do not depend on who else is searched."""
        random = torch.Generator(rows.device).manual_seed(self.seed + turn)
        table = self.people.new_empty(DRAWS, *shape).uniform_(generator=random)
        return table[self.ids[rows] % DRAWS]

    def offer(self, rows: Tensor, points: Tensor, score_all: bool = False) -> tuple[Tensor, Tensor]:
        """Try ``[rows, candidates, columns]`` points; return them legal, and which are accepted.

        The columns are the scalars, all movable ones, or the whole width. Points that could not
        improve on the best count as rejected unless ``score_all`` is set.
        """
        widths = (self.space.n_scalars, self.space.n_movable, self.people.shape[1])
        if points.ndim != 3 or len(points) != len(rows) or points.shape[2] not in widths:
            raise FairtrainError(
                f"A search offered points of shape {list(points.shape)} for {len(rows)} rows. "
                f"Expected [{len(rows)}, candidates, columns], with {sorted(set(widths))} columns."
            )
        people = self.people[rows, None]
        legal = self.space.legalise(points.to(people), people)
        distances = self.space.distance(legal, people)
        worthwhile = distances > 0
        if not score_all:
            worthwhile &= distances < self.distance[rows, None]
        accepted = torch.zeros_like(worthwhile)
        person, candidate = worthwhile.nonzero(as_tuple=True)
        if len(person):
            chosen = legal.flatten(0, 1).index_select(0, person * legal.shape[1] + candidate)
            accepted[person, candidate] = self.decision.accepts(chosen, self.ids[rows[person]])
            nearest, which = distances.masked_fill_(~accepted, torch.inf).min(1)
            self.keep(rows, legal[torch.arange(len(rows), device=rows.device), which], nearest)
        return legal, accepted

    def keep(self, rows: Tensor, points: Tensor, distances: Tensor) -> None:
        """Keep those of the accepted legal ``points`` that are as near as the best so far.

        Ties matter for a blank, which costs the same to fill with any value.
        """
        nearer = ((distances <= self.distance[rows]) & distances.isfinite()).nonzero()[:, 0]
        improved = rows[nearer]
        self.best.index_copy_(0, improved, points.index_select(0, nearer))
        self.distance[improved] = distances[nearer]
