"""``nn``, ``mo`` and ``rt``: counterfactuals drawn from a pool of real rows."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fairtrain.recourse.pool import sample_rows
from fairtrain.recourse.searches.base import Search
from fairtrain.recourse.searches.state import SearchState
from fairtrain.recourse.searches.surrogates import Burden, SurrogateBatch, find_nearest_accepted
from fairtrain.recourse.space import STAY, Space

PAIR_BUDGET = 4_000_000
FIRST_CANDIDATES = 8
TRAINING_POOL = 8192
ANY_RANKS, LIKELY_RANKS = (0, 2, 8), (0, 2, 5, 12, 30, 80)
NO_MOVE = 1e-6  # a squared distance that is rounding error
IMITATOR = {"n_estimators": 50, "max_depth": 10, "min_samples_leaf": 3, "max_samples": 0.5}

Leaves = Callable[[Tensor], Tensor]


class NearestNeighbour(Search):
    """The nearest desired-label training row that is accepted once it is legal for the person."""

    name, needs = "nn", ("pool",)
    runs_together = True

    def find(self, state: SearchState) -> None:
        assert state.pool is not None
        search_nearest(state, state.pool.rows[state.pool.desired])

    def surrogate(self, batch: SurrogateBatch) -> Burden:
        return find_nearest_accepted(
            batch.margin, batch.space, batch.people[:1], batch.neighbours, batch.softness
        )


class MinimumObservable(Search):
    """As :class:`NearestNeighbour`, drawing also on the audited rows that the model accepts."""

    name, needs = "mo", ("pool", "audited")

    def find(self, state: SearchState) -> None:
        assert state.pool is not None
        pool = state.pool.rows[state.pool.desired]
        if state.audited is not None:
            extra = sample_rows(np.arange(len(state.audited)), state.seed)
            pool = torch.cat([pool, state.audited[extra].to(pool.device)])
        search_nearest(state, pool)


class SharedLeaves(Search):
    """By the model's own trees if it is a forest, and else by a forest that imitates it."""

    name, needs = "rt", ("pool",)

    def find(self, state: SearchState) -> None:
        pool, decision = state.pool, state.decision
        assert pool is not None
        rows = pool.rows[pool.desired]
        own = decision.leaves(state.people, state.ids)
        theirs = decision.leaves(rows, pool.ids[pool.desired])
        if own is None or theirs is None:
            leaves = self.imitation(state)
            own, theirs = leaves(state.people), leaves(rows)
        search_shared_leaves(state, rows, own, theirs)

    def imitation(self, state: SearchState) -> Leaves:
        """The leaves of a forest that imitates the classifier's decisions on the pool."""
        from sklearn.ensemble import RandomForestClassifier

        assert state.pool is not None
        rows, threads = state.pool.rows, torch.get_num_threads()
        forest = RandomForestClassifier(**IMITATOR, random_state=state.seed, n_jobs=threads)
        forest.fit(rows.cpu().numpy(), state.decision.accepts(rows, state.pool.ids).cpu().numpy())
        return lambda points: torch.from_numpy(forest.apply(points.cpu().numpy())).to(points.device)


def build_distance_function(space: Space, pool: Tensor) -> Callable[[Tensor], Tensor]:
    """From people to ``[people, pool]``, once each of the ``pool``'s candidates is legal for them.

    Most columns are summed by one product of matrices. One-way and blank ones need a pass each.
    """
    stays = pool[:, : space.n_scalars] == STAY
    theirs = space.position(pool[:, : space.n_scalars].masked_fill(stays, 0))
    plain = space.may_rise & space.may_fall
    plain[space.flagged] = False
    levels = [  # a blank changes nothing
        slice(block.start, block.start + len(column.levels))
        for column, block in zip(space.encoder.blocks, space.blocks, strict=True)
    ]
    squares, ones = (theirs * plain).square().sum(1, keepdim=True), torch.ones_like(pool[:, :1])
    right = torch.cat([-2 * theirs * plain, ones, squares, *(pool[:, at] for at in levels)], 1)
    by_feature = theirs.T.contiguous()

    def of(people: Tensor) -> Tensor:
        own, blank = space.position(people), space.is_blank(people)
        left = [own * plain, (own * plain).square().sum(1, keepdim=True)]
        left.append(torch.ones_like(people[:, :1]))
        for at, cost in zip(levels, space.switch_costs(people).T if levels else (), strict=True):
            left.append(cost[:, None] * (1 - people[:, at]))
        squared = torch.cat(left, 1) @ right.T
        change = torch.empty_like(squared)
        for index in (~plain).nonzero()[:, 0].tolist():
            torch.sub(by_feature[index], own[:, index, None], out=change)
            change.clamp_(
                -torch.inf if space.may_fall[index] else 0,
                torch.inf if space.may_rise[index] else 0,
            )
            if index in space.flagged:
                change[blank[:, index]] = space.blank_costs[index]
                change *= ~stays[:, index]
            squared.addcmul_(change, change)
        return squared

    return of


def find_unique_rows(candidates: Tensor) -> Tensor:
    """The position of the first of each set of equal rows."""
    rows = np.ascontiguousarray(candidates.cpu().numpy())
    as_bytes = rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]  # far quicker to sort
    return torch.from_numpy(np.unique(as_bytes, return_index=True)[1]).to(candidates.device)


