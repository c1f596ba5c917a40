"""``latent`` and ``cchvae``: counterfactuals that the CCHVAE decodes from near a person's code."""

import torch
from torch import Tensor
from torch.nn import functional

from fairtrain.recourse.cchvae import CCHVAE
from fairtrain.recourse.margin import Margin, compute_value_and_gradient
from fairtrain.recourse.searches.base import Search
from fairtrain.recourse.searches.state import SearchState
from fairtrain.recourse.searches.surrogates import Burden, SurrogateBatch, find_nearest_accepted
from fairtrain.recourse.space import Space

# Radius and number of samples of each shell. The near ones solve most rows, so the large far
# ones rarely run.
NEAR_SHELLS = tuple((0.12 * 1.5**index, 9) for index in range(8))
FAR_SHELLS = ((3.2, 16), (5.0, 24), (9.0, 32), (15.0, 96), (30.0, 384), (6.0, 512))
STRIDES = tuple(0.08 * 1.45**index for index in range(12))
SWITCH_COST = 2.0  # in log-odds
# Just under the cost of one two-valued feature's switch, and of two, as multiples of one.
ONE_SWITCH, TWO_SWITCHES = 0.999, 1.4
SWITCHING_STRIDES = STRIDES[4:]  # a switch takes longer ones
RESCUE_SHELLS, LAST_SHELLS = NEAR_SHELLS[3:] + FAR_SHELLS[:1], FAR_SHELLS[1:]
TRIMS = 2
TRIM_SHARES = (0.5, 0.75, 0.9)
TRIMMED_UNITS = 3
SURROGATE_STRIDES = (0.35, 0.9, 1.8, 3.6)


class LatentShells(Search):
    """A plausible row, from random codes ever farther from the person's own."""

    name, needs = "cchvae", ("vae",)
    runs_together = True

    def find(self, state: SearchState) -> None:
        assert state.vae is not None
        sample_shells(state, state.vae)


class LatentClimb(Search):
    """A plausible row, from a climb up the margin's gradient through the decoder."""

    name, needs = "latent", ("gradients", "vae")
    runs_together = True

    def find(self, state: SearchState) -> None:
        assert state.vae is not None
        climb(state, state.vae)

    def surrogate(self, batch: SurrogateBatch) -> Burden:
        assert batch.vae is not None
        # A climb this short can fail where a full search would not. It then costs what a farther
        # real row does, and not no recourse, which would swamp the mean.
        decoded = _decode_candidates(batch.margin, batch.space, batch.vae, batch.people)
        far = batch.neighbours[:, :, -2:].expand(len(decoded), -1, -1, -1)
        candidates, people = torch.cat([decoded, far], 2), batch.people[:1]
        return find_nearest_accepted(batch.margin, batch.space, people, candidates, batch.softness)


def sample_shells(
    state: SearchState,
    vae: CCHVAE,
    shells: tuple[tuple[float, int], ...] = NEAR_SHELLS + FAR_SHELLS,
    enough: float = torch.inf,
) -> None:
    """Decode random codes ever farther from the person's own, until one nearer than ``enough``."""
    rows = state.everyone[state.distance >= enough]
    codes = state.people.new_zeros(len(state.people), vae.n_latent)
    codes[rows] = vae.encode(state.people[rows])
    for radius, samples in shells:
        rows = rows[state.distance[rows] >= enough]
        for batch in state.batches(rows, samples):
            moves = state.normal(len(batch), samples, vae.n_latent)
            moves *= radius / moves.norm(dim=-1, keepdim=True)
            state.offer(
                batch,
                vae.decode(codes[batch, None] + moves, state.people[batch, None], state.space),
            )


