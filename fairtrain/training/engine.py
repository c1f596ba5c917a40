"""Lightning's Trainer, set up to be quiet, quick and resumable."""

import atexit
import gc
import logging
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from tqdm import tqdm

from fairtrain.errors import FairtrainError
from fairtrain.progress import create_progress_bar
from fairtrain.training.isolation import (
    IsolatedTrainer,
    find_resumable_checkpoint,
    terminate_children_on_error,
)
from fairtrain.training.module import FairModule
from fairtrain.training.settings import Hardware

LOGGERS = ("pytorch_lightning", "lightning_fabric")


def resolve_device(hardware: Hardware) -> torch.device:
    if hardware.accelerator == "cpu":
        return torch.device("cpu")
    if torch.cuda.device_count() < hardware.devices:
        raise FairtrainError(
            f"The gpu accelerator needs {hardware.devices} CUDA device(s), but torch "
            f"{torch.__version__} sees {torch.cuda.device_count()}."
        )
    return torch.device("cuda")


def fit(
    module: FairModule,
    *,
    epochs: int,
    hardware: Hardware,
    own_callbacks: Sequence[Callback] = (),
    checkpoint: Path | None = None,
    callbacks: Sequence[Callback] = (),
    logger: Logger | None = None,
) -> None:
    """Train ``module`` in place, from ``checkpoint`` if it is whole, and to it after each epoch.

    Without a checkpoint, nothing is validated. ``callbacks`` and ``logger`` are the user's.
    """
    module.is_logged = bool(callbacks or logger)
    callbacks = [*own_callbacks, *callbacks]
    if checkpoint:
        keeper = ModelCheckpoint(checkpoint.parent, checkpoint.stem, enable_version_counter=False)
        callbacks = [*callbacks, keeper]
    module.prepare(resolve_device(hardware))  # here, or each process would
    # Once it has freed a block this large, glibc reuses each step's memory instead of returning
    # it to the system. Mapping it again would take a sixth of a sweep's time.
    torch.empty(31 * 2**20, dtype=torch.uint8)
    external = hardware.strategy == "ddp"
    strategy: DDPStrategy | str = "auto"
    if external or hardware.devices > 1:
        # The buffers hold the training rows, which every process has already.
        strategy = _QuietDDP(start_method="popen" if external else "spawn", broadcast_buffers=False)
    elif checkpoint:  # Lightning's loggers would take a Slurm task's number for a follower's rank
        LightningEnvironment().set_global_rank(0)
    resume = find_resumable_checkpoint(checkpoint)
    with _suppress_lightning_logs(), terminate_children_on_error():
        trainer = IsolatedTrainer(
            launched=external,
            accelerator=resolve_device(hardware).type,
            devices=hardware.devices,
            num_nodes=hardware.num_nodes,
            strategy=strategy,
            max_epochs=epochs,
            callbacks=list(callbacks),
            logger=logger or False,
            default_root_dir=checkpoint and checkpoint.parent.parent,
            limit_val_batches=1 if checkpoint else 0,  # each is a fair sample
            num_sanity_val_steps=0,
            enable_checkpointing=checkpoint is not None,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
        try:
            trainer.fit(module, datamodule=module.data, ckpt_path=resume, weights_only=True)
        except SystemExit as stop:
            if not isinstance(stop.__context__, KeyboardInterrupt):
                raise
            # On Ctrl-C, Lightning ends the program. That is for our caller to decide.
            raise KeyboardInterrupt from None
        except (RuntimeError, MisconfigurationException) as error:
            if not re.search("conditioned on metric|could not find the monitored", str(error)):
                raise
            raise FairtrainError(str(error)) from None  # a callback watches what is not logged


class EpochBar(Callback):
    def __init__(self, title: str) -> None:
        self.title = title

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # tqdm's own lock is a semaphore, which is reported as leaked if a worker is killed.
        tqdm.set_lock(threading.RLock())
        shown = trainer.is_global_zero
        self.bar = create_progress_bar(
            self.title, trainer.max_epochs, "epoch", shown, trainer.current_epoch
        )

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar.update()

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar.close()

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        if hasattr(self, "bar"):  # or it would be drawn again, below the message
            self.bar.close()


class _QuietDDP(DDPStrategy):
    def setup_distributed(self) -> None:
        _silence_lightning()  # a spawned process starts with fresh loggers
        super().setup_distributed()
        atexit.register(_leave_process_group)

    def teardown(self) -> None:
        super().teardown()
        if self._start_method == "spawn":  # such a process serves one fit
            _leave_process_group()


def _leave_process_group() -> None:
    """Lightning does this for NCCL only, but gloo's threads too can abort a process as it exits."""
    if torch.distributed.is_initialized():
        gc.collect()  # the DDP wrapper holds the group
        torch.distributed.destroy_process_group()


def _silence_lightning() -> None:
    warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric|torch")
    for name in LOGGERS:
        logging.getLogger(name).setLevel(logging.ERROR)


@contextmanager
def _suppress_lightning_logs() -> Iterator[None]:
    levels = {name: logging.getLogger(name).level for name in LOGGERS}
    try:
        with warnings.catch_warnings():
            _silence_lightning()
            yield
    finally:
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)
