"""Batches, cut from encoded tensors. A DataLoader would take longer than a step."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch import Tensor
from torch.nn import functional

# Rows [n, width], targets, and weights that sum to about 1.
TrainingBatch = tuple[Tensor, Tensor, Tensor]
# Rows [n, width], targets, and their positions in the table.
HeldOutBatch = tuple[Tensor, Tensor, Tensor]


class Shuffled:
    """This process's shard of each batch. The order depends on the seed and the epoch alone.

    An epoch has every row once, or else ``epoch_rows`` of them.
    """

    def __init__(
        self,
        tensors: TrainingBatch,
        steps: int,
        seed: int,
        trainer: Callable[[], Trainer | None],
        epoch_rows: int | None = None,
    ) -> None:
        self.epoch_rows = epoch_rows or len(tensors[0])
        self.tensors, self.steps, self.seed, self.trainer = list(tensors), steps, seed, trainer
        self.passes = 0  # stands for the epoch in a loop without a Trainer

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[TrainingBatch]:
        epoch, rank, processes = self.passes, 0, 1
        self.passes += 1
        if trainer := self.trainer():
            epoch, rank, processes = trainer.current_epoch, trainer.global_rank, trainer.world_size
            self.tensors = [tensor.to(trainer.strategy.root_device) for tensor in self.tensors]
        rows, targets, weights = self.tensors
        order = np.random.default_rng([self.seed, epoch]).permutation(len(rows))
        order = np.resize(order, self.epoch_rows)
        # Even sizes, so that there is no last batch of one row. A short one is filled up with a row
        # of no weight, so that every step has the same shapes.
        size = -(-len(order) // self.steps)
        for batch in torch.from_numpy(order).to(rows.device).tensor_split(self.steps):
            # DDP averages the processes' gradients, which gives the whole batch's mean.
            shares = weights[batch] * (processes / len(batch))
            if len(batch) < size:
                batch, shares = torch.cat([batch, batch[:1]]), functional.pad(shares, (0, 1))
            shard = batch[rank::processes]
            yield rows.index_select(0, shard), targets[shard], shares[rank::processes]


class InOrder:
    """The same batches in every process. Lightning would take a list for several loaders."""

    def __init__(self, batches: Sequence[HeldOutBatch] | Sequence[Tensor]) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[HeldOutBatch | Tensor]:
        return iter(self.batches)
