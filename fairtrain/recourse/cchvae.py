"""The conditional heterogeneous variational autoencoder of Pawelczyk et al. (2020).

It models the movable features given the fixed ones, which are copied and never decoded. Scalars
are modelled by their position under the cost, so that what reconstruction misses is as cheap in
one part of a column as in another. Each kind of feature has its own likelihood:

============  ==========================================================================
real          logistic, with a learnt scale
count         that logistic, integrated over each whole number's interval
ordinal       the same over the levels (a cumulative-link model); Bernoulli for two values
categorical   softmax
============  ==========================================================================
"""

import copy
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fairtrain.data.weighting import is_weighted
from fairtrain.errors import warn
from fairtrain.recourse.space import Space

FEWEST_HIDDEN = 64
MOST_LATENT = 128
STEPS = 700
BATCH = 256
LEARNING_RATE = 0.01
# Below 1, so that a person's own code decodes to that person: what reconstruction misses
# would be charged to them as burden.
KL_WEIGHT = 0.2
SMALLEST_SCALE = 0.02  # of a standardised scalar; without a floor, repeated values give infinities
ACTIVE_VARIANCE = 0.01
STAYS_BLANK = 0.5  # standard deviations that a decoded blank must move to be filled


@dataclass(frozen=True)
class Reconstruction:
    """How well rows survive encoding and decoding."""

    distance: float
    categories_kept: float
    active_units: int
    latent_units: int


