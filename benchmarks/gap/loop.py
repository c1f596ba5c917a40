"""The peers train our monotone network, from the reference's first weights and on its batches."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.gap.arena import Arena
from fairtrain.nn.mlp import StackedMLP, compute_default_weight_decay
from fairtrain.training.assembly import StackPlan
from fairtrain.training.batches import Shuffled
from fairtrain.training.schedule import compute_rate_factor

# From the stack, the positions of a batch's rows, and their scores, to a penalty for each member.
Penalty = Callable[[StackedMLP, Tensor, Tensor], Tensor]


def train(
    arena: Arena,
    members: int,
    *,
    labels: Tensor | None = None,
    weights: Tensor | None = None,
    penalty: Penalty | None = None,
    every: int = 1,
    after_warmup: bool = False,
) -> list[StackedMLP]:
    """``labels`` and ``weights`` are ``[members, rows]``. One step in ``every`` has a penalty."""
    data, settings, rows = arena.data, arena.settings, arena.rows
    network, constraint = StackPlan([]).build_network(data, settings, [arena.seed] * members)
    labels = data.targets("train").expand(members, -1) if labels is None else labels
    weights = torch.ones_like(labels) if weights is None else weights
    decay, ones = (
        compute_default_weight_decay(len(rows), data.encoder.feature_width),
        torch.ones(len(rows)),
    )
    optimiser = torch.optim.AdamW(
        network.parameters(), betas=(0.9, 0.99), weight_decay=decay, fused=True
    )
    tensors = rows, torch.arange(len(rows)), ones
    batches = Shuffled(tensors, data.steps_per_epoch, arena.seed, lambda: None)
    steps = settings.epochs * len(batches)
    first = 0.2 * steps * after_warmup
    for step, (batch, at, shares) in enumerate(b for _ in range(settings.epochs) for b in batches):
        optimiser.param_groups[0]["lr"] = settings.learning_rate * compute_rate_factor(step, steps)
        scores = network.score(batch)
        loss = functional.binary_cross_entropy_with_logits(
            scores, labels[:, at], weights[:, at] * shares, reduction="sum"
        )
        if penalty and step >= first and step % every == 0:
            loss = loss + every * penalty(network, at, scores).sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if constraint:
            constraint.project(network)
    trained = map(network.member, range(members))
    # One that has diverged is replaced by the reference, and so is never chosen.
    return [own if own.score(rows[:8]).isfinite().all() else arena.network for own in trained]
