"""A stack: networks of one shape that train side by side, as members on a leading axis."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from fairtrain.log_odds import to_log_odds

SMALLEST_SPREAD = 0.02


class InputLayer(nn.Module):
    """A fixed, differentiable map from encoded rows to what the networks read.

    It subtracts ``effects`` ``[context, features]``, what ACF attributes to
    the sensitive columns, and standardises. Searches and distances stay in the person's features.
    After the features come any ramps: each rises evenly between two values of one feature.
    ``ramps`` ``[3, ramps]`` holds those two and the ramp's mean, and ``ramp_sources`` the feature.
    """

    scale: Tensor
    shift: Tensor
    effects: Tensor | None
    ramps: Tensor | None
    ramp_sources: Tensor | None

    def __init__(
        self,
        scale: Tensor,
        shift: Tensor,
        effects: Tensor | None = None,
        ramps: Tensor | None = None,
        ramp_sources: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.register_buffer("scale", scale)
        self.register_buffer("shift", shift)
        self.register_buffer("effects", effects)
        self.register_buffer("ramps", ramps)
        self.register_buffer("ramp_sources", ramp_sources)

    @property
    def sources(self) -> Tensor:
        """The feature from which each output comes, and with which it rises."""
        own = torch.arange(len(self.scale), device=self.scale.device)
        return own if self.ramp_sources is None else torch.cat([own, self.ramp_sources])

    @classmethod
    def fit(cls, rows: Tensor, width: int, effects: Tensor | None = None) -> Self:
        """Standardise the first ``width`` columns of ``rows``; 0/1 columns are only centred.

        A constant column is ignored, as no weight on it could be learnt.
        """
        varies = torch.ne(*rows[:, :width].aminmax(dim=0))
        rows = rows[:: len(rows) // 100_000 + 1]
        indicator = ((rows[:, :width] == 0) | (rows[:, :width] == 1)).all(0)
        residuals = cls(torch.ones(width), torch.zeros(width), effects)(rows)
        spread, mean = torch.std_mean(residuals, 0, correction=0)
        scale = varies / spread.clamp(min=SMALLEST_SPREAD).masked_fill(indicator, 1)
        return cls(scale, -mean * scale, effects)

    def forward(self, rows: Tensor) -> Tensor:
        width, effects = len(self.scale), self.effects
        features = rows if rows.shape[-1] == width else rows[..., :width]
        if effects is not None:
            features = features - rows[..., width:] @ effects
        standardised = torch.addcmul(self.shift, features, self.scale)
        if self.ramps is None or self.ramp_sources is None:
            return standardised
        foot, top, mean = self.ramps
        climbed = (features.index_select(-1, self.ramp_sources) - foot) / (top - foot)
        return torch.cat([standardised, climbed.clamp(0, 1) - mean], -1)


class Stack(nn.Module):
    """Calling it gives ``[members, n, outputs]``, from ``[n, width]`` or ``[members, n, width]``.

    ``is_desired`` marks the desired classes; it is empty in regression.
    """

    def __init__(self, input_layer: InputLayer, is_desired: Sequence[bool]) -> None:
        super().__init__()
        self.input_layer, self.is_desired = input_layer, tuple(is_desired)

    @property
    def output_biases(self) -> Tensor:
        """``[members, 1, outputs]``: the last thing that is added."""
        raise NotImplementedError

    def member(self, index: int) -> Self:
        """A frozen copy of one member, as a stack of one."""
        raise NotImplementedError

    def with_inputs(self, places: Tensor, width: int) -> Self:
        """The same function of ``width`` features, in which its own are at these ``places``."""
        raise NotImplementedError

    def most_precise(self) -> Self:
        """The same function of float64 rows, with as little rounding as can be."""
        raise NotImplementedError

    def rescale_outputs(self, scale: float, shift: float) -> None:
        raise NotImplementedError

    def scale_parameters(self, factor: float | Tensor) -> None:
        """Decoupled weight decay."""
        with torch.no_grad():
            for weights in self.parameters():
                if weights.requires_grad:
                    weights.mul_(factor)

    def load_member(self, index: int, source: Self) -> None:
        """Make one member a copy of ``source``, a stack of one."""
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.output_biases)

    def score(self, rows: Tensor) -> Tensor:
        """``[members, n]``: the log-odds of a desired outcome."""
        return compute_desired_log_odds(self(rows), self.is_desired)

    @torch.no_grad()
    def shift_scores(self, shift: float) -> None:
        bias = self.output_biases
        bias += shift * (bias.new_tensor(self.is_desired) if bias.shape[-1] > 1 else 1)

    def start_at(self, desired_share: float) -> Self:
        """Shift a new stack's scores to that share.

        From even odds, a short training on a lopsided table spends its units on getting there, and
        ends up giving everyone the common outcome.
        """
        outputs = count_outputs(self.is_desired)
        even = sum(self.is_desired) / outputs if outputs > 1 else 0.5
        self.shift_scores(to_log_odds(desired_share) - to_log_odds(even))
        return self


def count_outputs(is_desired: Sequence[bool]) -> int:
    """One for each class if there are over two; else the log-odds, or a regression's value."""
    return len(is_desired) if len(is_desired) > 2 else 1


def compute_desired_log_odds(outputs: Tensor, is_desired: Sequence[bool]) -> Tensor:
    """From ``[..., classes]`` logits, or from ``[..., 1]``, which is that log-odds already."""
    if outputs.shape[-1] == 1:
        return outputs.squeeze(-1)
    wanted, others = (
        torch.stack([outputs[..., i] for i, own in enumerate(is_desired) if own == side], -1)
        for side in (True, False)
    )
    return wanted.logsumexp(-1) - others.logsumexp(-1)
