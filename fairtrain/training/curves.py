"""TensorBoard curves: a run for each member, and a shared chart for each attribute."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from pytorch_lightning import Callback, LightningModule, Trainer
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import FileWriter
from torch.utils.tensorboard.summary import custom_scalars

from fairtrain.data.groups import Attribute
from fairtrain.training.module import FairModule


def create_writer(directory: Path, strength: float | None, seed: int) -> FileWriter:
    """``strength`` is None for a plain model."""
    name = "plain" if strength is None else f"lambda={strength:g}"
    return FileWriter(str(directory / "tensorboard" / name / f"seed={seed}"))


def add_points(writer: FileWriter, values: Mapping[str, float], epoch: int) -> None:
    points = [Summary.Value(tag=t, simple_value=v) for t, v in values.items() if math.isfinite(v)]
    writer.add_summary(Summary(value=points), epoch)


def build_shared_charts(attributes: Iterable[Attribute], methods: Iterable[str]) -> Summary:
    names = ["fnr", *(f"{metric}_{method}" for method in methods for metric in ("burden", "nawb"))]
    charts: dict[str, dict[str, list[object]]] = defaultdict(dict)
    for attribute in attributes:
        for name in names:
            tags = [f"val_{name}/{attribute.name}/{group}" for group in attribute.groups]
            charts[attribute.name][name] = ["Multiline", [f"^{re.escape(tag)}$" for tag in tags]]
    return custom_scalars(charts)


class Curves(Callback):
    """Writes each member's figures. Of the last epoch only the losses, as the rest are to come."""

    def __init__(self, directory: Path, plain: bool, first_epochs: Mapping[int, int]) -> None:
        self.first_epochs = first_epochs  # by seed: the epochs before this Trainer's
        self.directory, self.plain, self.writers = directory, plain, list[FileWriter]()

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._write(trainer, module, trainer.current_epoch, losses_only=False)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._write(trainer, module, trainer.current_epoch, losses_only=True)

    def _write(
        self, trainer: Trainer, module: LightningModule, epoch: int, losses_only: bool
    ) -> None:
        assert isinstance(module, FairModule)
        figures, module.figures = module.figures, {}
        if not (figures and trainer.is_global_zero):
            return
        self.writers = self.writers or [
            create_writer(self.directory, None if self.plain else strength, seed)
            for strength, seed in module.plan.members
        ]
        tags = [tag for tag in figures if not losses_only or "loss" in tag.partition("/")[0]]
        for index, writer in enumerate(self.writers):
            first_epoch = self.first_epochs[module.plan.members[index][1]]
            add_points(writer, {tag: figures[tag][index] for tag in tags}, first_epoch + epoch)

    def teardown(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        while self.writers:
            self.writers.pop().close()

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        self.teardown(trainer, module, "fit")
