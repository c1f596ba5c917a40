"""Reversals: rejected people whom a model accepts once one of their features gets *worse*."""

import numpy as np
import torch
from torch import Tensor

from fairtrain.recourse.decision import Decision
from fairtrain.recourse.searches.state import SearchState
from fairtrain.recourse.space import Space

TRIED_FOR_REVERSALS = 1000  # rejected rows, sampled by the callers
SHARES_OF_ROOM = (0.05, 0.15, 0.3, 0.5, 0.75, 1.0)


@torch.no_grad()
def find_reversals(
    space: Space, decision: Decision, people: Tensor, ids: Tensor
) -> dict[str, Tensor]:
    """For each movable feature with a direction: which of the rejected ``people`` it lets in.

    The feature alone gets worse, by one whole step and by several shares of what its bounds allow.
    """
    people, ids = people.to(space.device), ids.to(space.device)
    directed = [(i, c) for i, c in enumerate(space.encoder.scalars) if c.feature.sign]
    if not directed:
        return {}
    values, is_worse = _list_worse_values(space, people)
    state, found = SearchState(space, decision, people, ids), {}
    for index, column in directed:
        admitted = torch.zeros(len(people), dtype=torch.bool, device=space.device)
        for batch in state.batches(state.everyone, values.shape[1]):
            person, trial = is_worse[batch, :, index].nonzero(as_tuple=True)
            if len(rows := batch[person]):
                points = people[rows]
                points[:, index] = values[rows, trial, index]
                points = space.links.follow(points, people[rows])
                admitted[rows[decision.accepts(points, ids[rows])]] = True
        found[column.name] = admitted.cpu()
    return found


def _list_worse_values(space: Space, people: Tensor) -> tuple[Tensor, Tensor]:
    """``[n, trials, scalars]``: legal values on the bad side, and which of them differ."""
    signs = people.new_tensor([column.feature.sign for column in space.encoder.scalars])
    own, worst = people[:, : space.n_scalars], torch.where(signs > 0, space.low, space.high)
    room = space.position(worst) - space.position(own)
    shifts = room[:, None] * room.new_tensor(SHARES_OF_ROOM)[:, None]
    one_step = own - signs * space.whole / space.steps
    values = space.snap(torch.cat([one_step[:, None], space.moved(own[:, None], shifts)], 1))
    return values, ((values - own[:, None]) * signs < -1e-6) & ~space.is_blank(people)[:, None]


def compute_reversal_shares(admitted: dict[str, Tensor], weights: np.ndarray) -> dict[str, float]:
    """From the result of :func:`find_reversals`."""
    return {
        name: float(np.average(marks.numpy(), weights=weights)) for name, marks in admitted.items()
    }
