"""What every contender is given, as plain arrays that any environment can read."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

MODEL_FILE = "model.safetensors"
ARRAYS_FILE = "problem.npz"
TUNING_ROWS = 1000

# From rejected rows to a counterfactual for each; the row itself where none was found.
Search = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Problem:
    """Rows are encoded as ``[movable scalars | movable one-hot blocks | fixed]``."""

    directory: Path
    layers: list[tuple[np.ndarray, np.ndarray]]  # of a ReLU network that accepts above 0
    low: np.ndarray  # each scalar's bounds
    high: np.ndarray
    steps: np.ndarray  # how many of a scalar's whole steps make one encoded unit
    blocks: np.ndarray  # the start and stop of each one-hot block
    train: np.ndarray
    train_accepted: np.ndarray
    rejected: np.ndarray  # test rows, in random order

    @property
    def n_scalars(self) -> int:
        return len(self.low)

    @property
    def n_movable(self) -> int:
        return int(self.blocks.max(initial=self.n_scalars))

    def people(self, count: int, start: int = 0) -> np.ndarray:
        """``count`` rejected test rows, tiled if there are fewer."""
        return self.rejected[np.arange(start, start + count) % len(self.rejected)]

    def tuning_rows(self) -> np.ndarray:
        return self.train[~self.train_accepted][:TUNING_ROWS]

    def save(self) -> None:
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        for index, (weight, bias) in enumerate(self.layers):
            arrays |= {f"weight{index}": weight, f"bias{index}": bias}
        np.savez(self.directory / ARRAYS_FILE, **arrays)

    @classmethod
    def load(cls, directory: Path) -> Self:
        with np.load(directory / ARRAYS_FILE) as stored:
            arrays = dict(stored)
        depth = sum(name.startswith("weight") for name in arrays)
        layers = [(arrays.pop(f"weight{i}"), arrays.pop(f"bias{i}")) for i in range(depth)]
        return cls(directory, layers, **arrays)
