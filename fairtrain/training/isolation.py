"""Keep Lightning to the job at hand, whatever signals, variables and files surround it."""

import io
import multiprocessing
import os
import traceback
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.popen_fork import Popen
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.plugins.environments.lightning import find_free_network_port
from pytorch_lightning import Trainer
from pytorch_lightning.plugins import TorchCheckpointIO
from pytorch_lightning.plugins.environments import LightningEnvironment, SLURMEnvironment
from pytorch_lightning.trainer.connectors.checkpoint_connector import _CheckpointConnector
from pytorch_lightning.trainer.connectors.signal_connector import _SignalConnector

from fairtrain.errors import FairtrainError, warn
from fairtrain.files import stage_file


class IsolatedTrainer(Trainer):
    """``launched`` says that srun or torchrun started the job's processes."""

    def __init__(self, *, launched: bool, **options: Any) -> None:
        plugins: list[Any] = [_AtomicCheckpointIO()]
        if not launched:
            plugins.append(_OwnProcesses())
        elif "LOCAL_RANK" not in os.environ:
            plugins.append(SLURMEnvironment(auto_requeue=False))
        super().__init__(plugins=plugins, **options)
        # Lightning has no option for either.
        self._checkpoint_connector = _NamedCheckpointOnly(self)
        self._signal_connector = _NoHandlers(self)
        self._signal_connector.register_signal_handlers()


class _NamedCheckpointOnly(_CheckpointConnector):
    """Under Slurm, Lightning would resume any ``hpc_ckpt_*.ckpt`` that it finds."""

    _hpc_resume_path = None


class _NoHandlers(_SignalConnector):
    """Lightning would answer SIGTERM with exit status 0, and SIGUSR1 with such a checkpoint."""

    def register_signal_handlers(self) -> None:
        self._original_handlers = self._get_current_signal_handlers()  # to restore after Ctrl-C


class _OwnProcesses(LightningEnvironment):
    """One machine. A cluster's variables describe some other job's ranks and address."""

    main_address = "127.0.0.1"

    @property
    def main_port(self) -> int:
        if self._main_port == -1:
            self._main_port = find_free_network_port()
        return self._main_port

    def node_rank(self) -> int:
        return 0

    def teardown(self) -> None:
        """Lightning would delete the caller's ``WORLD_SIZE``."""


class _AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning would copy each from the temporary directory, which can stop half way."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        # In memory first, since torch reports a full disk or a signal as a RuntimeError.
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        with stage_file(Path(path)) as scratch:
            scratch.write_bytes(buffer.getbuffer())


def find_resumable_checkpoint(checkpoint: Path | None) -> Path | None:
    """``checkpoint``, if it is there and passes its checksums."""
    if not (checkpoint and checkpoint.exists()):
        return None
    with suppress(Exception), zipfile.ZipFile(checkpoint) as archive:  # damage takes many forms
        if archive.testzip() is None:
            return checkpoint
    warn(f"{checkpoint} is damaged, so its models are trained from the start.")
    return None


@contextmanager
def terminate_children_on_error() -> Iterator[None]:
    """If the block stops early, so do the processes that it started."""
    others = set(multiprocessing.active_children())
    try:
        yield
    except torch.multiprocessing.ProcessExitedException as error:
        raise FairtrainError(f"Training stopped, as its {error}.") from None
    except BaseException as error:
        # A process that is still reading its arguments is not yet listed as a child.
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if isinstance(starting := frame.f_locals.get("self"), Popen):
                with suppress(AttributeError):  # it has no id yet
                    starting.kill()
        children = set(multiprocessing.active_children()) - others
        for child in children:
            child.kill()
        for child in children:
            child.join()
        raise
