"""Users' own torch modules, read as the log-odds of a desired outcome."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor, nn

from fairtrain.data.labels import Labels
from fairtrain.errors import FairtrainError
from fairtrain.nn.stack import compute_desired_log_odds


@contextmanager
def use_eval_mode(module: nn.Module) -> Iterator[None]:
    """Without dropout, and without touching batch norm's statistics: the deployed model."""
    modes = {part: part.training for part in module.modules() if hasattr(part, "training")}
    with suppress(NotImplementedError, AttributeError):  # an exported or frozen one keeps its mode
        module.eval()
    try:
        yield
    finally:
        for part, training in modes.items():
            part.training = training


def compute_class_logits(module: nn.Module, inputs: Tensor, labels: Labels) -> Tensor:
    """A logit a class, or one for a desired outcome. A final sigmoid or softmax is undone."""
    parameter = next(module.parameters(), inputs)
    outputs = module(inputs.to(parameter)).to(inputs.device, torch.float32)
    outputs = outputs[:, None] if outputs.dim() == 1 else outputs
    if outputs.shape not in ((len(inputs), 1), (len(inputs), len(labels.classes))):
        raise FairtrainError(
            f"The network gave shape {tuple(outputs.shape)} for {len(inputs)} rows. Expected one "
            f"logit a row, or one for each of the {len(labels.classes)} classes."
        )
    if outputs.shape[1] > 1:
        is_softmax = outputs.min() >= 0 and (outputs.sum(1) - 1).abs().max() < 1e-3
        return outputs.clamp(min=1e-30).log() if is_softmax else outputs
    if isinstance(module, nn.Sequential) and isinstance(module[-1], nn.Sigmoid):
        outputs = outputs.logit(1e-7)
    return outputs * labels.single_score_sign


def compute_module_log_odds(module: nn.Module, inputs: Tensor, labels: Labels) -> Tensor:
    return compute_desired_log_odds(compute_class_logits(module, inputs, labels), labels.is_desired)


def require_logits(scores: Tensor) -> None:
    if len(scores) > 1 and scores.abs().max() <= 1 and (scores * scores[0] > 0).all():
        raise FairtrainError(
            "Every output of the network lies between 0 and 1, like a probability. "
            "Have it return logits, or end an nn.Sequential with the Sigmoid."
        )
