"""Reject-option classification (Kamiran, Karim and Zhang 2012).

Within a band around the threshold, deprived groups are accepted and favoured ones rejected.
That is the same as moving each group's threshold by the band.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fairtrain.data.column import Column
from fairtrain.data.encoding import Encoder


@dataclass(frozen=True)
class RejectOption:
    """``sides`` is 1 for a deprived and -1 for a favoured one of the composite ``groups``."""

    sensitive: tuple[str, ...]
    groups: tuple[int, ...]
    sides: tuple[int, ...]
    band: float = 0.0

    @classmethod
    def fit(
        cls,
        encoder: Encoder,
        sensitive: tuple[str, ...],
        rows: Tensor,
        rejected: np.ndarray,
        weights: np.ndarray,
    ) -> Self:
        """Deprived groups' desired-label training ``rows`` are ``rejected`` more than average."""
        codes = cls(sensitive, (), ())._codes(encoder, rows).numpy()
        groups, members = np.unique(codes, return_inverse=True)
        fnr = np.bincount(members, rejected * weights) / np.bincount(members, weights)
        sides = np.sign(fnr - np.average(rejected, weights=weights)).astype(int)
        return cls(sensitive, tuple(groups.tolist()), tuple(sides.tolist()))

    def offset(self, encoder: Encoder, rows: Tensor) -> Tensor:
        """What each row's log-odds gain. A group that training never saw gains nothing."""
        codes = self._codes(encoder, rows.detach())
        groups = codes.new_tensor(self.groups)
        position = torch.searchsorted(groups, codes).clamp_(max=len(groups) - 1)
        return self.band * rows.new_tensor(self.sides)[position] * (groups[position] == codes)

    def columns(self, encoder: Encoder) -> list[Column]:
        return [column for column in encoder.columns if column.name in self.sensitive]

    def _codes(self, encoder: Encoder, rows: Tensor) -> Tensor:
        codes = torch.zeros(rows.shape[:-1], dtype=torch.long, device=rows.device)
        for column in self.columns(encoder):
            cells = rows[..., encoder.slices[column.name]]
            if column.is_one_hot:
                codes = codes * column.width + cells.argmax(-1)
            else:
                cuts = torch.from_numpy(compute_group_cuts(column)).to(rows.device)
                codes = codes * (len(cuts) + 1) + (cells >= cuts).sum(-1)
        return codes


def compute_group_cuts(column: Column) -> np.ndarray:
    """The encoded values at which a scalar sensitive column passes from one group to the next."""
    if column.feature.edges:
        return column.scale(np.array(column.feature.edges)).astype(np.float32)
    steps = max(len(column.levels) - 1, 1)
    return ((np.arange(steps) + 0.5) / steps).astype(np.float32)
