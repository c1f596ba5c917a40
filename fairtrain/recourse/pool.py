"""The real rows from which the neighbour methods draw."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

POOL_LIMIT = 20_000  # rows of each outcome; keeps the neighbour methods linear in the table


def sample_rows(rows: np.ndarray, seed: int, limit: int = POOL_LIMIT) -> np.ndarray:
    """``rows``, or a seeded sample of them in their order if they are over the limit."""
    if len(rows) <= limit:
        return rows
    return np.sort(np.random.default_rng(seed).choice(rows, limit, replace=False))


@dataclass(frozen=True)
class Pool:
    """Encoded training rows, whether their true outcome is desired, and the decision's ids."""

    rows: Tensor
    desired: Tensor
    ids: Tensor

    @classmethod
    def of(cls, rows: Tensor, desired: np.ndarray, seed: int, limit: int = POOL_LIMIT) -> Self:
        parts = [
            sample_rows(np.flatnonzero(desired == side), seed, limit) for side in (True, False)
        ]
        chosen = np.concatenate(parts)
        wanted, ids = (torch.from_numpy(a).to(rows.device) for a in (desired[chosen], chosen))
        return cls(rows[ids], wanted, ids)

    def to(self, device: torch.device | str) -> Self:
        return type(self)(self.rows.to(device), self.desired.to(device), self.ids.to(device))
