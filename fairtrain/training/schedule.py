"""The two phases of training, and the learning rate in each.

The *warm-up* trains the references. The penalised members then start as copies of them.
"""

import math

import torch
from torch import Tensor, nn

DECAYING_SHARE = 0.7  # of a phase's steps, at its end, over which the learning rate falls to zero
MEMBER_RATE = 0.5  # of the references' learning rate
RAMP_STEPS = 20  # over which the members' learning rate rises, as Adam's moments are new
# A Trainer may plan a thousand epochs and rely on early stopping. The larger limit applies.
MAX_WARMUP_EPOCHS, MAX_WARMUP_STEPS = 25, 500


def compute_rate_factor(step: int, step_count: float) -> float:
    """
    >>> [compute_rate_factor(step, 100) for step in (0, 65, 200)]
    [1.0, 0.5, 0.0]
    """
    return min(1.0, max(0.0, 1 - step / step_count) / DECAYING_SHARE)


class Schedule(nn.Module):
    """Counts the optimiser's steps across checkpoints and across Trainers.

    ``warmup`` is the number of the references' steps; None until the Trainer's plan is known.
    """

    def __init__(self, warmup: float | None) -> None:
        super().__init__()
        self.fixed_warmup, self.warmup = warmup, math.inf if warmup is None else warmup
        self.step, self.planned, self.is_warm = 0, math.inf, False

    def plan(self, steps_left: float, steps_per_epoch: int) -> None:
        self.planned = self.step + steps_left
        if self.fixed_warmup is None and not self.is_warm:
            limit = max(MAX_WARMUP_EPOCHS * steps_per_epoch, MAX_WARMUP_STEPS)
            self.warmup = max(int(min(self.planned / 2, limit)), self.step, 1)

    @property
    def rate_factor(self) -> float:
        if self.step < self.warmup:
            return compute_rate_factor(self.step, min(self.warmup, self.planned))
        step, step_count = self.step - int(self.warmup), max(self.planned - self.warmup, 1)
        return MEMBER_RATE * min((step + 1) / RAMP_STEPS, compute_rate_factor(step, step_count))

    def get_extra_state(self) -> Tensor:
        return torch.tensor([self.step, self.warmup, self.is_warm], dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        step, self.warmup, is_warm = state.tolist()
        self.step, self.is_warm = int(step), bool(is_warm)