class CCHVAE(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, space: Space, n_latent: int, hidden: int, seed: int = 0) -> None:
        super().__init__()
        self.n_scalars, self.n_movable, self.blocks = space.n_scalars, space.n_movable, space.blocks
        self.width, self.axes = space.encoder.value_width, copy.deepcopy(space.axes)
        self.n_latent = n_latent
        random = torch.Generator().manual_seed(seed)
        n_fixed = self.width - self.n_movable
        self.encoder = _build_network([self.width, hidden, 2 * self.n_latent], random)
        self.decoder = _build_network([self.n_latent + n_fixed, hidden, self.n_movable], random)
        self.log_scale = nn.Parameter(torch.full((self.n_scalars,), -1.0))
        self.register_buffer("centre", torch.zeros(self.width))
        self.register_buffer("spread", torch.ones(self.width))

    @classmethod
    def restore(cls, space: Space, state: dict[str, Tensor]) -> Self:
        doubled_latent, hidden = state["encoder.2.weight"].shape
        vae = cls(space, doubled_latent // 2, hidden)
        vae.load_state_dict(state)
        return vae.requires_grad_(False)

    def _positions(self, rows: Tensor) -> Tensor:
        scalars = self.axes.position(rows[..., : self.n_scalars])
        return torch.cat([scalars, rows[..., self.n_scalars : self.width]], -1)

    def _posterior(self, positions: Tensor) -> Tensor:
        return self.encoder((positions - self.centre) / self.spread)

    def encode(self, people: Tensor) -> Tensor:
        """The mean of each person's posterior."""
        return self._posterior(self._positions(people))[..., : self.n_latent]

    def _decode_positions(self, codes: Tensor, people: Tensor) -> Tensor:
        fixed = slice(self.n_movable, self.width)
        condition = (people[..., fixed] - self.centre[fixed]) / self.spread[fixed]
        output = self.decoder(torch.cat([codes, condition.expand(*codes.shape[:-1], -1)], -1))
        return torch.addcmul(self.centre[: self.n_movable], output, self.spread[: self.n_movable])

    def decode(self, codes: Tensor, people: Tensor, space: Space) -> Tensor:
        """The movable columns: scalars at their most likely value, categories as logits."""
        positions, logits = self._decode_positions(codes, people).tensor_split([self.n_scalars], -1)
        scalars = self.axes.value(positions)
        if space.flagged:  # or the least error of reconstruction would count as filling it
            own = people[..., : self.n_scalars]
            shift = (positions - self.axes.position(own)).abs() / self.spread[: self.n_scalars]
            stays = space.is_blank(people) & (shift < STAYS_BLANK)
            scalars = torch.where(stays, own + (scalars - scalars.detach()), scalars)
        return torch.cat([scalars, logits], -1)

    def relax(self, decoded: Tensor, people: Tensor, space: Space) -> Tensor:
        """A differentiable stand-in for the legal row, with probabilities for categories."""
        scalars = decoded[..., : self.n_scalars]
        legal = scalars.detach().clamp(*space.limits(people))
        # Past a bound the gradient still flows, as the decoder may yet come back.
        parts = [legal + (scalars - scalars.detach())]
        # Softened, or a confident decoder would pass no gradient toward another level.
        parts += [(decoded[..., block] / 2).softmax(-1) for block in self.blocks]
        fixed = people[..., self.n_movable :].expand(*decoded.shape[:-1], -1)
        return torch.cat([*parts, fixed], -1)

    def _intervals(self, rows: Tensor, space: Space) -> Tensor:
        """``[n, 2, scalars]``: the positions that round to each value; a point for a real one."""
        values, half_step = rows[:, None, : self.n_scalars], 0.5 * space.whole / space.steps
        return self.axes.position(values + torch.stack([-half_step, half_step]))

    def log_likelihood(
        self, decoded: Tensor, rows: Tensor, space: Space, intervals: Tensor | None = None
    ) -> Tensor:
        """Of ``rows``, given the ``decoded`` positions and logits."""
        values, means = rows[:, : self.n_scalars], decoded[:, : self.n_scalars]
        scale = (self.log_scale.exp() + SMALLEST_SCALE) * self.spread[: self.n_scalars]
        lower, upper = (self._intervals(rows, space) if intervals is None else intervals).unbind(1)
        # sigmoid(a) - sigmoid(b) = sigmoid(a) sigmoid(-b) (1 - exp(b - a)); the ends are open.
        # As the interval closes, the same two factors over the scale give the density.
        below_top = ~space.whole | (values < space.high)
        above_bottom = ~space.whole | (values > space.low)
        width = (upper - lower).clamp(min=1e-9) / scale
        interval = torch.where(space.whole, -torch.expm1(-width), 1 / scale).log()
        scalars = (
            functional.logsigmoid((upper - means) / scale) * below_top
            + functional.logsigmoid((means - lower) / scale) * above_bottom
            + interval * (below_top & above_bottom)
        )
        total = scalars.sum(1)
        for block in self.blocks:
            total = total + (decoded[:, block].log_softmax(1) * rows[:, block]).sum(1)
        return total

    @classmethod
    def fit(cls, space: Space, rows: Tensor, seed: int, weights: np.ndarray | None = None) -> Self:
        """Maximise the evidence lower bound on encoded training ``rows``."""
        n_latent = min(space.n_scalars + 2 * len(space.blocks) + 1, MOST_LATENT)
        vae = cls(space, n_latent, max(FEWEST_HIDDEN, 2 * n_latent), seed).to(rows.device)
        if not space.n_movable:
            return vae.requires_grad_(False)
        random = torch.Generator(rows.device).manual_seed(seed)
        if weights is not None and is_weighted(weights):
            size = min(STEPS * BATCH, 20 * len(rows))
            drawn = np.random.default_rng(seed).choice(len(rows), size, p=weights / weights.sum())
            rows = rows[torch.from_numpy(drawn)]
        if len(rows) > STEPS * BATCH:
            rows = rows[
                torch.randperm(len(rows), generator=random, device=rows.device)[: STEPS * BATCH]
            ]
        positions, intervals = vae._positions(rows), vae._intervals(rows, space)
        for column in space.encoder.features:
            if not column.is_one_hot:
                where = space.encoder.slices[column.name]
                vae.centre[where] = positions[:, where].mean()
                vae.spread[where] = positions[:, where].std(correction=0).clamp(min=0.02)
        for column in space.links.derived:  # as a condition, it would pin its parts where they are
            vae.spread[space.encoder.slices[column.name]] = torch.inf
        optimiser = torch.optim.Adam(vae.parameters(), betas=(0.9, 0.99), fused=True)
        batches = torch.randint(len(rows), (STEPS, BATCH), generator=random, device=rows.device)
        with torch.enable_grad():
            for step, batch in enumerate(batches):
                progress = step / STEPS
                optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2.5 * (1 - progress))
                # The prior's pull starts weak, or the decoder learns to do without the code.
                kl_weight = KL_WEIGHT * min(1, 3 * progress)
                optimiser.zero_grad()
                parts = (part.index_select(0, batch) for part in (rows, positions, intervals))
                vae._loss(*parts, space=space, kl_weight=kl_weight, random=random).backward()
                optimiser.step()
        vae.requires_grad_(False)
        if vae.reconstruction(space, rows).active_units == 0:
            warn(
                "The CCHVAE's posterior collapsed: it decodes everyone alike, so the latent and "
                "cchvae distances say little. Do the movable features vary at all?"
            )
        return vae

    def _loss(
        self,
        rows: Tensor,
        positions: Tensor,
        intervals: Tensor,
        *,
        space: Space,
        kl_weight: float,
        random: torch.Generator,
    ) -> Tensor:
        mean, log_variance = self._posterior(positions).chunk(2, -1)
        log_variance = (log_variance - 4).clamp(max=4)  # starts almost free of noise
        noise = torch.randn(mean.shape, generator=random, device=rows.device)
        decoded = self._decode_positions(mean + noise * (log_variance / 2).exp(), rows)
        kl = (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2
        return (kl_weight * kl - self.log_likelihood(decoded, rows, space, intervals)).mean()

    @torch.no_grad()
    def reconstruction(self, space: Space, rows: Tensor) -> Reconstruction:
        rows = rows[:: len(rows) // 10_000 + 1]
        codes = self.encode(rows)
        legal = space.legalise(self.decode(codes, rows, space), rows)
        kept = [(legal[:, block] * rows[:, block]).sum(1).mean() for block in self.blocks]
        return Reconstruction(
            distance=float(space.distance(legal, rows).mean()),
            categories_kept=float(torch.stack(kept).mean()) if kept else float("nan"),
            active_units=int((codes.var(0, correction=0) > ACTIVE_VARIANCE).sum()),
            latent_units=self.n_latent,
        )


def _build_network(sizes: list[int], random: torch.Generator) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        # Made on no device, so that the global random state is left alone.
        layer = nn.Linear(inputs, max(outputs, 1), device="meta")
        weight = torch.randn(layer.weight.shape, generator=random) / inputs**0.5
        layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(torch.zeros(len(weight)))
        layers += [layer, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])