def compute_ascent_direction(
    margin: Margin,
    vae: CCHVAE,
    space: Space,
    codes: Tensor,
    people: Tensor,
    switching: bool = False,
) -> Tensor:
    """The unit direction of the codes in which the decoded rows' margin rises fastest.

    A short move of the code can switch a category, which is a long move for the person. So unless
    it is ``switching``, the climb gets no credit for a switch, and is steered away from one.
    """

    gradual = functional.pad(space.gradual, (0, people.shape[-1] - space.n_scalars))

    def decoded_margin(codes: Tensor) -> Tensor:
        decoded = vae.relax(vae.decode(codes, people, space), people, space)
        if switching or not space.any_gradual:
            return margin(decoded)
        unswitched = decoded.where(gradual, people)
        return margin(unswitched) - SWITCH_COST * (decoded - unswitched).square().sum(-1)

    _, slope = compute_value_and_gradient(decoded_margin, codes)
    return slope / slope.norm(dim=-1, keepdim=True).clamp_(min=1e-20)


def climb(state: SearchState, vae: CCHVAE) -> None:
    """Follow the margin's gradient through the decoder until accepted; then trim the move."""
    switch = state.space.cost.blank
    _climb(state, vae, state.everyone, switching=False)
    # For those whom the gradient led to a switch all the same, or to a local peak.
    sample_shells(state, vae, RESCUE_SHELLS, enough=ONE_SWITCH * switch)
    if state.space.any_gradual:
        _climb(state, vae, state.everyone[state.distance > TWO_SWITCHES * switch], switching=True)
    sample_shells(state, vae, LAST_SHELLS)


def _climb(state: SearchState, vae: CCHVAE, everyone: Tensor, switching: bool) -> None:
    for rows in state.batches(everyone, len(TRIM_SHARES) + 2 * TRIMMED_UNITS):
        own = vae.encode(state.people[rows])
        moves = _ascend(state, vae, rows, own, switching)
        for _ in range(TRIMS):
            moves = _trim(state, vae, rows, own, moves)


def _ascend(state: SearchState, vae: CCHVAE, rows: Tensor, own: Tensor, switching: bool) -> Tensor:
    margin = state.decision.margin
    assert margin is not None
    codes, going = own.clone(), torch.arange(len(rows), device=rows.device)
    for stride in SWITCHING_STRIDES if switching else STRIDES:
        people = state.people[rows[going]]
        codes[going] += stride * compute_ascent_direction(
            margin, vae, state.space, codes[going], people, switching
        )
        points = vae.decode(codes[going], people, state.space)[:, None]
        _, accepted = state.offer(rows[going], points, score_all=True)
        if not len(going := going[~accepted[:, 0]]):
            break
    return codes - own


def _trim(state: SearchState, vae: CCHVAE, rows: Tensor, own: Tensor, moves: Tensor) -> Tensor:
    """Try the move shortened, without one of its largest units, and with one of them alone.

    A short move of the code can be a long one for the person, when it switches a category.
    """
    largest = moves.abs().topk(min(TRIMMED_UNITS, vae.n_latent)).indices
    single = (
        torch.zeros_like(moves)[:, None]
        .repeat(1, largest.shape[1], 1)
        .scatter_(2, largest[..., None], 1)
    )
    shares = moves.new_tensor(TRIM_SHARES)[:, None].expand(len(rows), -1, vae.n_latent)
    trials = moves[:, None] * torch.cat([shares, 1 - single, 1.5 * single], 1)
    people = state.people[rows, None]
    legal, nearer = state.offer(rows, vae.decode(own[:, None] + trials, people, state.space))
    best = state.space.distance(legal, people).masked_fill_(~nearer, torch.inf).argmin(1)
    trimmed = trials[torch.arange(len(rows), device=rows.device), best]
    return trimmed.where(nearer.any(1, keepdim=True), moves)


def _decode_candidates(margin: Margin, space: Space, vae: CCHVAE, people: Tensor) -> Tensor:
    """Rows decoded along each member's steepest way up from the person's own code."""
    own = people[:1]
    start = vae.encode(own).expand(len(people), -1, -1)
    direction = compute_ascent_direction(margin, vae, space, start, own)
    codes = torch.stack([start + stride * direction for stride in SURROGATE_STRIDES], 2)
    return vae.decode(codes, own[:, :, None], space)
