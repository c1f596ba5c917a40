"""What a Trainer's callbacks and schedulers must be told, since training has two phases."""

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint, WeightAveraging
from torch.optim.lr_scheduler import ReduceLROnPlateau


def reset_best_scores(trainer: Trainer) -> None:
    """Reset the callbacks' and schedulers' best scores, so that none from the warm-up is kept."""
    for config in trainer.lr_scheduler_configs:
        if isinstance(scheduler := config.scheduler, ReduceLROnPlateau):
            scheduler.best, scheduler.num_bad_epochs = scheduler.mode_worse, 0
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        if isinstance(callback, EarlyStopping | ModelCheckpoint) and callback.monitor:
            worst = torch.tensor(torch.inf if callback.mode == "min" else -torch.inf)
            if isinstance(callback, EarlyStopping):
                callback.wait_count, callback.best_score = 0, worst
            else:
                callback.best_k_models = dict.fromkeys(callback.best_k_models, worst)
                callback.kth_value = worst


def get_monitored_tags(trainer: Trainer) -> list[str]:
    """The logged figures that a callback or a scheduler monitors."""
    monitors = [*trainer.callbacks, *trainer.lr_scheduler_configs]  # type: ignore[attr-defined]
    return [tag for each in monitors if (tag := getattr(each, "monitor", None))]


def restart_weight_averaging(trainer: Trainer, module: LightningModule, stage: str = "fit") -> None:
    """From the module as it is now, so that no average holds weights from before a member began."""
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        if isinstance(callback, WeightAveraging):
            callback._use_buffers = False  # the mean of an index is no index
            callback.setup(trainer, module, stage)


def set_base_rates(trainer: Trainer, rate: float) -> None:
    """A scheduler would go back to the rate that it was made with."""
    for config in trainer.lr_scheduler_configs:
        if base_rates := getattr(config.scheduler, "base_lrs", None):
            base_rates[:] = [rate] * len(base_rates)