def search_nearest(state: SearchState, pool: Tensor) -> None:
    """The nearest pool row that is accepted once it is legal for the person."""
    candidates = state.space.as_candidates(pool)
    candidates = candidates[find_unique_rows(candidates)]
    squared_distances = build_distance_function(state.space, candidates)
    for rows in _split_batches(state, len(candidates)):
        _scan(state, rows, candidates, squared_distances(state.people[rows]), stop_at_first=False)


def search_shared_leaves(state: SearchState, pool: Tensor, own: Tensor, theirs: Tensor) -> None:
    """The accepted pool row that shares a leaf with the person in the most trees.

    ``own`` and ``theirs`` are the ``[n, trees]`` leaves of the people and of the pool. Ties go to
    the nearer row, so a person who shares no leaf with an accepted row gets the nearest one.
    """
    from scipy.sparse import csr_array

    space, pool = state.space, state.space.as_candidates(pool)
    n_trees, n_nodes = own.shape[1], int(max(own.max(), theirs.max())) + 1

    def membership(leaves: Tensor) -> csr_array:
        columns = (leaves.cpu().numpy() + np.arange(n_trees) * n_nodes).ravel()
        starts = np.arange(len(leaves) + 1) * n_trees
        ones = np.ones(len(columns), np.float32)
        return csr_array((ones, columns, starts), shape=(len(leaves), n_trees * n_nodes))

    in_leaf, squared_distances = membership(theirs).T.tocsr(), build_distance_function(space, pool)
    for rows in _split_batches(state, len(pool)):
        shared = torch.from_numpy((membership(own[rows]) @ in_leaf).toarray()).to(pool.device)
        distances = squared_distances(state.people[rows]).clamp_(min=0).sqrt_()
        order = distances.div_(distances.amax(1, keepdim=True) + 1).sub_(shared)
        _scan(state, rows, pool, order, stop_at_first=True)


def _split_batches(state: SearchState, pool_size: int) -> tuple[Tensor, ...]:
    return state.everyone.split(max(1, PAIR_BUDGET // pool_size))


def _scan(
    state: SearchState, rows: Tensor, pool: Tensor, order: Tensor, stop_at_first: bool
) -> None:
    """Offer pool rows by rising ``order``, in growing lots, until one is accepted."""
    first, tried = rows[0], 0
    while tried < len(pool) and len(rows := state.unsolved(rows)):
        upto = min(max(4 * tried, FIRST_CANDIDATES), len(pool))
        for batch in state.batches(rows, upto - tried):
            keys = order[batch - first]
            lot = keys.topk(upto - tried, largest=False, sorted=stop_at_first).indices
            order[(batch - first)[:, None], lot] = torch.inf
            legal, accepted = state.offer(batch, pool[lot])
            if stop_at_first:
                state.distance[batch] = torch.inf
                earliest = accepted.byte().argmax(1)[:, None, None].expand(-1, 1, legal.shape[2])
                state.offer(batch, legal.gather(1, earliest))
        tried = upto


def select_training_neighbours(
    space: Space, people: Tensor, rows: Tensor, desired: np.ndarray, margins: np.ndarray, seed: int
) -> Tensor:
    """``[..., k, movable columns]``: real rows for each of ``people`` to move to, near to far.

    ``margins`` estimate how far above the threshold each of the training ``rows`` is.
    """
    unique, inverse = people.flatten(0, -2).unique(dim=0, return_inverse=True)
    # A rejected person's nearest rows are mostly rejected too, so most candidates come from the
    # rows that a model is likely to accept.
    likely, indices = desired & (margins >= min(0, margins[desired].max())), []
    for members, ranks in ((desired, ANY_RANKS), (likely, LIKELY_RANKS)):
        pool = torch.from_numpy(sample_rows(np.flatnonzero(members), seed, TRAINING_POOL))
        indices.append(pool[_rank_neighbours(space, unique, rows[pool], ranks)])
    # Last comes one of the likeliest rows of all, for those whom no near row gets accepted.
    indices.append(torch.from_numpy(np.resize(margins.argsort()[-8:], (len(unique), 1))))
    candidates = space.as_candidates(rows[torch.cat(indices, 1)])
    return candidates[inverse].unflatten(0, people.shape[:-1])


def _rank_neighbours(space: Space, people: Tensor, pool: Tensor, ranks: tuple[int, ...]) -> Tensor:
    """``[people, ranks]``: the positions of the pool's distinct rows at those ranks of nearness."""
    candidates = space.as_candidates(pool)
    first = find_unique_rows(candidates)
    candidates, wanted = candidates[first], [min(rank, len(first) - 1) for rank in ranks]
    nearest, squared_distances = [], build_distance_function(space, candidates)
    for block in people.split(PAIR_BUDGET // len(first)):
        squared = squared_distances(block)
        # With directions, every row that is no better than the person is the person once legal.
        squared.masked_fill_(squared < NO_MOVE, torch.inf)
        nearest.append(squared.topk(wanted[-1] + 1, largest=False).indices[:, wanted])
    return first[torch.cat(nearest)]
